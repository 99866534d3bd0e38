package controller

import (
	"net"
	"time"

	"github.com/minnow/minnow/internal/config"
)

// Peers dial a missing member five times a second. If its host was down as well, they
// may be waiting a second for TCP to try again.
const (
	oldPeersWait         = 1500 * time.Millisecond
	loopbackOldPeersWait = 500 * time.Millisecond
)

// oldPeersWait returns how long the node listens for a cluster that it has forgotten.
func (n *Service) oldPeersWait() time.Duration {
	host, _, _ := net.SplitHostPort(n.options.Address)
	switch {
	case n.options.Listener == nil || config.Ephemeral.Get(n.options.Settings):
		return 0
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return loopbackOldPeersWait
	}
	return oldPeersWait
}

// IsDiskStalled reports whether this broker has stopped its heartbeats because its disk has
// stalled, so that others take over. Its Image may never show that, since it waits for the disk
// too. The only broker of a cluster has nobody to make way for.
func (n *Service) IsDiskStalled() bool {
	return n.options.IsDiskStalled != nil && n.options.IsDiskStalled() && len(n.Image().Brokers()) > 1
}

// IsJoiningVoters reports whether this node is to be a voter and has yet to become one, as after a wipe.
func (n *Service) IsJoiningVoters() bool {
	status, raftID := n.Quorum()
	self, _ := status.Member(raftID)
	return self.IsCandidate()
}
