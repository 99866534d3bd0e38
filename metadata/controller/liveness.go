package controller

import (
	"net"
	"time"

	"github.com/minnow/minnow/internal/config"
)

// Other members redial a missing node five times a second. If the node's host was down too,
// their connection attempt may first wait a second for TCP to retransmit.
const (
	oldPeersWait         = 1500 * time.Millisecond
	loopbackOldPeersWait = 500 * time.Millisecond
)

// oldPeersWait returns how long a node that would start alone first waits to be dialled by
// members of an existing cluster. See quorum/old_peers.go.
func (s *Service) oldPeersWait() time.Duration {
	host, _, _ := net.SplitHostPort(s.options.Address)
	switch {
	case s.options.Listener == nil || config.Ephemeral.Get(s.options.Settings):
		return 0
	case host == "localhost" || net.ParseIP(host).IsLoopback():
		return loopbackOldPeersWait
	}
	return oldPeersWait
}

// IsDiskStalled reports whether this broker has stopped its heartbeats because its disk has
// stalled, so that the controller fences it. Its own image may never show the fencing, because
// applying metadata needs the disk too. It is always false for the only broker of a cluster.
func (s *Service) IsDiskStalled() bool {
	return s.options.IsDiskStalled != nil && s.options.IsDiskStalled() && len(s.Image().Brokers()) > 1
}

// IsJoiningVoters reports whether this node will become a voter once it has caught up, for
// example after its disk was wiped.
func (s *Service) IsJoiningVoters() bool {
	status, raftID := s.Quorum()
	self, _ := status.Member(raftID)
	return self.IsCandidate()
}
