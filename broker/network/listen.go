package network

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/auth"
)

// ListenTCP listens on a host and a port, where 0 is any free port. For localhost it takes the same
// port on both loopback addresses, because clients differ in which one they try. It is not an error if
// the machine has no IPv6.
func ListenTCP(ctx context.Context, host string, port int) (net.Listener, error) {
	open := func(network, host string, port int) (net.Listener, error) {
		return new(net.ListenConfig).Listen(ctx, network, net.JoinHostPort(host, strconv.Itoa(port)))
	}
	if !strings.EqualFold(host, "localhost") {
		return open("tcp", host, port)
	}
	const attemptsAtAFreePort = 10
	for attempt := 1; ; attempt++ {
		ipv4, err := open("tcp4", "127.0.0.1", port)
		if err != nil {
			return nil, err
		}
		ipv6, err := open("tcp6", "::1", Port(ipv4.Addr()))
		if err == nil {
			return newDualListener(ipv4, ipv6), nil
		}
		if !IsAddressInUse(err) {
			return ipv4, nil
		}
		_ = ipv4.Close()
		if port != 0 || attempt == attemptsAtAFreePort {
			return nil, err
		}
	}
}

// Port returns the port of an address, or 0 if it has none.
func Port(address net.Addr) int {
	_, port, _ := net.SplitHostPort(address.String())
	number, _ := strconv.Atoi(port)
	return number
}

// ExplainListenError turns a failure to listen into a message that names the cause and the way out.
func ExplainListenError(host string, port int, err error) error {
	if IsAddressInUse(err) {
		return fmt.Errorf("port %d is in use: stop the other broker or pass --listen", port)
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err
	}
	return fmt.Errorf("cannot listen on %s: %w", net.JoinHostPort(host, strconv.Itoa(port)), err)
}

// IsAddressInUse reports whether a failure to listen means that the port is taken.
func IsAddressInUse(err error) bool {
	const windowsAddressInUse = syscall.Errno(10048)
	return errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, windowsAddressInUse)
}

// listener is one entry of the listeners setting, with its open socket.
type listener struct {
	config.Listener
	socket        net.Listener
	authenticator *auth.Authenticator
}

func bind(ctx context.Context, wanted config.Listener, custom ListenFunc) (net.Listener, error) {
	if custom != nil {
		return custom(ctx, "tcp", net.JoinHostPort(wanted.Host, strconv.Itoa(wanted.Port)))
	}
	return ListenTCP(ctx, wanted.Host, wanted.Port)
}

// advertisedHost falls back on the machine's name for a wildcard listener without an advertised host.
// A lone broker does not give that name to clients, but brokers that join it later need it.
func (l *listener) advertisedHost() string {
	if l.AdvertisedHost != "" {
		return l.AdvertisedHost
	}
	name, _ := os.Hostname()
	return cmp.Or(name, "localhost")
}

func (l *listener) advertisedPort() int {
	if l.AdvertisedPort == 0 {
		return Port(l.socket.Addr())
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
	return net.JoinHostPort(host, strconv.Itoa(Port(bound)))
}

func hostOf(address net.Addr) string {
	host, _, err := net.SplitHostPort(address.String())
	if err != nil {
		return address.String()
	}
	return host
}
