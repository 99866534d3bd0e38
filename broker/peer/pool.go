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
	// maxCalls bounds the requests that Do has in flight to one broker, each on a
	// connection of its own, and maxIdle the connections that it keeps afterwards.
	maxCalls = 256
	maxIdle  = 16
	// maxIdleTime is well below what brokers allow an idle connection by default.
	maxIdleTime = time.Minute
)

// Dial has the signature of net.Dialer.DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// ResetOnClose returns a Dial whose connections are reset when they are closed. The
// kernel then drops what it has not delivered. After an ordinary close it would go on
// sending a request that was given up, for minutes.
func ResetOnClose(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		socket, err := dial(ctx, network, address)
		if tcp, ok := socket.(interface{ SetLinger(seconds int) error }); ok {
			_ = tcp.SetLinger(0) // It fails only on a socket that is already broken.
		}
		return socket, err
	}
}

// Pool reaches the live brokers of a cluster.
type Pool struct {
	nodeID   int32
	listener string
	dial     Dial

	mu        sync.Mutex
	clusterID string
	links     map[int32]*link
	closed    bool
}

// link is the way to one registration of a broker.
type link struct {
	nodeID  int32
	epoch   int64
	address string
	// ctx ends with the registration.
	ctx    context.Context
	cancel context.CancelFunc
	calls  chan struct{}
	idle   chan idleConn
}

type idleConn struct {
	*Conn
	since time.Time
}

// NewPool returns the Pool of a broker, which knows no other until Update.
func NewPool(nodeID int32, listener string, dial Dial) *Pool {
	return &Pool{nodeID: nodeID, listener: listener, dial: dial, links: make(map[int32]*link)}
}

// Update follows the brokers of an image.
func (p *Pool) Update(image *metadata.Image) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clusterID = image.ClusterID()
	for id, known := range p.links {
		if broker := image.Broker(id); broker == nil || broker.Fenced || broker.Epoch != known.epoch {
			known.cancel()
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
	for _, known := range p.links {
		known.cancel()
	}
	clear(p.links)
}

func (p *Pool) linkTo(nodeID int32) (to *link, clusterID string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if to = p.links[nodeID]; to == nil {
		return nil, "", fmt.Errorf("broker %d is not live on the listener %s", nodeID, p.listener)
	}
	return to, p.clusterID, nil
}

// Connect opens a connection for the caller's own use.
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
		formatter: kmsg.NewRequestFormatter(kmsg.FormatterClientID(fmt.Sprintf("broker-%d", p.nodeID))),
		unlink:    context.AfterFunc(to.ctx, func() { _ = socket.Close() }),
	}
	if err := conn.greet(ctx, clusterID); err != nil {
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

// DoOnce is Do on a connection of its own, for a broker that may be fenced.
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
