package share

import (
	"context"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// saveRetryDelay is the pause after a write has timed out because the store was unavailable.
const saveRetryDelay = time.Second

// partition is a group's state in one partition, like Kafka's SharePartition. It is valid for
// one leader epoch and one state epoch. The service's mutex guards the fields that change.
type partition struct {
	group                   *group
	id                      protocol.TopicIDPartition
	source                  *replica.Partition
	leaderEpoch, stateEpoch int32
	// reading lets only one fetch at a time read the log. Otherwise all fetches would read the
	// same records, and only one would acquire them. It is locked before the service's mutex.
	reading sync.Mutex

	window *window.Window
	// closedErr is nil until the partition is closed, and then holds the reason.
	closedErr error
	// expiry fires no later than when the next acquisition lock expires.
	expiry *time.Timer
	// waiting holds the channels that get the result of the next write.
	waiting []chan<- error
	// watchers are the fetches that are waiting for records.
	watchers map[chan<- struct{}]struct{}
}

// current returns a group's partition, or nil if it is not loaded or its leader epoch has
// ended. The caller holds mu.
func (g *group) current(id protocol.TopicIDPartition) *partition {
	p := g.partitions[id]
	if p == nil {
		return nil
	}
	if _, err := p.source.LeaderEpoch(p.leaderEpoch); err != nil {
		p.close(errNotLeader)
		return nil
	}
	return p
}

// close drops the partition's locks and its unstored changes, and fails the requests that wait
// for them.
func (p *partition) close(cause error) {
	if p.closedErr != nil {
		return
	}
	p.closedErr = cause
	delete(p.group.partitions, p.id)
	delete(p.group.dirty, p)
	if p.expiry != nil {
		p.expiry.Stop()
	}
	notify(p.waiting, cause)
	p.waiting = nil
	p.wake()
}

func notify(waiting []chan<- error, outcome error) {
	for _, waiter := range waiting {
		waiter <- outcome
	}
}

func (p *partition) wake() {
	for watcher := range p.watchers {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}

// scheduleExpiry resets the lock timer. It must be called after every change that takes or
// renews a lock.
func (p *partition) scheduleExpiry() {
	switch deadline := p.window.Deadline(); {
	case deadline.IsZero():
		if p.expiry != nil {
			p.expiry.Stop()
		}
	case p.expiry == nil:
		p.expiry = time.AfterFunc(time.Until(deadline), p.expire)
	default:
		p.expiry.Reset(time.Until(deadline))
	}
}

func (p *partition) expire() {
	s := p.group.service
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.closedErr != nil {
		return
	}
	if p.window.Expire(time.Now(), s.policyOf(p.group.id).limits) {
		p.changed()
	}
	p.scheduleExpiry()
}

// changed schedules a write of the window to the store, and wakes the waiting fetches.
func (p *partition) changed() {
	g := p.group
	p.wake()
	g.dirty[p] = struct{}{}
	if !g.saving {
		g.saving = true
		g.service.savers.Go(g.save)
	}
}

// commit is like changed, but returns a channel that delivers the result of the write.
func (p *partition) commit() <-chan error {
	outcome := make(chan error, 1)
	p.waiting = append(p.waiting, outcome)
	p.changed()
	return outcome
}

func await(ctx context.Context, outcome <-chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return &errcode.Error{Code: errcode.RequestTimedOut}
	}
}

// write is one partition in a write to the store.
type write struct {
	store.Entry
	partition *partition
	waiting   []chan<- error
}

// save writes the group's changes until none are left. All changes made during one write, by
// any member in any partition, are combined into the next write.
func (g *group) save() {
	s := g.service
	for {
		writes, entries := g.beginWrites()
		if len(writes) == 0 {
			return
		}
		s.client.Write(s.ctx, g.id, entries)
		if !g.endWrites(writes) {
			_ = backoff.Sleep(s.ctx, saveRetryDelay)
		}
	}
}

// beginWrites takes the state of the dirty partitions. If there are none, it marks the save
// goroutine as stopped.
func (g *group) beginWrites() (writes []*write, entries []*store.Entry) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	for p := range g.dirty {
		if g.current(p.id) != p {
			continue
		}
		w := &write{partition: p, waiting: p.waiting}
		w.TopicIDPartition, w.StateEpoch, w.LeaderEpoch = p.id, p.stateEpoch, p.leaderEpoch
		w.Start, w.Ranges = p.window.Stored()
		writes, entries, p.waiting = append(writes, w), append(entries, &w.Entry), nil
	}
	clear(g.dirty)
	if len(writes) == 0 {
		g.saving = false
		g.dropIfUnused()
	}
	return writes, entries
}

// endWrites delivers the results, and reports whether the store was available. A change that
// may not have been stored is not undone: the member gets an error that means the result is
// unknown, and the next write includes the change again.
func (g *group) endWrites(writes []*write) (reached bool) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	reached = true
	for _, w := range writes {
		outcome := w.Err
		switch {
		case outcome == nil:
		case !store.IsUnavailable(outcome):
			outcome = clientError(outcome)
			w.partition.close(outcome)
		case w.partition.closedErr == nil:
			g.dirty[w.partition], reached = struct{}{}, false
		}
		notify(w.waiting, outcome)
	}
	return reached
}

// clientError maps an error from the store to the one that Kafka returns to a member.
func clientError(err error) error {
	switch errcode.Of(err) {
	case errcode.FencedLeaderEpoch, errcode.FencedStateEpoch:
		return errcode.New(errcode.NotLeaderForPartition, "%v", err)
	}
	return errcode.New(errcode.UnknownServerError, "%v", err)
}
