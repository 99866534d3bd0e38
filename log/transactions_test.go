package log

import (
	"math"
	"testing"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// verify begins a verification, and returns the options for its append.
func (f *fixture) verify(id int64, epoch int16, sequence int32, transactionVersion int16) AppendOptions {
	options := f.options()
	var err error
	options.Guard, err = f.BeginVerification(id, epoch, sequence, transactionVersion, f.now)
	f.must(err)
	return options
}

func (f *fixture) accepts(b batch.Batch, options AppendOptions) {
	f.t.Helper()
	end := f.Offsets().End
	appended, err := f.Append(b, options)
	f.must(err)
	equal(f.t, "base offset", appended.BaseOffset, end)
}

func markerOptions(transactionVersion int16) AppendOptions {
	return AppendOptions{Origin: FromCoordinator, TransactionVersion: transactionVersion}
}

func TestLastStableOffsetWaitsForTheMarkerToPassTheHighWatermark(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.add(transactional(1, 0, 0))
	f.add(transactional(2, 0, 0))
	f.add(commitMarker(1, 0))
	f.add(abortMarker(2, 0))
	f.add(transactional(1, 0, 1))
	for highWatermark, want := range []int64{0, 1, 1, 1, 2, 5, 5} {
		equal(t, "last stable offset", f.AdvanceHighWatermark(int64(highWatermark)).LastStable, want)
		batches, _ := f.fetch(0, ToLastStable, math.MaxInt32, true)
		equal(t, "batches read", int64(len(batches)), want)
	}
	equal(t, "the high watermark never falls", f.AdvanceHighWatermark(2).HighWatermark, 6)
}

func TestAbortedListIsSortedAndOnlyForReadCommitted(t *testing.T) {
	f := newFixture(t, testConfig())
	f.add(transactional(1, 0, 0))
	f.add(transactional(2, 0, 0))
	f.add(transactional(3, 0, 0))
	f.add(abortMarker(3, 0))
	f.add(commitMarker(2, 0))
	f.add(abortMarker(1, 0))
	f.add(abortMarker(1, 0)) // A repeat aborts nothing more.
	f.acknowledge()
	warmAndCold(f, func() {
		aborted := func(offset int64, limit Isolation, maxBytes int32) []AbortedTransaction {
			_, fetched := f.fetch(offset, limit, maxBytes, true)
			return fetched.Aborted
		}
		equalSlices(t, "all", aborted(0, ToLastStable, 10_000), []AbortedTransaction{{1, 0}, {3, 2}})
		equalSlices(t, "the first batch", aborted(0, ToLastStable, 1), []AbortedTransaction{{1, 0}})
		equalSlices(t, "from within a transaction", aborted(4, ToLastStable, 10_000), []AbortedTransaction{{1, 0}})
		equalSlices(t, "after the markers", aborted(6, ToLastStable, 10_000), nil)
		equalSlices(t, "read_uncommitted", aborted(0, ToHighWatermark, 10_000), nil)
	})
}

func TestTransactionOutlivesItsFirstSegment(t *testing.T) {
	f := newFixture(t, segmentsOf(100))
	f.add(transactional(1, 0, 0))
	f.add(transactional(1, 0, 1))
	f.acknowledge()
	f.must(f.DeleteBefore(1))
	f.cutPower()
	equal(t, "last stable offset", f.AdvanceHighWatermark(2).LastStable, 1)
	f.add(abortMarker(1, 0))
	f.acknowledge()
	_, fetched := f.fetch(1, ToLastStable, 1000, true)
	equalSlices(t, "aborted", fetched.Aborted, []AbortedTransaction{{1, 0}})
}

func TestOpenTransactionShutsOutPlainBatchesOfItsProducer(t *testing.T) {
	f := newFixture(t, testConfig())
	f.add(transactional(1, 0, 0))
	f.refuses(idempotent(1, 0, 1, 1), f.options(), errcode.InvalidTxnState)
}

func TestMarkersAreFenced(t *testing.T) {
	from := func(coordinatorEpoch int32, epoch int16) batch.Batch {
		return batch.NewMarker(1, epoch, batch.Marker{CoordinatorEpoch: coordinatorEpoch}, testMillis)
	}
	f := newFixture(t, testConfig())
	f.add(transactional(1, 5, 0))
	f.refuses(from(3, 4), markerOptions(1), errcode.InvalidProducerEpoch)
	f.accepts(from(3, 5), markerOptions(1))
	f.accepts(transactional(1, 5, 1), f.options())
	f.restart()
	f.refuses(from(2, 5), markerOptions(1), errcode.TransactionCoordinatorFenced)

	f.refuses(from(3, 5), markerOptions(2), errcode.InvalidProducerEpoch)
	f.accepts(from(3, 6), markerOptions(2))
	f.accepts(from(4, 6), markerOptions(2))
	f.refuses(transactional(1, 5, 2), f.options(), errcode.InvalidProducerEpoch)
	f.refuses(transactional(1, 6, 2), f.options(), errcode.OutOfOrderSequenceNumber)
	f.accepts(transactional(1, 6, 0), f.options())
	f.refuses(from(4, 6), markerOptions(2), errcode.InvalidProducerEpoch)

	f.accepts(transactional(2, math.MaxInt16, 0), f.options())
	f.accepts(abortMarker(2, math.MaxInt16), markerOptions(2))
}

func TestMarkerBetweenVerificationAndAppendRefusesTheBatch(t *testing.T) {
	f := newFixture(t, testConfig())
	first := f.verify(1, 0, 0, 0)
	equal(t, "a first write needs the coordinator", first.Guard.Needed(), true)
	f.add(abortMarker(1, 0))
	f.refuses(transactional(1, 0, 0), first, errcode.InvalidTxnState)

	next := f.verify(1, 0, 0, 0)
	f.refuses(transactional(1, 0, 0), first, errcode.InvalidTxnState)
	f.accepts(transactional(1, 0, 0), next)

	later := f.verify(1, 0, 1, 0)
	equal(t, "a later write needs the coordinator", later.Guard.Needed(), false)
	f.add(commitMarker(1, 0))
	f.refuses(transactional(1, 0, 1), later, errcode.InvalidTxnState)

	f.add(abortMarker(1, 1))
	_, err := f.BeginVerification(1, 0, 1, 0, f.now)
	wantCode(t, err, errcode.InvalidProducerEpoch)
}

func TestPipelinedBatchCannotOvertakeOneThatIsBeingVerified(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	second, first := f.verify(1, 0, 8, 0), f.verify(1, 0, 7, 0)
	f.refuses(transactional(1, 0, 8), second, errcode.OutOfOrderSequenceNumber)
	f.accepts(transactional(1, 0, 7), first)
	f.accepts(transactional(1, 0, 8), second)
}

func TestVersion2TransactionsBeginAtSequenceZero(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	f.refuses(transactional(1, 0, 7), f.verify(1, 0, 7, 2), errcode.OutOfOrderSequenceNumber)
	f.accepts(transactional(1, 0, 0), f.verify(1, 0, 0, 2))

	// The next transaction is verified before the last one's marker arrives.
	next := f.verify(1, 1, 0, 2)
	f.accepts(commitMarker(1, 1), markerOptions(2))
	f.accepts(transactional(1, 1, 0), next)
}

func TestCoordinatorWritesTransactionalRecordsWithoutSequences(t *testing.T) {
	f := newFixture(t, testConfig())
	for range 2 {
		options := f.verify(1, 0, -1, 2)
		options.Origin = FromCoordinator
		f.accepts(transactional(1, 0, -1), options)
	}
	equal(t, "last stable offset", f.AdvanceHighWatermark(2).LastStable, 0)
}
