package controller

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
)

// network is in memory, and works inside a synctest bubble. A node's name is its address.
type network struct {
	mu        sync.Mutex
	listeners map[string]*listener
	// cuts holds, for each direction that carries nothing, what its healing closes.
	cuts map[[2]string]chan struct{}
}

func newNetwork() *network {
	return &network{listeners: make(map[string]*listener), cuts: make(map[[2]string]chan struct{})}
}

func (n *network) cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if path := [2]string{from, to}; n.cuts[path] == nil {
		n.cuts[path] = make(chan struct{})
	}
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, healed := range n.cuts {
		close(healed)
	}
	clear(n.cuts)
}

// await reports whether a direction carried again before the sender gave up.
func (n *network) await(from, to string, givenUp <-chan struct{}) bool {
	n.mu.Lock()
	healed := n.cuts[[2]string{from, to}]
	n.mu.Unlock()
	if healed == nil {
		return true
	}
	select {
	case <-healed:
		return true
	case <-givenUp:
		return false
	}
}

func (n *network) listen(address string) net.Listener {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := &listener{accepted: make(chan net.Conn), closed: make(chan struct{})}
	n.listeners[address] = l
	return l
}

func (n *network) dialer(from string) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, _, to string) (net.Conn, error) {
		if !n.await(from, to, ctx.Done()) || !n.await(to, from, ctx.Done()) {
			return nil, os.ErrDeadlineExceeded
		}
		n.mu.Lock()
		l := n.listeners[to]
		n.mu.Unlock()
		if l == nil {
			return nil, syscall.ECONNREFUSED
		}
		near, far := net.Pipe()
		select {
		case l.accepted <- &conn{Conn: far, network: n, from: to, to: from, closed: make(chan struct{})}:
			return &conn{Conn: near, network: n, from: from, to: to, closed: make(chan struct{})}, nil
		case <-l.closed:
			return nil, syscall.ECONNREFUSED
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

type listener struct {
	accepted chan net.Conn
	closed   chan struct{}
	once     sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case accepted := <-l.accepted:
		return accepted, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.TCPAddr{} }

type conn struct {
	net.Conn
	network  *network
	from, to string
	closed   chan struct{}
	once     sync.Once
}

func (c *conn) Write(data []byte) (int, error) {
	if !c.network.await(c.from, c.to, c.closed) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(data)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
