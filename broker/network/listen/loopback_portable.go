//go:build !linux

package listen

import "net"

// TuneLoopback acts only on Linux.
func TuneLoopback(net.Conn) {}
