package localcluster

import (
	"context"
	"net"
	"os"
	"sync"
	"syscall"
)

type dialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// links tracks the connections between brokers, so that a broker can be isolated. Isolation
// closes and refuses connections instead of dropping their packets, so brokers notice it at
// once and no test has to wait for a session timeout.
type links struct {
	dial dialFunc
	// owners maps each address that a peer may dial to its broker's id. It is
	// complete before the first broker starts.
	owners map[string]int32

	mu       sync.Mutex
	isolated map[int32]bool
	open     map[*link]struct{}
}

// link is the dialler's end of a connection. The other end is left unwrapped, so
// that records still leave a leader by sendfile.
type link struct {
	net.Conn
	links    *links
	from, to int32
}

func newLinks(dial dialFunc) *links {
	return &links{dial: dial, owners: make(map[string]int32), isolated: make(map[int32]bool), open: make(map[*link]struct{})}
}

func (l *links) dialerOf(from int32) dialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := l.dial(ctx, network, address)
		to, isPeer := l.owners[address]
		if err != nil || !isPeer || to == from {
			return conn, err
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.isolated[from] || l.isolated[to] {
			_ = conn.Close()
			return nil, &net.OpError{Op: "dial", Net: network, Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
		}
		opened := &link{Conn: conn, links: l, from: from, to: to}
		l.open[opened] = struct{}{}
		return opened, nil
	}
}

func (l *link) Close() error {
	l.links.mu.Lock()
	delete(l.links.open, l)
	l.links.mu.Unlock()
	return l.Conn.Close()
}

func (l *links) isolate(id int32, isolated bool) {
	var cut []*link
	l.mu.Lock()
	l.isolated[id] = isolated
	for c := range l.open {
		if isolated && (c.from == id || c.to == id) {
			cut = append(cut, c)
		}
	}
	l.mu.Unlock()
	for _, c := range cut {
		_ = c.Close()
	}
}

func (l *links) isIsolated(id int32) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isolated[id]
}
