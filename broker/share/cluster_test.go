package share_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/metadata"
)

// The partition has three successive leaders, so the group's state is on another broker for one of them at least.
func TestShareProgressFollowsThePartitionFromLeaderToLeader(t *testing.T) {
	c := nodetest.StartCluster(t, sharing()...)
	c.CreateTopic([]int32{1, 2, 3})
	s := &shareScript{t: t, name: "t", topicID: nodetest.Ask[*kmsg.MetadataResponse](c.AwaitState(1, 1, 2, 3), nodetest.MetadataRequest(12, "t")).Topics[0].TopicID}
	nodetest.Eventually(t, "the group's coordinator takes the offset", func() bool {
		for _, b := range c.Brokers {
			s.connect(b.Addr())
			if s.play("alter 0") == "NONE | p0" {
				return true
			}
		}
		return false
	})
	s.connect(c.Brokers[1].Addr())
	nodetest.Eventually(t, "the leader knows of the state", func() bool {
		return len(nodetest.Ask[*kmsg.MetadataResponse](s.admin, nodetest.MetadataRequest(12, metadata.ShareStateTopic)).Topics[0].Partitions) > 0
	})
	s.want("produce 4", "ok")
	s.want("fetch a 0"+longWait, "NONE | p0 0-3#1")
	s.want("ack a 1 0-1:1,2", "NONE | p0")

	s.admin.Reassign(2, 3)
	c.AwaitState(2, 2, 3)
	nodetest.Eventually(t, "the old leader names the new one", func() bool {
		return strings.HasPrefix(s.play("fetch b 0"), "NONE | p0 NOT_LEADER_FOR_PARTITION leader=2/")
	})
	if got := s.play("ack a 2 2-2:1"); !strings.HasPrefix(got, "NONE | p0 NOT_LEADER_FOR_PARTITION leader=2/") {
		t.Errorf("the old leader answered %s", got)
	}
	s.connect(c.Brokers[2].Addr())
	// A fetch stops at the high watermark, which the new leader may have yet to raise.
	s.admin.AwaitValues(0, "", "", "", "")
	s.want("fetch a 0"+longWait, "NONE | p0 1-1#2 2-3#1")
	s.want("ack a 1 1-3:1", "NONE | p0")
	s.want("produce 1", "ok")

	c.Stop(2)
	c.AwaitState(3, 3)
	s.connect(c.Brokers[3].Addr())
	s.want("fetch a 0"+longWait, "NONE | p0 4-4#1")
	s.connect(c.Brokers[1].Addr())
	nodetest.Eventually(t, "another broker describes the lag", func() bool { return strings.HasPrefix(s.play("describe"), "NONE | p0 start=4 lag=1 ") })
}
