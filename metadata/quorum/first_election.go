package quorum

import (
	"maps"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// unanimityTicks is how long a first election waits for all voters before it accepts a
// majority.
const unanimityTicks = 3 * electionTicks

// firstElection is the state of a process that has not yet seen a leader.
//
// Raft lets any majority elect a leader, because every committed entry is on at least one
// member of the majority. That fails if a voter was restored from an old copy of its disk.
// After a restart of all nodes, that voter and a lagging one could elect a leader that lacks
// committed entries. So until a node has seen a leader, it campaigns only after every voter has
// granted its pre-vote, which happens only for the most complete log. If a voter stays down, a
// majority is enough after unanimityTicks.
type firstElection struct {
	isOver bool
	// grants holds the pre-votes that have not been passed to Raft yet, by voter.
	grants map[uint64]*raftpb.Message
	// ticks is the time since the first of them arrived.
	ticks int
}

// delaysPreVote stores a granted pre-vote of the first election, and reports whether it did.
// Any other message goes to Raft at once.
func (r *raftLoop) delaysPreVote(message *raftpb.Message) bool {
	first := &r.firstElection
	if first.isOver || message.GetType() != raftpb.MsgPreVoteResp || message.GetReject() {
		return false
	}
	if first.grants == nil {
		first.grants = make(map[uint64]*raftpb.Message)
	}
	first.grants[message.GetFrom()] = message
	isMissing := func(voter Member) bool {
		return voter.RaftID != r.id && first.grants[voter.RaftID].GetTerm() != message.GetTerm()
	}
	if !slices.ContainsFunc(r.membership.voters(), isMissing) {
		r.releaseGrants()
	}
	return true
}

func (r *raftLoop) tickFirstElection() {
	if first := &r.firstElection; !first.isOver && first.grants != nil {
		first.ticks++
		if first.ticks >= unanimityTicks {
			first.isOver = true
			r.releaseGrants()
		}
	}
}

func (r *raftLoop) releaseGrants() {
	grants := r.firstElection.grants
	for _, voter := range slices.Sorted(maps.Keys(grants)) {
		_ = r.raft.Step(grants[voter]) // It fails only for a node that is no longer a member.
	}
}
