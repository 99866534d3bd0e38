package httpapi

import (
	"bytes"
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
	// memoryPerConnection lowers that bound under a memory limit: one connection for this many bytes.
	memoryPerConnection = 512 << 10
	// tlsHandshakeRecord is the first byte from a TLS client, and no HTTP method starts with it.
	tlsHandshakeRecord = 0x16
)

// listener limits the number of connections, and accepts both TLS and plain HTTP on one port.
// A health probe can therefore use plain HTTP, and needs no certificate to trust.
type listener struct {
	net.Listener
	warnings *lograte.Logger
	// tls is nil if the port has no TLS.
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

// asksForCertificate reports whether any Kafka listener requests a client certificate. HTTP
// requests one only in that case, because it makes browsers show a prompt.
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
		c := &connection{Conn: socket, listener: l, connectionMemory: connectionMemory{limits: l.limits}}
		if l.memory() != nil {
			c.account = l.memory().Open(func() { go socket.Close() }) // On eviction, the handler's next read or write fails.
		}
		c.host, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
		if l.tryAdd(c) {
			return c, nil
		}
		l.warnings.Warn("refused an HTTP connection, since there are too many", "client", socket.RemoteAddr(),
			"limit", l.maxOpen, "limitPerHost", l.maxOpen/2)
		_ = socket.Close()
	}
}

func (l *listener) tryAdd(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.connections) >= l.maxOpen || l.open[c.host] >= l.maxOpen/2 {
		return false
	}
	l.connections = append(l.connections, c)
	l.open[c.host]++
	return true
}

func (l *listener) remove(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.connections, c); i >= 0 {
		l.connections = slices.Delete(l.connections, i, i+1)
		l.open[c.host]--
		if l.open[c.host] == 0 {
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

// connection is one accepted socket. It detects TLS at its first read and not in Accept, so
// that a client that sends nothing cannot block other clients.
type connection struct {
	net.Conn
	connectionMemory
	listener *listener
	host     string
	used     atomic.Bool

	detectOnce sync.Once
	// stream carries HTTP once TLS detection is done, unless failure is set.
	stream  net.Conn
	failure error
}

type connectionKey struct{}

func connectionOf(r *http.Request) *connection {
	c, _ := r.Context().Value(connectionKey{}).(*connection)
	return c
}

func (c *connection) detectTLS() {
	first := make([]byte, 1)
	_, c.failure = io.ReadFull(c.Conn, first)
	if c.failure != nil {
		return
	}
	c.stream = &replayedConn{Conn: c.Conn, reader: io.MultiReader(bytes.NewReader(first), c.Conn)}
	if l := c.listener; l.tls != nil && first[0] == tlsHandshakeRecord {
		ctx, cancel := context.WithTimeout(context.Background(), headerTimeout)
		defer cancel()
		c.stream, c.failure = l.tls.AcceptUnverified(ctx, c.stream, l.asksForCertificate)
		if c.failure != nil {
			l.warnings.Warn("an HTTPS handshake failed", "client", c.RemoteAddr(), "reason", c.failure)
		}
	}
}

func (c *connection) Read(buffer []byte) (int, error) {
	c.detectOnce.Do(c.detectTLS)
	if c.failure != nil {
		return 0, c.failure
	}
	n, err := c.stream.Read(buffer)
	if n > 0 {
		c.used.Store(true)
		if err := c.chargeHeaderBytes(buffer[:n]); err != nil {
			c.listener.warnings.Warn("closed an HTTP connection", "client", c.RemoteAddr(), "reason", err)
			return 0, net.ErrClosed
		}
	}
	return n, err
}

// Write renews its deadline for each chunk, so a download has no time limit while it makes progress.
func (c *connection) Write(data []byte) (int, error) {
	c.detectOnce.Do(c.detectTLS)
	if c.failure != nil {
		return 0, c.failure
	}
	const stepBytes = 256 << 10
	written := 0
	defer c.operation.Pause()
	for step := range slices.Chunk(data, stepBytes) {
		c.operation.Progress()
		_ = c.SetWriteDeadline(time.Now().Add(stallTimeout)) // A closed socket fails the write too.
		n, err := c.stream.Write(step)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver an error response before it has read the whole request body.
func (c *connection) CloseWrite() error {
	if socket, isTCP := c.Conn.(*net.TCPConn); isTCP {
		return socket.CloseWrite()
	}
	return nil
}

func (c *connection) Close() error {
	c.listener.remove(c)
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

// replayedConn returns the byte that TLS detection has consumed, and then the rest of the stream.
type replayedConn struct {
	net.Conn
	reader io.Reader
}

func (c *replayedConn) Read(buffer []byte) (int, error) { return c.reader.Read(buffer) }
