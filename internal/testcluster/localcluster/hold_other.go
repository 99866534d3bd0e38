//go:build !linux

package localcluster

import "net"

// hold holds nothing here: on BSD systems a connection to a port that is bound and
// not listened on hangs, where a stopped broker must refuse it.
func hold(*net.TCPAddr) (release func()) { return nil }
