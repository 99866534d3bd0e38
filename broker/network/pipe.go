package network

import (
	"net"
	"sync"
	"time"
)

// newPipe returns the two ends of a connection in memory. Unlike a plain net.Pipe, it can be garbage
// collected as soon as it is closed. A plain one stays reachable from the timers of its deadlines
// until they fire.
func newPipe() (near, far net.Conn) {
	mu := new(sync.Mutex)
	a, b := net.Pipe()
	return &pipeEnd{Conn: a, other: b, mu: mu}, &pipeEnd{Conn: b, other: a, mu: mu}
}

type pipeEnd struct {
	net.Conn
	other net.Conn
	// mu is shared by both ends, so that no deadline is set while either closes.
	mu *sync.Mutex
}

// Close clears the deadlines of both ends first, since a closed net.Pipe refuses to change them.
func (p *pipeEnd) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, _ = p.Conn.SetDeadline(time.Time{}), p.other.SetDeadline(time.Time{})
	return p.Conn.Close()
}

func (p *pipeEnd) SetDeadline(t time.Time) error      { return p.set(p.Conn.SetDeadline, t) }
func (p *pipeEnd) SetReadDeadline(t time.Time) error  { return p.set(p.Conn.SetReadDeadline, t) }
func (p *pipeEnd) SetWriteDeadline(t time.Time) error { return p.set(p.Conn.SetWriteDeadline, t) }

func (p *pipeEnd) set(setDeadline func(time.Time) error, t time.Time) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return setDeadline(t)
}
