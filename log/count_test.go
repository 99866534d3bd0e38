package log

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/batch"
)

func (f *fixture) countFrom(offset int64) (records int64, isExact bool) {
	return f.CountRecords(offset, math.MaxInt64, true, &CountBudget{Deadline: time.Now().Add(time.Hour)})
}

// readableFrom counts by reading, as a read_committed consumer does.
func (f *fixture) readableFrom(offset int64) (records int64) {
	for next := max(offset, f.Offsets().Start); next < f.Offsets().LastStable; {
		fetched, err := f.Read(next, ToLastStable, math.MaxInt32, true)
		f.must(err)
		data, err := fetched.Records.AppendTo(nil)
		f.must(err)
		fetched.Records.Release()
		for b, err := range ReadCommitted(data, fetched.Aborted) {
			f.must(err)
			if b.IsVisible() {
				records += min(int64(b.Count()), b.LastOffset()+1-next)
			}
		}
		next = fetched.Next
	}
	return records
}

func TestCountsEqualWhatAReadCommittedConsumerGets(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t, segmentsOf(3*totalsIntervalBytes))
		sequences, open := make(map[int64]int32), make(map[int64]bool)
		for step := range 300 {
			records := make([]string, 1+random.IntN(4))
			for i := range records {
				records[i] = "k=" + strings.Repeat("v", random.IntN(8000))
			}
			switch id := random.Int64N(3); random.IntN(5) {
			case 0:
				f.put(batch.Plain(), records...)
			case 1:
				f.put(inTransaction(id, sequences[id]), records...)
				sequences[id], open[id] = sequences[id]+int32(len(records)), true
			case 2, 3:
				f.add(abortMarker(id, 0))
				delete(open, id)
			default:
				f.add(commitMarker(id, 0))
				delete(open, id)
			}
			f.acknowledge()
			if offsets := f.Offsets(); step%100 == 50 {
				f.must(f.DeleteBefore(offsets.Start + random.Int64N(offsets.LastStable-offsets.Start+1)/4))
			} else if step == 200 {
				f.restart()
				f.acknowledge()
			}
			from := random.Int64N(f.Offsets().End)
			got, isExact := f.countFrom(from)
			undecided := f.Offsets().HighWatermark - max(from, f.Offsets().LastStable)
			if want := f.readableFrom(from) + undecided; got != want || isExact != (len(open) == 0) {
				t.Fatalf("seed %d, step %d: from offset %d the count is %d (exact: %v), want %d with %d open transactions", seed, step, from, got, isExact, want, len(open))
			}
		}
	}
}

func TestCountsFollowCompactionAndTruncation(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	wantCount := func(from int64, want string) {
		t.Helper()
		equal(t, "count", fmt.Sprint(f.countFrom(from)), want)
	}
	f.put(batch.Plain(), "a=1", "b=1", "c=1", "b=2")
	f.put(batch.Plain(), "a=2")
	f.acknowledge()
	wantCount(0, "5 true")
	f.roll()
	f.compact()
	f.acknowledge()
	base := f.readableFrom(5)
	wantCount(0, fmt.Sprint(3+base, true))
	// The header of a thinned batch does not say which of its records are left.
	if got, isExact := f.countFrom(1); got < 3+base || isExact {
		t.Errorf("from within a compacted batch the count is %d (exact: %v)", got, isExact)
	}

	end := f.Offsets().End
	f.put(batch.Plain(), "d=1", "e=1")
	f.acknowledge()
	wantCount(end, "2 true")
	f.must(f.TruncateTo(end))
	f.put(inTransaction(1, 0), "d=1")
	f.add(abortMarker(1, 0))
	f.acknowledge()
	wantCount(end, "0 true")
}

func TestACountOutOfBudgetIsAnUpperBoundAndTheNextCarriesOn(t *testing.T) {
	f := newFixture(t, testConfig())
	const transactions = minCountSteps * 3 / 4
	for sequence := range int32(transactions) {
		f.add(transactional(1, 0, sequence))
		f.add(commitMarker(1, 0))
	}
	f.acknowledge()
	equal(t, "first count", fmt.Sprint(f.CountRecords(0, math.MaxInt64, true, new(CountBudget))), fmt.Sprint(2*transactions, false))
	equal(t, "second count", fmt.Sprint(f.CountRecords(0, math.MaxInt64, true, new(CountBudget))), fmt.Sprint(transactions, true))
}

func TestARepeatedCountReadsNoHeaderAndALaterOneOnlyThoseInBetween(t *testing.T) {
	f := newFixture(t, testConfig())
	for sequence := range int32(200) {
		f.add(transactional(1, 0, sequence))
		f.add(commitMarker(1, 0))
	}
	f.acknowledge()
	count := func(from int64) string {
		budget := new(CountBudget)
		records, isExact := f.CountRecords(from, math.MaxInt64, true, budget)
		const stepsForTheSegment = 1
		return fmt.Sprint(records, isExact, budget.steps-stepsForTheSegment)
	}
	count(0)
	equal(t, "first count", count(100), "150 true 100")
	equal(t, "the same count", count(100), "150 true 0")
	equal(t, "a later count", count(110), "145 true 10")
	for from := range int64(2 * maxLookups) {
		count(from)
	}
	equal(t, "remembered offsets", len(f.segments[0].counted.lookups), maxLookups)
}
