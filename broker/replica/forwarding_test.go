package replica

import (
	"testing"

	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

func TestAMarkDoesNotCoverRecordsThatReplacedTheForwardedOnes(t *testing.T) {
	withReplica(t, nil, func(f *fixture) {
		set := f.topic.set
		f.topic.isForwarded, set.forwarding.marks = true, map[protocol.TopicIDPartition]datadir.ForwardingMark{}
		want := func(offset int64) {
			f.t.Helper()
			if next, held := set.Forwarded(f.Partition); next != offset || !held {
				f.t.Fatalf("Forwarded = %d, %v, want %d", next, held, offset)
			}
		}
		f.decide(2, 1, 2)
		f.copy(1, 1)
		want(0)
		f.SetForwardingMark(datadir.ForwardingMark{Next: 4, LeaderEpoch: 1})
		want(2)

		f.decide(1, 2, 1) // An unclean election: offsets 2 and 3 are used again.
		for range 3 {
			f.write()
		}
		want(2)

		set.SaveForwarded()
		stored, _, err := set.Dir.ReadForwarded()
		f.must(err)
		if len(stored) != 0 {
			f.t.Errorf("the marks of a topic that the metadata does not have are kept: %v", stored)
		}
	})
}
