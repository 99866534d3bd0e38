package txn

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// markerWait is how long a request waits for the previous transaction's markers before it
	// gets CONCURRENT_TRANSACTIONS. Writing them takes about one fsync, and a client's retry
	// backoff is much longer.
	markerWait = 500 * time.Millisecond

	// maxExpiryBatchBytes keeps a batch of tombstones well under any batch limit.
	maxExpiryBatchBytes = 64 << 10
	// tombstoneOverheadBytes is an upper bound on a tombstone's size, not counting its id.
	tombstoneOverheadBytes = 32
)

type parkedInput struct {
	id    string
	input input
	until time.Time
}

// ExpireIDs deletes the transactional ids that have been idle for too long, without
// waiting for the next sweep.
func (s *Service) ExpireIDs(ctx context.Context) {
	for _, partition := range s.shards.Led() {
		for more := true; more; {
			more, _ = coord.Call(ctx, s.shards.Runtime(partition), (*machine).expireOneBatch)
		}
	}
}

// expireOneBatch deletes one batch of idle ids, and replies whether there were any.
func (m *machine) expireOneBatch(now coord.Time, ticket coord.Ticket[bool]) output {
	due := m.idleIDs(now)
	return output{Records: m.tombstonesOfExpired(now, due[:idsPerBatch(due)]), Replies: []coord.Reply{ticket.With(len(due) > 0)}}
}

// Deadline implements coord.Machine.
func (m *machine) Deadline() time.Time {
	if len(m.ready) > 0 {
		return m.readySince
	}
	deadline := earlier(m.nextTimeoutSweep, m.nextExpirySweep)
	if len(m.parked) > 0 {
		deadline = earlier(deadline, m.parked[0].until)
	}
	return deadline
}

// Tick implements coord.Machine.
func (m *machine) Tick(now coord.Time) output {
	for len(m.parked) > 0 && isDue(m.parked[0].until, now) {
		m.enqueue(now, m.parked[0].input)
		m.parked = m.parked[1:]
	}
	if isDue(m.nextTimeoutSweep, now) {
		m.sweepTimeouts(now)
	}
	if isDue(m.nextExpirySweep, now) {
		m.sweepIdleIDs(now)
	}
	if len(m.ready) == 0 {
		return output{}
	}
	next := m.ready[0]
	m.ready = m.ready[1:]
	return next.run(m, now)
}

func (m *machine) enqueue(now coord.Time, next input) {
	m.ready, m.readySince = append(m.ready, next), now.Monotonic
}

// awaitMarkers parks the request until id's transaction is complete, unless it has already
// waited once.
func (s *step) awaitMarkers(id string) {
	if s.input.wasParked {
		s.refuse(errcode.ConcurrentTransactions)
	} else {
		s.park(s.now, id, s.input)
	}
}

// park holds an input until id's transaction is complete, or for at most markerWait.
func (m *machine) park(now coord.Time, id string, waiting input) {
	waiting.freshID, waiting.wasParked = nil, true
	m.parked = append(m.parked, parkedInput{id: id, input: waiting, until: now.Monotonic.Add(markerWait)})
}

// wake schedules the parked inputs of a transactional id.
func (s *step) wake(id string) {
	s.parked = slices.DeleteFunc(s.parked, func(parked parkedInput) bool {
		if parked.id == id {
			s.enqueue(s.now, parked.input)
		}
		return parked.id == id
	})
}

// startTimeout starts a transaction's timeout. After a load, only the data clock can tell
// how much of the timeout has passed. That clock may have jumped, so the elapsed time is
// clamped between zero and the whole timeout.
func (m *machine) startTimeout(now coord.Time, id string, t transaction) {
	timeoutMillis := int64(t.timeoutMillis)
	elapsedMillis := min(max(now.MillisSince(t.startedMillis, m.policy.DataClock), 0), timeoutMillis)
	m.deadlines[id] = now.Monotonic.Add(time.Duration(timeoutMillis-elapsedMillis) * time.Millisecond)
	if m.nextTimeoutSweep.IsZero() {
		m.nextTimeoutSweep = now.Monotonic.Add(m.policy.TimeoutSweepInterval)
	}
}

func (m *machine) sweepTimeouts(now coord.Time) {
	var due []string
	for id, deadline := range m.deadlines {
		if m.transactions[id].state != ongoing {
			delete(m.deadlines, id) // The journal refused the record that would have opened it.
		} else if isDue(deadline, now) {
			due = append(due, id)
		}
	}
	slices.Sort(due)
	for _, id := range due {
		m.enqueue(now, input{handle: func(s *step) { s.abortIfTimedOut(id) }})
	}
	m.nextTimeoutSweep = time.Time{}
	if len(m.deadlines) > 0 {
		m.nextTimeoutSweep = now.Monotonic.Add(m.policy.TimeoutSweepInterval)
	}
}

func (s *step) abortIfTimedOut(id string) {
	if t := s.transactions[id]; t.state == ongoing && isDue(s.deadlines[id], s.now) {
		s.abortAndFence(id, t)
	}
}

func (m *machine) idleIDs(now coord.Time) (due []string) {
	for id := range m.transactions {
		if m.hasExpired(id, now) {
			due = append(due, id)
		}
	}
	slices.Sort(due)
	return due
}

// idsPerBatch returns how many of the ids have tombstones that fit in one batch.
func idsPerBatch(ids []string) (count int) {
	for size := 0; count < len(ids) && size < maxExpiryBatchBytes; count++ {
		size += len(ids[count]) + tombstoneOverheadBytes
	}
	return count
}

func (m *machine) sweepIdleIDs(now coord.Time) {
	for due := m.idleIDs(now); len(due) > 0; {
		batch := due[:idsPerBatch(due)]
		m.enqueue(now, input{handle: func(s *step) { s.output.Records = s.tombstonesOfExpired(s.now, batch) }})
		due = due[len(batch):]
	}
	m.nextExpirySweep = time.Time{}
	if len(m.transactions) > 0 {
		m.nextExpirySweep = now.Monotonic.Add(m.policy.ExpirySweepInterval)
	}
}

// tombstonesOfExpired checks each id again, because it may have been used since the sweep found it.
func (m *machine) tombstonesOfExpired(now coord.Time, ids []string) (records []coord.Record) {
	for _, id := range ids {
		if m.hasExpired(id, now) {
			records = append(records, tombstone(id))
		}
	}
	return records
}

func (m *machine) hasExpired(id string, now coord.Time) bool {
	t, known := m.transactions[id]
	return known && t.isIdle() && now.MillisSince(t.updatedMillis, m.policy.DataClock) >= m.policy.IDExpiration.Milliseconds()
}

func isDue(deadline time.Time, now coord.Time) bool {
	return !deadline.IsZero() && !deadline.After(now.Monotonic)
}

// earlier returns the earlier of two deadlines. Zero means no deadline.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
