package window

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/share/store"
)

// record is one offset of the model.
type record struct {
	// present is false where compaction or an abort has left nothing to deliver.
	present  bool
	done     bool
	count    int16
	owner    string
	deadline time.Time
}

// model drives a window at random, and tracks every offset by itself.
type model struct {
	t       *testing.T
	rng     *rand.Rand
	window  *Window
	limits  Limits
	now     time.Time
	batches []OffsetRange
	records []record
}

const longestBatch = 9

func newModel(t *testing.T, seed uint64) *model {
	m := &model{t: t, rng: rand.New(rand.NewPCG(seed, 0)), window: New(0, nil), now: time.Unix(1, 0)}
	m.limits = Limits{Deliveries: int16(2 + m.rng.IntN(6)), Records: 10 + m.rng.Int64N(60), LockDuration: 20 * time.Second, Renewable: true}
	for len(m.records) < 400 {
		size, present := 1+m.rng.IntN(longestBatch), m.rng.IntN(6) > 0
		if first := int64(len(m.records)); present {
			m.batches = append(m.batches, OffsetRange{first, first + int64(size) - 1})
		}
		m.records = append(m.records, slices.Repeat([]record{{present: present}}, size)...)
	}
	return m
}

func (m *model) member() string { return fmt.Sprint("member ", m.rng.IntN(3)) }

// fetch reads up to a random batch, and reports whether that led anywhere.
func (m *model) fetch(member string) bool {
	request := Request{Member: member, Records: 1 + m.rng.Int64N(30), Exact: m.rng.IntN(2) == 0, BatchSize: m.rng.Int64N(20)}
	wanted, ok := m.window.Wanted(request.Records, m.limits)
	if !ok || wanted.First >= int64(len(m.records)) {
		return false
	}
	read := ReadResult{OffsetRange: OffsetRange{wanted.First, int64(len(m.records)) - 1}}
	for _, b := range m.batches {
		if b.Last >= wanted.First {
			read.Batches = append(read.Batches, b)
			if m.rng.IntN(8) == 0 {
				read.Last = b.Last
				break
			}
		}
	}
	deliveries, skipped := m.window.Acquire(request, read, m.now, m.limits)
	total := int64(0)
	for _, d := range deliveries {
		for offset := d.First; offset <= d.Last; offset++ {
			r := &m.records[offset]
			if !r.present || r.done || r.owner != "" || d.Count != r.count+1 || offset > read.Last {
				m.t.Fatalf("offset %d, which is %+v, is in the delivery %+v", offset, *r, d)
			}
			r.count, r.owner, r.deadline = d.Count, member, m.now.Add(m.limits.LockDuration)
			total++
		}
		if d.Count == m.limits.Deliveries && d.Count > 2 && (len(deliveries) > 1 || total > 1) {
			m.t.Fatalf("a last delivery is not alone: %+v", deliveries)
		}
	}
	if request.Exact && total > request.Records || total == 0 && !skipped {
		m.t.Fatalf("%+v got %+v of %+v", request, deliveries, wanted)
	}
	return true
}

func (m *model) release(r *record) {
	r.owner, r.done = "", r.count >= m.limits.Deliveries
}

// acknowledge speaks for a run of offsets from one that is held, perhaps beyond the holder's own.
func (m *model) acknowledge() {
	first := m.window.start + m.rng.Int64N(m.window.end()-m.window.start+1)
	if first >= m.window.end() || m.records[first].owner == "" {
		return
	}
	member, held := m.records[first].owner, true
	a := Acknowledgement{OffsetRange: OffsetRange{first, min(first+m.rng.Int64N(6), m.window.end()-1)}}
	for _, r := range m.records[a.First : a.Last+1] {
		a.Types, held = append(a.Types, int8(m.rng.IntN(5))), held && r.owner == member
	}
	if m.rng.IntN(2) == 0 {
		a.Types = a.Types[:1]
	}
	if _, err := m.window.Acknowledge(member, []Acknowledgement{a}, m.now, m.limits); (err == nil) != held {
		m.t.Fatalf("%+v by %s: %v", a, member, err)
	}
	for offset := a.First; offset <= a.Last && held; offset++ {
		switch r := &m.records[offset]; a.Types[min(int(offset-a.First), len(a.Types)-1)] {
		case Release:
			m.release(r)
		case Renew:
			r.deadline = m.now.Add(m.limits.LockDuration)
		default:
			r.owner, r.done = "", true
		}
	}
}

func (m *model) eachHeld(visit func(*record)) {
	for i := range m.records {
		if m.records[i].owner != "" {
			visit(&m.records[i])
		}
	}
}

func (m *model) step() {
	switch member, choice := m.member(), m.rng.IntN(40); {
	case choice == 0: // a new leader
		m.window = New(m.window.Stored())
		m.eachHeld(func(r *record) { r.owner, r.count = "", r.count-1 })
	case choice == 1:
		m.window.Release(member, m.limits)
		m.eachHeld(func(r *record) {
			if r.owner == member {
				m.release(r)
			}
		})
	case choice == 2:
		start := min(m.window.start+m.rng.Int64N(4), int64(len(m.records)))
		m.window.SkipTo(start)
		for i := range start {
			m.records[i].owner, m.records[i].done = "", true
		}
	case choice < 7:
		m.now = m.now.Add(time.Duration(m.rng.IntN(10)) * time.Second)
		m.window.Expire(m.now, m.limits)
		m.eachHeld(func(r *record) {
			if !r.deadline.After(m.now) {
				m.release(r)
			}
		})
	case choice < 17:
		m.fetch(member)
	default:
		m.acknowledge()
	}
}

func (m *model) check() {
	w, held := m.window, int64(0)
	var deadline time.Time
	for offset, r := range m.records {
		var s span
		if i := w.find(int64(offset)); int64(offset) < w.start {
			s.state = store.Archived
		} else if i < len(w.spans) {
			s = w.spans[i]
		}
		if r.present && (s.state.Done() != r.done || !r.done && (s.owner != r.owner || s.count != r.count)) {
			m.t.Fatalf("offset %d is %+v in the window, and %+v in the model", offset, s, r)
		}
		if r.owner != "" {
			held++
			if deadline.IsZero() || r.deadline.Before(deadline) {
				deadline = r.deadline
			}
		}
	}
	if held >= m.limits.Records+longestBatch || !w.Deadline().Equal(deadline) {
		m.t.Fatalf("%d records are held, the first until %v and not %v", held, deadline, w.Deadline())
	}
}

func TestAWindowMatchesARecordByRecordModel(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := newModel(t, seed)
			for range 600 {
				m.step()
				m.check()
			}
			// Members that never answer must still drain the partition.
			for busy := true; busy; m.check() {
				m.now = m.now.Add(m.limits.LockDuration)
				m.window.Expire(m.now, m.limits)
				m.eachHeld(m.release)
				busy = m.fetch("last")
			}
			if m.window.start != int64(len(m.records)) {
				t.Errorf("the window is stuck at offset %d", m.window.start)
			}
		})
	}
}

func TestAHugeBatchIsDeliveredInLotsThatFitTheStore(t *testing.T) {
	w, huge := New(0, nil), OffsetRange{0, 1 << 20}
	limits := Limits{Deliveries: 5, Records: 2000}
	deliveries, _ := w.Acquire(Request{Member: "a", Records: 500, BatchSize: 500}, ReadResult{huge, []OffsetRange{huge}}, time.Now(), limits)
	if want := []Delivery{{OffsetRange{0, maxInFlightBatchSize - 1}, 1}}; !slices.Equal(deliveries, want) {
		t.Errorf("got %v, want %v", deliveries, want)
	}
}

func TestOffsetsCompactedAwayWhileAvailableAreGivenUp(t *testing.T) {
	w := New(0, []store.Range{{First: 0, Last: 9, State: store.Available, Count: 1}})
	read := ReadResult{OffsetRange{0, 9}, []OffsetRange{{2, 3}, {6, 7}}}
	deliveries, skipped := w.Acquire(Request{Member: "a", Records: 500}, read, time.Now(), Limits{Deliveries: 5, Records: 100})
	if want := []Delivery{{OffsetRange{2, 3}, 2}, {OffsetRange{6, 7}, 2}}; !slices.Equal(deliveries, want) || !skipped || w.start != 2 {
		t.Errorf("got %v from offset %d, want %v", deliveries, w.start, want)
	}
}
