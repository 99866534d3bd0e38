package quorum

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/minnow/minnow/metadata/internal/transport"
)

// campaignTicks is how long a hurried campaign is given before the next.
const campaignTicks = 5

// election hurries Raft along when waiting for its timeout is pointless: at a
// start, and when the leader is known to be dead. With PreVote, a needless
// campaign disturbs nobody.
type election struct {
	// ticksLeft is how much longer to hurry, and ticksToWait when to campaign next.
	ticksLeft, ticksToWait int
	// silentTicks counts from the leader's last message.
	silentTicks int
	// ticksSinceOffer counts from the election, or from when a leader with a stalled disk last offered its place.
	ticksSinceOffer int
}

// hurry has the live voters campaign in turn, so that they do not split the vote.
func (r *replica) hurry() {
	live := slices.DeleteFunc(r.roster.voters(), func(m Member) bool { return r.node.transport.Contact(m.RaftID).Dead })
	turn := slices.IndexFunc(live, func(m Member) bool { return m.RaftID == r.id })
	if status := r.raft.BasicStatus(); turn < 0 || status.Lead != raft.None || status.RaftState == raft.StateCandidate {
		return
	}
	r.election.ticksLeft, r.election.ticksToWait = electionTicks, 2*turn
	if turn == 0 {
		r.campaign()
		// The others may not have noticed yet, and then they ignore this first try.
		r.election.ticksToWait = 1
	}
}

func (r *replica) campaign() {
	_ = r.raft.Campaign() // It fails only for a kind of message that this is not.
	r.election.ticksToWait = campaignTicks
}

// yield leaves time for a campaign that this node supports, or has itself begun.
func (r *replica) yield() { r.election.ticksToWait = campaignTicks }

func (r *replica) tick() {
	r.raft.Tick()
	r.tickFirstElection()
	e := &r.election
	// A learner has no election timeout, and would trust a lost leader for ever.
	if e.silentTicks++; e.silentTicks > 2*electionTicks && r.leader != r.id {
		r.forgetLeader()
	}
	if e.ticksLeft > 0 {
		e.ticksLeft--
		if e.ticksToWait--; e.ticksToWait <= 0 && r.raft.BasicStatus().Lead == raft.None {
			r.campaign()
		}
	}
	r.dropAbsentLearner()
	r.handOverIfStalled()
}

func (r *replica) forgetLeader() {
	_ = r.raft.ForgetLeader() // As Campaign.
}

func (r *replica) noteLeader() {
	status := r.raft.BasicStatus()
	if status.GetTerm() == r.term && status.Lead == r.leader {
		return
	}
	r.term, r.leader, r.isStale = status.GetTerm(), status.Lead, true
	if r.leader == raft.None {
		r.yield()
		return
	}
	r.election, r.settledAt = election{}, r.lastIndex()
	r.firstElection = firstElection{isOver: true}
	if leader, found := r.roster.byRaftID(r.leader); found && len(r.roster.members) > 1 {
		r.node.options.Logger.Info("the quorum has a new leader", "leader", leader.NodeID, "term", r.term)
	}
}

func (n *Raft) contactChanged(peer uint64) {
	n.step(func(r *replica) error {
		r.isStale = true
		contact := n.transport.Contact(peer)
		if !contact.Connected {
			r.raft.ReportUnreachable(peer)
		}
		if contact.Dead && peer == r.leader {
			r.forgetLeader()
			if err := r.drain(); err != nil {
				return err
			}
			r.hurry()
		} else if contact.Connected {
			r.hurry()
			r.resume(peer)
		}
		return nil
	})
}

// resume has a leader send a peer that has just connected what it lacks. Raft would
// wait for the answer to its next heartbeat, and the handshake says as much as that.
func (r *replica) resume(peer uint64) {
	if status := r.raft.BasicStatus(); status.RaftState == raft.StateLeader {
		r.take(&raftpb.Message{Type: raftpb.MsgHeartbeatResp.Enum(), From: &peer, To: new(r.id), Term: new(status.GetTerm())})
	}
}

// publish brings the Status and the connections up to date.
func (r *replica) publish() {
	r.isStale = false
	peers := make(map[uint64][]string)
	if r.guide.RaftID != 0 {
		peers[r.guide.RaftID] = r.node.addressesOf(r.guide)
	}
	var dead []int32
	allUpgraded := true
	for _, member := range r.roster.without(r.id).members {
		peers[member.RaftID] = append(r.node.addressesOf(member), peers[member.RaftID]...)
		contact := r.node.transport.Contact(member.RaftID)
		if contact.Dead {
			dead = append(dead, member.NodeID)
		}
		allUpgraded = allUpgraded && contact.Version >= transport.NewestVersion
	}
	r.node.transport.Keep(peers)
	reachable := r.isReachable(r.roster)
	r.node.post(func(s *Status) {
		s.Term, s.Leader, s.Members, s.quorumID = r.term, r.leader, r.roster.members, r.roster.quorumID
		s.Dead, s.Reachable, s.AllUpgraded = dead, reachable, allUpgraded
	})
}

// isReachable reports whether this node is connected to a majority of the voters of a roster.
func (r *replica) isReachable(candidate roster) bool {
	voters, connected := candidate.voters(), 0
	for _, voter := range voters {
		if voter.RaftID == r.id || r.node.transport.Contact(voter.RaftID).Connected {
			connected++
		}
	}
	return 2*connected > len(voters)
}

// transfer offers leadership to the live voter with the longest log, if there is one.
func (r *replica) transfer() (offered bool) {
	var heir, longest uint64
	r.raft.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		if id != r.id && kind == raft.ProgressTypePeer && r.isLive(id) && progress.Match > longest {
			heir, longest = id, progress.Match
		}
	})
	if r.leader != r.id || heir == raft.None {
		return false
	}
	r.raft.TransferLeader(heir)
	return true
}

func (r *replica) isLive(id uint64) bool {
	contact := r.node.transport.Contact(id)
	return contact.Connected && time.Since(contact.LastHeard) < max(r.node.options.ElectionTimeout, time.Second)
}

// StepDown hands Raft's leadership to another voter, if this node has it and
// there is one to take it. It gives up after an election timeout, as Raft does.
func (n *Raft) StepDown(ctx context.Context) {
	if offered, err := inspect(n, func(r *replica) (bool, error) { return r.transfer(), nil }); err != nil || !offered {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, n.options.ElectionTimeout)
	defer cancel()
	_, _ = n.Await(ctx, func(s Status) bool { return s.Leader != raft.None && s.Leader != n.options.Self.RaftID })
}
