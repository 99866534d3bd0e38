package network

// The HTTP API authenticates its own clients, and then does its work as a Kafka client, so that the
// same ACLs apply. This file opens those Kafka connections, each with the principal of the HTTP
// client. A connection is either a pipe to this broker, or a connection to another broker that is
// marked with protocol.ActAsTag.

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
)

// interBroker returns the inter-broker listener, or else the first. It is the only listener that
// this broker is sure to reach on the others.
func (n *Network) interBroker() *listener {
	name := n.settings().InterBrokerListener()
	return n.clients[max(0, slices.IndexFunc(n.clients, func(l *listener) bool { return l.Name == name }))]
}

// InternalAddr returns the address under which DialAs reaches this broker.
func (n *Network) InternalAddr() string { return n.interBroker().advertised() }

// DialAs opens a Kafka connection that is authorized as a principal at an IP address. It dials only
// InternalAddr and the inter-broker addresses of the brokers in image.
func (n *Network) DialAs(ctx context.Context, image *metadata.Image, address, principal, host string) (net.Conn, error) {
	if address == n.InternalAddr() {
		return n.dialSelfAs(ctx, principal, host)
	}
	isAddress := func(e metadata.Endpoint) bool {
		return e.Listener == n.settings().InterBrokerListener() && net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port))) == address
	}
	if !slices.ContainsFunc(image.Brokers(), func(b *metadata.Broker) bool { return slices.ContainsFunc(b.Endpoints, isAddress) }) {
		return nil, fmt.Errorf("no broker of this cluster is at %s", address)
	}
	conn, err := n.DialBroker(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = api.ActAs(conn, principal, host)
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("the broker at %s: %w", address, err)
	}
	return conn, nil
}

func (n *Network) dialSelfAs(ctx context.Context, principal, host string) (net.Conn, error) {
	near, far := newPipe()
	conn := addressedPipe{far, pipeAddress(n.InternalAddr()), pipeAddress(net.JoinHostPort(host, "0"))}
	select {
	case n.inProcess <- auth.TrustedConn{Principal: principal, Conn: conn}:
		return near, nil
	case <-n.open.Done():
		return nil, api.ErrShutdown
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// addressedPipe gives a pipe the addresses that a socket would have had.
type addressedPipe struct {
	net.Conn
	local, remote pipeAddress
}

func (p addressedPipe) LocalAddr() net.Addr  { return p.local }
func (p addressedPipe) RemoteAddr() net.Addr { return p.remote }

type pipeAddress string

func (pipeAddress) Network() string  { return "pipe" }
func (a pipeAddress) String() string { return string(a) }
