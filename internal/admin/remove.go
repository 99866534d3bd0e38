package admin

import (
	"cmp"
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// dynamicQuorum is the feature that lets voters be added and removed.
const dynamicQuorum = "kraft.version"

// Removal is the steps that take a node out of its cluster.
type Removal struct {
	Node int32 `json:"nodeId"`
	// UpgradeQuorum is whether kraft.version must first go to 1, which cannot be undone.
	UpgradeQuorum bool `json:"upgradeQuorum"`
	RemoveVote    bool `json:"removeVote"`
	// Unregister is whether the cluster forgets the broker, which must have stopped.
	Unregister bool `json:"unregister"`
	// Running is whether the broker must still be stopped, and removed once more.
	Running bool `json:"running"`

	clusterID string
}

// PlanRemoval returns the steps for a node that has no replicas. A running voter
// only loses its vote, because stopping it first could cost the majority.
func (c *Client) PlanRemoval(ctx context.Context, id int32) (Removal, error) {
	cluster, _, err := c.survey(ctx)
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
		return c.failure(kerr.ErrorForCode(response.ErrorCode), text(response.ErrorMessage), "unregister broker %d", removal.Node)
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
	return c.failure(kerr.ErrorForCode(response.ErrorCode), text(response.ErrorMessage), "take the vote of node %d", removal.Node)
}
