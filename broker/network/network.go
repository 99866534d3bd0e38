// Package network owns a node's sockets, as SocketServer does in Kafka. It binds the listeners,
// limits and accepts connections, takes each through TLS and SASL, and passes its requests to the
// API server. It also dials other nodes, with this node's credentials.
//
// There is no request queue and no pool of threads. Each connection has one goroutine that reads
// and one that writes (connection.go), and its responses leave in the order of its requests.
//
// Call Open, Secure and Serve in that order. After Secure, a Network is safe for concurrent use.
package network

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// ErrKilled is a cause for cancelling Serve's context. It closes the connections without sending
// their last responses.
var ErrKilled = fmt.Errorf("%w at once", api.ErrShutdown)

// ListenFunc has the signature of net.ListenConfig.Listen.
type ListenFunc = func(ctx context.Context, network, address string) (net.Listener, error)

// Options describes a Network.
type Options struct {
	// Settings returns the node's settings, with dynamic changes applied.
	Settings func() *config.Settings
	Logger   *slog.Logger
	// Listen and Dial, if set, replace the operating system's network.
	Listen ListenFunc
	Dial   peer.Dial
}

// Network is a node's listeners, and its ways to reach other nodes.
type Network struct {
	// DialPlain opens a connection without TLS or SASL. Secure sets the other two, which log in to
	// the inter-broker listener and to the controller listener of another node.
	DialPlain, DialBroker, DialController peer.Dial

	settings func() *config.Settings
	logger   *slog.Logger
	clients  []*listener
	// controller carries the Raft traffic. It is nil on a node that never has peers.
	controller *listener
	// inProcess carries the connections that DialAs makes to this broker.
	inProcess chan net.Conn
	// open is cancelled by Close.
	open       context.Context
	markClosed context.CancelFunc
}

// Open binds every listener that the node needs. If one fails, it closes the others.
func Open(ctx context.Context, options Options) (*Network, error) {
	n := &Network{DialPlain: options.Dial, settings: options.Settings, logger: options.Logger, inProcess: make(chan net.Conn)}
	n.open, n.markClosed = context.WithCancel(context.Background())
	if n.DialPlain == nil {
		n.DialPlain = new(net.Dialer).DialContext
	}
	wanted := slices.DeleteFunc(n.settings().Listeners(), func(l config.Listener) bool { return l.Controller })
	if controller, isNeeded := n.settings().ControllerListener(); isNeeded {
		wanted = append(wanted, controller)
	}
	for _, l := range wanted {
		socket, err := bind(ctx, l, options.Listen)
		if err != nil {
			n.Close()
			return nil, ExplainListenError(l.Host, l.Port, err)
		}
		if bound := (&listener{Listener: l, socket: socket}); l.Controller {
			n.controller = bound
		} else {
			n.clients = append(n.clients, bound)
		}
	}
	return n, nil
}

// Controller returns the controller listener and its advertised address, or nil if there is none.
func (n *Network) Controller() (socket net.Listener, address string) {
	if n.controller == nil {
		return nil, ""
	}
	return n.controller.socket, n.controller.advertised()
}

// Endpoints returns the advertised listeners, with which the broker registers.
func (n *Network) Endpoints() (endpoints []metadata.Endpoint) {
	for _, l := range n.clients {
		endpoints = append(endpoints, metadata.Endpoint{Listener: l.Name, Host: l.advertisedHost(), Port: int32(l.advertisedPort())})
	}
	return endpoints
}

// public returns the listeners for clients or, on a node that has none, the controller listener.
func (n *Network) public() []*listener {
	if len(n.clients) == 0 {
		return []*listener{n.controller}
	}
	return n.clients
}

// Addrs returns a local HOST:PORT for each listener for clients or, on a node that is only a
// controller, for the controller listener.
func (n *Network) Addrs() (addresses []string) {
	for _, l := range n.public() {
		addresses = append(addresses, l.local())
	}
	return addresses
}

// LogListeners logs the address of each listener for clients.
func (n *Network) LogListeners() {
	for _, l := range n.clients {
		n.logger.Info("listening", "listener", l.Name, "address", l.local())
	}
}

// CloseToClients closes every listener but the controller's. Open connections stay open.
func (n *Network) CloseToClients() {
	for _, l := range n.clients {
		_ = l.socket.Close()
	}
}

// Close closes every listener. It may be called more than once.
func (n *Network) Close() {
	n.markClosed()
	n.CloseToClients()
	if n.controller != nil {
		_ = n.controller.socket.Close()
	}
}
