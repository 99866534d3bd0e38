package replica

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func divergence(epoch int32, end int64) *kmsg.FetchResponseTopicPartition {
	fetched := kmsg.NewFetchResponseTopicPartition()
	fetched.DivergingEpoch.Epoch, fetched.DivergingEpoch.EndOffset = epoch, end
	return &fetched
}

func TestFollowerTruncatesEpochByEpochUntilItAgrees(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		// The leader has the epochs 0, 1, 1, 3, 3.
		f.decide(2, 5, 2)
		f.copy(0, 0, 2, 4)
		for _, step := range []struct {
			epoch              int32
			leaderEnd, wantEnd int64
		}{{3, 5, 3}, {1, 3, 2}, {0, 1, 1}} {
			f.must(f.follow(5, divergence(step.epoch, step.leaderEnd)))
			if end := f.log.Offsets().End; end != step.wantEnd {
				f.t.Fatalf("after %+v the log ends at %d", step, end)
			}
		}
	})
}

func TestAnswerOfADeposedLeaderChangesNothing(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(2, 0, 1, 2)
		f.copy(0, 0)
		for epoch, leader := range []int32{3, 1} {
			f.decide(leader, int32(epoch+1), 1, 3)
			if err := f.follow(0, divergence(0, 1)); !errors.Is(err, errNotLeader) || f.log.Offsets().End != 2 {
				f.t.Fatalf("under leader %d: got %v, and the log ends at %d", leader, err, f.log.Offsets().End)
			}
		}
	})
}

func TestFetchOffsetIsNeverPastWhatIsOnDisk(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(2, 0, 1, 2)
		f.copy(0)
		var session fetchSession
		targets := []*target{{partition: f.Partition}}
		if request := session.request(targets, 1); request != nil {
			f.t.Fatalf("before the sync the follower asks for %+v", request.Topics)
		}
		makeDurable(targets)
		if offset := session.request(targets, 1).Topics[0].Partitions[0].FetchOffset; offset != 1 || f.log.Offsets().Synced != 1 {
			f.t.Fatalf("the follower asks for %d with %+v", offset, f.log.Offsets())
		}
	})
}

func TestFollowerThatDoesNotSyncEveryAppendSyncsAcrossAGap(t *testing.T) {
	withReplica(t, map[string]string{"cleanup.policy": "compact"}, func(f *fixture) {
		f.topic.set.syncsEveryAppend = false
		f.decide(2, 5, 2, 3)
		f.copy(0)
		records := oneRecord()
		records.SetBaseOffset(7)
		records.SetLeaderEpoch(0)
		fetched := kmsg.NewFetchResponseTopicPartition()
		fetched.RecordBatches = records
		f.must(f.follow(5, &fetched))
		if synced := f.log.Offsets().Synced; synced != 8 {
			t.Errorf("the log is synced up to %d", synced)
		}
	})
}

func TestFollowerKeepsACommittedRecordWhereItsLeaderHasAnother(t *testing.T) {
	withReplica(t, map[string]string{"cleanup.policy": "compact"}, func(f *fixture) {
		f.decide(2, 5, 2, 3)
		f.copy(0, 3)
		f.log.AdvanceHighWatermark(2)
		for _, leaderHighWatermark := range []int64{2, 9} {
			fetched := divergence(0, 2)
			fetched.HighWatermark = leaderHighWatermark
			if err := f.follow(5, fetched); err == nil || f.log.Offsets().End != 2 || f.epochToCheck(2) != 3 {
				t.Errorf("error %v, the log ends at %d, and the next fetch states epoch %d", err, f.log.Offsets().End, f.epochToCheck(2))
			}
		}
	})
}

func TestFollowerKeepsCommittedRecordsOfAnEpochThatItsLeaderCompactedAway(t *testing.T) {
	withReplica(t, map[string]string{"cleanup.policy": "compact"}, func(f *fixture) {
		f.decide(2, 5, 2, 3)
		f.copy(0, 1, 1)
		f.log.AdvanceHighWatermark(2)
		fetched := kmsg.NewFetchResponseTopicPartition()
		fetched.HighWatermark, fetched.DivergingEpoch.Epoch, fetched.DivergingEpoch.EndOffset = 9, 0, 7
		f.must(f.follow(5, &fetched))
		if end := f.log.Offsets().End; end != 2 || f.epochToCheck(end) != AnyEpoch {
			t.Errorf("the log ends at %d, and the next fetch states epoch %d", end, f.epochToCheck(end))
		}
	})
}
