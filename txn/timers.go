package txn

import (
	"context"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// markerPatience is how long a request waits for the last transaction's
	// markers before it is told to retry. They take about one sync, and a client's
	// back-off takes far longer.
	markerPatience = 500 * time.Millisecond

	// maxExpiryBatchBytes keeps a batch of tombstones well under any batch limit.
	maxExpiryBatchBytes = 64 << 10
	// tombstoneOverheadBytes is more than a tombstone takes beyond its id.
	tombstoneOverheadBytes = 32
)

type parkedInput struct {
	id    string
	input coord.Input
	until time.Time
}

type readyInput struct {
	input     coord.Input
	impatient bool
}

// timedOut and expire are what the sweeps find. Each is checked again when its turn comes.
type (
	timedOut struct{ id string }
	expire   struct{ ids []string }
)

// sweepNow asks for the idle ids to be expired ahead of their sweep. It is answered
// with whether any was due.
type sweepNow struct{}

// ExpireIDs forgets the transactional ids that have been idle for too long.
func (s *Service) ExpireIDs(ctx context.Context) {
	for _, partition := range s.shards.Led() {
		for more := any(true); more == true; {
			more, _ = s.shards.Call(ctx, partition, coord.Client{}, sweepNow{})
		}
	}
}

// sweepNow expires one batch of ids.
func (s *step) sweepNow() {
	due := s.idleIDs(s.now)
	s.expire(due[:batchOf(due)])
	s.reply(len(due) > 0)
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
func (m *machine) Tick(now coord.Time) coord.Output {
	for len(m.parked) > 0 && isDue(m.parked[0].until, now) {
		m.enqueue(now, readyInput{input: m.parked[0].input, impatient: true})
		m.parked = m.parked[1:]
	}
	if isDue(m.nextTimeoutSweep, now) {
		m.sweepTimeouts(now)
	}
	if isDue(m.nextExpirySweep, now) {
		m.sweepIdleIDs(now)
	}
	if len(m.ready) == 0 {
		return coord.Output{}
	}
	next := m.ready[0]
	m.ready = m.ready[1:]
	return m.handle(now, next.input, next.impatient)
}

func (m *machine) enqueue(now coord.Time, input readyInput) {
	m.ready, m.readySince = append(m.ready, input), now.Monotonic
}

// awaitMarkers holds the request until id's transaction is complete.
func (s *step) awaitMarkers(id string) {
	if s.impatient {
		s.refuse(errcode.ConcurrentTransactions)
	} else {
		s.park(id, s.input)
	}
}

func (s *step) park(id string, input coord.Input) {
	s.parked = append(s.parked, parkedInput{id: id, input: input, until: s.now.Monotonic.Add(markerPatience)})
}

func (s *step) wake(id string) {
	s.parked = slices.DeleteFunc(s.parked, func(parked parkedInput) bool {
		if parked.id == id {
			s.enqueue(s.now, readyInput{input: parked.input, impatient: true})
		}
		return parked.id == id
	})
}

// watch starts a transaction's timeout. After a load only the data clock knows
// how much has passed, and however that jumped, no more than all of it remains.
func (s *step) watch(id string, t transaction) {
	timeoutMillis := int64(t.timeoutMillis)
	elapsedMillis := min(max(s.now.MillisSince(t.startedMillis, s.policy.DataClock), 0), timeoutMillis)
	s.deadlines[id] = s.now.Monotonic.Add(time.Duration(timeoutMillis-elapsedMillis) * time.Millisecond)
	if s.nextTimeoutSweep.IsZero() {
		s.nextTimeoutSweep = s.now.Monotonic.Add(s.policy.TimeoutSweepInterval)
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
		m.enqueue(now, readyInput{input: coord.Input{Message: timedOut{id}}})
	}
	if m.nextTimeoutSweep = (time.Time{}); len(m.deadlines) > 0 {
		m.nextTimeoutSweep = now.Monotonic.Add(m.policy.TimeoutSweepInterval)
	}
}

func (s *step) abortIfTimedOut(id string) {
	if t := s.transactions[id]; t.state == ongoing && isDue(s.deadlines[id], s.now) {
		s.fence(id, t)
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

// batchOf returns for how many of the ids one batch has the tombstones.
func batchOf(ids []string) (count int) {
	for size := 0; count < len(ids) && size < maxExpiryBatchBytes; count++ {
		size += len(ids[count]) + tombstoneOverheadBytes
	}
	return count
}

func (m *machine) sweepIdleIDs(now coord.Time) {
	for due := m.idleIDs(now); len(due) > 0; {
		count := batchOf(due)
		m.enqueue(now, readyInput{input: coord.Input{Message: expire{due[:count]}}})
		due = due[count:]
	}
	if m.nextExpirySweep = (time.Time{}); len(m.transactions) > 0 {
		m.nextExpirySweep = now.Monotonic.Add(m.policy.ExpirySweepInterval)
	}
}

func (s *step) expire(ids []string) {
	for _, id := range ids {
		if s.hasExpired(id, s.now) {
			s.output.Records = append(s.output.Records, tombstone(id))
		}
	}
}

func (m *machine) hasExpired(id string, now coord.Time) bool {
	t, known := m.transactions[id]
	return known && t.isIdle() && now.MillisSince(t.updatedMillis, m.policy.DataClock) >= m.policy.IDExpiration.Milliseconds()
}

func isDue(deadline time.Time, now coord.Time) bool {
	return !deadline.IsZero() && !deadline.After(now.Monotonic)
}

// earlier takes zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
