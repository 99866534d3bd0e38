package uplink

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
	// A capped link is written to in slices of sliceTime, and saves up for burstTime.
	sliceTime = 50 * time.Millisecond
	burstTime = 200 * time.Millisecond
)

// link is the way to the upstream. It counts the bytes of all connections below TLS,
// and keeps them to the cap. It is safe for concurrent use.
type link struct {
	dial           func(ctx context.Context, network, address string) (net.Conn, error)
	bytesPerSecond func() int64

	sentBytes, receivedBytes atomic.Int64

	mu sync.Mutex
	// paidUntil is when all bytes so far will have been within the cap.
	paidUntil time.Time
}

// connect opens a connection, with TLS unless security is nil.
func (k *link) connect(ctx context.Context, network, address string, security *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := k.dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	if tcp, isTCP := socket.(*net.TCPConn); isTCP {
		_ = tcp.SetKeepAlive(false) // Requests have deadlines, and idle connections are closed.
	}
	metered := &meteredConn{Conn: socket, link: k, closed: make(chan struct{})}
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

// charge returns how long to wait before some more bytes are within the cap.
func (k *link) charge(bytes int, bytesPerSecond int64) time.Duration {
	if bytesPerSecond == 0 {
		return 0
	}
	now := time.Now()
	k.mu.Lock()
	defer k.mu.Unlock()
	if earliest := now.Add(-burstTime); k.paidUntil.Before(earliest) {
		k.paidUntil = earliest
	}
	k.paidUntil = k.paidUntil.Add(time.Duration(bytes) * time.Second / time.Duration(bytesPerSecond))
	return k.paidUntil.Sub(now)
}

type meteredConn struct {
	net.Conn
	link *link
	// isUnanswered is set from a write until the next read.
	isUnanswered atomic.Bool
	closing      sync.Once
	closed       chan struct{}
}

// Read cannot hold back what has already crossed the link, so the next write pays for it.
func (c *meteredConn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	if count > 0 {
		c.isUnanswered.Store(false)
		c.link.receivedBytes.Add(int64(count))
		c.link.charge(count, c.link.bytesPerSecond())
	}
	return count, err
}

func (c *meteredConn) Write(data []byte) (written int, err error) {
	const minSliceBytes = 512
	c.isUnanswered.Store(true)
	for written < len(data) && err == nil {
		slice, rate := data[written:], c.link.bytesPerSecond()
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

// Close discards an abandoned request, which the kernel would otherwise go on
// sending in the way of its replacement.
func (c *meteredConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	if tcp, isTCP := c.Conn.(*net.TCPConn); isTCP && c.isUnanswered.Load() {
		_ = tcp.SetLinger(0)
	}
	return c.Conn.Close()
}
