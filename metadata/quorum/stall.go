package quorum

import (
	"math/rand/v2"
	"slices"
	"time"
)

func (n *Raft) isDiskStalled() bool {
	return n.options.IsDiskStalled != nil && n.options.IsDiskStalled()
}

// isSaveStuck reports whether a transaction has taken so long that the node should stop sending
// messages, so that a node with a working disk is elected.
func (n *Raft) isSaveStuck() bool {
	since, limit := n.savingSince.Load(), n.options.ElectionTimeout
	if since == nil {
		return false
	}
	if !n.isDiskStalled() {
		limit *= stuckElections
	}
	return time.Since(*since) > limit
}

// transferIfStalled makes a leader whose data disk has stalled try to transfer its leadership,
// once in each election timeout. Its Raft log may still work, but applying metadata waits for
// the partitions' files. The target is random because other voters' disks may have stalled too.
func (r *raftLoop) transferIfStalled() {
	r.election.ticksSinceOffer++
	if r.leader != r.id || r.election.ticksSinceOffer <= electionTicks || !r.node.isDiskStalled() {
		return
	}
	r.election.ticksSinceOffer = 0
	if others := slices.DeleteFunc(r.membership.voters(), func(m Member) bool { return m.RaftID == r.id || !r.isLive(m.RaftID) }); len(others) > 0 {
		r.raft.TransferLeader(others[rand.IntN(len(others))].RaftID)
	}
}
