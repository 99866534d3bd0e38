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
	// Leading means that this node is the leader and has applied all earlier terms.
	Leading bool
	// Applied is the index of the last entry that the Application has.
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
	// isExpected says that a cluster has dialled this node while it was empty, and callers where its members are.
	isExpected bool
	callers    []Seed
	// reign ends when the term or the leader changes.
	reign context.Context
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

// board shows the Status to other goroutines.
type board struct {
	mu       sync.Mutex
	status   Status
	changed  chan struct{}
	node     context.Context
	endReign context.CancelFunc
}

func (b *board) open(node context.Context) {
	b.node, b.changed = node, make(chan struct{})
	b.status.reign, b.endReign = context.WithCancel(node)
}

func (n *Raft) post(edit func(*Status)) {
	b := &n.board
	b.mu.Lock()
	defer b.mu.Unlock()
	term, leader := b.status.Term, b.status.Leader
	edit(&b.status)
	if b.status.Term != term || b.status.Leader != leader {
		b.endReign()
		b.status.reign, b.endReign = context.WithCancel(b.node)
	}
	b.status.Leading = b.status.Leader == n.options.Self.RaftID && b.status.appliedTerm == b.status.Term
	close(b.changed)
	b.changed = make(chan struct{})
}

// Watch returns the status, and a channel that is closed when it next changes.
func (n *Raft) Watch() (Status, <-chan struct{}) {
	n.board.mu.Lock()
	defer n.board.mu.Unlock()
	return n.board.status, n.board.changed
}

// Await returns the first status for which holds is true. It looks again after
// everything that the Application is given.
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

// LastHeard returns when anything last came from another member.
func (n *Raft) LastHeard(raftID uint64) time.Time { return n.transport.Contact(raftID).LastHeard }
