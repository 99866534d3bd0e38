package log

import (
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

func (f *fixture) retainedAfter(elapsed time.Duration) int64 {
	f.t.Helper()
	f.must(f.ApplyRetention(f.now.Add(elapsed)))
	return f.Offsets().Start
}

func TestDeleteBeforeIsDurableAndBoundedByTheHighWatermark(t *testing.T) {
	f := newFixture(t, segmentsOf(400))
	f.fill(6)
	f.AdvanceHighWatermark(5) // Ahead of the synced offset.
	wantCode(t, f.DeleteBefore(6), errcode.OffsetOutOfRange)
	wantCode(t, f.DeleteBefore(-2), errcode.OffsetOutOfRange)
	f.must(f.DeleteBefore(3))
	f.must(f.DeleteBefore(1))
	for range 2 {
		equal(t, "start", f.Offsets().Start, 3)
		equalSlices(t, "segments", f.files(segmentSuffix), []string{"00000000000000000002.log", "00000000000000000004.log"})
		f.cutPower()
	}
}

func TestRetentionBySizeKeepsAtLeastTheLimit(t *testing.T) {
	for limit, want := range map[int64]int64{-1: 0, 1001: 0, 1000: 2, 601: 2, 600: 4, 1: 6, 0: 7} {
		topic := segmentsOf(400)
		topic.RetentionBytes = limit
		f := newFixture(t, topic)
		f.fill(7)
		f.acknowledge()
		equal(t, "start", f.retainedAfter(0), want)
	}
}

func TestRetentionByTimeGoesByEachSegmentsNewestRecord(t *testing.T) {
	topic := segmentsOf(400)
	topic.RetentionMillis = 1000
	f := newFixture(t, topic)
	for _, millis := range []int64{500, 0, 2000, 100, 0, 0} {
		f.add(sized(200, testMillis+millis))
	}
	equal(t, "nothing above the high watermark goes", f.retainedAfter(time.Hour), 0)
	f.AdvanceHighWatermark(5)
	equal(t, "exactly as old as the limit", f.retainedAfter(1500*time.Millisecond), 0)
	equal(t, "a newer segment shields older ones behind it", f.retainedAfter(1501*time.Millisecond), 2)
	equal(t, "the high watermark is inside the last segment", f.retainedAfter(time.Hour), 4)
}

func TestIdleTopicEmptiesAndKeepsItsEndOffset(t *testing.T) {
	topic := testConfig()
	topic.RetentionMillis = 1000
	f := newFixture(t, topic)
	f.fill(10)
	f.acknowledge()
	equal(t, "start", f.retainedAfter(time.Hour), 10)
	f.cutPower()
	equal(t, "offsets", f.Offsets(), Offsets{10, 10, 10, 10, 10})
	equalSlices(t, "files", f.files(""), []string{checkpointName, identityName})
	equal(t, "next offset", f.add(sized(200, testMillis)), 10)
}

func TestAppendDuringTheDeletionOfTheLastSegmentIsKept(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		f := newFixture(t, testConfig())
		f.fill(2)
		f.acknowledge()
		happened := atOperation(f.disk, n, func() error {
			f.fill(1)
			return nil
		})
		f.must(f.DeleteBefore(2))
		if reached = happened(); reached {
			f.acknowledge()
			f.cutPower()
			equalSlices(t, "batches", baseOffsets(f.all()), []int64{2})
		}
	}
}

func TestRecordsWithoutTimestampsAgeFromTheirAppend(t *testing.T) {
	topic := testConfig()
	topic.RetentionMillis = 1000
	f := newFixture(t, topic)
	f.add(sized(200, noTimestamp))
	f.restart()
	f.acknowledge()
	equal(t, "young", f.retainedAfter(time.Second), 0)
	equal(t, "old", f.retainedAfter(2*time.Second), 1)
}

func TestRetentionLeavesACompactedTopicAlone(t *testing.T) {
	topic := testConfig()
	topic.Delete, topic.Compact, topic.RetentionBytes, topic.RetentionMillis = false, true, 0, 0
	f := newFixture(t, topic)
	f.fill(2)
	f.acknowledge()
	equal(t, "start", f.retainedAfter(time.Hour), 0)
}
