package httpapi

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/security/tlsconf"
	"github.com/minnow/minnow/protocol/budget"
)

const (
	maxConnections = 256
	// memoryPerConnection is how much of a memory limit it takes to allow one.
	memoryPerConnection = 512 << 10
	// tlsHandshakeRecord is the first byte from a TLS client, and begins no HTTP method.
	tlsHandshakeRecord = 0x16
)

// listener bounds the connections, and takes both TLS and plain HTTP on one port:
// a probe of health need not know whether there is TLS, nor whom to trust.
type listener struct {
	net.Listener
	complaints *lograte.Logger
	// tls is nil if there is none.
	tls                *tlsconf.Source
	asksForCertificate bool
	// maxOpen bounds the connections. One host may have half, which leaves room for probes.
	maxOpen int
	limits  limits
	// memory returns the budget of a running broker, or nil.
	memory func() *budget.Budget

	mu          sync.Mutex
	connections []*connection
	// open counts the connections of each host.
	open map[string]int
}

// asksForCertificate reports whether any listener does. Asking without need would
// make browsers prompt for one.
func asksForCertificate(settings *config.Settings) bool {
	return slices.ContainsFunc(settings.Listeners(), func(l config.Listener) bool {
		return l.Protocol.UsesTLS() && l.Controller != settings.IsBroker() && config.SSLClientAuth.Get(settings.Scoped(l, "")) != "none"
	})
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		socket, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &connection{Conn: socket, listener: l}
		if c.limits = l.limits; l.memory() != nil {
			c.account = l.memory().Open(func() { go socket.Close() }) // Its handler finds out.
		}
		c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
		if l.admit(c) {
			return c, nil
		}
		l.complaints.Warn("refused an HTTP connection, since there are too many", "client", socket.RemoteAddr(),
			"limit", l.maxOpen, "limitPerHost", l.maxOpen/2)
		_ = socket.Close()
	}
}

func (l *listener) admit(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.connections) >= l.maxOpen || l.open[c.host] >= l.maxOpen/2 {
		return false
	}
	l.connections = append(l.connections, c)
	l.open[c.host]++
	return true
}

func (l *listener) dismiss(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.connections, c); i >= 0 {
		l.connections = slices.Delete(l.connections, i, i+1)
		if l.open[c.host]--; l.open[c.host] == 0 {
			delete(l.open, c.host)
		}
	}
}

// closeUnused closes the connections that have carried no request, such as a browser
// opens in advance. Shutdown would wait for them.
func (l *listener) closeUnused() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.connections {
		if !c.used.Load() {
			_ = c.Conn.Close()
		}
	}
}

// connection finds out at its first read whether the client speaks TLS, so that a
// silent client holds up nobody else.
type connection struct {
	net.Conn
	meter
	listener *listener
	host     string
	used     atomic.Bool

	greeting sync.Once
	// stream carries HTTP once greeting is done, unless failure is set.
	stream  net.Conn
	failure error
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	c, _ := r.Context().Value(connectionKey{}).(*connection)
	return c
}

func (c *connection) greet() {
	first := make([]byte, 1)
	if _, c.failure = io.ReadFull(c.Conn, first); c.failure != nil {
		return
	}
	c.stream = &replayedConn{Conn: c.Conn, unread: first}
	if l := c.listener; l.tls != nil && first[0] == tlsHandshakeRecord {
		ctx, cancel := context.WithTimeout(context.Background(), headerTimeout)
		defer cancel()
		if c.stream, c.failure = l.tls.AcceptUnverified(ctx, c.stream, l.asksForCertificate); c.failure != nil {
			l.complaints.Warn("an HTTPS handshake failed", "client", c.RemoteAddr(), "reason", c.failure)
		}
	}
}

func (c *connection) Read(buffer []byte) (int, error) {
	if c.greeting.Do(c.greet); c.failure != nil {
		return 0, c.failure
	}
	n, err := c.stream.Read(buffer)
	if n > 0 {
		c.used.Store(true)
		if err := c.noteRead(buffer[:n]); err != nil {
			c.listener.complaints.Warn("closed an HTTP connection", "client", c.RemoteAddr(), "reason", err)
			return 0, net.ErrClosed
		}
	}
	return n, err
}

// Write has a deadline of its own, so that a download may be long but not stalled.
func (c *connection) Write(data []byte) (int, error) {
	if c.greeting.Do(c.greet); c.failure != nil {
		return 0, c.failure
	}
	const stepBytes = 256 << 10
	written := 0
	defer c.operation.Pause()
	for step := range slices.Chunk(data, stepBytes) {
		c.operation.Progress()
		_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // A closed socket fails the write too.
		n, err := c.stream.Write(step)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver the refusal of a body that it has not read.
func (c *connection) CloseWrite() error {
	if socket, isTCP := c.Conn.(*net.TCPConn); isTCP {
		return socket.CloseWrite()
	}
	return nil
}

func (c *connection) Close() error {
	c.listener.dismiss(c)
	return c.Conn.Close()
}

// security returns whether there is TLS, and the client's unverified certificates.
func (c *connection) security() (isTLS bool, chain []*x509.Certificate) {
	secured, isTLS := c.stream.(*tls.Conn)
	if !isTLS {
		return false, nil
	}
	return true, secured.ConnectionState().PeerCertificates
}

// replayedConn gives back what was read ahead.
type replayedConn struct {
	net.Conn
	unread []byte
}

func (c *replayedConn) Read(buffer []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(buffer)
	}
	n := copy(buffer, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
