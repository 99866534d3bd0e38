package replica

import (
	"context"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
)

// forgetScrub leaves the scrub with only what it has stored, as a restart does.
func (f *fixture) forgetScrub() *Set {
	set := f.topic.set
	set.scrubber = scrubber{}
	return set
}

func (f *fixture) flipBit(position int64) {
	f.t.Helper()
	set := f.topic.set
	path := log.Directory(set.Dir.PartitionsPath(), f.key()) + "/00000000000000000000.log"
	f.must(set.FS.(*memfs.FS).FlipBit(path, position, 0))
}

func TestScrubThatFellDueWhileTheBrokerWasDownRunsAtTheStart(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(1, 1, 1)
		f.write()
		f.forgetScrub().ScrubIfDue(t.Context())
		f.flipBit(batch.HeaderSize + 2)

		time.Sleep(6 * 24 * time.Hour)
		set := f.forgetScrub()
		if set.ScrubIfDue(t.Context()); f.currentRole() == offline || set.UntilScrub(set.Settings()) != 24*time.Hour {
			t.Fatalf("a day early the replica is %d, and the scrub is due in %v", f.currentRole(), set.UntilScrub(set.Settings()))
		}
		time.Sleep(2 * 24 * time.Hour)
		if f.forgetScrub().ScrubIfDue(t.Context()); f.currentRole() != offline {
			t.Fatal("the damage was not found")
		}
	})
}

func TestScrubGetsThroughOnABrokerThatKeepsRestarting(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		f.decide(1, 1, 1)
		var builder batch.Builder
		for range 24 {
			builder.Reset(batch.Plain())
			builder.Add(batch.Record{Value: make([]byte, scrubStepBytes)})
			_, err := f.log.Append(builder.Finish(), log.AppendOptions{LeaderEpoch: 1, Now: time.Now()})
			f.must(err)
		}
		f.flipBit(f.log.SizeBytes() - 10)
		for starts := 0; f.currentRole() != offline; starts++ {
			if starts == 10 {
				t.Fatal("the scrub never reaches the last batch")
			}
			uptime, stop := context.WithTimeout(context.Background(), 7*scrubRest)
			f.forgetScrub().ScrubIfDue(uptime)
			stop()
		}
	})
}
