package quorum

import (
	"context"
	"fmt"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata/internal/wire"
)

// This file stops a node from silently splitting off as a cluster of its own.
//
// When a cluster has grown from one node, the first node's settings may still name no other
// node. If its disk is wiped, or restored from before the growth, it has no way to know about
// the cluster. But the other members keep dialling its address. So a node that would start
// alone first waits to be dialled. If it is empty and a member dials it, it joins that member's
// cluster. If it already has its own log, the two logs cannot be merged, so it stops and leaves
// its files untouched.

// awaitOldPeers gives the members of an existing cluster time to dial this node. If none does
// and the node is empty, it creates a new quorum.
func (n *Raft) awaitOldPeers(ctx context.Context) error {
	members := n.loop.membership.members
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
	return n.loop.bootstrap(nil)
}

// handleIncomingHello sees the hello of every node that dials this one, even if the handshake
// then fails.
func (n *Raft) handleIncomingHello(hello *wire.Hello) {
	status, _ := n.Watch()
	// Ignore a probe, which asks for no Raft id. Also ignore another cluster if this node has a
	// different cluster id in its settings, because then the two are meant to be separate.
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
		n.updateStatus(func(s *Status) {
			s.isExpected = true
			for _, member := range []*wire.Member{hello.GetSender(), hello.GetLeader()} {
				seed := Seed{NodeID: member.GetNodeId(), Address: member.GetAddress()}
				if seed.Address != "" && len(s.dialers) < maxMembers && !slices.Contains(s.dialers, seed) {
					s.dialers = append(slices.Clip(s.dialers), seed)
				}
			}
		})
	}
}

const rejoinAdvice = "to rejoin, move this data directory aside, keeping it for any records that only it has, and start the node with an empty one"

func (n *Raft) isAlone(status Status) bool {
	return len(status.Members) == 1 && status.Members[0].RaftID == n.options.Self.RaftID
}

// receiveUnlessOldCopy passes a message to Raft. But if this node believes that it is the only
// member and the message is from a leader, its data directory is an old copy, and the node
// stops.
func (n *Raft) receiveUnlessOldCopy(from uint64, payload []byte) error {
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
