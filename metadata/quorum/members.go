package quorum

import (
	"context"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	maxMembers = 512
	// maxVoterLag is how many entries a learner may be behind to become a voter.
	maxVoterLag = 16
	// learnerExpiry is how long a silent learner stays listed. It joins again by itself.
	learnerExpiry = 5 * time.Minute
)

// Progress is how far a member has come, as the leader knows it.
type Progress struct {
	Member
	// Matched is the index up to which its log is known to be the leader's.
	Matched   uint64
	LastHeard time.Time
}

// Describe returns the commit index and the progress of each member. Like the
// changes of members, it fails with NOT_CONTROLLER unless this node leads.
func (n *Raft) Describe() (committed uint64, members []Progress, err error) {
	status, err := inspect(n, func(r *replica) (raft.Status, error) {
		if r.leader != r.id {
			return raft.Status{}, notLeader()
		}
		return r.raft.Status(), nil
	})
	if err != nil {
		return 0, nil, err
	}
	view, _ := n.Watch()
	for _, member := range view.Members {
		progress := Progress{Member: member, Matched: status.Progress[member.RaftID].Match, LastHeard: n.LastHeard(member.RaftID)}
		if member.RaftID == status.ID {
			progress.LastHeard = time.Now()
		}
		members = append(members, progress)
	}
	return status.GetCommit(), members, nil
}

// AddVoter promotes a learner, waiting for it to join and catch up.
func (n *Raft) AddVoter(ctx context.Context, nodeID int32, directoryID [16]byte) error {
	proposed := false
	return n.converge(ctx, func(r *replica) (bool, error) {
		member, found := r.roster.byNodeID(nodeID)
		switch {
		case member.Voter && proposed:
			return true, nil
		case member.Voter:
			return false, errcode.New(errcode.DuplicateVoter, "node %d is a voter already", nodeID)
		case !found || member.DirectoryID != directoryID || !r.hasCaughtUp(member):
			return false, nil
		case member.Address == "":
			return false, errcode.New(errcode.InvalidRequest, "node %d has no controller listener, so it cannot vote", nodeID)
		}
		member.Voter, member.candidate, proposed = true, false, true
		return false, r.change(raftpb.ConfChangeAddNode, member)
	})
}

// RemoveVoter makes a voter a learner. The leader first hands over, and then
// fails with NOT_CONTROLLER so that its successor is asked.
func (n *Raft) RemoveVoter(ctx context.Context, nodeID int32, directoryID [16]byte) error {
	proposed := false
	return n.converge(ctx, func(r *replica) (bool, error) {
		member, _ := r.roster.byNodeID(nodeID)
		switch {
		case !member.Voter && proposed:
			return true, nil
		case !member.Voter || member.DirectoryID != directoryID:
			return false, errcode.New(errcode.VoterNotFound, "no voter has node id %d and that directory id", nodeID)
		case !r.isReachable(r.roster.without(member.RaftID)):
			return false, errcode.New(errcode.InvalidRequest, "without node %d, no majority of the voters would be up", nodeID)
		case member.RaftID == r.id:
			r.transfer()
			return false, nil
		}
		member.Voter, proposed = false, true
		return false, r.change(raftpb.ConfChangeAddLearnerNode, member)
	})
}

// admit lists a node that asks to be. A node id that comes back with a new Raft
// id was wiped: it has forgotten its votes and its log, so the old member goes,
// and the new one votes in its place only once it has caught up.
func (n *Raft) admit(ctx context.Context, wish Member) error {
	return n.converge(ctx, func(r *replica) (bool, error) {
		listed, found := r.roster.byNodeID(wish.NodeID)
		switch {
		case found && listed.RaftID != wish.RaftID && (listed.RaftID == r.id || r.isLive(listed.RaftID)):
			return false, errcode.New(errcode.DuplicateBrokerRegistration,
				"another running node of the cluster has node.id %d: give this one an id of its own", wish.NodeID)
		case found && listed.RaftID != wish.RaftID:
			wish.candidate = wish.candidate || listed.Voter
			return false, r.change(raftpb.ConfChangeRemoveNode, listed)
		case !found && len(r.roster.members) >= maxMembers:
			return false, errcode.New(errcode.PolicyViolation, "a cluster has at most %d nodes", maxMembers)
		case !found:
			if _, renamed := r.roster.byRaftID(wish.RaftID); renamed {
				return false, errcode.New(errcode.InvalidRequest, "this data directory belongs to another node.id")
			}
			wish.Voter, wish.candidate = false, wish.candidate && wish.Address != ""
			return false, r.change(raftpb.ConfChangeAddLearnerNode, wish)
		case listed.Address != wish.Address:
			listed.Address = wish.Address
			return false, r.change(raftpb.ConfChangeUpdateNode, listed)
		case listed.candidate && r.hasCaughtUp(listed):
			listed.Voter, listed.candidate = true, false
			return false, r.change(raftpb.ConfChangeAddNode, listed)
		}
		return !listed.candidate, nil
	})
}

func (r *replica) dropAbsentLearner() {
	if !r.mayChangeMembers() {
		return
	}
	for _, member := range r.roster.members {
		if heard := r.node.LastHeard(member.RaftID); !member.Voter && !heard.IsZero() && time.Since(heard) > learnerExpiry {
			_ = r.change(raftpb.ConfChangeRemoveNode, member) // The next tick tries again.
			return
		}
	}
}

// converge runs step, which proposes at most one change of members, whenever
// none is under way. It returns once step is satisfied and that is saved.
func (n *Raft) converge(ctx context.Context, step func(*replica) (satisfied bool, err error)) error {
	for ctx.Err() == nil {
		_, changed := n.Watch()
		index, err := inspect(n, func(r *replica) (uint64, error) {
			if r.leader != r.id {
				return 0, notLeader()
			}
			if !r.mayChangeMembers() {
				return 0, nil
			}
			if satisfied, err := step(r); !satisfied {
				return 0, err
			}
			return r.roster.index, nil
		})
		if err != nil {
			return err
		}
		if index > 0 {
			_, err := n.Await(ctx, func(s Status) bool { return s.Applied >= index })
			return err
		}
		select {
		case <-changed:
		case <-time.After(retryDelay):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (r *replica) mayChangeMembers() bool {
	status := r.raft.BasicStatus()
	return status.RaftState == raft.StateLeader && status.LeadTransferee == raft.None && status.GetCommit() >= r.settledAt
}

func (r *replica) change(kind raftpb.ConfChangeType, member Member) error {
	encoded, err := proto.Marshal(member.encode())
	if err != nil {
		return err
	}
	r.settledAt = r.lastIndex() + 1
	if len(r.roster.members) > 1 || member.RaftID != r.id {
		r.node.options.Logger.Info("changing the members of the quorum", "node", member.NodeID, "change", describeChange(kind))
	}
	return r.raft.ProposeConfChange(&raftpb.ConfChange{Type: &kind, NodeId: &member.RaftID, Context: encoded})
}

func describeChange(kind raftpb.ConfChangeType) string {
	switch kind {
	case raftpb.ConfChangeAddNode:
		return "votes"
	case raftpb.ConfChangeAddLearnerNode:
		return "follows without a vote"
	case raftpb.ConfChangeRemoveNode:
		return "is dropped"
	default:
		return "has a new address"
	}
}

func (r *replica) hasCaughtUp(member Member) bool {
	status := r.raft.Status()
	progress := status.Progress[member.RaftID]
	return r.isLive(member.RaftID) && progress.State == tracker.StateReplicate && progress.Match+maxVoterLag >= status.GetCommit()
}
