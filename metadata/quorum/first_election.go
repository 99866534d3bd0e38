package quorum

import (
	"maps"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// unanimityTicks is how long a first election waits for the voters beyond a majority.
const unanimityTicks = 3 * electionTicks

// firstElection is the state of a process that has not yet known a leader.
//
// Raft lets any majority elect, because one of its members has each committed entry. A
// voter that was restored from a copy has forgotten some. If all nodes restart, it and a
// voter that stopped early could elect a leader without entries that the third has
// committed. So until a node has known a leader, it campaigns only with the pre-vote of
// every voter, which only the most complete log gets. If a voter stays away, a majority
// is enough after unanimityTicks.
type firstElection struct {
	isOver bool
	// grants has the pre-votes that are being held back, by voter.
	grants map[uint64]*raftpb.Message
	// ticks counts from the first of them.
	ticks int
}

// holdsBack takes a granted pre-vote and reports true, unless Raft may have it at once.
func (r *replica) holdsBack(message *raftpb.Message) bool {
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
	if !slices.ContainsFunc(r.roster.voters(), isMissing) {
		r.releaseGrants()
	}
	return true
}

func (r *replica) tickFirstElection() {
	if first := &r.firstElection; !first.isOver && first.grants != nil {
		if first.ticks++; first.ticks >= unanimityTicks {
			first.isOver = true
			r.releaseGrants()
		}
	}
}

func (r *replica) releaseGrants() {
	grants := r.firstElection.grants
	for _, voter := range slices.Sorted(maps.Keys(grants)) {
		_ = r.raft.Step(grants[voter]) // It fails only for a node that is no longer a member.
	}
}
