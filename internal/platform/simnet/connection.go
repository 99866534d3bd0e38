package simnet

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	networkName = "tcp"
	// windowBytes is how much a connection holds before a write has to wait.
	windowBytes = 256 << 10
)

type address string

func (address) Network() string  { return networkName }
func (a address) String() string { return string(a) }

// listener and connection are guarded by their network's mutex.
type listener struct {
	process *Process
	port    string
	backlog []*connection
	closed  bool
}

func (l *listener) Addr() net.Addr { return address(net.JoinHostPort(l.process.machine, l.port)) }

func (l *listener) Accept() (net.Conn, error) {
	n := l.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed && len(l.backlog) == 0 {
		n.changed.Wait()
	}
	if l.closed {
		return nil, &net.OpError{Op: "accept", Net: networkName, Err: net.ErrClosed}
	}
	accepted := l.backlog[0]
	l.backlog = l.backlog[1:]
	return accepted, nil
}

func (l *listener) Close() error {
	n := l.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if !l.closed {
		delete(l.process.listeners, l.port)
	}
	for _, c := range l.backlog {
		c.close()
	}
	l.closed, l.backlog = true, nil
	n.changed.Broadcast()
	return nil
}

// connect returns the dialer's end of a new connection.
func (l *listener) connect(dialer *Process) *connection {
	n := dialer.network
	n.ports++
	client := dialer.newConnection(address(net.JoinHostPort(dialer.machine, strconv.Itoa(32768+n.ports%32768))))
	server := l.process.newConnection(l.Addr())
	client.peer, server.peer = server, client
	l.backlog = append(l.backlog, server)
	n.changed.Broadcast()
	return client
}

// packet is one write, or the end of the stream if it has an error.
type packet struct {
	data    []byte
	err     error
	arrival time.Time
}

// connection is one end of a stream.
type connection struct {
	process *Process
	local   net.Addr
	peer    *connection
	changed sync.Cond

	incoming      []packet
	incomingBytes int
	// holds counts the calls of Network.Hold that keep incoming from being read.
	holds int
	// err fails every operation from now on.
	err                         error
	readDeadline, writeDeadline time.Time
}

func (p *Process) newConnection(local net.Addr) *connection {
	c := &connection{process: p, local: local}
	c.changed.L = &p.network.mu
	p.connections[c] = struct{}{}
	return c
}

func (c *connection) LocalAddr() net.Addr  { return c.local }
func (c *connection) RemoteAddr() net.Addr { return c.peer.local }

func (c *connection) Read(buffer []byte) (int, error) {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.failure("read", c.readDeadline); err != nil {
			return 0, err
		}
		wakeAt := c.readDeadline
		if len(c.incoming) > 0 && c.holds == 0 && n.blocked[link{c.peer.process.machine, c.process.machine}] == 0 {
			arrival := c.incoming[0].arrival
			if !time.Now().Before(arrival) {
				return c.receive(buffer)
			}
			if wakeAt.IsZero() || arrival.Before(wakeAt) {
				wakeAt = arrival
			}
		}
		c.wait(wakeAt)
	}
}

func (c *connection) receive(buffer []byte) (int, error) {
	next := &c.incoming[0]
	if next.err != nil {
		return 0, next.err
	}
	count := copy(buffer, next.data)
	next.data = next.data[count:]
	if len(next.data) == 0 {
		c.incoming = c.incoming[1:]
	}
	if c.incomingBytes >= windowBytes {
		c.peer.changed.Broadcast()
	}
	c.incomingBytes -= count
	return count, nil
}

func (c *connection) Write(data []byte) (int, error) {
	n := c.process.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.failure("write", c.writeDeadline); err != nil {
			return 0, err
		}
		if c.peer.incomingBytes < windowBytes {
			break
		}
		c.wait(c.writeDeadline)
	}
	if len(data) > 0 {
		c.peer.deliver(packet{data: slices.Clone(data)})
	}
	return len(data), nil
}

func (c *connection) deliver(p packet) {
	if c.err == nil {
		p.arrival = time.Now().Add(c.process.network.latency)
		c.incoming, c.incomingBytes = append(c.incoming, p), c.incomingBytes+len(p.data)
		c.changed.Broadcast()
	}
}

func (c *connection) failure(operation string, deadline time.Time) error {
	err := c.err
	if err == nil && !deadline.IsZero() && !time.Now().Before(deadline) {
		err = os.ErrDeadlineExceeded
	}
	if err == nil {
		return nil
	}
	return &net.OpError{Op: operation, Net: networkName, Addr: c.peer.local, Err: wrapErrno(operation, err)}
}

// wrapErrno wraps an error number as package net does. Clients rely on that wrapping to recognize a
// broken connection and retry.
func wrapErrno(operation string, err error) error {
	if _, ok := errors.AsType[syscall.Errno](err); ok {
		return os.NewSyscallError(operation, err)
	}
	return err
}

// wait returns when the connection's state has changed or, unless until is zero, at that time.
func (c *connection) wait(until time.Time) {
	if !until.IsZero() {
		defer time.AfterFunc(time.Until(until), func() {
			c.changed.L.Lock()
			defer c.changed.L.Unlock()
			c.changed.Broadcast()
		}).Stop()
	}
	c.changed.Wait()
}

// hangUp makes c's reads fail with an error, once the data in flight has been read.
func (c *connection) hangUp(err error) {
	c.deliver(packet{err: &net.OpError{Op: "read", Net: networkName, Addr: c.peer.local, Err: wrapErrno("read", err)}})
}

func (c *connection) reset() { c.stop(syscall.ECONNRESET) }

func (c *connection) stop(err error) {
	c.err, c.incoming, c.incomingBytes = err, nil, 0
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

func (c *connection) Close() error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	c.close()
	return nil
}

func (c *connection) close() {
	// A dead process keeps its list of connections, so that the machine's next start can reset them.
	if !c.process.dead {
		if c.process.DropsOnClose {
			c.peer.incoming, c.peer.incomingBytes = nil, 0
		}
		c.peer.deliver(packet{err: io.EOF})
		delete(c.process.connections, c)
	}
	c.stop(net.ErrClosed)
}

func (c *connection) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}

func (c *connection) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *connection) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *connection) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.changed.Broadcast()
	return nil
}
