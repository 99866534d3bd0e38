package localcluster

import (
	"context"
	"net"
	"strconv"

	"github.com/minnow/minnow/broker/network"
)

type listenFunc = func(ctx context.Context, kind, address string) (net.Listener, error)

func listenOnSystem(ctx context.Context, _, address string) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	number, err := strconv.Atoi(port)
	if err != nil {
		return nil, err
	}
	return network.ListenTCP(ctx, host, number)
}

// ports is one broker's ports, in the order in which its node opens them.
type ports []*port

type port struct {
	bound net.Addr
	// waiting is a listener that was opened in advance, until the node takes it.
	waiting net.Listener
	// release frees a port that is reserved while its broker is stopped.
	release func()
}

// reopen returns the listen function for the broker's next node, which reuses the previous
// node's ports.
func (p *ports) reopen(open listenFunc) listenFunc {
	asked := 0
	return func(ctx context.Context, kind, address string) (net.Listener, error) {
		asked++
		if asked > len(*p) {
			listener, err := open(ctx, kind, address)
			if err == nil {
				*p = append(*p, &port{bound: listener.Addr()})
			}
			return listener, err
		}
		known := (*p)[asked-1]
		if listener := known.waiting; listener != nil {
			known.waiting = nil
			return listener, nil
		}
		known.free()
		host, _, _ := net.SplitHostPort(address)
		return open(ctx, kind, net.JoinHostPort(host, strconv.Itoa(network.Port(known.bound))))
	}
}

// reserve keeps the ports of a stopped broker from being given to somebody else.
func (p *ports) reserve() {
	for _, known := range *p {
		if address, isReal := known.bound.(*net.TCPAddr); isReal && known.release == nil {
			known.release = reservePort(address)
		}
	}
}

func (p *ports) close() {
	for _, known := range *p {
		known.free()
	}
}

func (p *port) free() {
	if p.waiting != nil {
		_ = p.waiting.Close()
	}
	if p.release != nil {
		p.release()
	}
	p.waiting, p.release = nil, nil
}
