package network

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// acceptRetryDelay is the pause after a failed accept. The usual cause is that the process is out of
// file descriptors.
const acceptRetryDelay = 50 * time.Millisecond

// Broker is what Serve needs to serve clients.
type Broker struct {
	Server *api.Server
	// Memory is the budget in which each connection opens an account.
	Memory *budget.Budget
	// MaxConnections is how many connections the process has descriptors and memory for.
	MaxConnections int32
	// NextStall returns a context that ends the next time that the disk stalls.
	NextStall func() context.Context
}

// acceptor accepts the connections of a broker's listeners, and serves each on a goroutine.
type acceptor struct {
	Broker
	buffers  protocol.Buffers
	limits   *connectionLimits
	warnings *lograte.Logger
	tasks    sync.WaitGroup
}

// Serve serves clients. It returns when ctx has ended, the listeners have been closed, and the last
// connection has finished.
func (n *Network) Serve(ctx context.Context, broker Broker) {
	a := &acceptor{Broker: broker, warnings: lograte.New(n.logger)}
	a.limits = newConnectionLimits(n.settings, n.clients, broker.MaxConnections, a.warnings)
	defer a.tasks.Wait()
	for _, l := range n.clients {
		a.tasks.Go(func() { a.accept(ctx, l) })
	}
	for {
		select {
		case conn := <-n.inProcess:
			a.admit(ctx, n.interBroker(), conn)
		case <-ctx.Done():
			return
		}
	}
}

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
		a.warnings.Warn("cannot accept a connection", "listener", l.Name, "error", err)
		_ = backoff.Sleep(ctx, acceptRetryDelay)
	}
}

// admit starts to serve a connection if it is within the limits. Otherwise it closes the connection
// before the next is accepted, so that a burst cannot take the descriptors that the logs need.
func (a *acceptor) admit(ctx context.Context, l *listener, socket net.Conn) {
	host := hostOf(socket.RemoteAddr())
	id, err := a.limits.acquire(l.Name, host)
	if err != nil {
		a.warnings.Warn("refused a connection", "client", socket.RemoteAddr(), "reason", err)
		_ = socket.Close()
		return
	}
	a.tasks.Go(func() {
		defer a.limits.release(l.Name, host)
		a.serve(ctx, l, socket, id, host)
	})
}

func (a *acceptor) serve(ctx context.Context, l *listener, socket net.Conn, id uint64, host string) {
	// Close the connection if the disk stalls. A request that waits for the disk would keep its client
	// from looking for another broker.
	defer context.AfterFunc(a.NextStall(), func() {
		if a.Server.Metadata.IsDiskStalled() {
			_ = socket.Close()
		}
	})()
	TuneLoopback(socket)
	_, isInProcess := socket.(auth.TrustedConn)
	activity := a.Server.Recorder.Connect(monitor.State{
		ID: id, Client: monitor.Client{Host: host}, Address: socket.RemoteAddr().String(), LocalAddress: socket.LocalAddr().String(), Listener: l.Name,
		IsForHTTPUser: isInProcess,
	})
	defer activity.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	memory := a.Memory.Open(func() { cancel(errEvicted) })
	c := &connection{
		socket:      socket,
		client:      api.Client{Connection: id, Listener: l.Name, Host: host, Activity: activity, Memory: memory},
		server:      a.Server,
		buffers:     &a.buffers,
		idleTimeout: config.ConnectionsMaxIdleMs.Duration(a.Server.Settings()),
	}
	if err := c.logIn(ctx, l.authenticator); err != nil {
		_ = socket.Close()
		if worthLogging(err) != nil {
			a.warnings.Warn("refused a connection", "client", socket.RemoteAddr(), "listener", l.Name, "reason", err)
			if errors.Is(err, auth.ErrMechanismDisabled) {
				activity.RefusedMechanism(err.Error())
			} else if !errors.Is(err, auth.ErrIncomplete) { // A health check may connect and send nothing.
				activity.FailedLogin(auth.WrongPasswordPrincipal(err), err.Error())
			}
		}
		return
	}
	activity.Authenticated(c.client.Principal)
	if l.AdvertisedHost == "" && len(a.Server.Metadata.Image().Brokers()) == 1 {
		c.client.DialledHost, c.client.DialledNode = hostOf(socket.LocalAddr()), a.Server.Settings().NodeID()
	}
	defer a.Server.Disconnected(&c.client)
	if err := c.serve(ctx, func() { cancel(nil) }); err != nil {
		a.warnings.Warn("closed a connection", "client", socket.RemoteAddr(), "reason", err)
	}
	if err := c.client.Session.Failure(); err != nil {
		activity.FailedLogin(auth.WrongPasswordPrincipal(err), err.Error())
	}
}
