// Package peer sends Kafka requests to the other brokers of a cluster, over the
// inter-broker listener.
//
// A connection belongs to one registration of a broker. When the controller
// fences that broker, or it registers again, its connections are closed and the
// requests on them fail, so that nothing waits out a timeout on a dead peer. A
// host name is resolved again for each new connection.
//
// A Pool is safe for concurrent use; a Conn is not.
package peer

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

const (
	connectTimeout = 3 * time.Second
	// maxCalls limits the requests that Do has in flight to one broker, each on a connection of its
	// own. maxIdle limits the connections that are kept for reuse.
	maxCalls = 256
	maxIdle  = 16
	// maxIdleTime is well below the default of connections.max.idle.ms.
	maxIdleTime = time.Minute
)

// Dial has the signature of net.Dialer.DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// ResetOnClose returns a Dial whose connections send a TCP reset when they are closed, so that the
// kernel drops any unsent data. After an ordinary close, the kernel would keep trying to deliver an
// abandoned request for minutes.
func ResetOnClose(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if tcp, ok := socket.(interface{ SetLinger(seconds int) error }); ok {
			_ = tcp.SetLinger(0) // It fails only on a socket that is already broken.
		}
		return socket, err
	}
}

// Pool holds the connections to the other live brokers of a cluster.
type Pool struct {
	nodeID   int32
	listener string
	dial     Dial

	mu        sync.Mutex
	clusterID string
	links     map[int32]*link
	closed    bool
}

// link holds the connections to one broker, for one broker epoch.
type link struct {
	nodeID  int32
	epoch   int64
	address string
	// ctx ends when the broker is fenced or registers again.
	ctx    context.Context
	cancel context.CancelFunc
	calls  chan struct{}
	idle   chan idleConn
}

type idleConn struct {
	*Conn
	since time.Time
}

// NewPool returns a Pool that connects to the given listener of other brokers. It has no brokers until
// Update is called.
func NewPool(nodeID int32, listener string, dial Dial) *Pool {
	return &Pool{nodeID: nodeID, listener: listener, dial: dial, links: make(map[int32]*link)}
}

// Update adds the live brokers of an image, and closes the connections to all others.
func (p *Pool) Update(image *metadata.Image) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clusterID = image.ClusterID()
	for id, existing := range p.links {
		if broker := image.Broker(id); broker == nil || broker.Fenced || broker.Epoch != existing.epoch {
			existing.cancel()
			delete(p.links, id)
		}
	}
	for _, broker := range image.Brokers() {
		for _, endpoint := range broker.Endpoints {
			if p.closed || broker.ID == p.nodeID || broker.Fenced || p.links[broker.ID] != nil || endpoint.Listener != p.listener {
				continue
			}
			added := &link{
				nodeID: broker.ID, epoch: broker.Epoch, address: addressOf(endpoint),
				calls: make(chan struct{}, maxCalls), idle: make(chan idleConn, maxIdle),
			}
			added.ctx, added.cancel = context.WithCancel(context.Background())
			p.links[broker.ID] = added
		}
	}
}

// Close closes every connection.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, existing := range p.links {
		existing.cancel()
	}
	clear(p.links)
}

func (p *Pool) linkTo(nodeID int32) (to *link, clusterID string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	to = p.links[nodeID]
	if to == nil {
		return nil, "", fmt.Errorf("broker %d is not live on the listener %s", nodeID, p.listener)
	}
	return to, p.clusterID, nil
}

// Connect opens a connection that the caller owns, and that does not return to the pool.
func (p *Pool) Connect(ctx context.Context, nodeID int32) (*Conn, error) {
	to, clusterID, err := p.linkTo(nodeID)
	if err != nil {
		return nil, err
	}
	return p.connect(ctx, to, clusterID)
}

func (p *Pool) connect(ctx context.Context, to *link, clusterID string) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	defer context.AfterFunc(to.ctx, cancel)()
	socket, err := p.dial(ctx, "tcp", to.address)
	if err != nil {
		return nil, err
	}
	conn := &Conn{
		link: to, socket: socket, deadline: protocol.NewDeadline(socket.SetDeadline),
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(fmt.Sprintf("%s%d", protocol.PeerClientIDPrefix, p.nodeID))),
		unlink:    context.AfterFunc(to.ctx, func() { _ = socket.Close() }),
	}
	if err := conn.negotiate(ctx, clusterID); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Do sends one request to a broker, as Conn.RoundTrip does. After an error the
// request may or may not have been carried out.
func (p *Pool) Do(ctx context.Context, nodeID int32, request kmsg.Request) (kmsg.Response, error) {
	to, _, err := p.linkTo(nodeID)
	if err != nil {
		return nil, err
	}
	select {
	case to.calls <- struct{}{}:
		defer func() { <-to.calls }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn := to.takeIdle()
	if conn == nil {
		if conn, err = p.Connect(ctx, nodeID); err != nil {
			return nil, err
		}
	}
	response, err := conn.RoundTrip(ctx, request)
	if err != nil {
		// Whatever broke this connection has most likely broken the idle ones.
		for ; conn != nil; conn = to.takeIdle() {
			conn.Close()
		}
		return nil, err
	}
	conn.Release()
	select {
	case conn.link.idle <- idleConn{conn, time.Now()}:
	default:
		conn.Close()
	}
	return response, nil
}

// DoOnce is like Do, but on a new connection, so it also reaches a fenced broker.
func (p *Pool) DoOnce(ctx context.Context, broker *metadata.Broker, request kmsg.Request) (kmsg.Response, error) {
	position := slices.IndexFunc(broker.Endpoints, func(e metadata.Endpoint) bool { return e.Listener == p.listener })
	if position < 0 {
		return nil, fmt.Errorf("broker %d has no listener %s", broker.ID, p.listener)
	}
	p.mu.Lock()
	clusterID := p.clusterID
	p.mu.Unlock()
	conn, err := p.connect(ctx, &link{nodeID: broker.ID, address: addressOf(broker.Endpoints[position]), ctx: ctx}, clusterID)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.RoundTrip(ctx, request)
}

func addressOf(endpoint metadata.Endpoint) string {
	return net.JoinHostPort(endpoint.Host, strconv.Itoa(int(endpoint.Port)))
}

func (l *link) takeIdle() *Conn {
	for {
		select {
		case idle := <-l.idle:
			if time.Since(idle.since) < maxIdleTime {
				return idle.Conn
			}
			idle.Close()
		default:
			return nil
		}
	}
}
