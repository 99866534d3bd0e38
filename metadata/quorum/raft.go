// Package quorum replicates the metadata log. It owns an etcd-raft node, the quorum's
// membership, and the Store that holds the log and its snapshot. It plays the role of Kafka's
// KafkaRaftClient (KIP-595, KIP-853), but has its own wire protocol. It is internal to Minnow
// and may change in any release.
//
// Every node of a cluster follows the log, as a voter or as a learner (an observer, in Kafka's
// terms). Work passes through three goroutines:
//
//  1. The Raft loop (loop.go) runs Raft in memory, and never waits for the other two.
//  2. The saver (pipeline.go) writes Raft's changes to the Store, and only then sends the
//     messages that depend on them.
//  3. The applier (pipeline.go) gives the Application the entries that are both committed and
//     saved.
//
// Heartbeats are sent straight from the Raft loop, so a slow disk does not cause an election.
// An error from the Store or the Application is fatal: the node stops and writes nothing more.
//
// A single node elects itself at once. While idle it has no timer and writes nothing. A Raft is
// safe for concurrent use.
package quorum

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/metadata/internal/transport"
	"github.com/minnow/minnow/metadata/internal/wire"
)

const (
	// maxUnsavedBytes bounds the proposals that wait behind a slow disk.
	maxUnsavedBytes = 64 << 20
	// maxQueuedSteps bounds the messages that wait for the Raft loop. When the queue is full,
	// the connections stop reading.
	maxQueuedSteps = 256
)

var (
	// ErrStopped is returned by a node that is closed or has failed.
	ErrStopped = errors.New("the metadata log has stopped")
	// ErrBusy refuses a proposal while too many others wait for the disk.
	ErrBusy = errors.New("too many metadata changes are waiting for the disk")
)

// Application is the state that the log builds. One goroutine at a time calls
// Restore, Apply and Snapshot.
type Application interface {
	// Restore replaces the state with a result of Snapshot.
	Restore(snapshot []byte) error
	// Apply applies committed proposals in order. term is the term of the last committed entry.
	// extraBytes estimates what replaying the proposals costs beyond their size, in bytes of
	// snapshot that take as long to restore.
	Apply(term uint64, proposals [][]byte) (extraBytes int, err error)
	// Snapshot encodes the state.
	Snapshot() ([]byte, error)
	// ClusterID returns the id that peers must share, or "" if it is not known yet.
	ClusterID() string
	// Serve answers another node's Call.
	Serve(ctx context.Context, call *wire.Call) *wire.Answer
}

// Options configures a Raft.
type Options struct {
	// Self is this node. Its RaftID must not be zero, and its Voter field is ignored.
	Self Member
	// Store and Listener, which may be nil, are closed with the node, or if Open fails.
	Store    Store
	Listener net.Listener
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Seeds are the other nodes named in the settings. An empty node without seeds creates a
	// quorum by itself, unless another node dials it within OldPeersWait.
	Seeds []Seed
	// Founder means that this node is one of the initial voters of a new quorum.
	Founder bool
	// WantsVote makes a joining node a voter once it has caught up.
	WantsVote bool
	// OldPeersWait is how long a node without seeds waits to be dialled before it starts alone.
	OldPeersWait time.Duration
	// ClusterID is the cluster id in the settings, or "".
	ClusterID string
	// IsDiskStalled may be nil. While it returns true, the node avoids leading.
	IsDiskStalled   func() bool
	ElectionTimeout time.Duration
	Application     Application
	Logger          *slog.Logger
}

// Raft is this process's member of the quorum.
type Raft struct {
	options   Options
	transport *transport.Transport
	// loop is used only by the goroutine that reads steps and proposals.
	loop      *raftLoop
	steps     chan func(*raftLoop) error
	proposals *mailbox[proposal]
	unsaved   *mailbox[work]
	unapplied *mailbox[work]
	applier   applier

	unsavedBytes atomic.Int64
	// savingSince is when the Store's current transaction began, or nil.
	savingSince atomic.Pointer[time.Time]

	// ctx ends when the node stops, with the failure as its cause.
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	shared  sharedStatus
}

type proposal struct {
	term uint64
	data []byte
}

func (p proposal) cost() int64 { return int64(len(p.data) + entryOverheadBytes) }

// Open loads the Store and gives the Application every entry that is known to be committed. It
// writes nothing, so the caller can still inspect that state and refuse to start.
func Open(options Options) (*Raft, error) {
	n := &Raft{
		options: options, steps: make(chan func(*raftLoop) error, maxQueuedSteps), applier: applier{application: options.Application},
		proposals: newMailbox[proposal](), unsaved: newMailbox[work](), unapplied: newMailbox[work](),
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.shared.open(n.ctx)
	n.transport = transport.New(transport.Config{
		Listener: options.Listener, Dial: options.Dial, Logger: options.Logger,
		Hello: n.hello, Receive: n.receiveUnlessOldCopy, Dialled: n.handleIncomingHello, Serve: n.serve, Changed: n.contactChanged,
	})
	if err := n.load(); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Raft) load() (err error) {
	state, err := n.options.Store.Load()
	if err != nil {
		return err
	}
	var stored work
	if n.loop, stored, err = restoreLoop(n, state); err != nil {
		return err
	}
	return n.applier.apply([]work{stored})
}

// Start starts the node's goroutines. It does not wait for a leader.
func (n *Raft) Start(ctx context.Context) error {
	n.loop.publish()
	n.transport.Listen()
	if err := n.awaitOldPeers(ctx); err != nil {
		return err
	}
	// The only member of a quorum needs no votes, so it would run as a separate cluster. Check
	// first that the seeds do not belong to another one.
	if len(n.loop.membership.members) == 1 && len(n.options.Seeds) > 0 {
		if err := n.probePeers(ctx).checkSameCluster(n); err != nil {
			return err
		}
	}
	if err := n.checkSoleVoterIsUnique(ctx); err != nil {
		return err
	}
	for _, task := range []func() error{n.loop.run, n.save, n.apply, n.maintainMembership} {
		n.running.Go(func() {
			if err := task(); err != nil {
				n.stop(err)
			}
		})
	}
	return nil
}

// Propose queues data, which must not be empty, for the log. The proposals for one term are
// committed in order and without gaps. All of them are committed if this node stays the leader
// in that term, and otherwise only a prefix. Proposals that wait at the same time share one
// transaction. After an error nothing was queued.
func (n *Raft) Propose(term uint64, data []byte) error {
	if n.ctx.Err() != nil {
		return ErrStopped
	}
	if n.unsavedBytes.Load() >= maxUnsavedBytes {
		return ErrBusy
	}
	proposed := proposal{term: term, data: data}
	n.unsavedBytes.Add(proposed.cost())
	n.proposals.put(proposed)
	return nil
}

// Done is closed when the node is closed or has failed.
func (n *Raft) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns the failure that stopped the node, if one did.
func (n *Raft) Err() error {
	if err := context.Cause(n.ctx); !errors.Is(err, ErrStopped) {
		return err
	}
	return nil
}

// Close stops the node and closes its Store. Proposals still queued are dropped.
func (n *Raft) Close() error {
	n.stop(ErrStopped)
	n.transport.Close()
	n.running.Wait()
	return n.options.Store.Close()
}

// step runs use on the Raft loop's goroutine. An error from use stops the node.
func (n *Raft) step(use func(*raftLoop) error) {
	select {
	case n.steps <- use:
	case <-n.ctx.Done():
	}
}

// runInLoop runs use on the Raft loop's goroutine, and waits for its result.
func runInLoop[T any](n *Raft, use func(*raftLoop) (T, error)) (T, error) {
	var result T
	finished := make(chan error, 1)
	n.step(func(r *raftLoop) error {
		var err error
		result, err = use(r)
		finished <- err
		return nil
	})
	select {
	case err := <-finished:
		return result, err
	case <-n.ctx.Done():
		var none T
		return none, ErrStopped
	}
}

// mailbox is an unbounded queue, so a sender never blocks.
type mailbox[T any] struct {
	mu    sync.Mutex
	items []T
	// filled is ready when there may be items.
	filled chan struct{}
}

func newMailbox[T any]() *mailbox[T] { return &mailbox[T]{filled: make(chan struct{}, 1)} }

func (m *mailbox[T]) put(items ...T) {
	m.mu.Lock()
	m.items = append(m.items, items...)
	m.mu.Unlock()
	select {
	case m.filled <- struct{}{}:
	default:
	}
}

func (m *mailbox[T]) take() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	items := m.items
	m.items = nil
	return items
}

// await waits for at least one item and returns all of them. It returns nil when ctx ends.
func (m *mailbox[T]) await(ctx context.Context) []T {
	for ctx.Err() == nil {
		if items := m.take(); len(items) > 0 {
			return items
		}
		select {
		case <-m.filled:
		case <-ctx.Done():
		}
	}
	return nil
}
