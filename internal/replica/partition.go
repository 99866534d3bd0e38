package replica

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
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

// Partition is this broker's replica of one partition.
type Partition struct {
	topic *topic
	index int32
	// log is nil if it could not be opened, and the partition is then offline.
	log *log.Log
	// compactionRetry is when a failed compaction may be repeated. Only Set.Compact uses it.
	compactionRetry time.Time

	mu sync.Mutex
	// refusal says why the partition does not serve. It is nil while it leads.
	refusal error
	state   metadata.Partition
	// syncGoal is the log end that must be synced before the high watermark may
	// pass what is synced now.
	syncGoal int64
	// syncQueued is set from when a sync is asked for until it begins, and
	// flushTimed while a timer for flush.ms runs.
	syncQueued, syncRunning, flushTimed bool
	// commits is in order of end.
	commits  []commitWaiter
	watchers []chan<- struct{}
}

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

func (p *Partition) checkLeader(clientEpoch int32) error {
	switch {
	case errors.Is(p.refusal, errOffline):
		return errOffline
	case clientEpoch == AnyEpoch || clientEpoch == p.state.LeaderEpoch:
		return p.refusal
	case clientEpoch < p.state.LeaderEpoch:
		return errFenced
	default:
		return errAhead
	}
}

// Write describes an append.
type Write struct {
	log.AppendOptions
	// NeedsISR refuses the append if too few replicas are in sync.
	NeedsISR bool
}

// Written is an append that has yet to be committed.
type Written struct {
	log.Appended
	LeaderEpoch int32
}

// Append adds an admitted batch as the leader, in write.LeaderEpoch unless that
// is AnyEpoch. It does not wait for the disk. Every error is an *errcode.Error.
func (p *Partition) Append(records batch.Batch, write Write) (Written, error) {
	p.mu.Lock()
	appended, err := p.appendLocked(records, write)
	epoch := p.state.LeaderEpoch
	var committed []commitWaiter
	if err == nil {
		committed = p.advance()
	}
	p.mu.Unlock()
	finish(committed, nil)
	return Written{Appended: appended, LeaderEpoch: epoch}, p.Vet(err)
}

func (p *Partition) appendLocked(records batch.Batch, write Write) (log.Appended, error) {
	if err := p.checkLeader(write.LeaderEpoch); err != nil {
		return log.Appended{}, err
	}
	if needed := min(int(p.Config().MinInSyncReplicas), len(p.state.Replicas)); write.NeedsISR && len(p.state.ISR) < needed {
		return log.Appended{}, errcode.New(errcode.NotEnoughReplicas,
			"%d replicas are in sync, and min.insync.replicas asks for %d", len(p.state.ISR), needed)
	}
	write.LeaderEpoch = p.state.LeaderEpoch
	appended, err := p.log.Append(records, write.AppendOptions)
	if err == nil && !appended.Duplicate {
		p.planSync(appended.End)
	}
	return appended, err
}

// Vet takes the result of an operation on the partition's log. A refusal passes
// through; any other error takes the partition offline, and becomes the refusal
// that says so.
func (p *Partition) Vet(err error) error {
	if _, isRefusal := errors.AsType[*errcode.Error](err); err == nil || isRefusal {
		return err
	}
	p.takeOffline(err)
	return errOffline
}

func (p *Partition) takeOffline(cause error) {
	if previous := p.stop(errOffline); !errors.Is(previous, errOffline) && !errors.Is(previous, errUnknown) {
		p.topic.set.offline.Add(1)
		p.topic.set.Logger.Error("a partition is offline until its files are repaired and the broker restarted, or its topic is deleted",
			"topic", p.topic.name, "partition", p.index, "error", cause)
	}
}

// stop ends the partition's service, fails all that wait on it and returns the
// refusal that it had before. An offline partition stays so until it is closed.
func (p *Partition) stop(refusal error) (previous error) {
	p.mu.Lock()
	previous = p.refusal
	if !errors.Is(previous, errUnknown) && (!errors.Is(previous, errOffline) || errors.Is(refusal, errUnknown)) {
		p.refusal = refusal
	}
	waiting := p.commits
	p.commits = nil
	p.wakeWatchers()
	p.mu.Unlock()
	finish(waiting, refusal)
	return previous
}

// adopt takes the controller's state of the partition. It reports whether a
// term of leadership here has ended, and whether one has begun.
func (p *Partition) adopt(state metadata.Partition) (resigned, elected bool) {
	p.mu.Lock()
	sameTerm := p.state.LeaderEpoch == state.LeaderEpoch && p.state.Leader == state.Leader
	resigned = !sameTerm && p.state.Leader == p.topic.set.NodeID
	p.mu.Unlock()
	if !sameTerm {
		// What waits for a commit belongs to the epoch in which it was appended.
		_ = p.stop(errNotLeader)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	if elected = !sameTerm && state.Leader == p.topic.set.NodeID && errors.Is(p.refusal, errNotLeader); elected {
		p.refusal = nil
		p.log.BeginEpoch(state.LeaderEpoch)
		p.advance() // Nothing waits for a commit yet.
	}
	return resigned, elected
}

// advance moves the high watermark as far as durability allows. It returns the
// waiters that this commits, to be finished once the lock is released.
func (p *Partition) advance() []commitWaiter {
	if p.refusal != nil {
		return nil
	}
	offsets := p.log.Offsets()
	durable := offsets.End
	if offsets.Synced < p.syncGoal {
		durable = offsets.Synced
	}
	if durable <= offsets.HighWatermark {
		return nil
	}
	p.log.AdvanceHighWatermark(durable)
	p.wakeWatchers()
	count, _ := slices.BinarySearchFunc(p.commits, durable+1, compareEnd)
	committed := p.commits[:count:count]
	if p.commits = p.commits[count:]; len(p.commits) == 0 {
		p.commits = nil
	}
	return committed
}

type commitWaiter struct {
	end  int64
	done func(error)
}

func compareEnd(waiter commitWaiter, end int64) int { return cmp.Compare(waiter.end, end) }

func finish(waiters []commitWaiter, err error) {
	for _, waiter := range waiters {
		waiter.done(err)
	}
}

// Await calls done once: with nil when the high watermark reaches end within a
// leader epoch, or with the refusal that ends that epoch. It may do so before it
// returns. done must not block.
func (p *Partition) Await(epoch int32, end int64, done func(error)) {
	p.mu.Lock()
	err := p.refusal
	if err == nil && epoch != p.state.LeaderEpoch {
		err = errNotLeader
	}
	if err != nil || end <= p.log.Offsets().HighWatermark {
		p.mu.Unlock()
		done(err)
		return
	}
	position, _ := slices.BinarySearchFunc(p.commits, end+1, compareEnd)
	p.commits = slices.Insert(p.commits, position, commitWaiter{end: end, done: done})
	p.mu.Unlock()
}

// Watch has changed signalled, without blocking, whenever the high watermark
// moves or the partition stops serving.
func (p *Partition) Watch(changed chan<- struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, changed)
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(changed chan<- struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if position := slices.Index(p.watchers, changed); position >= 0 {
		p.watchers = slices.Delete(p.watchers, position, position+1)
	}
}

func (p *Partition) wakeWatchers() {
	for _, changed := range p.watchers {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
