package node

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"
	"strconv"

	listen "github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/metadata"
)

// listenFunc has the signature of Options.Listen.
type listenFunc = func(ctx context.Context, network, address string) (net.Listener, error)

// listener is one named listener, bound.
type listener struct {
	config.Listener
	socket net.Listener
	gate   *auth.Authenticator
}

// network is a node's listeners, and its way to other nodes.
type network struct {
	clients []*listener
	// controller carries the quorum's traffic. It is nil on a node that stays alone.
	controller *listener
	// dial opens a bare socket. The other two also secure it, once the node has started.
	dial, dialBroker, dialController peer.Dial
	// guests carries the connections that this process makes to its own broker.
	guests chan net.Conn
	// nextStall returns a context that ends when the disk next stalls. It is set once the disk is open.
	nextStall func() context.Context
}

// openNetwork binds every listener that the node needs, or none.
func openNetwork(ctx context.Context, options Options) (*network, error) {
	settings, n := options.Settings, &network{guests: make(chan net.Conn), dial: options.Dial}
	if n.dial == nil {
		n.dial = new(net.Dialer).DialContext
	}
	wanted := slices.DeleteFunc(settings.Listeners(), func(l config.Listener) bool { return l.Controller })
	if controller, isNeeded := settings.ControllerListener(); isNeeded {
		wanted = append(wanted, controller)
	}
	for _, l := range wanted {
		socket, err := bind(ctx, l, options.Listen)
		if err != nil {
			n.close()
			return nil, listen.ExplainListenError(l.Host, l.Port, err)
		}
		if opened := (&listener{Listener: l, socket: socket}); l.Controller {
			n.controller = opened
		} else {
			n.clients = append(n.clients, opened)
		}
	}
	return n, nil
}

func bind(ctx context.Context, wanted config.Listener, custom listenFunc) (net.Listener, error) {
	if custom != nil {
		return custom(ctx, "tcp", net.JoinHostPort(wanted.Host, strconv.Itoa(wanted.Port)))
	}
	return listen.ListenTCP(ctx, wanted.Host, wanted.Port)
}

// advertisedHost is the machine's name for a wildcard that has no other. A lone
// broker does not use it, but may be joined by others that must.
func (l *listener) advertisedHost() string {
	if l.AdvertisedHost != "" {
		return l.AdvertisedHost
	}
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}

func (l *listener) advertisedPort() int {
	if l.AdvertisedPort == 0 {
		return listen.Port(l.socket.Addr())
	}
	return l.AdvertisedPort
}

func (l *listener) advertised() string {
	return net.JoinHostPort(l.advertisedHost(), strconv.Itoa(l.advertisedPort()))
}

// local returns an address of the listener that this machine can dial.
func (l *listener) local() string {
	bound := l.socket.Addr()
	host := hostOf(bound)
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(listen.Port(bound)))
}

func (l *listener) close() { _ = l.socket.Close() }

// endpoints returns what the broker registers for clients to be told.
func (n *network) endpoints() []metadata.Endpoint {
	var endpoints []metadata.Endpoint
	for _, l := range n.clients {
		endpoints = append(endpoints, metadata.Endpoint{Listener: l.Name, Host: l.advertisedHost(), Port: int32(l.advertisedPort())})
	}
	return endpoints
}

// addresses returns those of the listeners for clients or, on a node that has
// none, that of the controller's.
func (n *network) addresses() []string {
	if len(n.clients) == 0 {
		return []string{n.controller.local()}
	}
	var addresses []string
	for _, l := range n.clients {
		addresses = append(addresses, l.local())
	}
	return addresses
}

func (n *network) closeToClients() {
	for _, l := range n.clients {
		l.close()
	}
}

func (n *network) close() {
	n.closeToClients()
	if n.controller != nil {
		n.controller.close()
	}
}

func hostOf(address net.Addr) string {
	host, _, err := net.SplitHostPort(address.String())
	if err != nil {
		return address.String()
	}
	return host
}

func (n *network) peerListener(settings *config.Settings) string {
	for _, l := range n.clients {
		if l.Name == settings.InterBrokerListener() && l.gate.Authenticates() {
			return l.Name
		}
	}
	return ""
}
