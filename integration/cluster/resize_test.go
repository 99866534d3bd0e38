package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

// A lone node grows to three voters, which go on without it, and shrinks back. A producer writes all the while.
func TestGrowToThreeNodesAndShrinkBack(t *testing.T) {
	cluster := harness.StartMinnowCluster(t, 1, harness.Properties{"offsets.topic.num.partitions": "3"})
	cluster.CreateTopic(t, topic, partitions, nil)
	feed := cluster.StartFeed(t, func(number int) *kgo.Record {
		return &kgo.Record{Topic: topic, Partition: int32(number % partitions), Value: []byte(strconv.Itoa(number))}
	})
	feed.AwaitProgress()
	var committed kadm.Offsets
	committed.AddOffset(topic, 0, 1, -1)
	harness.Must(t, cluster.Admin(t).CommitAllOffsets(harness.Context(t), "readers", committed))

	allowVoterChanges(t, cluster)
	first, added := cluster.Nodes[0], []*harness.Broker{cluster.Join(), cluster.Join()}
	for _, node := range added {
		addVoter(t, cluster, node)
	}
	reassignAll(t, cluster, 1, 2, 3)
	harness.Eventually(t, func() error {
		feed.Client.ForceMetadataRefresh()
		if known := len(feed.Client.DiscoveredBrokers()); known < len(cluster.Nodes) {
			return fmt.Errorf("the producer knows %d brokers", known)
		}
		return nil
	})
	first.Kill()
	feed.AwaitProgress()
	requireCommit(t, &added[0].Endpoint)
	first.Restart()
	cluster.AwaitHealthy()

	reassignAll(t, cluster, 1)
	for _, node := range added {
		removeNode(t, cluster, node)
		feed.AwaitProgress()
	}
	first.Restart()
	feed.AwaitProgress()

	if voters := cluster.Quorum().CurrentVoters; len(voters) != 1 || voters[0].ReplicaID != first.ID {
		t.Errorf("the voters are %+v, want the first node alone", voters)
	}
	requireCommit(t, &first.Endpoint)
	sent, stored := feed.Stop(), first.ReadCommitted(t, topic)
	for _, record := range stored {
		if want := fmt.Sprint(record.Offset*partitions + int64(record.Partition)); string(record.Value) != want {
			t.Fatalf("partition %d has %q at offset %d, want %s", record.Partition, record.Value, record.Offset, want)
		}
	}
	if len(stored) != sent {
		t.Errorf("%d records are stored, want %d", len(stored), sent)
	}
}

func requireCommit(t *testing.T, endpoint *harness.Endpoint) {
	t.Helper()
	var offsets kadm.OffsetResponses
	admin, ctx := endpoint.Admin(t), harness.Context(t)
	harness.Eventually(t, func() (err error) {
		offsets, err = admin.FetchOffsets(ctx, "readers")
		return err
	})
	if offset, _ := offsets.Lookup(topic, 0); offset.At != 1 {
		t.Fatalf("the group's offset is %+v, want 1", offset)
	}
}

// allowVoterChanges does what a quorum from controller.quorum.voters needs first, in Kafka too.
func allowVoterChanges(t *testing.T, cluster *harness.Cluster) {
	t.Helper()
	request := kmsg.NewPtrUpdateFeaturesRequest()
	request.FeatureUpdates = []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "kraft.version", MaxVersionLevel: 1, UpgradeType: 1}}
	response, err := request.RequestWith(harness.Context(t), cluster.Client(t))
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.ErrorCode))
}

// directoryOf returns the directory id under which the quorum knows node.
func directoryOf(cluster *harness.Cluster, node *harness.Broker) (id [16]byte) {
	node.Await(func() error {
		quorum := cluster.Quorum()
		for _, replica := range slices.Concat(quorum.CurrentVoters, quorum.Observers) {
			if replica.ReplicaID == node.ID {
				id = replica.ReplicaDirectoryID
				return nil
			}
		}
		return fmt.Errorf("the quorum does not know node %d", node.ID)
	})
	return id
}

func addVoter(t *testing.T, cluster *harness.Cluster, node *harness.Broker) {
	t.Helper()
	address := netip.MustParseAddrPort(cluster.ControllerAddress(node.ID))
	request := kmsg.NewPtrAddRaftVoterRequest()
	request.VoterID, request.VoterDirectoryID, request.TimeoutMillis = node.ID, directoryOf(cluster, node), int32(harness.WaitTimeout.Milliseconds())
	request.Listeners = []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: address.Addr().String(), Port: address.Port()}}
	response, err := cluster.Nodes[0].Ask(request)
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.(*kmsg.AddRaftVoterResponse).ErrorCode))
}

// removeNode takes a node that holds no replica out of the quorum, stops it, and has the cluster forget it.
func removeNode(t *testing.T, cluster *harness.Cluster, node *harness.Broker) {
	t.Helper()
	remove := kmsg.NewPtrRemoveRaftVoterRequest()
	remove.VoterID, remove.VoterDirectoryID = node.ID, directoryOf(cluster, node)
	response, err := cluster.Nodes[0].Ask(remove)
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.(*kmsg.RemoveRaftVoterResponse).ErrorCode))

	node.Stop()

	unregister := kmsg.NewPtrUnregisterBrokerRequest()
	unregister.BrokerID = node.ID
	response, err = cluster.Nodes[0].Ask(unregister)
	harness.Must(t, err)
	harness.Must(t, kerr.ErrorForCode(response.(*kmsg.UnregisterBrokerResponse).ErrorCode))
}

// reassignAll moves every partition, internal ones too, to replicas, and waits until it is there.
func reassignAll(t *testing.T, cluster *harness.Cluster, replicas ...int32) {
	t.Helper()
	admin, ctx := cluster.Admin(t), harness.Context(t)
	metadata, err := cluster.Nodes[0].Metadata()
	harness.Must(t, err)
	var request kadm.AlterPartitionAssignmentsReq
	var moved kadm.TopicsSet
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			request.Assign(*topic.Topic, partition.Partition, replicas)
			moved.Add(*topic.Topic, partition.Partition)
		}
	}
	responses, err := admin.AlterPartitionAssignments(ctx, request)
	harness.Must(t, errors.Join(err, responses.Error()))

	harness.Eventually(t, func() error {
		pending, err := admin.ListPartitionReassignments(ctx, moved)
		if err == nil && len(pending.Sorted()) > 0 {
			return fmt.Errorf("these are still moving: %+v", pending.Sorted())
		}
		return err
	})
	cluster.AwaitHealthy()
}
