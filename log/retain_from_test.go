package log

import (
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestRetentionStopsAtTheSegmentThatIsHeld(t *testing.T) {
	topic := segmentsOf(400)
	topic.RetentionBytes = 0
	f := newFixture(t, topic)
	f.fill(7)
	f.acknowledge()
	for _, step := range []struct{ held, start int64 }{{0, 0}, {1, 0}, {3, 2}, {6, 6}, {7, 7}} {
		f.RetainFrom(step.held)
		equal(t, "start", f.retainedAfter(time.Hour), step.start)
	}
}

func TestCompactionStopsAtTheSegmentThatIsHeld(t *testing.T) {
	topic := segmentsOf(1)
	topic.Compact, topic.Delete, topic.MinCleanableRatio, topic.SegmentBytes = true, false, 0, 100
	f := newFixture(t, topic)
	for range 6 {
		var builder batch.Builder
		builder.Reset(batch.Plain())
		builder.Add(batch.Record{Timestamp: testMillis, Key: []byte("key"), Value: []byte("value")})
		f.add(builder.Finish())
	}
	f.acknowledge()
	f.RetainFrom(3)
	f.must(f.Compact(t.Context(), f.now, NewCleaner(1<<20)))
	equalSlices(t, "batches", baseOffsets(f.all()), []int64{2, 3, 4, 5})
}

func TestABacklogIsMeasuredFromTheBatchOfItsOffset(t *testing.T) {
	f := newFixture(t, segmentsOf(400))
	for i := range int64(5) {
		f.add(sized(200, testMillis+i))
	}
	for offset := range int64(5) {
		backlog, err := f.BacklogFrom(offset)
		f.must(err)
		equal(t, "backlog", backlog, Backlog{Bytes: 200 * (5 - offset), FirstMillis: testMillis + offset})
	}
	backlog, err := f.BacklogFrom(5)
	f.must(err)
	equal(t, "backlog at the end", backlog, Backlog{FirstMillis: -1})
	_, err = f.BacklogFrom(6)
	wantCode(t, err, errcode.OffsetOutOfRange)
}
