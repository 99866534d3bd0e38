// Package quorum keeps the metadata log: an etcd-raft node, and the Store that
// holds its log and snapshot. It is internal to Minnow and may change in any
// release.
//
// Nothing reaches the Application before the Store has it. A failure of either
// is final: the node stops, and writes nothing more. The quorum is this node
// alone, which elects itself at once and needs no clock, so an idle node does
// nothing at all.
//
// A Node is safe for concurrent use. It has one goroutine, which alone uses the
// Store and the Application once the node has started.
package quorum

import (
	"errors"
	"log/slog"
	"sync"
)

// maxQueuedBytes bounds the proposals that wait behind a slow disk.
const maxQueuedBytes = 64 << 20

var (
	// ErrStopped refuses a proposal to a node that is closed or has failed.
	ErrStopped = errors.New("the metadata log has stopped")
	// ErrBusy refuses a proposal while too many others wait for the disk.
	ErrBusy = errors.New("too many metadata changes are waiting for the disk")
)

// Application is the state that the log builds.
type Application interface {
	// Restore replaces the state with a result of Snapshot.
	Restore(snapshot []byte) error
	// Apply takes in committed proposals, in order. It returns what applying
	// them again would cost beyond their size, as the bytes of snapshot that
	// take as long to restore.
	Apply(proposals [][]byte) (extraBytes int, err error)
	// Snapshot encodes the state.
	Snapshot() ([]byte, error)
}

// Options describes a Node.
type Options struct {
	// ID is the node's Raft id, which is not zero.
	ID uint64
	// Store is the node's from now on: it is closed with the node, or if Open fails.
	Store       Store
	Application Application
	Logger      *slog.Logger
}

// Status is how far the log has come.
type Status struct {
	Term uint64
	// Committed is the index of the last committed entry.
	Committed uint64
}

// Node is one member of the quorum.
type Node struct {
	replica *replica
	wake    chan struct{}
	done    chan struct{}
	running sync.WaitGroup

	mu          sync.Mutex
	queue       [][]byte
	queuedBytes int
	status      Status
	stopped     bool
	failure     error
}

// Open brings the Application up to all that the Store knows to be committed.
// It writes nothing, so the caller can still turn that state down. An empty
// Store founds a quorum of this node.
func Open(options Options) (*Node, error) {
	n := &Node{wake: make(chan struct{}, 1), done: make(chan struct{})}
	var err error
	if n.replica, err = openReplica(options, n.setStatus); err != nil {
		return nil, errors.Join(err, options.Store.Close())
	}
	return n, nil
}

// Start returns once the node leads and has applied its whole log.
func (n *Node) Start() error {
	if err := n.replica.campaign(); err != nil {
		n.stop(err)
		return err
	}
	n.running.Go(n.run)
	return nil
}

// Propose queues data, which is not empty, for the log. Proposals are committed
// in order, and those that wait together share one transaction. After an error
// nothing was queued.
func (n *Node) Propose(data []byte) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stopped {
		return ErrStopped
	}
	if n.queuedBytes >= maxQueuedBytes {
		return ErrBusy
	}
	n.queue = append(n.queue, data)
	n.queuedBytes += len(data) + entryOverheadBytes
	select {
	case n.wake <- struct{}{}:
	default:
	}
	return nil
}

// Status covers at least all that the Application has been given.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.status
}

// Done is closed when the node is closed or has failed.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err returns the failure that stopped the node, if one did.
func (n *Node) Err() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.failure
}

// Close stops the node and closes its Store. Proposals still queued are dropped.
func (n *Node) Close() error {
	n.stop(nil)
	n.running.Wait()
	return n.replica.store.Close()
}

func (n *Node) run() {
	for {
		select {
		case <-n.wake:
		case <-n.done:
			return
		}
		if err := n.replica.commit(n.takeQueue()); err != nil {
			n.stop(err)
			return
		}
	}
}

func (n *Node) takeQueue() [][]byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	queue := n.queue
	n.queue, n.queuedBytes = nil, 0
	return queue
}

func (n *Node) setStatus(status Status) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.status = status
}

func (n *Node) stop(failure error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stopped {
		n.stopped, n.failure, n.queue = true, failure, nil
		close(n.done)
	}
}
