package replica

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

var (
	errUnknown      = &errcode.Error{Code: errcode.UnknownTopicOrPartition}
	errNotLeader    = &errcode.Error{Code: errcode.NotLeaderForPartition}
	errOffline      = &errcode.Error{Code: errcode.KafkaStorageError}
	errFenced       = &errcode.Error{Code: errcode.FencedLeaderEpoch}
	errUnknownEpoch = &errcode.Error{Code: errcode.UnknownLeaderEpoch}
)

// AnyEpoch is the leader epoch in a request from a client that does not track epochs (KIP-320).
const AnyEpoch = -1

// role is a replica's state. It switches between following and leading. Once it is offline or later,
// it can only move further down this list.
type role uint8

const (
	following role = iota // also while the partition has no leader
	leading
	offline
	closed
	deleted
)

// leaderError returns the error for a request that needs the leader, or nil if the role is leading.
func (r role) leaderError() error {
	switch r {
	case leading:
		return nil
	case offline:
		return errOffline
	case deleted:
		return errUnknown
	default:
		return errNotLeader
	}
}

// Partition is this broker's replica of one partition.
type Partition struct {
	topic     *topic
	index     int32
	topicSize log.TopicSize
	// log is nil if it could not be opened, and the partition is then offline.
	log    *log.Log
	opened time.Time
	// compactionRetry is when a failed compaction may be repeated. Only Set.Compact uses it.
	compactionRetry time.Time
	// isReported is set once the controller knows that the replica is offline. Only handleOffline uses
	// it.
	isReported bool
	// isDamaged is set if the replica went offline for damaged data, and not for an I/O error. It is
	// written before the replica is queued for handleOffline.
	isDamaged bool
	// files is held while the files of an offline replica are repaired or removed.
	files     fifo.Mutex
	repairing atomic.Pointer[repairState]

	// uncheckedEnd is a log end from which the follower fetches without the check for divergence, or zero.
	uncheckedEnd atomic.Int64

	// epochLock is held while a fetcher changes the log, which may wait for the disk, and while the
	// leader epoch changes. It is taken before mu.
	epochLock  fifo.Mutex
	fetchState followerState

	mu    sync.Mutex
	role  role
	state metadata.Partition
	// epochStart is the log end offset at the time this replica became the leader.
	epochStart int64
	// replication is nil unless this replica leads others.
	replication *replication
	// replicatedToAll is the leader's ReplicatedToAll, as of this follower's last fetch.
	replicatedToAll int64
	// isVerifying is set while verifyRefetched runs.
	isVerifying bool
	// truncationRefusal is why this follower refuses to truncate in the current leader epoch. It is
	// AwaitsElection if the follower has not refused.
	truncationRefusal metadata.ReportReason
	// isReporting is set while the partition is queued for log reports to the controller.
	isReporting bool
	// syncGoal is the end offset of the last append that needs an fsync. Until the log is synced that
	// far, only its synced part counts as durable.
	syncGoal int64
	// syncQueued is set from when an fsync is requested until it begins. flushTimed is set while a timer
	// for flush.ms runs.
	syncQueued, syncRunning, flushTimed bool
	waiters                             [stages]waiters
	watchers                            []Watcher
}

// Key returns the topic's id and the partition's number.
func (p *Partition) Key() protocol.TopicIDPartition {
	return protocol.TopicIDPartition{TopicID: p.topic.id, Partition: p.index}
}

// TopicName returns the name of the partition's topic.
func (p *Partition) TopicName() string { return p.topic.name }

// IsOnline reports whether the replica is a leader or a follower, and so has a usable log.
func (p *Partition) IsOnline() bool { return p.currentRole() < offline }

// Config returns the topic's configuration.
func (p *Partition) Config() *config.Topic { return p.topic.config.Load() }

// Log returns the partition's log, for queries. Appends go through Append.
func (p *Partition) Log() *log.Log { return p.log }

// LeaderEpoch returns the partition's leader epoch. It fails unless this broker is the leader and
// clientEpoch is that epoch or AnyEpoch.
func (p *Partition) LeaderEpoch(clientEpoch int32) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.LeaderEpoch, p.checkLeader(clientEpoch)
}

// CheckReplica makes the checks of LeaderEpoch for a read that a follower may serve too (KIP-392).
func (p *Partition) CheckReplica(clientEpoch int32) (isLeader bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err = p.checkLeader(clientEpoch)
	if errors.Is(err, errNotLeader) && p.role == following && p.state.Leader != metadata.NoLeader {
		return false, nil
	}
	return err == nil, err
}

func (p *Partition) checkLeader(clientEpoch int32) error {
	switch {
	case p.role >= offline || clientEpoch == AnyEpoch || clientEpoch == p.state.LeaderEpoch:
		return p.role.leaderError()
	case clientEpoch < p.state.LeaderEpoch:
		return errFenced
	default:
		return errUnknownEpoch
	}
}

// stepDown moves the replica to a role other than leading, fails all its waiters, and returns its
// previous role.
func (p *Partition) stepDown(next role) (previous role) {
	p.mu.Lock()
	previous = p.role
	if previous == leading || next > previous {
		p.role = next
	}
	waiting, refusal := p.waiters, p.role.leaderError()
	p.waiters, p.replication = [stages]waiters{}, nil
	p.wake(wakeAll)
	p.mu.Unlock()
	for _, stage := range waiting {
		stage.finish(refusal)
	}
	return previous
}

func (p *Partition) currentRole() role {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.role
}

// applyState applies the partition's state from the metadata, like Kafka's makeLeader and
// makeFollower. It reports whether a new leader epoch has begun, and returns the previous leader.
func (p *Partition) applyState(state metadata.Partition) (isNewEpoch bool, previousLeader int32) {
	// The state is written only under Set.reconciling, which the caller holds, so reading it needs no
	// lock.
	previous := p.state
	if previous.LeaderEpoch == state.LeaderEpoch && previous.Leader == state.Leader {
		p.update(func() {
			p.state = state
			p.trackFollowers(previous.PartitionEpoch != state.PartitionEpoch)
			p.wake(wakeAll) // AwaitLogStart may be waiting for a broker that is now fenced.
		})
		return false, previous.Leader
	}

	p.epochLock.Lock()
	defer p.epochLock.Unlock()
	p.stepDown(following) // This fails the waiters of the previous epoch.
	p.update(func() {
		p.state, p.syncGoal, p.truncationRefusal = state, 0, metadata.AwaitsElection
		p.uncheckedEnd.Store(0)
		if p.role != following || state.Leader != p.topic.set.NodeID {
			return
		}
		p.role = leading
		p.log.BeginEpoch(state.LeaderEpoch)
		offsets := p.log.Offsets()
		p.epochStart = offsets.End
		if offsets.Synced < offsets.End {
			p.planSync(offsets.End, false)
		}
		p.trackFollowers(true)
	})
	return true, previous.Leader
}
