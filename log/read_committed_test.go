package log

import (
	"errors"
	"slices"
	"testing"

	"github.com/minnow/minnow/protocol/batch"
)

func TestReadCommittedHidesAbortedRecordsAndMarkers(t *testing.T) {
	records := func(producerID int64, isTransactional bool) batch.Batch {
		var builder batch.Builder
		builder.Reset(batch.Header{ProducerID: producerID, Transactional: isTransactional})
		builder.Add(batch.Record{})
		return builder.Finish()
	}
	abort, commit := batch.NewMarker(1, 0, batch.Marker{}, 0), batch.NewMarker(1, 0, batch.Marker{Commit: true}, 0)
	var data []byte
	for offset, b := range []batch.Batch{
		records(1, true), records(2, true), records(3, false), records(1, true), abort, records(1, true), commit, records(1, true),
	} {
		b.SetBaseOffset(int64(offset))
		data = append(data, b...)
	}

	var visible, aborted []int64
	var last error
	for b, err := range ReadCommitted(append(data, 0), []AbortedTransaction{{ProducerID: 1}, {ProducerID: 1, FirstOffset: 7}}) {
		switch {
		case err != nil:
			last = err
		case b.IsVisible():
			visible = append(visible, b.BaseOffset())
		case b.IsAborted:
			aborted = append(aborted, b.BaseOffset())
		}
	}
	if !slices.Equal(visible, []int64{1, 2, 5}) || !slices.Equal(aborted, []int64{0, 3, 7}) || !errors.Is(last, batch.ErrTruncated) {
		t.Errorf("visible %v, aborted %v, error %v", visible, aborted, last)
	}
}
