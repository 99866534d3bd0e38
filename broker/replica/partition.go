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
	errUnknown   = &errcode.Error{Code: errcode.UnknownTopicOrPartition}
	errNotLeader = &errcode.Error{Code: errcode.NotLeaderForPartition}
	errOffline   = &errcode.Error{Code: errcode.KafkaStorageError}
	errFenced    = &errcode.Error{Code: errcode.FencedLeaderEpoch}
	errAhead     = &errcode.Error{Code: errcode.UnknownLeaderEpoch}
)

// AnyEpoch stands for the leader epoch of a client that does not track it.
const AnyEpoch = -1

// role is what a replica is doing. It goes back and forth between following and
// leading; past those it only rises.
type role uint8

const (
	following role = iota // also while the partition has no leader
	leading
	offline
	closed
	deleted
)

// refusal returns what a request that needs the leader is told.
func (r role) refusal() error {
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
	topic *topic
	index int32
	shape log.TopicSize
	// log is nil if it could not be opened, and the partition is then offline.
	log    *log.Log
	opened time.Time
	// compactionRetry is when a failed compaction may be repeated. Only Set.Compact uses it.
	compactionRetry time.Time
	// isReported says that the controller knows of the damage. Only Set.repair uses it.
	isReported bool
	// isDamaged says that it went offline for damage. It is set before Set.repair is told.
	isDamaged bool
	// files is held while the files of an offline replica are repaired or removed.
	files     fifo.Mutex
	repairing atomic.Pointer[repairState]

	// uncheckedEnd is a log end from which the follower fetches without the check for divergence, or zero.
	uncheckedEnd atomic.Int64

	// term is held while a fetcher changes the log, which may wait for the disk,
	// and while the leader epoch changes. It is taken before mu.
	term    fifo.Mutex
	copying copyState

	mu    sync.Mutex
	role  role
	state metadata.Partition
	// epochStart is the log end at which this replica was elected.
	epochStart int64
	// replication is nil unless this replica leads others.
	replication *replication
	// replicatedToAll is the leader's word on how far every replica has the log.
	replicatedToAll int64
	// isDoubted is set while records that a follower did not take await their check.
	isDoubted bool
	// objection is why this follower refuses to truncate in the present leader epoch, or else AwaitsElection.
	objection metadata.ReportReason
	// isReporting is set while the partition is among those whose logs are reported to the controller.
	isReporting bool
	// syncGoal is the log end that must be synced before anything past what is
	// synced now counts as durable.
	syncGoal int64
	// syncQueued is set from when a sync is asked for until it begins, and
	// flushTimed while a timer for flush.ms runs.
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

// LeaderEpoch returns the partition's epoch if this broker leads it and the
// client's idea of the epoch, unless that is AnyEpoch, is the same.
func (p *Partition) LeaderEpoch(clientEpoch int32) (int32, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state.LeaderEpoch, p.checkLeader(clientEpoch)
}

// CheckReplica is LeaderEpoch for a read that a follower may serve as well.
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
		return p.role.refusal()
	case clientEpoch < p.state.LeaderEpoch:
		return errFenced
	default:
		return errAhead
	}
}

// become ends the partition's leadership, if it has any, for a role other than
// leading. It fails all that wait on it, and returns the role that it had before.
func (p *Partition) become(next role) (previous role) {
	p.mu.Lock()
	if previous = p.role; previous == leading || next > previous {
		p.role = next
	}
	waiting, refusal := p.waiters, p.role.refusal()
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

// adopt takes the controller's state of the partition. It reports whether a new
// term has begun, and if so who led the one before.
func (p *Partition) adopt(state metadata.Partition) (isNewTerm bool, previousLeader int32) {
	// Only the reconciler writes the state, so it may read it without the lock.
	previous := p.state
	if previous.LeaderEpoch == state.LeaderEpoch && previous.Leader == state.Leader {
		p.update(func() {
			p.state = state
			p.trackFollowers(previous.PartitionEpoch != state.PartitionEpoch)
			p.wake(wakeAll) // A broker that somebody waits for may have been fenced.
		})
		return false, previous.Leader
	}

	p.term.Lock()
	defer p.term.Unlock()
	p.become(following) // What waits for a commit belongs to the epoch of its append.
	p.update(func() {
		p.state, p.syncGoal, p.objection = state, 0, metadata.AwaitsElection
		p.uncheckedEnd.Store(0)
		if p.role != following || state.Leader != p.topic.set.NodeID {
			return
		}
		p.role = leading
		p.log.BeginEpoch(state.LeaderEpoch)
		offsets := p.log.Offsets()
		if p.epochStart = offsets.End; offsets.Synced < offsets.End {
			p.planSync(offsets.End)
		}
		p.trackFollowers(true)
	})
	return true, previous.Leader
}
