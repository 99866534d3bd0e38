package quorum

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Status is a node's view of the quorum.
type Status struct {
	Term uint64
	// Leader is the leader's Raft id, or zero if none is known.
	Leader uint64
	// Leading means that this node is the leader and has applied every entry of earlier terms.
	Leading bool
	// Applied is the index of the last entry that the Application has applied.
	Applied uint64
	// Members is in order of node id. It is empty until the node has joined.
	Members []Member
	// Dead has the node ids of the members whose process is known to be gone.
	Dead []int32
	// Reachable means that this node is connected to a majority of the voters.
	Reachable bool
	// AllUpgraded means that every member is known to run this release or a later one.
	AllUpgraded bool

	quorumID    uint64
	appliedTerm uint64
	// isExpected means that a member of an existing cluster dialled this node while it was
	// empty. dialers holds the addresses learned from those connections.
	isExpected bool
	dialers    []Seed
	// leaderContext ends when the term or the leader changes.
	leaderContext context.Context
}

// Member returns the member with a Raft id.
func (s Status) Member(raftID uint64) (Member, bool) {
	return find(s.Members, func(m Member) bool { return m.RaftID == raftID })
}

func find(members []Member, matches func(Member) bool) (Member, bool) {
	if position := slices.IndexFunc(members, matches); position >= 0 {
		return members[position], true
	}
	return Member{}, false
}

// sharedStatus publishes the Status to other goroutines.
type sharedStatus struct {
	mu                  sync.Mutex
	status              Status
	changed             chan struct{}
	node                context.Context
	cancelLeaderContext context.CancelFunc
}

func (b *sharedStatus) open(node context.Context) {
	b.node, b.changed = node, make(chan struct{})
	b.status.leaderContext, b.cancelLeaderContext = context.WithCancel(node)
}

func (n *Raft) updateStatus(edit func(*Status)) {
	b := &n.shared
	b.mu.Lock()
	defer b.mu.Unlock()
	term, leader := b.status.Term, b.status.Leader
	edit(&b.status)
	if b.status.Term != term || b.status.Leader != leader {
		b.cancelLeaderContext()
		b.status.leaderContext, b.cancelLeaderContext = context.WithCancel(b.node)
	}
	b.status.Leading = b.status.Leader == n.options.Self.RaftID && b.status.appliedTerm == b.status.Term
	close(b.changed)
	b.changed = make(chan struct{})
}

// Watch returns the status, and a channel that is closed when it next changes.
func (n *Raft) Watch() (Status, <-chan struct{}) {
	n.shared.mu.Lock()
	defer n.shared.mu.Unlock()
	return n.shared.status, n.shared.changed
}

// Await blocks until holds returns true for the status, and returns that status. holds is also
// called each time the Application has applied entries, so it may test the Application's state.
func (n *Raft) Await(ctx context.Context, holds func(Status) bool) (Status, error) {
	for {
		status, changed := n.Watch()
		if holds(status) {
			return status, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return status, ctx.Err()
		case <-n.ctx.Done():
			return status, ErrStopped
		}
	}
}

// LastHeard returns when this node last received anything from another member.
func (n *Raft) LastHeard(raftID uint64) time.Time { return n.transport.Contact(raftID).LastHeard }
