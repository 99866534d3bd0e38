package replica

import (
	"cmp"
	"slices"
)

// Stage is a level of durability that a caller can wait for. Waiters take the place of Kafka's
// DelayedProduce, and a Watcher that of its DelayedFetch.
type Stage uint8

const (
	// Durable means on the leader's disk, or just written if the durability setting needs no fsync.
	Durable Stage = iota
	// Committed is durable on every in-sync replica, and below the high watermark.
	Committed
	stages
)

// Await calls done exactly once: with nil when the log up to end reaches the stage, or with an error
// if the leader epoch ends first. It may call done before it returns. done must not block.
func (p *Partition) Await(stage Stage, epoch int32, end int64, done func(error)) {
	p.await(stage, epoch, waiter{end: end, done: done})
}

// Notify is like Await, but sends the result to outcome, which must have room for one value. A caller
// that stops waiting must call StopNotifying.
func (p *Partition) Notify(stage Stage, epoch int32, end int64, outcome chan error) {
	p.await(stage, epoch, waiter{end: end, outcome: outcome})
}

// StopNotifying undoes a Notify whose outcome has not been received, and leaves the channel empty.
func (p *Partition) StopNotifying(stage Stage, outcome chan error) {
	p.mu.Lock()
	position := slices.IndexFunc(p.waiters[stage], func(one waiter) bool { return one.outcome == outcome })
	if position >= 0 {
		p.waiters[stage] = slices.Delete(p.waiters[stage], position, position+1)
	}
	p.mu.Unlock()
	if position < 0 {
		<-outcome // The waiter has just been completed, and its result is on the way.
	}
}

func (p *Partition) await(stage Stage, epoch int32, one waiter) {
	p.mu.Lock()
	err := p.role.leaderError()
	if err == nil && epoch != p.state.LeaderEpoch {
		err = errNotLeader
	}
	if err == nil && one.end > p.reached(stage) {
		p.waiters[stage].add(one)
		p.mu.Unlock()
		return
	}
	p.mu.Unlock()
	one.finish(err)
}

func (p *Partition) reached(stage Stage) int64 {
	offsets := p.log.Offsets()
	if stage == Durable {
		return max(offsets.HighWatermark, p.durableEnd(offsets))
	}
	return offsets.HighWatermark
}

type waiter struct {
	end int64
	// Exactly one of done and outcome is set.
	done    func(error)
	outcome chan error
}

func (w waiter) finish(err error) {
	if w.done != nil {
		w.done(err)
	} else {
		w.outcome <- err
	}
}

// waiters is sorted by end offset.
type waiters []waiter

// countUpTo returns how many waiters an end satisfies.
func (w waiters) countUpTo(end int64) int {
	count, _ := slices.BinarySearchFunc(w, end+1, func(one waiter, end int64) int { return cmp.Compare(one.end, end) })
	return count
}

func (w *waiters) add(one waiter) { *w = slices.Insert(*w, w.countUpTo(one.end), one) }

func (w *waiters) takeUpTo(end int64) waiters {
	if len(*w) == 0 {
		return nil
	}
	count := w.countUpTo(end)
	taken := (*w)[:count:count]
	*w = (*w)[count:]
	if len(*w) == 0 {
		*w = nil
	}
	return taken
}

func (w waiters) finish(err error) {
	for _, one := range w {
		one.finish(err)
	}
}

// Watcher is a request that waits for partitions to change.
type Watcher struct {
	// Changed is signalled, without blocking, when a high watermark or a log start
	// moves, or a partition stops serving.
	Changed chan<- struct{}
	// IsFollower also signals Changed after every append.
	IsFollower bool
}

// Watch adds a watcher.
func (p *Partition) Watch(watcher Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.watchers = append(p.watchers, watcher)
}

// Unwatch undoes Watch.
func (p *Partition) Unwatch(watcher Watcher) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if position := slices.Index(p.watchers, watcher); position >= 0 {
		p.watchers = slices.Delete(p.watchers, position, position+1)
	}
}

type audience bool

const (
	wakeAll       audience = true
	wakeFollowers audience = false
)

func (p *Partition) wake(whom audience) {
	for _, watcher := range p.watchers {
		if whom == wakeAll || watcher.IsFollower {
			select {
			case watcher.Changed <- struct{}{}:
			default:
			}
		}
	}
}
