//go:build !linux

package network

import "net"

// TuneLoopback acts only on Linux.
func TuneLoopback(net.Conn) {}
