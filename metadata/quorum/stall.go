package quorum

import (
	"math/rand/v2"
	"slices"
	"time"
)

func (n *Raft) isDiskStalled() bool {
	return n.options.IsDiskStalled != nil && n.options.IsDiskStalled()
}

// isSaveStuck reports whether a transaction has taken so long that the node should
// fall silent, so that one with a working disk takes over.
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

// handOverIfStalled has a leader whose disk has stalled offer its place, once in each election
// timeout. Its log may work, but the Application waits for the partitions. The choice is random
// because other voters' disks may have stalled too.
func (r *replica) handOverIfStalled() {
	if r.election.ticksSinceOffer++; r.leader != r.id || r.election.ticksSinceOffer <= electionTicks || !r.node.isDiskStalled() {
		return
	}
	r.election.ticksSinceOffer = 0
	if others := slices.DeleteFunc(r.roster.voters(), func(m Member) bool { return m.RaftID == r.id || !r.isLive(m.RaftID) }); len(others) > 0 {
		r.raft.TransferLeader(others[rand.IntN(len(others))].RaftID)
	}
}
