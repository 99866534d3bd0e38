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

// campaignTicks is how long an early campaign may take before the next one starts.
const campaignTicks = 5

// election is the state of early elections of the quorum's leader. (Partition leaders are
// elected in package controller.) A node campaigns without waiting for Raft's election timeout
// at startup, and when it knows that the leader's process is dead. PreVote makes an unnecessary
// campaign harmless.
type election struct {
	// ticksLeft is how much longer to keep campaigning early. ticksToWait is the time until the
	// next campaign.
	ticksLeft, ticksToWait int
	// silentTicks is the time since the leader's last message.
	silentTicks int
	// ticksSinceOffer is the time since the election, or since transferIfStalled last tried a
	// transfer.
	ticksSinceOffer int
}

// campaignEarly starts an early election. The live voters campaign one after another, in order
// of node id, so that they do not split the vote.
func (r *raftLoop) campaignEarly() {
	live := slices.DeleteFunc(r.membership.voters(), func(m Member) bool { return r.node.transport.Contact(m.RaftID).Dead })
	rank := slices.IndexFunc(live, func(m Member) bool { return m.RaftID == r.id })
	if status := r.raft.BasicStatus(); rank < 0 || status.Lead != raft.None || status.RaftState == raft.StateCandidate {
		return
	}
	r.election.ticksLeft, r.election.ticksToWait = electionTicks, 2*rank
	if rank == 0 {
		r.campaign()
		// Voters that have not yet noticed the leader's death ignore this first attempt, so
		// retry soon.
		r.election.ticksToWait = 1
	}
}

func (r *raftLoop) campaign() {
	_ = r.raft.Campaign() // Campaign cannot fail here.
	r.election.ticksToWait = campaignTicks
}

// delayCampaign postpones this node's next campaign, to let one in progress finish.
func (r *raftLoop) delayCampaign() { r.election.ticksToWait = campaignTicks }

func (r *raftLoop) tick() {
	r.raft.Tick()
	r.tickFirstElection()
	e := &r.election
	e.silentTicks++
	// A learner has no election timeout, so without this it would never forget a lost leader.
	if e.silentTicks > 2*electionTicks && r.leader != r.id {
		r.forgetLeader()
	}
	if e.ticksLeft > 0 {
		e.ticksLeft--
		e.ticksToWait--
		if e.ticksToWait <= 0 && r.raft.BasicStatus().Lead == raft.None {
			r.campaign()
		}
	}
	r.dropAbsentLearner()
	r.transferIfStalled()
}

func (r *raftLoop) forgetLeader() {
	_ = r.raft.ForgetLeader() // ForgetLeader cannot fail here.
}

func (r *raftLoop) noteLeader() {
	status := r.raft.BasicStatus()
	if status.GetTerm() == r.term && status.Lead == r.leader {
		return
	}
	r.term, r.leader, r.statusIsStale = status.GetTerm(), status.Lead, true
	if r.leader == raft.None {
		r.delayCampaign()
		return
	}
	r.election, r.confChangeIndex = election{}, r.lastIndex()
	r.firstElection = firstElection{isOver: true}
	if leader, found := r.membership.byRaftID(r.leader); found && len(r.membership.members) > 1 {
		r.node.options.Logger.Info("the quorum has a new leader", "leader", leader.NodeID, "term", r.term)
	}
}

func (n *Raft) contactChanged(peer uint64) {
	n.step(func(r *raftLoop) error {
		r.statusIsStale = true
		contact := n.transport.Contact(peer)
		if !contact.Connected {
			r.raft.ReportUnreachable(peer)
		}
		if contact.Dead && peer == r.leader {
			r.forgetLeader()
			if err := r.drain(); err != nil {
				return err
			}
			r.campaignEarly()
		} else if contact.Connected {
			r.campaignEarly()
			r.resumeReplication(peer)
		}
		return nil
	})
}

// resumeReplication makes a leader send a newly connected peer its missing entries at once.
// Raft would first wait for a heartbeat response, but the handshake has already shown that the
// peer is alive.
func (r *raftLoop) resumeReplication(peer uint64) {
	if status := r.raft.BasicStatus(); status.RaftState == raft.StateLeader {
		r.handleMessage(&raftpb.Message{Type: raftpb.MsgHeartbeatResp.Enum(), From: &peer, To: new(r.id), Term: new(status.GetTerm())})
	}
}

// publish brings the Status and the connections up to date.
func (r *raftLoop) publish() {
	r.statusIsStale = false
	peers := make(map[uint64][]string)
	if r.leaderHint.RaftID != 0 {
		peers[r.leaderHint.RaftID] = r.node.addressesOf(r.leaderHint)
	}
	var dead []int32
	allUpgraded := true
	for _, member := range r.membership.without(r.id).members {
		peers[member.RaftID] = append(r.node.addressesOf(member), peers[member.RaftID]...)
		contact := r.node.transport.Contact(member.RaftID)
		if contact.Dead {
			dead = append(dead, member.NodeID)
		}
		allUpgraded = allUpgraded && contact.Version >= transport.NewestVersion
	}
	r.node.transport.SetPeers(peers)
	reachable := r.isReachable(r.membership)
	r.node.updateStatus(func(s *Status) {
		s.Term, s.Leader, s.Members, s.quorumID = r.term, r.leader, r.membership.members, r.membership.quorumID
		s.Dead, s.Reachable, s.AllUpgraded = dead, reachable, allUpgraded
	})
}

// isReachable reports whether this node is connected to a majority of the voters in candidate.
func (r *raftLoop) isReachable(candidate membership) bool {
	voters, connected := candidate.voters(), 0
	for _, voter := range voters {
		if voter.RaftID == r.id || r.node.transport.Contact(voter.RaftID).Connected {
			connected++
		}
	}
	return 2*connected > len(voters)
}

// transfer starts a transfer of leadership to the live voter with the longest log, if there is
// one.
func (r *raftLoop) transfer() (offered bool) {
	var successor, longest uint64
	r.raft.WithProgress(func(id uint64, kind raft.ProgressType, progress tracker.Progress) {
		if id != r.id && kind == raft.ProgressTypePeer && r.isLive(id) && progress.Match > longest {
			successor, longest = id, progress.Match
		}
	})
	if r.leader != r.id || successor == raft.None {
		return false
	}
	r.raft.TransferLeader(successor)
	return true
}

func (r *raftLoop) isLive(id uint64) bool {
	contact := r.node.transport.Contact(id)
	return contact.Connected && time.Since(contact.LastHeard) < max(r.node.options.ElectionTimeout, time.Second)
}

// StepDown transfers Raft leadership to another voter, if this node leads and another voter is
// live. Like Raft itself, it gives up after one election timeout.
func (n *Raft) StepDown(ctx context.Context) {
	if offered, err := runInLoop(n, func(r *raftLoop) (bool, error) { return r.transfer(), nil }); err != nil || !offered {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, n.options.ElectionTimeout)
	defer cancel()
	_, _ = n.Await(ctx, func(s Status) bool { return s.Leader != raft.None && s.Leader != n.options.Self.RaftID })
}
