// Package listen opens a listener on the operating system's network, and says
// in one sentence why when it cannot. Its listeners are safe for concurrent use.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"syscall"
)

// ListenTCP listens on a host and a port, where 0 is any free one. For localhost it
// takes one port on both loopback addresses, since clients differ in which of
// them they try. A machine may lack the IPv6 one.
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
			return newPair(ipv4, ipv6), nil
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

// ExplainListenError turns a failure to listen into a sentence for a person.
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
