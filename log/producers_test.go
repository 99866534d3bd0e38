package log

import (
	"math"
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// refuses checks that an append is refused, and changes nothing.
func (f *fixture) refuses(b batch.Batch, options AppendOptions, code int16) {
	f.t.Helper()
	offsets, producers := f.Offsets(), f.Producers()
	_, err := f.Append(b, options)
	wantCode(f.t, err, code)
	equal(f.t, "offsets", f.Offsets(), offsets)
	equalSlices(f.t, "producers", f.Producers(), producers)
}

func TestRetryGetsItsOriginalOffset(t *testing.T) {
	f := newFixture(t, segmentsOf(200))
	for i := range int32(6) {
		f.add(idempotent(1, 0, 2*i, 2))
	}
	f.acknowledge()
	deleteAll := func() {
		f.acknowledge()
		f.must(f.DeleteBefore(12))
		f.cutPower()
	}
	for _, event := range []func(){func() {}, f.cutPower, f.restart, deleteAll} {
		event()
		for sequence := int64(2); sequence < 12; sequence += 2 {
			appended, err := f.Append(idempotent(1, 0, int32(sequence), 2), f.options())
			f.must(err)
			equal(t, "retry", appended, Appended{BaseOffset: sequence, End: sequence + 2, LogAppendTime: testMillis, Duplicate: true})
		}
		f.refuses(idempotent(1, 0, 0, 2), f.options(), errcode.OutOfOrderSequenceNumber)
		f.refuses(idempotent(1, 0, 10, 1), f.options(), errcode.OutOfOrderSequenceNumber)
		f.refuses(idempotent(1, 0, 13, 1), f.options(), errcode.OutOfOrderSequenceNumber)
	}
	equal(t, "the next batch", f.add(idempotent(1, 0, 12, 1)), 12)
}

func TestUnknownProducerStartsAnywhereOnceThePartitionHasHeldARecord(t *testing.T) {
	f := newFixture(t, testConfig())
	f.refuses(idempotent(1, 0, 5, 1), f.options(), errcode.OutOfOrderSequenceNumber)
	f.fill(1)
	f.acknowledge()
	f.must(f.DeleteBefore(1))
	equal(t, "offset", f.add(idempotent(1, 3, 5, 1)), 1)
}

func TestSequencesWrap(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.add(idempotent(1, 0, math.MaxInt32-1, 2))
	f.refuses(idempotent(1, 0, 1, 1), f.options(), errcode.OutOfOrderSequenceNumber)
	equal(t, "between batches", f.add(idempotent(1, 0, 0, 1)), 3)
	f.add(idempotent(2, 0, math.MaxInt32-1, 4))
	equal(t, "within a batch", f.add(idempotent(2, 0, 2, 1)), 8)
	equal(t, "a retry across the wrap", f.add(idempotent(2, 0, math.MaxInt32-1, 4)), 4)
}

func TestProducerMayRaiseItsEpochAndStartAgain(t *testing.T) {
	f := newFixture(t, testConfig())
	f.add(idempotent(1, 0, 0, 1))
	f.refuses(idempotent(1, 1, 1, 1), f.options(), errcode.OutOfOrderSequenceNumber)
	equal(t, "not a retry", f.add(idempotent(1, 1, 0, 1)), 1)
	f.refuses(idempotent(1, 0, 0, 1), f.options(), errcode.InvalidProducerEpoch)
	equalSlices(t, "producers", f.Producers(), []Producer{
		{ID: 1, Epoch: 1, LastSequence: 0, LastTimestamp: testMillis, CoordinatorEpoch: -1, TransactionStart: -1},
	})
}

func producerIDs(f *fixture) []int64 {
	var ids []int64
	for _, p := range f.Producers() {
		ids = append(ids, p.ID)
	}
	return ids
}

func TestProducersExpireAfterTheirLastWriteUnlessInATransaction(t *testing.T) {
	const day = 24 * time.Hour
	f := newFixture(t, testConfig())
	f.add(idempotent(1, 0, 0, 1))
	f.add(transactional(2, 0, 0))
	f.now = f.now.Add(day)
	f.add(idempotent(3, 0, 0, 1)) // Its records are a day old.
	f.restart()
	f.ExpireProducers(f.now.Add(-time.Millisecond), day)
	equalSlices(t, "just before", producerIDs(f), []int64{1, 2, 3})
	f.ExpireProducers(f.now, day)
	f.restart()
	equalSlices(t, "after a day", producerIDs(f), []int64{2, 3})

	// A replay cannot know when a batch was written, so the wait begins again.
	f.add(idempotent(4, 0, 0, 1))
	f.acknowledge()
	f.cutPower()
	f.ExpireProducers(f.now.Add(5*day), day)
	equalSlices(t, "after a replay", producerIDs(f), []int64{2, 4})
	f.ExpireProducers(f.now.Add(6*day), day)
	equalSlices(t, "a day later", producerIDs(f), []int64{2})
}
