package replica

import (
	"cmp"
	"slices"
)

// Stage is how safe an append has become.
type Stage uint8

const (
	// Durable is on the leader's disk, as far as the broker's durability asks.
	Durable Stage = iota
	// Committed is durable on every in-sync replica, and below the high watermark.
	Committed
	stages
)

// Await calls done once: with nil when the log up to end reaches a stage within
// a leader epoch, or with the refusal that ends that epoch. It may do so before
// it returns. done must not block.
func (p *Partition) Await(stage Stage, epoch int32, end int64, done func(error)) {
	p.await(stage, epoch, waiter{end: end, done: done})
}

// Notify is Await for a caller that may give up, which it must then do with StopNotifying.
// outcome must have room for the one value that it is sent.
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
		<-outcome // It has been taken, and is being told.
	}
}

func (p *Partition) await(stage Stage, epoch int32, one waiter) {
	p.mu.Lock()
	err := p.role.refusal()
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
	// One of these is set.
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

// waiters is in order of end.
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
	if *w = (*w)[count:]; len(*w) == 0 {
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
	// IsFollower has it signalled by every append as well.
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
