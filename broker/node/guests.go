package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
)

// Gates returns the security of each listener for clients or, on a node that is
// only a controller, that of the controller's listener.
func (n *Node) Gates() (gates []*auth.Authenticator) {
	if len(n.network.clients) == 0 {
		return []*auth.Authenticator{n.network.controller.gate}
	}
	for _, l := range n.network.clients {
		gates = append(gates, l.gate)
	}
	return gates
}

// Users returns the users that the metadata holds.
func (n *Node) Users() auth.Directory {
	return userDirectory{func() *metadata.Image { return cmp.Or(n.latest.Load(), n.Image()) }}
}

// AllowsOnCluster reports whether the ACLs let a principal, at an IP address, do
// something to the cluster.
func (n *Node) AllowsOnCluster(principal, host string, operation kmsg.ACLOperation) bool {
	authorizer := access.NewAuthorizer(n.Settings())
	return authorizer == nil ||
		authorizer.Allows(n.Image().ACLs(), acl.Subject{Principal: principal, Host: host}, operation, kmsg.ACLResourceTypeCluster, acl.ClusterName)
}

// guestListener is the listener that DialAs connects to. It is the one between
// brokers, since that is the only one that this broker is sure to reach on others.
func (n *network) guestListener(settings *config.Settings) *listener {
	between := settings.InterBrokerListener()
	return n.clients[max(0, slices.IndexFunc(n.clients, func(l *listener) bool { return l.Name == between }))]
}

// GuestAddr returns the address under which DialAs reaches this broker.
func (n *Node) GuestAddr() string { return n.network.guestListener(n.Settings()).advertised() }

// DialAs opens a Kafka connection whose requests are judged as those of a principal
// at an IP address, which the caller has authenticated. The address is GuestAddr, or
// one that metadata on such a connection gave. No other is ever dialled.
func (n *Node) DialAs(ctx context.Context, address, principal, host string) (net.Conn, error) {
	if !n.IsBroker() {
		return nil, errors.New("this node is only a controller")
	}
	if address == n.GuestAddr() {
		return n.dialSelfAs(ctx, principal, host)
	}
	isAddress := func(e metadata.Endpoint) bool {
		return e.Listener == n.Settings().InterBrokerListener() && net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) == address
	}
	if !slices.ContainsFunc(n.Image().Brokers(), func(b *metadata.Broker) bool { return slices.ContainsFunc(b.Endpoints, isAddress) }) {
		return nil, fmt.Errorf("no broker of this cluster is at %s", address)
	}
	conn, err := n.network.dialBroker(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = api.ActAs(conn, principal, host); !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the broker at %s: %w", address, err)
	}
	return conn, nil
}

func (n *Node) dialSelfAs(ctx context.Context, principal, host string) (net.Conn, error) {
	near, far := newPipe()
	guest := auth.TrustedConn{Principal: principal, Conn: guestConn{far, guestAddress(n.GuestAddr()), guestAddress(net.JoinHostPort(host, "0"))}}
	select {
	case n.network.guests <- guest:
		return near, nil
	case <-n.done:
		return nil, api.ErrShutdown
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// acceptGuests serves the connections of dialSelfAs until ctx ends.
func (a *acceptor) acceptGuests(ctx context.Context, sockets *network) {
	for l := sockets.guestListener(a.server.Settings()); ; {
		select {
		case guest := <-sockets.guests:
			a.admit(ctx, l, guest)
		case <-ctx.Done():
			return
		}
	}
}

// guestConn gives a pipe the addresses that a socket would have had.
type guestConn struct {
	net.Conn
	local, remote guestAddress
}

func (c guestConn) LocalAddr() net.Addr  { return c.local }
func (c guestConn) RemoteAddr() net.Addr { return c.remote }

type guestAddress string

func (guestAddress) Network() string  { return "pipe" }
func (a guestAddress) String() string { return string(a) }
