//go:build !linux

package localcluster

import "net"

// reservePort does nothing outside Linux. On BSD systems a connection to a port that is
// bound but not listening hangs, and a stopped broker must refuse connections.
func reservePort(*net.TCPAddr) (release func()) { return nil }
