package replica_test

import (
	"context"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/scrub"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
)

// Each scrub.New in these tests starts from the stored progress, as a restarted broker does.

func flipBit(f *replica.Fixture, position int64) {
	set := f.Set()
	path := log.Directory(set.Dir.PartitionsPath(), f.Key()) + "/00000000000000000000.log"
	f.Must(set.FS.(*memfs.FS).FlipBit(path, position, 0))
}

func TestScrubThatFellDueWhileTheBrokerWasDownRunsAtTheStart(t *testing.T) {
	replica.WithReplica(t, nil, func(f *replica.Fixture) {
		f.Decide(1, 1, 1)
		f.Write()
		scrub.New(f.Set()).RunIfDue(t.Context())
		flipBit(f, batch.HeaderSize+2)

		time.Sleep(6 * 24 * time.Hour)
		scrubber := scrub.New(f.Set())
		if scrubber.RunIfDue(t.Context()); !f.IsOnline() || scrubber.UntilDue(f.Set().Settings()) != 24*time.Hour {
			t.Fatalf("a day early the replica is online: %t, and the scrub is due in %v", f.IsOnline(), scrubber.UntilDue(f.Set().Settings()))
		}
		time.Sleep(2 * 24 * time.Hour)
		if scrub.New(f.Set()).RunIfDue(t.Context()); f.IsOnline() {
			t.Fatal("the damage was not found")
		}
	})
}

func TestScrubGetsThroughOnABrokerThatKeepsRestarting(t *testing.T) {
	replica.WithReplica(t, nil, func(f *replica.Fixture) {
		f.Decide(1, 1, 1)
		var builder batch.Builder
		for range 24 {
			builder.Reset(batch.Plain())
			builder.Add(batch.Record{Value: make([]byte, 1<<20)})
			_, err := f.Log().Append(builder.Finish(), log.AppendOptions{LeaderEpoch: 1, Now: time.Now()})
			f.Must(err)
		}
		flipBit(f, f.Log().SizeBytes()-10)
		for starts := 0; f.IsOnline(); starts++ {
			if starts == 10 {
				t.Fatal("the scrub never reaches the last batch")
			}
			uptime, stop := context.WithTimeout(context.Background(), 350*time.Millisecond)
			scrub.New(f.Set()).RunIfDue(uptime)
			stop()
		}
	})
}
