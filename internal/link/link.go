// Package link connects a broker to a remote Kafka cluster over a network that may be slow,
// metered, cut or silent. It has what every such connection needs: TLS and SASL from a
// client properties file, a bandwidth cap with byte counters, detection of stalled
// requests, and the delays between reconnects. Package uplink forwards records over it.
//
// A Link is safe for concurrent use, and starts no goroutine of its own.
package link

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout = 20 * time.Second
	// Under a bandwidth cap, a write is split into pieces that each take sliceTime. An idle
	// link may send a burst of burstTime's worth of bytes.
	sliceTime = 50 * time.Millisecond
	burstTime = 200 * time.Millisecond
)

// Link opens the connections to one remote cluster. It counts their bytes as they are on the
// wire, after TLS, and keeps their total in both directions within a bandwidth cap.
type Link struct {
	// Dial opens a TCP connection.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// BytesPerSecond returns the cap, which may change at any time. Zero means no cap.
	BytesPerSecond func() int64

	sentBytes, receivedBytes atomic.Int64

	mu sync.Mutex
	// paidUntil is when the bytes transferred so far would have finished at exactly the capped
	// rate. A write waits until then.
	paidUntil time.Time
}

// SentBytes returns how many bytes have been written to the link.
func (l *Link) SentBytes() int64 { return l.sentBytes.Load() }

// ReceivedBytes returns how many bytes have been read from the link.
func (l *Link) ReceivedBytes() int64 { return l.receivedBytes.Load() }

// connect opens a connection, with TLS unless security is nil.
func (l *Link) connect(ctx context.Context, network, address string, security *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := l.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, isTCP := socket.(*net.TCPConn); isTCP {
		_ = tcp.SetKeepAlive(false) // Requests have deadlines, and idle connections are closed.
	}
	metered := &meteredConn{Conn: socket, link: l, closed: make(chan struct{})}
	if security == nil {
		return metered, nil
	}
	if security.ServerName == "" {
		security = security.Clone()
		security.ServerName, _, _ = net.SplitHostPort(address)
	}
	secured := tls.Client(metered, security)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = metered.Close()
		return nil, err
	}
	return secured, nil
}

// charge counts bytes against the cap, and returns how long to wait before sending them.
func (l *Link) charge(bytes int, bytesPerSecond int64) time.Duration {
	if bytesPerSecond == 0 {
		return 0
	}
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if earliest := now.Add(-burstTime); l.paidUntil.Before(earliest) {
		l.paidUntil = earliest
	}
	l.paidUntil = l.paidUntil.Add(time.Duration(bytes) * time.Second / time.Duration(bytesPerSecond))
	return l.paidUntil.Sub(now)
}

// meteredConn is a connection whose bytes count against its Link's cap.
type meteredConn struct {
	net.Conn
	link *Link
	// isUnanswered is set from a write until the next read.
	isUnanswered atomic.Bool
	closing      sync.Once
	closed       chan struct{}
}

// Read does not wait, because the bytes have already crossed the link. They delay the next write.
func (c *meteredConn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	if count > 0 {
		c.isUnanswered.Store(false)
		c.link.receivedBytes.Add(int64(count))
		c.link.charge(count, c.link.BytesPerSecond())
	}
	return count, err
}

func (c *meteredConn) Write(data []byte) (written int, err error) {
	const minSliceBytes = 512
	c.isUnanswered.Store(true)
	for written < len(data) && err == nil {
		slice, rate := data[written:], c.link.BytesPerSecond()
		if sliceBytes := max(rate/int64(time.Second/sliceTime), minSliceBytes); rate > 0 && sliceBytes < int64(len(slice)) {
			slice = slice[:sliceBytes]
		}
		if wait := c.link.charge(len(slice), rate); wait > 0 {
			select {
			case <-time.After(wait):
			case <-c.closed:
				return written, net.ErrClosed
			}
		}
		var count int
		count, err = c.Conn.Write(slice)
		c.link.sentBytes.Add(int64(count))
		written += count
	}
	return written, err
}

// Close resets the connection if a request is unanswered. Otherwise the kernel would go on
// sending the abandoned request, in competition with its retry.
func (c *meteredConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	if tcp, isTCP := c.Conn.(*net.TCPConn); isTCP && c.isUnanswered.Load() {
		_ = tcp.SetLinger(0)
	}
	return c.Conn.Close()
}
