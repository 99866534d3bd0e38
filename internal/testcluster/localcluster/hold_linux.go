package localcluster

import (
	"net"
	"syscall"
)

// hold binds a port without listening on it, so that connections are refused and
// the system picks it for nobody who asks for a free one. It returns nil if it cannot.
func hold(address *net.TCPAddr) (release func()) {
	family, name := syscall.AF_INET6, syscall.Sockaddr(&syscall.SockaddrInet6{Port: address.Port, Addr: address.AddrPort().Addr().As16()})
	if ipv4 := address.IP.To4(); ipv4 != nil {
		family, name = syscall.AF_INET, &syscall.SockaddrInet4{Port: address.Port, Addr: [4]byte(ipv4)}
	}
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	release = func() { _ = syscall.Close(socket) }
	// The connections that have just been closed still have the port.
	if syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) != nil || syscall.Bind(socket, name) != nil {
		release()
		return nil
	}
	return release
}
