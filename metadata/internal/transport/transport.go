// Package transport connects the nodes of a quorum. It carries messages, which may be lost, and
// calls, which either get an answer or fail. Both are opaque bytes. It also detects when a
// peer's process has died.
//
// A connection carries traffic only after a handshake in which the dialling node names the Raft
// id that it wants to reach. One connection serves both directions, so a node without a
// listener can take part by dialling the others.
//
// A Transport is safe for concurrent use. Without a listener or peers it has no goroutine.
package transport

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/metadata/internal/wire"
)

// maxInbound limits the listener's open connections to a small share of the process's file
// descriptors, so that enough are left for the logs.
func maxInbound() int32 { return min(max(vfs.DescriptorLimit()/16, 16), 1024) }

// ErrUnreachable fails a call that had no connection, or lost it. The call may
// have been carried out.
var ErrUnreachable = errors.New("the node is unreachable")

// Config describes a Transport. Its functions are called concurrently.
type Config struct {
	// Listener may be nil. It is closed with the Transport.
	Listener net.Listener
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
	Logger   *slog.Logger
	// Hello returns a new description of this node.
	Hello func() *wire.Hello
	// Receive handles a message. An error closes the connection.
	Receive func(from uint64, payload []byte) error
	// Serve returns the answer to a call. The answer must not be empty.
	Serve func(ctx context.Context, from uint64, payload []byte) []byte
	// Dialled, if set, is called with the hello of each node that dials this one, even if the
	// handshake then fails.
	Dialled func(*wire.Hello)
	// Changed is called when a peer's Contact has changed.
	Changed func(peer uint64)
}

// Contact is what is known of a peer's health.
type Contact struct {
	Connected bool
	// Dead means that its process is known to be gone.
	Dead bool
	// LastHeard starts at the time when the peer became known.
	LastHeard time.Time
	// Version is the newest version of the protocol that it speaks, or zero if it has never connected.
	Version uint32
}

// Transport is one node's connections.
type Transport struct {
	config    Config
	warnings  *lograte.Logger
	ctx       context.Context
	cancel    context.CancelFunc
	tasks     sync.WaitGroup
	processID uint64

	mu    sync.Mutex
	peers map[uint64]*peer
}

// New returns a Transport that does nothing until Listen or SetPeers is called.
func New(config Config) *Transport {
	t := &Transport{config: config, warnings: lograte.New(config.Logger), peers: make(map[uint64]*peer), processID: rand.Uint64() | 1}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

// Listen begins to accept connections, if there is a listener.
func (t *Transport) Listen() {
	if t.config.Listener != nil {
		t.tasks.Go(t.accept)
	}
}

// SetPeers sets the peers to stay connected to, each with the addresses to try in order.
func (t *Transport) SetPeers(wanted map[uint64][]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, p := range t.peers {
		if _, isWanted := wanted[id]; !isWanted && p.stopDialling != nil {
			p.stopDialling()
			p.stopDialling = nil
			t.forgetIfUnused(p)
		}
	}
	for id, addresses := range wanted {
		p := t.peer(id)
		p.addresses = addresses
		if p.stopDialling == nil && t.ctx.Err() == nil {
			ctx, cancel := context.WithCancel(t.ctx)
			p.stopDialling = cancel
			t.tasks.Go(func() { t.keepConnected(ctx, p) })
		}
	}
}

// Send queues a message. It drops the message if the peer is not connected or the queue is
// full.
func (t *Transport) Send(to uint64, payload []byte) {
	if s := t.streamTo(to); s != nil {
		s.trySend(frame{kind: messageFrame, payload: payload})
	}
}

// Call sends a call to a peer and waits for its answer.
func (t *Transport) Call(ctx context.Context, to uint64, payload []byte) ([]byte, error) {
	s := t.streamTo(to)
	if s == nil {
		return nil, ErrUnreachable
	}
	return s.call(ctx, payload)
}

// Contact returns a peer's health. It is zero for a peer that is neither connected nor in
// SetPeers.
func (t *Transport) Contact(id uint64) Contact {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.peers[id]
	if p == nil {
		return Contact{}
	}
	return Contact{Connected: len(p.streams) > 0, Dead: p.dead, LastHeard: *p.lastHeard.Load(), Version: p.hello.GetNewestVersion()}
}

// Close closes the listener before the connections. A peer that redials is then refused, and
// knows at once that this process is gone. Close returns when all calls being served have
// ended.
func (t *Transport) Close() {
	if t.config.Listener != nil {
		_ = t.config.Listener.Close() // It may be closed already.
	}
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.tasks.Wait()
}

func (t *Transport) streamTo(id uint64) *stream {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.peers[id].newest()
}

func (t *Transport) peer(id uint64) *peer {
	if t.peers[id] == nil {
		t.peers[id] = &peer{id: id}
		t.peers[id].markHeard()
	}
	return t.peers[id]
}

func (t *Transport) forgetIfUnused(p *peer) {
	if p.stopDialling == nil && len(p.streams) == 0 && t.peers[p.id] == p {
		delete(t.peers, p.id)
	}
}

func (t *Transport) accept() {
	open := make(chan struct{}, maxInbound())
	for t.ctx.Err() == nil {
		conn, err := t.config.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			t.warnings.Warn("cannot accept a connection on the controller listener", "error", err)
			_ = backoff.Sleep(t.ctx, maxRedialDelay)
			continue
		}
		select {
		case open <- struct{}{}:
			t.tasks.Go(func() {
				t.admit(conn)
				<-open
			})
		default:
			t.warnings.Warn("the controller listener has too many connections", "limit", cap(open))
			_ = conn.Close()
		}
	}
}

// admit serves an accepted connection, and returns when it has closed.
func (t *Transport) admit(conn net.Conn) {
	ctx, cancel := context.WithTimeout(t.ctx, connectTimeout)
	theirs, err := t.handshake(ctx, conn, 0, false)
	cancel()
	if theirs != nil && t.config.Dialled != nil {
		t.config.Dialled(theirs)
	}
	if err == nil && theirs.GetWanted() == t.config.Hello().GetSender().GetRaftId() {
		<-t.attach(theirs, conn)
		return
	}
	if errors.Is(err, ErrForeign) || errors.Is(err, errProtocol) || errors.Is(err, errSecondProcess) {
		t.warnings.Warn("refused a connection to the controller listener", "from", conn.RemoteAddr(), "error", err)
	}
	_ = conn.Close()
}

// attach starts a stream on a connection. The returned channel is closed when the stream ends.
func (t *Transport) attach(theirs *wire.Hello, conn net.Conn) <-chan struct{} {
	id := theirs.GetSender().GetRaftId()
	s := &stream{conn: conn, queue: make(chan frame, maxQueuedFrames), answers: make(map[uint64]chan []byte)}
	s.ctx, s.end = context.WithCancel(t.ctx)
	t.mu.Lock()
	s.peer = t.peer(id)
	if s.peer.isOtherProcess(theirs) {
		// The other process has connected since this one's handshake.
		t.mu.Unlock()
		s.end()
		_ = conn.Close()
		return s.ctx.Done()
	}
	s.peer.hello = theirs
	s.peer.streams, s.peer.dead, s.peer.wasReset = append(s.peer.streams, s), false, true
	t.mu.Unlock()
	s.peer.markHeard()
	t.tasks.Go(s.write)
	t.tasks.Go(func() {
		<-s.ctx.Done()
		_ = conn.Close()
	})
	t.tasks.Go(func() {
		t.config.Changed(id)
		err := s.read(t)
		if errors.Is(err, errProtocol) {
			t.warnings.Warn("closed the connection of a peer", "peer", conn.RemoteAddr(), "error", err)
		}
		t.mu.Lock()
		s.peer.wasReset = !errors.Is(err, os.ErrDeadlineExceeded)
		t.mu.Unlock()
		s.end()
		t.detach(s)
		t.config.Changed(id)
	})
	return s.ctx.Done()
}

// detach takes a stream that has ended out of use. It may be called twice.
func (t *Transport) detach(s *stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.peer.streams = slices.DeleteFunc(s.peer.streams, func(other *stream) bool { return other == s })
	t.forgetIfUnused(s.peer)
}
