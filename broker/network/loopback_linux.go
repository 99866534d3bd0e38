package network

import (
	"net"

	"golang.org/x/sys/unix"
)

// unsentBytes keeps a writer just ahead of its reader. With a longer queue, the reader's
// core does the sending as it acknowledges, while the writer's idles.
const unsentBytes = 128 << 10

// TuneLoopback fits a connection within this machine to large responses, and leaves any
// other alone. There is no congestion to avoid, so pacing, such as BBR's, only costs timers.
func TuneLoopback(conn net.Conn) {
	socket, isTCP := conn.(*net.TCPConn)
	if peer, _ := conn.RemoteAddr().(*net.TCPAddr); !isTCP || peer == nil || !peer.IP.IsLoopback() {
		return
	}
	// A kernel that refuses serves as well, a little slower.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(descriptor uintptr) {
			_ = unix.SetsockoptString(int(descriptor), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
			_ = unix.SetsockoptInt(int(descriptor), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}
