package scenarios

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/errcode"
)

// groupMember is a franz-go consumer of topic "t" in group "g" that tracks what it owns.
type groupMember struct {
	*kgo.Client

	mu      sync.Mutex
	owned   map[int32]bool
	revoked int
}

func newGroupMember(b *nodetest.Broker, options ...kgo.Opt) *groupMember {
	m := &groupMember{owned: make(map[int32]bool)}
	give := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, partition := range partitions["t"] {
			m.owned[partition] = true
		}
	}
	take := func(_ context.Context, _ *kgo.Client, partitions map[string][]int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, partition := range partitions["t"] {
			delete(m.owned, partition)
			m.revoked++
		}
	}
	m.Client = b.Client(append([]kgo.Opt{
		kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(),
		kgo.HeartbeatInterval(20 * time.Millisecond), kgo.FetchMaxWait(20 * time.Millisecond),
		kgo.OnPartitionsAssigned(give), kgo.OnPartitionsRevoked(take), kgo.OnPartitionsLost(take),
	}, options...)...)
	return m
}

func (m *groupMember) snapshot() (owned map[int32]bool, revoked int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.owned), m.revoked
}

func (m *groupMember) awaitOwning(t *testing.T, count int) map[int32]bool {
	t.Helper()
	var owned map[int32]bool
	nodetest.Eventually(t, fmt.Sprintf("a member owns %d partitions", count), func() bool {
		owned, _ = m.snapshot()
		return len(owned) == count
	})
	return owned
}

// consumeAndCommit takes count records, all of which must have the value want.
func (m *groupMember) consumeAndCommit(t *testing.T, count int, want string) {
	t.Helper()
	records := nodetest.Consume(t, m.Client, count)
	for _, record := range records {
		if string(record.Value) != want {
			t.Fatalf("partition %d gave %q, want %q", record.Partition, record.Value, want)
		}
	}
	if err := m.CommitRecords(t.Context(), records...); err != nil {
		t.Fatal(err)
	}
}

func produceToEach(b *nodetest.Broker, partitions int32, value string) {
	w := b.Dial()
	for partition := range partitions {
		w.MustProduce("t", partition, value)
	}
}

func describeGroup(w *nodetest.Wire, id string) kmsg.DescribeGroupsResponseGroup {
	w.T.Helper()
	return nodetest.Ask[*kmsg.DescribeGroupsResponse](w, &kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{id}, IncludeAuthorizedOperations: true}).Groups[0]
}

// classicProtocol is an eager member that computes assignments itself.
func classicProtocol() kgo.Opt { return kgo.Balancers(kgo.RangeBalancer()) }

func TestGroupSharesPartitionsAndResumesFromCommits(t *testing.T) {
	for name, test := range map[string]struct {
		balancer    kgo.GroupBalancer
		wantRevoked int
	}{
		"eager":       {kgo.RangeBalancer(), 4},
		"cooperative": {kgo.CooperativeStickyBalancer(), 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := nodetest.Start(t, "minnow.topics", "t:4")
			produceToEach(b, 4, "first")
			first := newGroupMember(b, kgo.Balancers(test.balancer))
			first.consumeAndCommit(t, 4, "first")

			second := newGroupMember(b, kgo.Balancers(test.balancer))
			moved, kept := second.awaitOwning(t, 2), first.awaitOwning(t, 2)
			if maps.Copy(moved, kept); len(moved) != 4 {
				t.Fatalf("the members own %v between them", moved)
			}
			if _, revoked := first.snapshot(); revoked != test.wantRevoked {
				t.Errorf("the first member gave up %d partitions, want %d", revoked, test.wantRevoked)
			}
			produceToEach(b, 4, "second")
			first.consumeAndCommit(t, 2, "second")
			second.consumeAndCommit(t, 2, "second")

			first.Close()
			produceToEach(b, 4, "third")
			second.consumeAndCommit(t, 4, "third")
		})
	}
}

func TestStaticMemberReturnsWithoutARebalance(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "minnow.topics", "t:4")
	leader := newGroupMember(b, classicProtocol(), kgo.InstanceID("one"))
	leader.awaitOwning(t, 4)
	other := newGroupMember(b, classicProtocol(), kgo.InstanceID("two"))
	before := other.awaitOwning(t, 2)
	leader.awaitOwning(t, 2)
	_, generation := other.GroupMetadata()

	other.Close()
	returned := newGroupMember(b, classicProtocol(), kgo.InstanceID("two"))
	if after := returned.awaitOwning(t, 2); !maps.Equal(after, before) {
		t.Errorf("the member came back to %v, want %v", after, before)
	}
	if _, got := returned.GroupMetadata(); got != generation {
		t.Errorf("the member came back in generation %d, want %d", got, generation)
	}
}

func TestMembersCarryOnAcrossARestart(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "minnow.topics", "t:2")
	produceToEach(b, 2, "before")
	// A heartbeat that fell into the restart would make the client join again, so the test sends the only one.
	member := newGroupMember(b, classicProtocol(), kgo.HeartbeatInterval(10*time.Minute), kgo.SessionTimeout(20*time.Minute))
	member.consumeAndCommit(t, 2, "before")
	memberID, generation := member.GroupMetadata()
	before := describeGroup(b.Dial(), "g")
	if before.State != "Stable" || before.Members[0].ClientHost != "/127.0.0.1" || before.AuthorizedOperations != 3400 {
		t.Fatalf("the group is %+v", before)
	}

	b.Restart()
	if after := describeGroup(b.Dial(), "g"); !reflect.DeepEqual(after, before) {
		t.Errorf("the group is %+v, and was %+v", after, before)
	}
	heartbeat := &kmsg.HeartbeatRequest{Group: "g", MemberID: memberID, Generation: generation}
	nodetest.WantCode(t, nodetest.Ask[*kmsg.HeartbeatResponse](b.Dial(), heartbeat).ErrorCode, errcode.None)
	produceToEach(b, 2, "after")
	member.consumeAndCommit(t, 2, "after")
}

func TestClosingTheBrokerReleasesAParkedJoin(t *testing.T) {
	t.Parallel()
	b := nodetest.Start(t, "group.initial.rebalance.delay.ms", "600000")
	w := b.Dial()
	findGroupCoordinator(w)
	w.Send(&kmsg.JoinGroupRequest{Group: "g", SessionTimeoutMillis: 60_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}})
	observer := b.Dial()
	nodetest.Eventually(t, "the join is parked", func() bool { return describeGroup(observer, "g").State == "PreparingRebalance" })
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	w.WantClosed()
}
