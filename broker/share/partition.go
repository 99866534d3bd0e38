package share

import (
	"context"
	"sync"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// saveRetryDelay is the rest after the store has been out of reach for its whole timeout.
const saveRetryDelay = time.Second

// partition is a group's state in a partition, for one leader epoch and one
// state epoch. The service's mutex guards what changes.
type partition struct {
	group                   *group
	id                      protocol.TopicIDPartition
	source                  *replica.Partition
	leaderEpoch, stateEpoch int32
	// reading lets one fetch at a time read the log, or all would read the same
	// records and one would get them. It is taken before the service's mutex.
	reading sync.Mutex

	window *window.Window
	// retired says why the partition serves no more.
	retired error
	// expiry runs when the next lock ends, or before.
	expiry *time.Timer
	// waiting is told the outcome of the next write.
	waiting []chan<- error
	// watchers are the parked fetches.
	watchers map[chan<- struct{}]struct{}
}

// current returns a group's partition if it still serves. The caller holds mu.
func (g *group) current(id protocol.TopicIDPartition) *partition {
	p := g.partitions[id]
	if p == nil {
		return nil
	}
	if _, err := p.source.LeaderEpoch(p.leaderEpoch); err != nil {
		p.retire(errNotLeader)
		return nil
	}
	return p
}

// retire forgets the partition's locks and whatever is not yet stored.
func (p *partition) retire(cause error) {
	if p.retired != nil {
		return
	}
	p.retired = cause
	delete(p.group.partitions, p.id)
	delete(p.group.dirty, p)
	if p.expiry != nil {
		p.expiry.Stop()
	}
	tell(p.waiting, cause)
	p.waiting = nil
	p.wake()
}

func tell(waiting []chan<- error, outcome error) {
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

// scheduleExpiry must follow every change that takes or renews a lock.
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
	if p.retired != nil {
		return
	}
	if p.window.Expire(time.Now(), s.policyOf(p.group.id).limits) {
		p.changed()
	}
	p.scheduleExpiry()
}

// changed has the window stored, and lets parked fetches look at it again.
func (p *partition) changed() {
	g := p.group
	p.wake()
	g.dirty[p] = struct{}{}
	if !g.saving {
		g.saving = true
		g.service.savers.Go(g.save)
	}
}

// commit is changed for a caller that needs to know when the window is stored.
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

// write is one partition's part in a write to the store.
type write struct {
	store.Entry
	partition *partition
	waiting   []chan<- error
}

// save stores the group's changes until there are none. Those made during one
// write go together in the next, however many members and partitions they are from.
func (g *group) save() {
	s := g.service
	for {
		writes, entries := g.beginWrites()
		if len(writes) == 0 {
			return
		}
		s.client.Write(s.life, g.id, entries)
		if g.endWrites(writes) {
			continue
		}
		select {
		case <-time.After(saveRetryDelay):
		case <-s.life.Done():
		}
	}
}

// beginWrites takes the state of the dirty partitions. If there is none, the saver has ended.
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

// endWrites passes on the outcomes, and reports whether the store was within reach.
// A change that may not have been stored is not undone: its member hears that the
// outcome is unknown, and the next write carries it again.
func (g *group) endWrites(writes []*write) (reached bool) {
	g.service.mu.Lock()
	defer g.service.mu.Unlock()
	reached = true
	for _, w := range writes {
		outcome := w.Err
		switch {
		case outcome == nil:
		case !store.IsUnavailable(outcome):
			outcome = fenced(outcome)
			w.partition.retire(outcome)
		case w.partition.retired == nil:
			g.dirty[w.partition], reached = struct{}{}, false
		}
		tell(w.waiting, outcome)
	}
	return reached
}

// fenced turns the store's refusal of a leader into what Kafka tells a member.
func fenced(err error) error {
	switch errcode.Of(err) {
	case errcode.FencedLeaderEpoch, errcode.FencedStateEpoch:
		return errcode.New(errcode.NotLeaderForPartition, "%v", err)
	}
	return errcode.New(errcode.UnknownServerError, "%v", err)
}
