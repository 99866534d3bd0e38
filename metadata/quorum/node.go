// Package quorum keeps the metadata log: an etcd-raft node, its membership, and
// the Store that holds its log and snapshot. It is internal to Minnow and may
// change in any release.
//
// Every node of a cluster follows the log, as a voter or as a learner. Three
// goroutines work in a line. The first drives Raft, in memory, and never waits
// for the other two. The second saves what Raft has done, and only then sends
// the messages that rest on it. The third gives the Application what is both
// committed and saved. Heartbeats skip the line, so that a slow disk causes no
// election. A failure of the Store or the Application is final: the node stops,
// and writes nothing more.
//
// A node that is alone elects itself at once, and when idle has no timer and
// writes nothing. A Node is safe for concurrent use.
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
	// maxQueuedSteps bounds the messages that wait for Raft. Past it, peers wait.
	maxQueuedSteps = 256
)

var (
	// ErrStopped is the answer of a node that is closed or has failed.
	ErrStopped = errors.New("the metadata log has stopped")
	// ErrBusy refuses a proposal while too many others wait for the disk.
	ErrBusy = errors.New("too many metadata changes are waiting for the disk")
)

// Application is the state that the log builds. One goroutine at a time calls
// Restore, Apply and Snapshot.
type Application interface {
	// Restore replaces the state with a result of Snapshot.
	Restore(snapshot []byte) error
	// Apply takes in committed proposals, in order, of which none was made after
	// term. It returns what applying them again would cost beyond their size, as
	// the bytes of snapshot that take as long to restore.
	Apply(term uint64, proposals [][]byte) (extraBytes int, err error)
	// Snapshot encodes the state.
	Snapshot() ([]byte, error)
	// ClusterID is what peers must agree on, or empty if it is not known yet.
	ClusterID() string
	// Serve answers another node's Call.
	Serve(ctx context.Context, call *wire.Call) *wire.Answer
}

// Options describes a Node.
type Options struct {
	// Self is this node. Its Raft id is not zero, and Voter is not read.
	Self Member
	// Store and Listener, which may be nil, are closed with the node, or if Open fails.
	Store    Store
	Listener net.Listener
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	// Seeds are the other nodes that the settings name. Without any, an empty
	// node founds a quorum by itself, unless one dials it within OldPeersWait.
	Seeds []Seed
	// Founder says that this node is listed along with the Seeds that are founders.
	Founder bool
	// WantsVote makes a node that joins a voter once it has caught up.
	WantsVote bool
	// OldPeersWait is how long a node without Seeds listens for other members before it goes on alone.
	OldPeersWait time.Duration
	// ClusterID is the one that the settings ask for, if any.
	ClusterID string
	// IsDiskStalled may be nil. While it returns true, the node avoids leading.
	IsDiskStalled   func() bool
	ElectionTimeout time.Duration
	Application     Application
	Logger          *slog.Logger
}

// Raft is one member of the quorum.
type Raft struct {
	options   Options
	transport *transport.Transport
	// replica belongs to the goroutine that takes from steps and proposals.
	replica   *replica
	steps     chan func(*replica) error
	proposals *mailbox[proposal]
	unsaved   *mailbox[work]
	unapplied *mailbox[work]
	applier   applier

	unsavedBytes atomic.Int64
	// savingSince is when the transaction under way began, or nil.
	savingSince atomic.Pointer[time.Time]

	// ctx ends when the node stops, with the failure as its cause.
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
	board   board
}

type proposal struct {
	term uint64
	data []byte
}

func (p proposal) cost() int64 { return int64(len(p.data) + entryOverheadBytes) }

// Open brings the Application up to all that the Store knows to be committed.
// It writes nothing, so the caller can still turn that state down.
func Open(options Options) (*Raft, error) {
	n := &Raft{
		options: options, steps: make(chan func(*replica) error, maxQueuedSteps), applier: applier{application: options.Application},
		proposals: newMailbox[proposal](), unsaved: newMailbox[work](), unapplied: newMailbox[work](),
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.board.open(n.ctx)
	n.transport = transport.New(transport.Config{
		Listener: options.Listener, Dial: options.Dial, Logger: options.Logger,
		Hello: n.hello, Receive: n.receiveUnlessOutgrown, Dialled: n.noteCaller, Serve: n.serve, Changed: n.contactChanged,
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
	if n.replica, stored, err = restoreReplica(n, state); err != nil {
		return err
	}
	return n.applier.apply([]work{stored})
}

// Start sets the node going, and returns without waiting for a leader.
func (n *Raft) Start(ctx context.Context) error {
	n.replica.publish()
	n.transport.Listen()
	if err := n.awaitOldPeers(ctx); err != nil {
		return err
	}
	// Such a node needs nobody's vote, and would go on as a cluster of its own.
	if len(n.replica.roster.members) == 1 && len(n.options.Seeds) > 0 {
		if err := n.survey(ctx).checkBelonging(n); err != nil {
			return err
		}
	}
	if err := n.checkSoleVoterIsUnique(ctx); err != nil {
		return err
	}
	for _, task := range []func() error{n.replica.run, n.save, n.apply, n.attend} {
		n.running.Go(func() {
			if err := task(); err != nil {
				n.stop(err)
			}
		})
	}
	return nil
}

// Propose queues data, which is not empty, for the log. Of the proposals for one
// term, some first ones are committed, in order: all, if this node goes on
// leading in that term. Those that wait together share one transaction. After
// an error nothing was queued.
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

// step has Raft's goroutine run use, whose error stops the node.
func (n *Raft) step(use func(*replica) error) {
	select {
	case n.steps <- use:
	case <-n.ctx.Done():
	}
}

// inspect has Raft's goroutine run use, and returns its result.
func inspect[T any](n *Raft, use func(*replica) (T, error)) (T, error) {
	var result T
	finished := make(chan error, 1)
	n.step(func(r *replica) error {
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

// mailbox is a queue whose sender never waits.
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

// await returns all the items once there are any, or none when ctx has ended.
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
