package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/peer"
	"github.com/minnow/minnow/metadata"
)

// listenFunc has the signature of Config.Listen.
type listenFunc = func(ctx context.Context, network, address string) (net.Listener, error)

// listener is one named listener with its sockets: two for clients on localhost,
// which is both an IPv4 and an IPv6 address, and otherwise one.
type listener struct {
	config.Listener
	sockets []net.Listener
}

// network is a node's listeners, and its way to other nodes.
type network struct {
	clients []*listener
	// controller carries the quorum's traffic. It is nil on a node that stays alone.
	controller *listener
	dial       peer.Dial
}

// openNetwork binds every listener that the node needs, or none.
func openNetwork(ctx context.Context, settings *config.Settings, c Config) (*network, error) {
	n := &network{dial: c.Dial}
	if n.dial == nil {
		n.dial = new(net.Dialer).DialContext
	}
	wanted := slices.DeleteFunc(settings.Listeners(), func(l config.Listener) bool { return l.Controller })
	if controller, isNeeded := settings.ControllerListener(); isNeeded {
		wanted = append(wanted, controller)
	}
	for _, l := range wanted {
		sockets, err := bind(ctx, l, c.Listen)
		if err != nil {
			n.close()
			return nil, explainListenError(l, err)
		}
		if opened := (&listener{Listener: l, sockets: sockets}); l.Controller {
			n.controller = opened
		} else {
			n.clients = append(n.clients, opened)
		}
	}
	return n, nil
}

func bind(ctx context.Context, wanted config.Listener, listen listenFunc) ([]net.Listener, error) {
	if listen == nil {
		listen = new(net.ListenConfig).Listen
		if strings.EqualFold(wanted.Host, "localhost") && !wanted.Controller {
			return bindLoopback(ctx, wanted.Port, listen)
		}
	}
	socket, err := listen(ctx, "tcp", net.JoinHostPort(wanted.Host, strconv.Itoa(wanted.Port)))
	if err != nil {
		return nil, err
	}
	return []net.Listener{socket}, nil
}

// bindLoopback takes one port on both loopback addresses, since clients differ
// in which of them they try for localhost. A machine may lack the IPv6 one.
func bindLoopback(ctx context.Context, port int, listen listenFunc) ([]net.Listener, error) {
	const attemptsAtAFreePort = 10
	for attempt := 1; ; attempt++ {
		ipv4, err := listen(ctx, "tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
		if err != nil {
			return nil, err
		}
		ipv6, err := listen(ctx, "tcp6", net.JoinHostPort("::1", strconv.Itoa(portOf(ipv4.Addr()))))
		if err == nil {
			return []net.Listener{ipv4, ipv6}, nil
		}
		if !isAddressInUse(err) {
			return []net.Listener{ipv4}, nil
		}
		_ = ipv4.Close()
		if port != 0 || attempt == attemptsAtAFreePort {
			return nil, err
		}
	}
}

func isAddressInUse(err error) bool {
	const windowsAddressInUse = syscall.Errno(10048)
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, windowsAddressInUse)
}

func explainListenError(wanted config.Listener, err error) error {
	if isAddressInUse(err) {
		return fmt.Errorf("port %d is in use: stop the other broker or pass --listen", wanted.Port)
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err
	}
	return fmt.Errorf("cannot listen on %s for %s: %w", net.JoinHostPort(wanted.Host, strconv.Itoa(wanted.Port)), wanted.Name, err)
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
		return portOf(l.sockets[0].Addr())
	}
	return l.AdvertisedPort
}

func (l *listener) advertised() string {
	return net.JoinHostPort(l.advertisedHost(), strconv.Itoa(l.advertisedPort()))
}

// local returns an address of the listener that this machine can dial.
func (l *listener) local() string {
	bound := l.sockets[0].Addr()
	host := hostOf(bound)
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, strconv.Itoa(portOf(bound)))
}

func (l *listener) close() {
	for _, socket := range l.sockets {
		_ = socket.Close()
	}
}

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

func portOf(address net.Addr) int {
	_, port, _ := net.SplitHostPort(address.String())
	number, _ := strconv.Atoi(port)
	return number
}
