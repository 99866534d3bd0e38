package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/monitor"
	listen "github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// acceptRetryDelay is the pause after a failed accept, which mostly means that
// the process is out of descriptors.
const acceptRetryDelay = 50 * time.Millisecond

// memoryPerConnection is how much of a memory limit it takes to allow one.
const memoryPerConnection = 128 << 10

// acceptor takes clients from a broker's listeners and serves them.
type acceptor struct {
	server     *api.Server
	memory     *budget.Budget
	nextStall  func() context.Context
	buffers    protocol.Buffers
	complaints *lograte.Logger
	tasks      sync.WaitGroup
	admission  *admission
}

// startAcceptor serves clients until ctx ends and the listeners are closed.
func startAcceptor(ctx context.Context, sockets *network, server *api.Server, memory *budget.Budget) *acceptor {
	all := sockets.clients
	a := &acceptor{server: server, memory: memory, nextStall: sockets.nextStall, complaints: lograte.New(server.Logger)}
	maxOpen := min(shareDescriptors(vfs.DescriptorLimit()).connections, int32(server.Settings().MemoryShare(memoryPerConnection)))
	a.admission = newAdmission(server.Settings, all, maxOpen, a.complaints)
	for _, l := range all {
		a.tasks.Go(func() { a.accept(ctx, l) })
	}
	a.tasks.Go(func() { a.acceptGuests(ctx, sockets) })
	return a
}

// wait returns when the last connection has ended.
func (a *acceptor) wait() { a.tasks.Wait() }

func (a *acceptor) accept(ctx context.Context, l *listener) {
	for {
		socket, err := l.socket.Accept()
		if err == nil {
			a.admit(ctx, l, socket)
			continue
		}
		if ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
			return
		}
		a.complaints.Warn("cannot accept a connection", "listener", l.Name, "error", err)
		select {
		case <-time.After(acceptRetryDelay):
		case <-ctx.Done():
		}
	}
}

// admit serves a connection, or closes it before the next is accepted, so that a burst of
// them cannot take the descriptors that the disk needs.
func (a *acceptor) admit(ctx context.Context, l *listener, socket net.Conn) {
	host := hostOf(socket.RemoteAddr())
	id, err := a.admission.admit(l.Name, host)
	if err != nil {
		a.complaints.Warn("refused a connection", "client", socket.RemoteAddr(), "reason", err)
		_ = socket.Close()
		return
	}
	a.tasks.Go(func() {
		defer a.admission.dismiss(l.Name, host)
		a.serve(ctx, l, socket, id, host)
	})
}

func (a *acceptor) serve(ctx context.Context, l *listener, socket net.Conn, id uint64, host string) {
	// A request that waits for a stalled disk would keep its client from looking for another broker.
	defer context.AfterFunc(a.nextStall(), func() {
		if a.server.Metadata.IsDiskStalled() {
			_ = socket.Close()
		}
	})()
	listen.TuneLoopback(socket)
	seen := a.server.Recorder.Connect(monitor.State{
		ID: id, Client: monitor.Client{Host: host}, Address: socket.RemoteAddr().String(), LocalAddress: socket.LocalAddr().String(), Listener: l.Name,
	})
	defer seen.Close()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	memory := a.memory.Open(func() { end(errEvicted) })
	c := &connection{
		socket:      socket,
		client:      api.Client{Connection: id, Listener: l.Name, Host: host, Activity: seen, Memory: memory},
		server:      a.server,
		buffers:     &a.buffers,
		idleTimeout: config.ConnectionsMaxIdleMs.Duration(a.server.Settings()),
	}
	if err := c.admit(ctx, l.gate); err != nil {
		if _ = socket.Close(); noteworthy(err) != nil {
			a.complaints.Warn("refused a connection", "client", socket.RemoteAddr(), "listener", l.Name, "reason", err)
			if errors.Is(err, auth.ErrMechanismDisabled) {
				seen.RefusedMechanism(err.Error())
			} else if !errors.Is(err, auth.ErrIncomplete) { // A check of the port may well say nothing.
				seen.FailedLogin(auth.WrongPasswordPrincipal(err), err.Error())
			}
		}
		return
	}
	seen.Authenticated(c.client.Principal)
	if l.AdvertisedHost == "" && len(a.server.Metadata.Image().Brokers()) == 1 {
		c.client.DialledHost, c.client.DialledNode = hostOf(socket.LocalAddr()), a.server.Settings().NodeID()
	}
	defer a.server.Disconnected(&c.client)
	if err := c.serve(ctx, func() { end(nil) }); err != nil {
		a.complaints.Warn("closed a connection", "client", socket.RemoteAddr(), "reason", err)
	}
	if err := c.client.Session.Failure(); err != nil {
		seen.FailedLogin(auth.WrongPasswordPrincipal(err), err.Error())
	}
}
