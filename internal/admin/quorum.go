package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol/errcode"
)

// Quorum is the state of the Raft group that holds the metadata.
type Quorum struct {
	// Leader is the node that is the controller.
	Leader        int32        `json:"leader"`
	Epoch         int32        `json:"epoch"`
	HighWatermark int64        `json:"highWatermark"`
	Nodes         []QuorumNode `json:"nodes"`

	// listener is the name of the controller listener.
	listener string
}

// QuorumNode is a voter or an observer of the metadata log.
type QuorumNode struct {
	ID    int32 `json:"id"`
	Voter bool  `json:"voter"`
	// Lag is how many entries it is behind, or null if the leader has not heard from it.
	Lag *int64 `json:"lag"`
	// Unresponsive says that the leader has not heard from the node for 5 s.
	Unresponsive bool `json:"unresponsive"`

	directory [16]byte
}

func (c *Client) quorum(ctx context.Context) (*Quorum, error) { return c.quorumFrom(ctx, c.kafka) }

// quorumFrom describes the quorum through a given broker, which forwards the request to the
// controller.
func (c *Client) quorumFrom(ctx context.Context, broker kmsg.Requestor) (*Quorum, error) {
	response, err := report.NewQuorumRequest().RequestWith(ctx, broker)
	if err != nil {
		return nil, c.failure(err, "", "describe the quorum")
	}
	if response.ErrorCode != errcode.None || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, c.failure(kerr.ErrorForCode(cmp.Or(response.ErrorCode, errcode.UnknownServerError)), "", "describe the quorum")
	}
	state := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(state.ErrorCode); err != nil {
		return nil, c.failure(err, "", "describe the quorum")
	}
	quorum := &Quorum{Leader: state.LeaderID, Epoch: state.LeaderEpoch, HighWatermark: state.HighWatermark, Nodes: []QuorumNode{}}
	for _, voter := range response.Nodes {
		for _, listener := range voter.Listeners {
			quorum.listener = listener.Name
		}
	}
	unresponsive := report.UnresponsiveNodes(state)
	for i, replica := range slices.Concat(state.CurrentVoters, state.Observers) {
		node := QuorumNode{ID: replica.ReplicaID, Voter: i < len(state.CurrentVoters), directory: replica.ReplicaDirectoryID}
		node.Unresponsive = slices.Contains(unresponsive, node.ID)
		if replica.LogEndOffset >= 0 {
			node.Lag = distance(&replica.LogEndOffset, &state.HighWatermark)
		}
		quorum.Nodes = append(quorum.Nodes, node)
	}
	slices.SortStableFunc(quorum.Nodes, func(a, b QuorumNode) int { return cmp.Compare(a.ID, b.ID) })
	return quorum, nil
}

// Promote makes an observer a voter (KIP-853), and returns the quorum. It works only on Minnow,
// because Kafka needs the node's controller address, which a client cannot look up.
func (c *Client) Promote(ctx context.Context, id int32) (quorum *Quorum, err error) {
	if _, err := c.Reports(ctx, report.DiskName); KindOf(err) == Unsupported {
		return nil, errorf(Unsupported, "this needs a Minnow cluster: on Kafka, run kafka-metadata-quorum.sh add-controller")
	}
	err = c.retry(ctx, func() error {
		quorum, err = c.quorum(ctx)
		if err != nil {
			return err
		}
		index := slices.IndexFunc(quorum.Nodes, func(node QuorumNode) bool { return node.ID == id })
		if index < 0 {
			return errorf(NotFound, "no node %d follows the quorum", id)
		}
		node := &quorum.Nodes[index]
		if node.Voter {
			return nil
		}
		node.Voter = true
		request := &kmsg.AddRaftVoterRequest{
			VoterID: id, VoterDirectoryID: node.directory, TimeoutMillis: c.timeoutMillis(), AckWhenCommitted: true,
			Listeners: []kmsg.AddRaftVoterRequestListener{{Name: quorum.listener}},
		}
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			return c.failure(err, "", "give node %d a vote", id)
		}
		return c.failure(kerr.ErrorForCode(response.ErrorCode), stringOf(response.ErrorMessage), "give node %d a vote", id)
	})
	if err != nil {
		return nil, err
	}
	return quorum, nil
}

// dynamicQuorum is the feature that allows voters to be added and removed (KIP-853).
const dynamicQuorum = "kraft.version"

// Removal is the steps that take a node out of its cluster.
type Removal struct {
	Node int32 `json:"nodeId"`
	// UpgradeQuorum is whether kraft.version must first go to 1, which cannot be undone.
	UpgradeQuorum bool `json:"upgradeQuorum"`
	RemoveVote    bool `json:"removeVote"`
	// Unregister says that the broker's registration is deleted. The broker must have stopped.
	Unregister bool `json:"unregister"`
	// Running says that the broker is still up. It must be stopped and then removed again.
	Running bool `json:"running"`

	clusterID string
}

// PlanRemoval returns the steps that remove a node, which must have no replicas. A running voter
// only loses its vote, because stopping it first could leave the quorum without a majority.
func (c *Client) PlanRemoval(ctx context.Context, id int32) (Removal, error) {
	cluster, _, err := c.describeCluster(ctx)
	if err != nil {
		return Removal{}, err
	}
	quorum, err := c.quorum(ctx)
	if err != nil {
		return Removal{}, err
	}
	voters := slices.DeleteFunc(quorum.Nodes, func(node QuorumNode) bool { return !node.Voter })
	broker, isBroker := cluster.broker(id)
	removal := Removal{
		Node: id, Unregister: isBroker && broker.Fenced, Running: isBroker && !broker.Fenced, clusterID: cluster.ID,
		RemoveVote: slices.ContainsFunc(voters, func(node QuorumNode) bool { return node.ID == id }),
	}
	switch {
	case !isBroker && !removal.RemoveVote:
		return Removal{}, errorf(NotFound, "the cluster has no node %d", id)
	case removal.RemoveVote && len(voters) == 1:
		return Removal{}, errorf(Conflict, "node %d is the only voter, so the cluster cannot do without it", id)
	case broker.Replicas > 0:
		return Removal{}, errorf(Conflict, "broker %d still has replicas (%d)", id, broker.Replicas).withCode(CodeHasReplicas)
	case removal.Running && !removal.RemoveVote:
		return Removal{}, errorf(Conflict, "broker %d is running, and would register again: stop it first", id)
	case !removal.RemoveVote:
		return removal, nil
	}
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, c.kafka)
	if err != nil {
		return Removal{}, c.Explain(err)
	}
	removal.UpgradeQuorum = !slices.ContainsFunc(versions.FinalizedFeatures, func(feature kmsg.ApiVersionsResponseFinalizedFeature) bool {
		return feature.Name == dynamicQuorum && feature.MaxVersionLevel >= 1
	})
	return removal, nil
}

// Remove takes the steps that PlanRemoval returned, unless they are no longer the right ones.
func (c *Client) Remove(ctx context.Context, removal Removal) error {
	current, err := c.PlanRemoval(ctx, removal.Node)
	if err != nil {
		return err
	}
	if current != removal {
		return changedf("node %d has started, stopped or changed its role since the steps were shown", removal.Node)
	}
	if removal.UpgradeQuorum {
		updated, err := c.admin.UpdateFeatures(ctx, false, kadm.FeatureUpdate{Feature: dynamicQuorum, MaxVersionLevel: 1, UpgradeType: 1})
		if err := cmp.Or(err, updated[dynamicQuorum].Err); err != nil {
			return c.failure(err, "", "raise %s to 1", dynamicQuorum)
		}
	}
	if removal.RemoveVote {
		if err := c.retry(ctx, func() error { return c.removeVote(ctx, removal) }); err != nil {
			return err
		}
	}
	if !removal.Unregister {
		return nil
	}
	return c.retry(ctx, func() error {
		response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: removal.Node}).RequestWith(ctx, c.kafka)
		if err != nil {
			return c.failure(err, "", "unregister broker %d", removal.Node)
		}
		return c.failure(kerr.ErrorForCode(response.ErrorCode), stringOf(response.ErrorMessage), "unregister broker %d", removal.Node)
	})
}

func (c *Client) removeVote(ctx context.Context, removal Removal) error {
	// The upgrade may have given the voters their directory ids.
	quorum, err := c.quorum(ctx)
	if err != nil {
		return err
	}
	index := slices.IndexFunc(quorum.Nodes, func(node QuorumNode) bool { return node.ID == removal.Node && node.Voter })
	if index < 0 {
		return nil
	}
	request := &kmsg.RemoveRaftVoterRequest{ClusterID: &removal.clusterID, VoterID: removal.Node, VoterDirectoryID: quorum.Nodes[index].directory}
	response, err := request.RequestWith(ctx, c.kafka)
	if err != nil {
		return c.failure(err, "", "take the vote of node %d", removal.Node)
	}
	return c.failure(kerr.ErrorForCode(response.ErrorCode), stringOf(response.ErrorMessage), "take the vote of node %d", removal.Node)
}
