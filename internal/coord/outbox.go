package coord

import (
	"context"
	"slices"
	"sync"
	"time"
)

// outbox connects callers with their replies, and holds replies and effects
// until the journal is committed up to the step that made them.
type outbox struct {
	mu         sync.Mutex
	lastTicket Ticket
	waiters    map[Ticket]chan outcome
	// held is in order of end.
	held      []heldOutput
	committed int64
	// awaited is the highest end that the journal was asked to report.
	awaited int64
	// stalledSteps counts the steps with records since the last commit, which began at stalledSince.
	stalledSteps int
	stalledSince time.Time
}

// maxStalledSteps is how many steps may write while the journal commits nothing for longer than
// the commit timeout. Each leaves state, effects and a waiter in memory until it is committed.
const maxStalledSteps = 64

type heldOutput struct {
	end     int64
	replies []Reply
	effects []any
}

// outcome is a reply, a failure, or word that the reply exists and is held.
type outcome struct {
	response any
	err      error
	held     bool
}

type waiter struct {
	ticket Ticket
	// outcomes has room for "held" and the end, so that no send blocks.
	outcomes chan outcome
}

// expect registers a caller.
func (o *outbox) expect() waiter {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.waiters == nil {
		o.waiters = make(map[Ticket]chan outcome)
	}
	o.lastTicket++
	w := waiter{ticket: o.lastTicket, outcomes: make(chan outcome, 2)}
	o.waiters[w.ticket] = w.outcomes
	return w
}

// await waits for a caller's reply. The commit timeout runs only while that
// reply is held, not while the machine has the request parked.
func (o *outbox) await(ctx context.Context, w waiter, commitTimeout time.Duration) (any, error) {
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
func (o *outbox) forget(ticket Ticket) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.waiters, ticket)
	for i := range o.held {
		o.held[i].replies = slices.DeleteFunc(o.held[i].replies, func(reply Reply) bool { return reply.Ticket == ticket })
	}
	o.held = slices.DeleteFunc(o.held, func(output heldOutput) bool { return len(output.replies) == 0 && len(output.effects) == 0 })
}

// admitWrite counts a step that has records, unless commits have stalled.
func (o *outbox) admitWrite(now time.Time, commitTimeout time.Duration) bool {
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

// hold takes the output of a step that saw the journal up to end. It delivers
// the replies, and returns the effects, that need not wait.
func (o *outbox) hold(end int64, output Output) (effects []any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var replies []Reply
	for _, reply := range output.Replies {
		if reply.Immediate || end <= o.committed {
			o.deliver(reply.Ticket, outcome{response: reply.Response})
		} else if outcomes, ok := o.waiters[reply.Ticket]; ok && len(outcomes) == 0 {
			outcomes <- outcome{held: true}
			replies = append(replies, reply)
		}
	}
	if end <= o.committed {
		return output.Effects
	}
	if len(replies) > 0 || len(output.Effects) > 0 {
		o.held = append(o.held, heldOutput{end: end, replies: replies, effects: output.Effects})
	}
	return nil
}

// needsCommit reports whether the journal has yet to be asked about end.
func (o *outbox) needsCommit(end int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if end <= o.awaited {
		return false
	}
	o.awaited = end
	return true
}

// release delivers the replies, and returns the effects, held for ends up to end.
func (o *outbox) release(end int64) (effects []any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.committed, o.stalledSteps = max(o.committed, end), 0
	released := 0
	for _, output := range o.held {
		if output.end > o.committed {
			break
		}
		for _, reply := range output.replies {
			o.deliver(reply.Ticket, outcome{response: reply.Response})
		}
		effects = append(effects, output.effects...)
		released++
	}
	o.held = slices.Delete(o.held, 0, released)
	return effects
}

// refuse fails the replies of an output whose records the journal refused.
func (o *outbox) refuse(replies []Reply, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, reply := range replies {
		o.deliver(reply.Ticket, outcome{err: err})
	}
}

// fail sends every caller away, because the machine is gone.
func (o *outbox) fail() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ticket := range o.waiters {
		o.deliver(ticket, outcome{err: errNotCoordinator})
	}
	o.held = nil
}

func (o *outbox) deliver(ticket Ticket, result outcome) {
	if outcomes, ok := o.waiters[ticket]; ok {
		delete(o.waiters, ticket)
		outcomes <- result
	}
}
