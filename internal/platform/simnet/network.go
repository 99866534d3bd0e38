// Package simnet is an in-memory network for simulated clusters, with latency and partitions.
//
// It waits only on conditions and timers, so it runs on the fake clock of testing/synctest. All types
// are safe for concurrent use.
package simnet

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// Network connects named machines as TCP would: in order and without loss, but
// after a latency, and not at all while a link is blocked.
type Network struct {
	latency time.Duration

	mu sync.Mutex
	// changed is signalled whenever a dial or an accept may be able to go on.
	changed sync.Cond
	// blocked counts the calls of Block that are in effect for each link.
	blocked map[link]int
	// processes holds the latest process of each machine.
	processes map[string]*Process
	ports     int
}

// link is one direction between two machines.
type link struct{ from, to string }

// NewNetwork returns a network whose links all have the given one-way latency.
func NewNetwork(latency time.Duration) *Network {
	n := &Network{latency: latency, blocked: make(map[link]int), processes: make(map[string]*Process)}
	n.changed.L = &n.mu
	return n
}

// Block delays everything that one machine sends to another, until unblock is called. What was held up
// then arrives late.
func (n *Network) Block(from, to string) (unblock func()) {
	change := func(by int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.blocked[link{from, to}] += by
		if receiver := n.processes[to]; receiver != nil {
			for c := range receiver.connections {
				c.changed.Broadcast()
			}
		}
		n.changed.Broadcast()
	}
	change(1)
	return sync.OnceFunc(func() { change(-1) })
}

// Partition blocks both directions between each machine of one side and each of the other, until heal
// is called. Neither side gets an error: connections stay open, and dials time out. All that was
// written meanwhile arrives after heal, even if the sender has since closed the connection or been
// killed, unless it has DropsOnClose.
func (n *Network) Partition(side, otherSide []string) (heal func()) {
	var unblocks []func()
	for _, one := range side {
		for _, other := range otherSide {
			if one != other {
				unblocks = append(unblocks, n.Block(one, other), n.Block(other, one))
			}
		}
	}
	return func() {
		for _, unblock := range unblocks {
			unblock()
		}
	}
}

// Hold delays the traffic in both directions on the existing connections between two machines, until
// release is called. Later connections work. This is how a partition ends for TCP: an old connection
// waits for its next retransmission, which can take minutes, so its bytes arrive after those of the
// connection that replaced it.
func (n *Network) Hold(one, other string) (release func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var held []*connection
	for _, ends := range []link{{one, other}, {other, one}} {
		if receiver := n.processes[ends.to]; receiver != nil {
			for c := range receiver.connections {
				if c.peer.process.machine == ends.from {
					c.holds++
					held = append(held, c)
				}
			}
		}
	}
	return sync.OnceFunc(func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		for _, c := range held {
			c.holds--
			c.changed.Broadcast()
		}
	})
}

// Process is one run of a program on a machine.
type Process struct {
	network *Network
	machine string
	// DropsOnClose makes closing a connection discard what has not yet arrived,
	// as SO_LINGER with no time does. Set it before the first connection.
	DropsOnClose bool

	listeners   map[string]*listener
	connections map[*connection]struct{}
	dead        bool
	// isPoweredOff is set if the machine sends nothing at all, not even resets.
	isPoweredOff bool
}

// Start starts a process on a machine. The machine's previous process must have ended. If the machine
// was powered off, its old connections are reset now.
func (n *Network) Start(machine string) *Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	if last := n.processes[machine]; last != nil {
		last.isPoweredOff = false
		last.end()
	}
	p := &Process{network: n, machine: machine, listeners: make(map[string]*listener), connections: make(map[*connection]struct{})}
	n.processes[machine] = p
	return p
}

// Kill ends the process. Its connections are reset, and dials to it are refused.
func (p *Process) Kill() {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.end()
}

// CutPower ends the process and turns its machine off. Its peers get no reset, and can only time out.
func (p *Process) CutPower() {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	p.isPoweredOff = true
	p.end()
}

// ResetConnections resets the connections of a process, which keeps running.
func (p *Process) ResetConnections() {
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	for c := range p.connections {
		c.reset()
		c.peer.reset()
	}
}

func (p *Process) end() {
	p.dead = true
	for c := range p.connections {
		c.reset()
		if !p.isPoweredOff {
			c.peer.hangUp(syscall.ECONNRESET)
		}
	}
	p.network.changed.Broadcast()
}

// Listen has the signature of broker.Config.Listen. It uses only the address's port.
func (p *Process) Listen(_ context.Context, _, hostPort string) (net.Listener, error) {
	_, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	p.network.mu.Lock()
	defer p.network.mu.Unlock()
	if p.listeners[port] != nil {
		return nil, &net.OpError{Op: "listen", Net: networkName, Err: syscall.EADDRINUSE}
	}
	p.listeners[port] = &listener{process: p, port: port}
	return p.listeners[port], nil
}

// Dial has the signature of broker.Config.Dial. The host is a machine's name.
func (p *Process) Dial(ctx context.Context, _, hostPort string) (net.Conn, error) {
	machine, port, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, err
	}
	n := p.network
	wake := func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.changed.Broadcast()
	}
	defer context.AfterFunc(ctx, wake)()
	roundTrip := time.Now().Add(2 * n.latency)
	defer time.AfterFunc(2*n.latency, wake).Stop()

	n.mu.Lock()
	defer n.mu.Unlock()
	for ctx.Err() == nil && (time.Now().Before(roundTrip) || !p.dead && !n.isReachable(p.machine, machine)) {
		n.changed.Wait()
	}
	target := n.processes[machine]
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case p.dead:
		err = syscall.ENETDOWN
	case target == nil || target.dead || target.listeners[port] == nil:
		err = syscall.ECONNREFUSED
	default:
		return target.listeners[port].connect(p), nil
	}
	return nil, &net.OpError{Op: "dial", Net: networkName, Addr: address(hostPort), Err: err}
}

// isReachable reports whether a handshake between two machines can be completed.
func (n *Network) isReachable(from, to string) bool {
	target := n.processes[to]
	return (target == nil || !target.isPoweredOff) && n.blocked[link{from, to}] == 0 && n.blocked[link{to, from}] == 0
}
