package network

import (
	"net"

	"golang.org/x/sys/unix"
)

// unsentBytes limits the socket's send queue, which keeps a writer just ahead of its reader. With a
// longer queue, the kernel does the sending on the reader's core as acknowledgements arrive, while the
// writer's core is idle.
const unsentBytes = 128 << 10

// TuneLoopback tunes a loopback connection for large responses, and leaves any other connection alone.
// Loopback has no congestion, so the pacing of an algorithm such as BBR only wastes time on timers.
func TuneLoopback(conn net.Conn) {
	socket, isTCP := conn.(*net.TCPConn)
	if peer, _ := conn.RemoteAddr().(*net.TCPAddr); !isTCP || peer == nil || !peer.IP.IsLoopback() {
		return
	}
	// If the kernel refuses an option, the connection still works, a little more slowly.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			_ = unix.SetsockoptString(int(descriptor), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
			_ = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}
