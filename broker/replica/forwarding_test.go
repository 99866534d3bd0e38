package replica_test

import (
	"testing"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/log/datadir"
)

func TestAMarkDoesNotCoverRecordsThatReplacedTheForwardedOnes(t *testing.T) {
	replica.WithReplica(t, nil, func(f *replica.Fixture) {
		set := f.Set()
		marks := forwarding.NewTracker(set)
		set.Uplink = marks
		f.Forward()
		want := func(offset int64) {
			t.Helper()
			if next, held := marks.Forwarded(f.Partition); next != offset || !held {
				t.Fatalf("Forwarded = %d, %v, want %d", next, held, offset)
			}
		}
		f.Decide(2, 1, 2)
		f.Copy(1, 1)
		want(0)
		marks.SetMark(f.Partition, datadir.ForwardingMark{Next: 4, LeaderEpoch: 1})
		want(2)

		f.Decide(1, 2, 1) // An unclean election: offsets 2 and 3 are used again.
		for range 3 {
			f.Write()
		}
		want(2)

		marks.Save()
		stored, _, err := set.Dir.ReadForwarded()
		f.Must(err)
		if len(stored) != 0 {
			t.Errorf("the marks of a topic that the metadata does not have are kept: %v", stored)
		}
	})
}
