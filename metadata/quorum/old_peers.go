package quorum

import (
	"context"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/wire"
)

// The first node of a cluster that has grown may have settings that name no other node. If its
// disk is wiped, or restored from before the growth, nothing that it has tells of the cluster.
// But the other members keep dialling its address. So a node that would go on alone listens
// first: if it is empty and is dialled, it joins the cluster of the caller. If it already has a
// log of its own, then or later, the two cannot be merged, and it stops with its files untouched.

// awaitOldPeers gives them time to dial a node that would otherwise go on alone, and
// then founds a quorum if it is empty and none has.
func (n *Raft) awaitOldPeers(ctx context.Context) error {
	members := n.replica.roster.members
	if n.options.OldPeersWait == 0 || len(n.options.Seeds) > 0 || len(members) > 1 {
		return nil
	}
	waiting, cancel := context.WithTimeout(ctx, n.options.OldPeersWait)
	defer cancel()
	status, _ := n.Await(waiting, func(s Status) bool { return s.isExpected })
	switch {
	case n.ctx.Err() != nil:
		return context.Cause(n.ctx)
	case ctx.Err() != nil || status.isExpected || len(members) == 1:
		return ctx.Err()
	}
	return n.replica.found(nil)
}

// noteCaller takes the hello of each node that has dialled this one, whether or not they can work together.
func (n *Raft) noteCaller(hello *wire.Hello) {
	status, _ := n.Watch()
	// One that wants no Raft id is only looking around, and a configured cluster id says that the two are meant to be apart.
	if hello.GetWanted() == 0 || hello.GetQuorumId() == 0 || hello.GetQuorumId() == status.quorumID ||
		n.options.ClusterID != "" && n.options.ClusterID != hello.GetClusterId() {
		return
	}
	caller := hello.GetSender().GetNodeId()
	switch {
	case n.isAlone(status):
		n.stop(fmt.Errorf("node %d of cluster %q expects a member at this address, but this node is a separate cluster, as happens "+
			"when a node is wiped while its peers are down; %s", caller, hello.GetClusterId(), rejoinAdvice))
	case len(status.Members) == 0 && len(n.options.Seeds) == 0:
		if !status.isExpected {
			n.options.Logger.Warn("this node is empty, and a cluster expects a member at its address: it will join that cluster and found none",
				"cluster", hello.GetClusterId(), "dialledBy", caller)
		}
		n.post(func(s *Status) {
			s.isExpected = true
			for _, member := range []*wire.Member{hello.GetSender(), hello.GetLeader()} {
				seed := Seed{NodeID: member.GetNodeId(), Address: member.GetAddress()}
				if seed.Address != "" && len(s.callers) < maxMembers && !slices.Contains(s.callers, seed) {
					s.callers = append(slices.Clip(s.callers), seed)
				}
			}
		})
	}
}

const rejoinAdvice = "to rejoin, move this data directory aside, keeping it for any records that only it has, and start the node with an empty one"

func (n *Raft) isAlone(status Status) bool {
	return len(status.Members) == 1 && status.Members[0].RaftID == n.options.Self.RaftID
}

// receiveUnlessOutgrown stops a node that takes itself for the only member when another one leads.
func (n *Raft) receiveUnlessOutgrown(from uint64, payload []byte) error {
	if status, _ := n.Watch(); n.isAlone(status) {
		message := &raftpb.Message{}
		if proto.Unmarshal(payload, message) == nil && (message.GetType() == raftpb.MsgHeartbeat || message.GetType() == raftpb.MsgApp) {
			n.stop(fmt.Errorf("another node leads this cluster, which had only this one when the data directory was last used, "+
				"so the directory is an old copy; %s", rejoinAdvice))
			return nil
		}
	}
	return n.receive(from, payload)
}
