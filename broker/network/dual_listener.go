package network

import (
	"errors"
	"net"
	"sync"
)

// pair is two listeners as one, with the address of the first. It passes on
// their connections unwrapped, so that sendfile works on them.
type pair struct {
	net.Listener
	accepted chan accepted
	closed   chan struct{}
	close    func() error
}

type accepted struct {
	connection net.Conn
	err        error
}

func newPair(first, second net.Listener) *pair {
	p := &pair{Listener: first, accepted: make(chan accepted), closed: make(chan struct{})}
	var loops sync.WaitGroup
	loops.Go(func() { p.forward(first) })
	loops.Go(func() { p.forward(second) })
	p.close = sync.OnceValue(func() error {
		close(p.closed)
		defer loops.Wait()
		return errors.Join(first.Close(), second.Close())
	})
	return p
}

func (p *pair) forward(from net.Listener) {
	for {
		connection, err := from.Accept()
		select {
		case p.accepted <- accepted{connection, err}:
		case <-p.closed:
			if err == nil {
				_ = connection.Close()
			}
			return
		}
	}
}

func (p *pair) Accept() (net.Conn, error) {
	select {
	case next := <-p.accepted:
		return next.connection, next.err
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pair) Close() error { return p.close() }
