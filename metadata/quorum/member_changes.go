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
	// learnerExpiry is how long a silent learner stays a member. It rejoins automatically when
	// it returns.
	learnerExpiry = 5 * time.Minute
)

// Progress is the leader's view of one member's replication.
type Progress struct {
	Member
	// Matched is the highest index at which the member's log is known to match the leader's.
	Matched   uint64
	LastHeard time.Time
}

// Describe returns the commit index and the progress of each member. Like AddVoter and
// RemoveVoter, it fails with NOT_CONTROLLER unless this node is the leader.
func (n *Raft) Describe() (committed uint64, members []Progress, err error) {
	status, err := runInLoop(n, func(r *raftLoop) (raft.Status, error) {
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

// AddVoter promotes a learner to a voter (KIP-853). It waits for the node to join and catch up.
func (n *Raft) AddVoter(ctx context.Context, nodeID int32, directoryID [16]byte) error {
	proposed := false
	return n.changeMembers(ctx, func(r *raftLoop) (bool, error) {
		member, found := r.membership.byNodeID(nodeID)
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
		return false, r.proposeMemberChange(raftpb.ConfChangeAddNode, member)
	})
}

// RemoveVoter demotes a voter to a learner. If that voter is the leader, it first transfers its
// leadership and then fails with NOT_CONTROLLER, so that the caller retries on the new leader.
func (n *Raft) RemoveVoter(ctx context.Context, nodeID int32, directoryID [16]byte) error {
	proposed := false
	return n.changeMembers(ctx, func(r *raftLoop) (bool, error) {
		member, _ := r.membership.byNodeID(nodeID)
		switch {
		case !member.Voter && proposed:
			return true, nil
		case !member.Voter || member.DirectoryID != directoryID:
			return false, errcode.New(errcode.VoterNotFound, "no voter has node id %d and that directory id", nodeID)
		case !r.isReachable(r.membership.without(member.RaftID)):
			return false, errcode.New(errcode.InvalidRequest, "without node %d, no majority of the voters would be up", nodeID)
		case member.RaftID == r.id:
			r.transfer()
			return false, nil
		}
		member.Voter, proposed = false, true
		return false, r.proposeMemberChange(raftpb.ConfChangeAddLearnerNode, member)
	})
}

// admit handles a node's request to join. A known node id with a new Raft id means that the
// node was wiped and has lost its log and its votes. The old member is then removed, and the
// new one becomes a voter in its place only once it has caught up.
func (n *Raft) admit(ctx context.Context, joiner Member) error {
	return n.changeMembers(ctx, func(r *raftLoop) (bool, error) {
		listed, found := r.membership.byNodeID(joiner.NodeID)
		switch {
		case found && listed.RaftID != joiner.RaftID && (listed.RaftID == r.id || r.isLive(listed.RaftID)):
			return false, errcode.New(errcode.DuplicateBrokerRegistration,
				"another running node of the cluster has node.id %d: give this one an id of its own", joiner.NodeID)
		case found && listed.RaftID != joiner.RaftID:
			joiner.candidate = joiner.candidate || listed.Voter
			return false, r.proposeMemberChange(raftpb.ConfChangeRemoveNode, listed)
		case !found && len(r.membership.members) >= maxMembers:
			return false, errcode.New(errcode.PolicyViolation, "a cluster has at most %d nodes", maxMembers)
		case !found:
			if _, renamed := r.membership.byRaftID(joiner.RaftID); renamed {
				return false, errcode.New(errcode.InvalidRequest, "this data directory belongs to another node.id")
			}
			joiner.Voter, joiner.candidate = false, joiner.candidate && joiner.Address != ""
			return false, r.proposeMemberChange(raftpb.ConfChangeAddLearnerNode, joiner)
		case listed.Address != joiner.Address:
			listed.Address = joiner.Address
			return false, r.proposeMemberChange(raftpb.ConfChangeUpdateNode, listed)
		case listed.candidate && r.hasCaughtUp(listed):
			listed.Voter, listed.candidate = true, false
			return false, r.proposeMemberChange(raftpb.ConfChangeAddNode, listed)
		}
		return !listed.candidate, nil
	})
}

func (r *raftLoop) dropAbsentLearner() {
	if !r.mayChangeMembers() {
		return
	}
	for _, member := range r.membership.members {
		if heard := r.node.LastHeard(member.RaftID); !member.Voter && !heard.IsZero() && time.Since(heard) > learnerExpiry {
			_ = r.proposeMemberChange(raftpb.ConfChangeRemoveNode, member) // The next tick tries again.
			return
		}
	}
}

// changeMembers calls step on the Raft loop whenever no membership change is in progress. step
// may propose one change. changeMembers returns once step reports that it is satisfied and the
// resulting membership has been applied.
func (n *Raft) changeMembers(ctx context.Context, step func(*raftLoop) (satisfied bool, err error)) error {
	for ctx.Err() == nil {
		_, changed := n.Watch()
		index, err := runInLoop(n, func(r *raftLoop) (uint64, error) {
			if r.leader != r.id {
				return 0, notLeader()
			}
			if !r.mayChangeMembers() {
				return 0, nil
			}
			if satisfied, err := step(r); !satisfied {
				return 0, err
			}
			return r.membership.index, nil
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

func (r *raftLoop) mayChangeMembers() bool {
	status := r.raft.BasicStatus()
	return status.RaftState == raft.StateLeader && status.LeadTransferee == raft.None && status.GetCommit() >= r.confChangeIndex
}

func (r *raftLoop) proposeMemberChange(kind raftpb.ConfChangeType, member Member) error {
	encoded, err := proto.Marshal(member.encode())
	if err != nil {
		return err
	}
	r.confChangeIndex = r.lastIndex() + 1
	if len(r.membership.members) > 1 || member.RaftID != r.id {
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

func (r *raftLoop) hasCaughtUp(member Member) bool {
	status := r.raft.Status()
	progress := status.Progress[member.RaftID]
	return r.isLive(member.RaftID) && progress.State == tracker.StateReplicate && progress.Match+maxVoterLag >= status.GetCommit()
}
