package replica

import (
	"errors"
	"testing"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

func TestAcknowledgementBelongsToTheEpochOfItsAppend(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(1, 0, 1, 2)
		pending := f.write()
		f.decide(1, 2, 1) // Another broker may have led in between.
		f.wantHighWatermark(1)
		late := make(chan error, 1)
		f.Await(Committed, 0, 1, func(err error) { late <- err })
		for _, err := range []error{<-pending, <-late} {
			if !errors.Is(err, errNotLeader) {
				f.t.Errorf("a write of the old epoch ended with %v", err)
			}
		}
	})
}

func TestHighWatermarkWaitsForAFollowerThatMayHaveJoined(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(1, 0, 1, 2)
		f.write()
		f.fetchedBy(3, 0)
		<-f.asked
		f.fetchedBy(2, 1)
		f.wantHighWatermark(0)

		f.answers <- errcode.RequestTimedOut
		<-f.asked
		f.wantHighWatermark(0)

		f.answers <- errcode.IneligibleReplica
		if unchanged := <-f.asked; len(unchanged.NewEpochISR) != 2 {
			f.t.Fatalf("after the refusal it asked for %+v", unchanged)
		}
		f.wantHighWatermark(0) // The request that timed out may still be on its way.

		f.answers <- errcode.None
		f.decide(1, 0, 1, 2)
		f.wantHighWatermark(1)
	})
}

func TestHighWatermarkWaitsForAFollowerThatMayNotHaveLeft(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(1, 0, 1, 2)
		pending := f.write()
		<-time.After(f.topic.set.maxLag() + time.Second)
		f.topic.set.ShrinkISRs()
		if asked := <-f.asked; len(asked.NewEpochISR) != 1 {
			f.t.Fatalf("asked for %+v", asked)
		}
		f.wantHighWatermark(0)
		f.decide(1, 0, 1)
		f.must(<-pending)
	})
}

func TestFollowerJoinsOnlyFromTheEpochStartAndInItsPresentIncarnation(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(2, 0, 1, 2)
		f.copy(0, 0)
		f.decide(1, 1, 1, 2)
		present := f.image.Broker(3).Epoch
		f.UpdateFollower(FollowerFetch{ReplicaID: 3, BrokerEpoch: present - 1, LeaderEpoch: 1, End: 2}, time.Now())
		f.UpdateFollower(FollowerFetch{ReplicaID: 3, BrokerEpoch: present, LeaderEpoch: 0, End: 2}, time.Now())
		f.fetchedBy(3, 1)
		if f.wantHighWatermark(0); len(f.asked) > 0 {
			f.t.Fatalf("asked for %+v", <-f.asked)
		}
		f.fetchedBy(3, 2)
		if added := (<-f.asked).NewEpochISR[2]; added.BrokerID != 3 || added.BrokerEpoch != present {
			f.t.Fatalf("asked to add %+v", added)
		}
	})
}

func TestHighWatermarkStandsStillBelowTheMinimumISR(t *testing.T) {
	withReplica(t, map[string]string{"min.insync.replicas": "9"}, func(f *fixture) {
		f.decide(1, 0, 1, 2)
		pending := f.write()
		f.fetchedBy(2, 1)
		f.fetchedBy(3, 1)
		f.wantHighWatermark(0)
		f.decide(1, 0, 1, 2, 3) // The minimum is capped at the number of replicas.
		f.must(<-pending)
	})
}
