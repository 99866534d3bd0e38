package coord

import (
	"context"
	"slices"
	"sync"
	"time"
)

// outbox connects callers with their replies, and holds replies and effects
// until the journal is committed up to the step that made them.
type outbox[E any] struct {
	mu         sync.Mutex
	lastTicket uint64
	waiters    map[uint64]chan outcome
	// held is sorted by end offset.
	held      []heldOutput[E]
	committed int64
	// awaited is the highest end offset passed to Journal.Await.
	awaited int64
	// stalledSteps counts the steps that have written since the last commit. The first of them
	// ran at stalledSince.
	stalledSteps int
	stalledSince time.Time
}

// maxStalledSteps limits the steps that may write once the journal has committed nothing for a
// whole commit timeout. Each such step keeps state, effects and a waiter in memory until it is
// committed.
const maxStalledSteps = 64

type heldOutput[E any] struct {
	end     int64
	replies []Reply
	effects []E
}

// outcome is what a caller receives: a response, an error, or notice that its reply is ready
// and waits for the commit.
type outcome struct {
	response any
	err      error
	held     bool
}

type waiter struct {
	ticket uint64
	// outcomes has room for the "held" notice and the final outcome, so no send blocks.
	outcomes chan outcome
}

// register adds a waiting caller and gives it a ticket.
func (o *outbox[E]) register() waiter {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiters == nil {
		o.waiters = make(map[uint64]chan outcome)
	}
	o.lastTicket++
	w := waiter{ticket: o.lastTicket, outcomes: make(chan outcome, 2)}
	o.waiters[w.ticket] = w.outcomes
	return w
}

// await waits for a caller's reply. The commit timeout runs only while that
// reply is held, not while the machine has the request parked.
func (o *outbox[E]) await(ctx context.Context, w waiter, commitTimeout time.Duration) (any, error) {
	var timeout <-chan time.Time
	for {
		select {
		case result := <-w.outcomes:
			if !result.held {
				return result.response, result.err
			}
			timeout = time.After(commitTimeout)
		case <-timeout:
			o.forget(w.ticket)
			return nil, errCommitTimeout
		case <-ctx.Done():
			o.forget(w.ticket)
			return nil, ctx.Err()
		}
	}
}

// forget drops a caller that has stopped waiting, and its reply if that is held.
func (o *outbox[E]) forget(ticket uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.waiters, ticket)
	for i := range o.held {
		o.held[i].replies = slices.DeleteFunc(o.held[i].replies, func(reply Reply) bool { return reply.ticket == ticket })
	}
	o.held = slices.DeleteFunc(o.held, func(output heldOutput[E]) bool { return len(output.replies) == 0 && len(output.effects) == 0 })
}

// admitWrite counts a step that has records. It returns false if commits have stalled for too
// long to allow another write.
func (o *outbox[E]) admitWrite(now time.Time, commitTimeout time.Duration) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.stalledSteps == 0 || o.committed >= o.awaited {
		o.stalledSteps, o.stalledSince = 0, now
	}
	if o.stalledSteps >= maxStalledSteps && now.Sub(o.stalledSince) > commitTimeout {
		return false
	}
	o.stalledSteps++
	return true
}

// hold takes the output of a step that saw the journal up to end. It delivers the replies that
// need not wait for the commit, returns the effects that need not wait, and keeps the rest.
func (o *outbox[E]) hold(end int64, output Output[E]) (effects []E) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var replies []Reply
	for _, reply := range output.Replies {
		if reply.Immediate || end <= o.committed {
			o.deliver(reply.ticket, outcome{response: reply.response, err: reply.err})
		} else if outcomes, ok := o.waiters[reply.ticket]; ok && len(outcomes) == 0 {
			outcomes <- outcome{held: true}
			replies = append(replies, reply)
		}
	}
	if end <= o.committed {
		return output.Effects
	}
	if len(replies) > 0 || len(output.Effects) > 0 {
		o.held = append(o.held, heldOutput[E]{end: end, replies: replies, effects: output.Effects})
	}
	return nil
}

// needsCommit reports whether Journal.Await must be called for end. It returns true only once
// for each offset.
func (o *outbox[E]) needsCommit(end int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if end <= o.awaited {
		return false
	}
	o.awaited = end
	return true
}

// release records that the journal is committed up to end. It delivers the replies that were
// waiting for that, and returns the effects.
func (o *outbox[E]) release(end int64) (effects []E) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.committed, o.stalledSteps = max(o.committed, end), 0
	released := 0
	for _, output := range o.held {
		if output.end > o.committed {
			break
		}
		for _, reply := range output.replies {
			o.deliver(reply.ticket, outcome{response: reply.response, err: reply.err})
		}
		effects = append(effects, output.effects...)
		released++
	}
	o.held = slices.Delete(o.held, 0, released)
	return effects
}

// refuse fails the replies of an output whose records the journal refused.
func (o *outbox[E]) refuse(replies []Reply, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, reply := range replies {
		o.deliver(reply.ticket, outcome{err: err})
	}
}

// fail answers every caller with NOT_COORDINATOR, because the machine was discarded.
func (o *outbox[E]) fail() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ticket := range o.waiters {
		o.deliver(ticket, outcome{err: errNotCoordinator})
	}
	o.held = nil
}

func (o *outbox[E]) deliver(ticket uint64, result outcome) {
	if outcomes, ok := o.waiters[ticket]; ok {
		delete(o.waiters, ticket)
		outcomes <- result
	}
}
