package network

import (
	"errors"
	"net"
	"sync"
)

// dualListener joins two listeners into one, which has the address of the first. It returns their
// connections unwrapped, so that sendfile works on them.
type dualListener struct {
	net.Listener
	accepted chan accepted
	closed   chan struct{}
	close    func() error
}

type accepted struct {
	connection net.Conn
	err        error
}

func newDualListener(first, second net.Listener) *dualListener {
	d := &dualListener{Listener: first, accepted: make(chan accepted), closed: make(chan struct{})}
	var loops sync.WaitGroup
	loops.Go(func() { d.forward(first) })
	loops.Go(func() { d.forward(second) })
	d.close = sync.OnceValue(func() error {
		close(d.closed)
		defer loops.Wait()
		return errors.Join(first.Close(), second.Close())
	})
	return d
}

func (d *dualListener) forward(from net.Listener) {
	for {
		connection, err := from.Accept()
		select {
		case d.accepted <- accepted{connection, err}:
		case <-d.closed:
			if err == nil {
				_ = connection.Close()
			}
			return
		}
	}
}

func (d *dualListener) Accept() (net.Conn, error) {
	select {
	case next := <-d.accepted:
		return next.connection, next.err
	case <-d.closed:
		return nil, net.ErrClosed
	}
}

func (d *dualListener) Close() error { return d.close() }
