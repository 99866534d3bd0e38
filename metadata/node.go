// Package metadata owns what a cluster knows about itself: its id, features,
// brokers, topics, leaders, configs and producer ids. It is internal to Minnow
// and may change in any release.
//
// All of it is records in a Raft log. The controller, a coord.Machine, decides
// on requests against a speculative Image that includes what it has proposed.
// Everyone else reads the committed Image. Both are built by the same code, in
// time proportional to the change, and no reply leaves before all that it could
// have seen is committed, so no id is ever given twice.
//
// A Node and its Images are safe for concurrent use, and reading takes no lock.
package metadata

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// commitTimeout is the longest wait for a commit, for a caller that sets no
// shorter one. It is what admin clients allow by default.
const commitTimeout = time.Minute

// Options describes a Node.
type Options struct {
	Settings *config.Settings
	RaftID   uint64
	// DirectoryID is the id of the data directory, by which tools know a voter.
	DirectoryID [16]byte
	// Listener takes the connections of peers, who know it as Address. A node
	// that is alone, or only a broker, needs none. It is closed as Store is.
	Listener net.Listener
	Address  string
	// Dial has the signature of net.Dialer.DialContext, which is the default.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Store is closed with the node, or if Start fails.
	Store  quorum.Store
	Logger *slog.Logger
	// OnCommit gets each image committed after Start, on one goroutine and in
	// order, before the requests that caused it are answered. The next commit
	// waits for it, so it must not wait for the controller.
	OnCommit func(*Image, Change)
}

// Node is this process's member of the quorum, and the controller.
type Node struct {
	logger     *slog.Logger
	journal    *journal
	quorum     *quorum.Node
	controller *coord.Runtime
	failed     chan error
	self       atomic.Pointer[incarnation]
	// stopped is closed when the controller has followed the quorum in stopping.
	stopped chan struct{}
}

// Start returns once this node is the active controller and its Image is
// current. On an empty Store it founds a cluster. Damage matches vfs.ErrCorrupt.
func Start(ctx context.Context, options Options) (*Node, error) {
	n := &Node{logger: options.Logger, journal: newJournal(), failed: make(chan error, 1), stopped: make(chan struct{})}
	if n.logger == nil {
		n.logger = slog.New(slog.DiscardHandler)
	}
	if err := n.joinQuorum(options); err != nil {
		return nil, err
	}
	n.controller = coord.Start(coord.Config{
		Journal: n.journal, Epoch: int32(n.quorum.Status().Term), Perform: n.perform, CommitTimeout: commitTimeout, Logger: n.logger,
		NewMachine: func() coord.Machine { return newController(options.Settings, n.Image, newRandom()) },
	})
	go n.watch()
	if err := n.awaitFounding(ctx); err != nil {
		if failure := n.quorum.Err(); failure != nil {
			err = failure
		}
		return nil, errors.Join(err, n.Close())
	}
	if options.OnCommit != nil {
		n.journal.onCommit.Store(&options.OnCommit)
	}
	return n, nil
}

func (n *Node) joinQuorum(options Options) (err error) {
	n.quorum, err = quorum.Open(quorum.Options{ID: options.RaftID, Store: options.Store, Application: n.journal, Logger: n.logger})
	if err != nil {
		return err
	}
	n.journal.propose = n.quorum.Propose
	stored, wanted := n.Image().ClusterID(), config.ClusterID.Get(options.Settings)
	if stored != "" && wanted != "" && stored != wanted {
		err = fmt.Errorf("the data belongs to cluster %q and minnow.cluster.id is %q: "+
			"correct the setting or use another data directory", stored, wanted)
	} else {
		err = n.quorum.Start()
	}
	if err != nil {
		return errors.Join(err, n.quorum.Close())
	}
	return nil
}

func (n *Node) awaitFounding(ctx context.Context) error {
	select {
	case <-n.controller.Ready():
	case <-n.stopped:
	case <-ctx.Done():
		return ctx.Err()
	}
	_, err := ask[barrier](ctx, n, barrier{})
	return err
}

func newRandom() *rand.Rand {
	var seed [32]byte
	cryptorand.Read(seed[:])
	return rand.New(rand.NewChaCha8(seed))
}

// watch stops the controller when the quorum stops.
func (n *Node) watch() {
	<-n.quorum.Done()
	if err := n.quorum.Err(); err != nil {
		n.failed <- err
	}
	n.journal.stop()
	n.controller.Close()
	close(n.stopped)
}

// Image returns the latest committed image.
func (n *Node) Image() *Image { return n.journal.image.Load() }

// Quorum returns how far the metadata log has come.
func (n *Node) Quorum() quorum.Status { return n.quorum.Status() }

// Do gives the controller an admin request, and returns when its changes are in
// the Image. ctx bounds the wait; the request's own timeout is not read. An
// error stands for every item of the request, and after NOT_CONTROLLER or a
// timeout the changes may still have been made.
func (n *Node) Do(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	response, err := ask[kmsg.Response](ctx, n, request)
	if err == nil {
		response.SetVersion(request.GetVersion())
	}
	return response, err
}

// Register starts a new incarnation of a broker, in one commit. It is unfenced,
// and leads its partitions again with a higher leader epoch.
func (n *Node) Register(ctx context.Context, broker Broker, mayHaveLostWrites bool) (epoch int64, err error) {
	epoch, err = ask[int64](ctx, n, registration{broker: broker, mayHaveLostWrites: mayHaveLostWrites})
	n.self.Store(&incarnation{id: broker.ID, epoch: epoch})
	return epoch, err
}

// ReportDamage takes this broker's replica of a partition out of the ISR and the
// eligible replicas, unless it is the only one in them.
func (n *Node) ReportDamage(ctx context.Context, topicID [16]byte, partition int32) error {
	_, err := ask[done](ctx, n, damage{incarnation: *n.self.Load(), topicID: topicID, partition: partition})
	return err
}

// HandOver moves the leadership of this broker's partitions to others.
func (n *Node) HandOver(ctx context.Context) error {
	if len(n.Image().brokers) < 2 {
		return nil
	}
	_, err := ask[done](ctx, n, shutdown{*n.self.Load()})
	return err
}

// AllocateProducerIDs reserves a block of ids that nobody had or will have.
func (n *Node) AllocateProducerIDs(ctx context.Context) (first int64, count int32, err error) {
	if first, err = ask[int64](ctx, n, producerIDsWanted{}); err != nil {
		return 0, 0, err
	}
	return first, producerIDBlock, nil
}

// Failed delivers, once, the error that stopped the node for good. The last
// Image stays readable, and every change is refused.
func (n *Node) Failed() <-chan error { return n.failed }

// Close fails the requests that wait, and closes the Store.
func (n *Node) Close() error {
	err := n.quorum.Close()
	<-n.stopped
	return err
}

// ask gives the controller a message that it answers with a T or an error.
func ask[T any](ctx context.Context, n *Node, message any) (T, error) {
	var none T
	response, err := n.controller.Call(ctx, coord.Caller{}, message)
	if code := errcode.Of(err); code == errcode.NotCoordinator || code == errcode.CoordinatorLoadInProgress {
		return none, errNotController
	}
	if err != nil {
		return none, err
	}
	if refusal, refused := response.(error); refused {
		return none, refusal
	}
	return response.(T), nil
}
