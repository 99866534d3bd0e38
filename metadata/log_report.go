package metadata

import (
	"github.com/minnow/minnow/protocol"
)

// ReportReason is why a broker reports a replica's log to the controller.
type ReportReason int32

// These values are sent between nodes.
const (
	// AwaitsElection means that the partition has no leader, or a read-only one.
	AwaitsElection ReportReason = iota
	// LeaderIsBehind means that the leader lacks committed records that this follower has, and
	// has not committed different records at those offsets.
	LeaderIsBehind
	// LeaderHasDiverged means that the leader has committed different records at those offsets.
	LeaderHasDiverged
)

// LogReport describes one replica's log during one leader epoch.
type LogReport struct {
	TopicID                protocol.TopicID
	Partition, LeaderEpoch int32
	Reason                 ReportReason
	// LastEpoch is the leader epoch of the last batch, or -1.
	LastEpoch          int32
	End, HighWatermark int64
	// MayHaveLostWrites means that the broker acknowledges writes before it syncs them.
	// One power cut can then shorten the logs of all replicas.
	MayHaveLostWrites bool
}
