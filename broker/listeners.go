package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// listenFunc has the signature of Config.Listen.
type listenFunc = func(ctx context.Context, network, address string) (net.Listener, error)

// listener is one named listener with its sockets: two for localhost, which is
// both an IPv4 and an IPv6 address, and otherwise one.
type listener struct {
	config.Listener
	sockets []net.Listener
}

// listeners are a broker's listeners for clients.
type listeners []*listener

// openListeners binds every listener for clients, or none.
func openListeners(ctx context.Context, settings *config.Settings, listen listenFunc) (listeners, error) {
	var opened listeners
	for _, wanted := range settings.Listeners() {
		if wanted.Controller {
			continue
		}
		sockets, err := bind(ctx, wanted, listen)
		if err != nil {
			opened.close()
			return nil, explainListenError(wanted, err)
		}
		opened = append(opened, &listener{Listener: wanted, sockets: sockets})
	}
	return opened, nil
}

func bind(ctx context.Context, wanted config.Listener, listen listenFunc) ([]net.Listener, error) {
	if listen == nil {
		listen = new(net.ListenConfig).Listen
		if strings.EqualFold(wanted.Host, "localhost") {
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

// endpoints returns what the broker registers for clients to be told.
func (all listeners) endpoints() []metadata.Endpoint {
	var endpoints []metadata.Endpoint
	for _, l := range all {
		port := l.AdvertisedPort
		if port == 0 {
			port = portOf(l.sockets[0].Addr())
		}
		endpoints = append(endpoints, metadata.Endpoint{Listener: l.Name, Host: l.AdvertisedHost, Port: int32(port)})
	}
	return endpoints
}

// addresses returns, for each listener, an address that this machine can dial.
func (all listeners) addresses() []string {
	var addresses []string
	for _, l := range all {
		bound := l.sockets[0].Addr()
		host := hostOf(bound)
		if net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1"
		}
		addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(portOf(bound))))
	}
	return addresses
}

func (all listeners) close() {
	for _, l := range all {
		for _, socket := range l.sockets {
			_ = socket.Close()
		}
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
