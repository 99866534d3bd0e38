package localcluster

import (
	"net"
	"syscall"
)

// reservePort binds a port without listening on it. Connections to it are refused, and the
// system does not hand it out as a free port. It returns nil if the port cannot be bound.
func reservePort(address *net.TCPAddr) (release func()) {
	family, name := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: address.Port, Addr: address.AddrPort().Addr().As16()})
	if ipv4 := address.IP.To4(); ipv4 != nil {
		family, name = syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port, Addr: [4]byte(ipv4)}
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	release = func() { _ = syscall.Close(socket) }
	// SO_REUSEADDR is needed because connections that just closed still use the port.
	if syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) != nil || syscall.Bind(socket, name) != nil {
		release()
		return nil
	}
	return release
}
