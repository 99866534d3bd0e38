package scenarios

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

// startConsumerGroupBroker has the topic "t" of four partitions, and members that react at once.
func startConsumerGroupBroker(t *testing.T) *nodetest.Broker {
	b := nodetest.Start(t, "minnow.topics", "t:4", "group.consumer.min.heartbeat.interval.ms", "10")
	b.Dial().MustEditConfigs(groupResource, "g", "consumer.heartbeat.interval.ms=20", "consumer.assignment.interval.ms=0")
	return b
}

func describeConsumerGroup(w *nodetest.Wire) kmsg.ConsumerGroupDescribeResponseGroup {
	w.T.Helper()
	return nodetest.Ask[*kmsg.ConsumerGroupDescribeResponse](w, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{"g"}}).Groups[0]
}

func TestBrokerAssignsPartitionsAndMembersCarryOnAcrossARestart(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	produceToEach(b, 4, "first")
	first := newGroupMember(b, kgo.ServerSideBalancer())
	first.consumeAndCommit(t, 4, "first")
	second := newGroupMember(b, kgo.ServerSideBalancer())
	second.awaitOwning(t, 2)
	first.awaitOwning(t, 2)
	if _, revoked := first.snapshot(); revoked != 2 {
		t.Errorf("the first member gave up %d partitions, want 2", revoked)
	}
	before := describeConsumerGroup(b.Dial())

	b.Restart()
	produceToEach(b, 4, "second")
	first.consumeAndCommit(t, 2, "second")
	second.consumeAndCommit(t, 2, "second")
	if after := describeConsumerGroup(b.Dial()); after.State != "Stable" || after.Epoch != before.Epoch {
		t.Errorf("the group is %+v, and was %+v", after, before)
	}

	growth := &kmsg.CreatePartitionsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 6}}}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.CreatePartitionsResponse](b.Dial(), growth).Topics[0].ErrorCode, errcode.None)
	nodetest.Eventually(t, "the new partitions are in the target", func() bool {
		target := describeConsumerGroup(b.Dial()).Members[0].TargetAssignment
		return len(target.TopicPartitions[0].Partitions) == 3
	})
}

func TestGroupChangesProtocolWhileItRuns(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	produceToEach(b, 4, "classic")
	old := newGroupMember(b, classicProtocol())
	old.consumeAndCommit(t, 4, "classic")

	upgraded := newGroupMember(b, kgo.ServerSideBalancer())
	upgraded.awaitOwning(t, 2)
	old.awaitOwning(t, 2)
	w := b.Dial()
	nodetest.WantCode(t, describeConsumerGroup(w).ErrorCode, errcode.None)
	produceToEach(b, 4, "mixed")
	old.consumeAndCommit(t, 2, "mixed")
	upgraded.consumeAndCommit(t, 2, "mixed")

	upgraded.Close()
	old.awaitOwning(t, 4)
	nodetest.WantCode(t, describeGroup(w, "g").ErrorCode, errcode.None)
	produceToEach(b, 4, "classic again")
	old.consumeAndCommit(t, 4, "classic again")
}

func TestConsumerProtocolCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	w := nodetest.Start(t, "group.coordinator.rebalance.protocols", "classic").Dial()
	nodetest.WantCode(t, nodetest.Ask[*kmsg.ConsumerGroupHeartbeatResponse](w, &kmsg.ConsumerGroupHeartbeatRequest{Group: "g"}).ErrorCode, errcode.UnsupportedVersion)
	nodetest.WantCode(t, describeConsumerGroup(w).ErrorCode, errcode.UnsupportedVersion)
}

func TestGroupConfigsAreDescribedListedAndKept(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	b.Restart()
	w := b.Dial()
	entry := w.DescribeConfigs(4, groupResource, "g", "consumer.heartbeat.interval.ms").Configs[0]
	if *entry.Value != "20" || entry.Source != kmsg.ConfigSourceGroupConfig {
		t.Errorf("the config is %s from %v", *entry.Value, entry.Source)
	}
	request := &kmsg.ListConfigResourcesRequest{Version: 1, ResourceTypes: []int8{int8(groupResource)}}
	if listed := nodetest.Ask[*kmsg.ListConfigResourcesResponse](w, request).ConfigResources; len(listed) != 1 || listed[0].Name != "g" {
		t.Errorf("the groups with configs are %+v", listed)
	}
}
