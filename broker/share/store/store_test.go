package store

import (
	"context"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// fixture is a Client wired to a machine through Kafka's encoding, and that machine's journal.
type fixture struct {
	Client
	t       *testing.T
	machine *machine
	journal []coord.Record
	deleted map[protocol.TopicID]bool
	// outages is how many more requests are refused.
	outages int
}

func (f *fixture) Has(p protocol.TopicIDPartition) bool     { return !f.deleted[p.TopicID] }
func (f *fixture) WasDeleted(topicID protocol.TopicID) bool { return f.deleted[topicID] }

func (f *fixture) StatePartitions() int { return 1 }

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, deleted: make(map[protocol.TopicID]bool)}
	f.machine, f.Client = newMachine(f), Client{Send: f.send, Timeout: 5 * time.Second}
	f.machine.Loaded(now(), 0)
	return f
}

func now() coord.Time { return coord.Time{Monotonic: time.Now(), Data: time.Now()} }

func (f *fixture) send(_ context.Context, _ string, sent kmsg.Request) (kmsg.Response, error) {
	request := kmsg.RequestForKey(sent.Key())
	request.SetVersion(sent.GetVersion())
	if err := request.ReadFrom(sent.AppendTo(nil)); err != nil {
		f.t.Fatal(err)
	}
	if f.outages > 0 {
		f.outages--
		return (&step{refusal: &errcode.Error{Code: errcode.CoordinatorLoadInProgress}}).answer(request), nil
	}
	response, records := f.machine.serve(now(), request)
	f.apply(records)
	return response, nil
}

func (f *fixture) apply(records []coord.Record) {
	size := 0
	for _, record := range records {
		if err := f.machine.Apply(record); err != nil {
			f.t.Fatal(err)
		}
		size += len(record.Key) + len(record.Value)
	}
	if size > 1<<20 {
		f.t.Fatalf("one step has %d bytes of records", size)
	}
	f.journal = append(f.journal, records...)
}

// reload replays what compaction would leave of the journal, tombstones gone.
func (f *fixture) reload() {
	latest := make(map[string]coord.Record)
	for _, record := range f.journal {
		latest[string(record.Key)] = record
	}
	f.machine, f.journal = newMachine(f), nil
	for _, record := range latest {
		if record.Value != nil {
			f.apply([]coord.Record{record})
		}
	}
}

type call func(context.Context, string, []*Entry)

// want makes a call for one partition of one group, and checks its code.
func (f *fixture) want(code int16, do call, progress Progress) Progress {
	f.t.Helper()
	e := &Entry{TopicIDPartition: protocol.TopicIDPartition{TopicID: protocol.TopicID{1}, Partition: 2}, Progress: progress}
	if do(f.t.Context(), "group", []*Entry{e}); errcode.Of(e.Err) != code {
		f.t.Fatalf("got %v, want %s", e.Err, errcode.Name(code))
	}
	return e.Progress
}

func TestProgressSurvivesAReloadAndNeverGoesBack(t *testing.T) {
	f := newFixture(t)
	f.want(errcode.InvalidRequest, f.Read, Progress{})
	f.want(errcode.None, f.Create, Progress{Start: NoOffset})
	early := f.want(errcode.None, f.Read, Progress{LeaderEpoch: 3})
	early.Start, early.Ranges = 5, []Range{{5, 9, Available, 1}}
	late := early
	late.Start, late.Ranges = 6, []Range{{6, 6, Available, 2}, {7, 9, Acknowledged, 2}}
	f.want(errcode.None, f.Write, late)
	f.want(errcode.None, f.Write, early)
	f.want(errcode.None, f.Create, Progress{Start: NoOffset})
	f.reload()
	if got := f.want(errcode.None, f.Read, Progress{LeaderEpoch: 3}); !reflect.DeepEqual(got, late) {
		t.Errorf("got %+v, want %+v", got, late)
	}
	if entries, err := f.List(t.Context(), "group"); err != nil || len(entries) != 1 || entries[0].Start != 6 || entries[0].Done != 3 {
		t.Errorf("listed %+v, error %v", entries, err)
	}
	late.Ranges = []Range{{7, 9, Available, 1}, {9, 9, Available, 1}}
	f.want(errcode.InvalidRequest, f.Write, late)
}

func TestAReadShutsOutEarlierLeaders(t *testing.T) {
	f := newFixture(t)
	f.want(errcode.None, f.Create, Progress{})
	old := f.want(errcode.None, f.Read, Progress{LeaderEpoch: 1})
	f.want(errcode.None, f.Read, Progress{LeaderEpoch: 2})
	f.reload()
	f.want(errcode.FencedLeaderEpoch, f.Write, old)
	f.want(errcode.FencedLeaderEpoch, f.Read, old)
	f.want(errcode.None, f.Reset, Progress{})
	f.want(errcode.FencedLeaderEpoch, f.Read, old)
}

func TestAResetOrDeletionShutsOutTheLeaderThatReadBefore(t *testing.T) {
	f := newFixture(t)
	f.want(errcode.None, f.Create, Progress{Start: 9})
	before := f.want(errcode.None, f.Read, Progress{})
	f.want(errcode.None, f.Reset, Progress{Start: 2})
	f.want(errcode.FencedStateEpoch, f.Write, before)
	if before = f.want(errcode.None, f.Read, Progress{}); before.Start != 2 {
		t.Errorf("the start is %d", before.Start)
	}
	f.want(errcode.None, f.Delete, Progress{})
	f.want(errcode.InvalidRequest, f.Write, before)

	f.reload()
	s := &step{machine: f.machine, now: time.Now().Add(time.Minute)}
	if next := s.nextStateEpoch(); next <= before.StateEpoch {
		t.Errorf("after compaction, state epoch %d follows %d", next, before.StateEpoch)
	}
}

func TestALateResetOrDeletionLeavesLaterProgressAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for _, change := range []call{f.Reset, f.Delete} {
			f.want(errcode.None, f.Reset, Progress{Start: 9})
			var late kmsg.Request
			f.Send = func(ctx context.Context, group string, request kmsg.Request) (kmsg.Response, error) {
				if _, isList := request.(*kmsg.ReadShareGroupStateSummaryRequest); !isList && late == nil {
					late = request
					return nil, context.DeadlineExceeded
				}
				return f.send(ctx, group, request)
			}
			f.want(errcode.None, change, Progress{Start: 2})
			f.want(errcode.None, f.Create, Progress{})
			progress := f.want(errcode.None, f.Read, Progress{})
			progress.Start = 9
			f.want(errcode.None, f.Write, progress)

			_, _ = f.send(t.Context(), "group", late)
			if got := f.want(errcode.None, f.Read, Progress{}); got.Start != 9 {
				t.Errorf("a late %s has moved the start to %d", kmsg.NameForKey(late.Key()), got.Start)
			}
		}
	})
}

func TestAClientRetriesUntilItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.outages = 5
		f.want(errcode.None, f.Create, Progress{})
		f.outages = 5
		if entries, err := f.List(t.Context(), "group"); len(entries) != 1 || err != nil {
			t.Errorf("listed %+v, error %v", entries, err)
		}
		f.outages = 1000
		f.want(errcode.CoordinatorNotAvailable, f.Write, Progress{})
		if _, err := f.List(t.Context(), "group"); !IsUnavailable(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestManyPartitionsAreCreatedAndSweptInBatchesThatFit(t *testing.T) {
	f, group := newFixture(t), strings.Repeat("g", 1000)
	var entries []*Entry
	for index := range int32(3000) {
		entries = append(entries, &Entry{TopicIDPartition: protocol.TopicIDPartition{TopicID: protocol.TopicID{byte(index % 2)}, Partition: index}})
	}
	f.Create(t.Context(), group, entries)
	f.deleted[protocol.TopicID{1}] = true
	for at := f.machine.Deadline(); len(f.machine.groups[group]) > len(entries)/2; at = f.machine.Deadline() {
		records := f.machine.Tick(coord.Time{Monotonic: at}).Records
		f.apply(records)
		if len(records) == 0 {
			t.Fatal("the sweep is stuck")
		}
	}
	left, err := f.List(t.Context(), group)
	if err != nil || len(left) != len(entries)/2 || slices.ContainsFunc(left, func(e *Entry) bool { return f.deleted[e.TopicID] }) {
		t.Errorf("%d partitions are left, error %v", len(left), err)
	}
}

func TestMergingTakesTheFurtherAccountOfEachOffset(t *testing.T) {
	const offsets = 40
	rng := rand.New(rand.NewPCG(1, 0))
	ranges := func() (ranges []Range) {
		for first := rng.Int64N(5); first < offsets; first += rng.Int64N(3) {
			r := Range{first, first + rng.Int64N(5), State(2 * rng.IntN(3)), int16(1 + rng.IntN(3))}
			ranges, first = append(ranges, r), r.Last+1
		}
		return ranges
	}
	at := func(ranges []Range, offset int64) Range {
		if i := slices.IndexFunc(ranges, func(r Range) bool { return r.First <= offset && offset <= r.Last }); i >= 0 {
			return Range{State: ranges[i].State, Count: ranges[i].Count}
		}
		return Range{}
	}
	for range 300 {
		a, b, start := ranges(), ranges(), rng.Int64N(10)
		merged := mergeRanges(start, a, b)
		for offset := range int64(offsets + 5) {
			want := at(a, offset)
			if other := at(b, offset); !want.State.Done() && (other.State.Done() || other.Count > want.Count) {
				want = other
			}
			if offset < start {
				want = Range{}
			}
			if at(merged, offset) != want || !validRanges(merged) {
				t.Fatalf("%v and %v from %d give %v", a, b, start, merged)
			}
		}
	}
}

func TestADamagedRecordStopsTheMachine(t *testing.T) {
	s := &snapshot{Progress: Progress{1, 2, 3, []Range{{3, 4, Archived, 5}}}, epoch: 6, createdMillis: 7, writtenMillis: 8}
	record := newRecord("group", protocol.TopicIDPartition{TopicID: protocol.TopicID{9}, Partition: 10}, s)
	if _, _, parsed, err := parseRecord(record); err != nil || !reflect.DeepEqual(parsed, s) {
		t.Fatalf("got %+v, error %v", parsed, err)
	}
	const tagBytes = 7
	for size := range len(record.Value) - tagBytes {
		if newMachine(nil).Apply(coord.Record{Key: record.Key, Value: record.Value[:size]}) == nil {
			t.Errorf("a value cut to %d bytes was applied", size)
		}
	}
}

func TestANewLeaderReadsMoreStateThanFitsOneBatch(t *testing.T) {
	f := newFixture(t)
	var scattered []Range
	for offset := int64(1); offset < 2000; offset += 2 {
		scattered = append(scattered, Range{offset, offset, Acknowledged, 1})
	}
	for _, stage := range []struct {
		do       call
		progress Progress
	}{
		{f.Create, Progress{}},
		{f.Write, Progress{StateEpoch: anyEpoch, Ranges: scattered}},
		{f.Read, Progress{LeaderEpoch: 1}},
	} {
		entries := make([]*Entry, 60)
		for i := range entries {
			entries[i] = &Entry{TopicIDPartition: protocol.TopicIDPartition{TopicID: protocol.TopicID{1}, Partition: int32(i)}, Progress: stage.progress}
		}
		stage.do(t.Context(), "group", entries)
		for _, e := range entries {
			if e.Err != nil || e.LeaderEpoch == 1 && !slices.Equal(e.Ranges, scattered) {
				t.Fatalf("partition %d has %d ranges, and the error %v", e.Partition, len(e.Ranges), e.Err)
			}
		}
	}
}
