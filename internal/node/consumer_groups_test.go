package node

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// startConsumerGroupBroker has the topic "t" of four partitions, and members that react at once.
func startConsumerGroupBroker(t *testing.T) *testBroker {
	b := startBroker(t, "minnow.topics", "t:4", "group.consumer.min.heartbeat.interval.ms", "10")
	b.dial().mustEditConfigs(groupResource, "g", "consumer.heartbeat.interval.ms=20", "consumer.assignment.interval.ms=0")
	return b
}

func (w *wire) describeConsumerGroup() kmsg.ConsumerGroupDescribeResponseGroup {
	w.t.Helper()
	return ask[*kmsg.ConsumerGroupDescribeResponse](w, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{"g"}}).Groups[0]
}

func TestBrokerAssignsPartitionsAndMembersCarryOnAcrossARestart(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	b.produceToEach(4, "first")
	first := b.groupMember(kgo.ServerSideBalancer())
	first.consumeAndCommit(t, 4, "first")
	second := b.groupMember(kgo.ServerSideBalancer())
	second.awaitOwning(t, 2)
	first.awaitOwning(t, 2)
	if _, revoked := first.snapshot(); revoked != 2 {
		t.Errorf("the first member gave up %d partitions, want 2", revoked)
	}
	before := b.dial().describeConsumerGroup()

	b.restart()
	b.produceToEach(4, "second")
	first.consumeAndCommit(t, 2, "second")
	second.consumeAndCommit(t, 2, "second")
	if after := b.dial().describeConsumerGroup(); after.State != "Stable" || after.Epoch != before.Epoch {
		t.Errorf("the group is %+v, and was %+v", after, before)
	}

	growth := &kmsg.CreatePartitionsRequest{TimeoutMillis: 30_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "t", Count: 6}}}
	wantCode(t, ask[*kmsg.CreatePartitionsResponse](b.dial(), growth).Topics[0].ErrorCode, errcode.None)
	eventually(t, "the new partitions are in the target", func() bool {
		target := b.dial().describeConsumerGroup().Members[0].TargetAssignment
		return len(target.TopicPartitions[0].Partitions) == 3
	})
}

func TestGroupChangesProtocolWhileItRuns(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	b.produceToEach(4, "classic")
	old := b.groupMember(classicProtocol())
	old.consumeAndCommit(t, 4, "classic")

	upgraded := b.groupMember(kgo.ServerSideBalancer())
	upgraded.awaitOwning(t, 2)
	old.awaitOwning(t, 2)
	w := b.dial()
	wantCode(t, w.describeConsumerGroup().ErrorCode, errcode.None)
	b.produceToEach(4, "mixed")
	old.consumeAndCommit(t, 2, "mixed")
	upgraded.consumeAndCommit(t, 2, "mixed")

	upgraded.Close()
	old.awaitOwning(t, 4)
	wantCode(t, w.describeGroup("g").ErrorCode, errcode.None)
	b.produceToEach(4, "classic again")
	old.consumeAndCommit(t, 4, "classic again")
}

func TestConsumerProtocolCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	w := startBroker(t, "group.coordinator.rebalance.protocols", "classic").dial()
	wantCode(t, ask[*kmsg.ConsumerGroupHeartbeatResponse](w, &kmsg.ConsumerGroupHeartbeatRequest{Group: "g"}).ErrorCode, errcode.UnsupportedVersion)
	wantCode(t, w.describeConsumerGroup().ErrorCode, errcode.UnsupportedVersion)
}

func TestGroupConfigsAreDescribedListedAndKept(t *testing.T) {
	t.Parallel()
	b := startConsumerGroupBroker(t)
	b.restart()
	w := b.dial()
	entry := w.describeConfigs(4, groupResource, "g", "consumer.heartbeat.interval.ms").Configs[0]
	if *entry.Value != "20" || entry.Source != kmsg.ConfigSourceGroupConfig {
		t.Errorf("the config is %s from %v", *entry.Value, entry.Source)
	}
	request := &kmsg.ListConfigResourcesRequest{Version: 1, ResourceTypes: []int8{int8(groupResource)}}
	if listed := ask[*kmsg.ListConfigResourcesResponse](w, request).ConfigResources; len(listed) != 1 || listed[0].Name != "g" {
		t.Errorf("the groups with configs are %+v", listed)
	}
}
