package controller

import (
	"context"
	cryptorand "crypto/rand"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

var errNotController = errcode.New(errcode.NotController, "this node is not the active controller")

// controllerTerm is one Raft term during which this node is the active controller. It is the
// coord.Journal of the controller's runtime. Its offsets count metadata records, not Raft
// entries.
type controllerTerm struct {
	number  uint64
	quorum  *quorum.Raft
	runtime *coord.Runtime[*machine, effect]

	mu sync.Mutex
	// end is the offset after the last proposed record, and committed after the last committed
	// one.
	end, committed int64
	waiters        []commitWaiter
	ended          bool
}

type commitWaiter struct {
	end  int64
	done func(error)
}

// termHolder holds the latest term in which this node has led.
type termHolder struct {
	current atomic.Pointer[controllerTerm]
	mu      sync.Mutex
	closed  bool
}

// openTerm returns the controller of a Raft term in which this node leads, and starts it
// on the first call. It returns nil if a later term has begun or the service has closed.
func (s *Service) openTerm(number uint64) *controllerTerm {
	s.terms.mu.Lock()
	defer s.terms.mu.Unlock()
	latest := s.terms.current.Load()
	switch {
	case s.terms.closed || latest != nil && latest.number > number:
		return nil
	case latest != nil && latest.number == number:
		return latest
	}
	latest.close()
	offset := s.Image().Offset()
	term := &controllerTerm{number: number, quorum: s.quorum, end: offset, committed: offset}
	// Store the term before its controller can propose anything, so that commits find it.
	s.terms.current.Store(term)
	term.runtime = coord.Start(coord.Config[*machine, effect]{
		Journal: term, Epoch: int32(number), CommitTimeout: maxWait, Logger: s.logger,
		NewMachine: func() *machine { return newMachine(s.options.Settings, s.Image, newRandom()) },
		Perform: func(_ context.Context, e effect) coord.Operation[*machine, effect] {
			e.log(s.logger)
			return nil
		},
	})
	return term
}

// resign stops the controller if its term is over. It reads the quorum's status itself, under
// the lock: a status that the caller read earlier may predate the term, and a closed term is
// never opened again.
func (s *Service) resign(permanently bool) {
	s.terms.mu.Lock()
	defer s.terms.mu.Unlock()
	status, _ := s.quorum.Watch()
	if term := s.terms.current.Load(); term != nil && (permanently || !status.Leading || status.Term != term.number) {
		term.close()
	}
	s.terms.closed = s.terms.closed || permanently
}

func newRandom() *rand.Rand {
	var seed [32]byte
	cryptorand.Read(seed[:])
	return rand.New(rand.NewChaCha8(seed))
}

// supervise starts and stops the controller as this node gains and loses the quorum's
// leadership. It also passes on the failures that the quorum's transport detects, so that a
// dead broker is fenced long before its session would time out.
func (s *Service) supervise() {
	defer s.stop()
	defer s.resign(true)
	var last quorum.Status
	var predecessor uint64
	for {
		status, changed := s.quorum.Watch()
		if !status.Leading {
			s.resign(false)
		} else if term := s.openTerm(status.Term); term != nil {
			if !last.Leading || last.Term != status.Term {
				last.Dead = nil
				if member, found := status.Member(predecessor); found {
					term.tell(lostContact{id: member.NodeID, since: s.quorum.LastHeard(predecessor)})
				}
				predecessor = 0
			}
			if level := s.Image().FormatLevel(); status.AllUpgraded && level > 0 && level < metadata.LatestFormatLevel {
				term.tell(allNodesUpgraded{})
			}
			for _, id := range metadata.Without(status.Dead, last.Dead...) {
				term.tell(lostContact{id: id, dead: true})
			}
		}
		last = status
		if status.Leader != 0 && status.Leader != s.options.RaftID {
			predecessor = status.Leader
		}
		select {
		case <-changed:
		case <-s.quorum.Done():
			if err := s.quorum.Err(); err != nil {
				s.fail(err)
			}
			return
		}
	}
}

// tell gives the controller a message that has no reply.
func (t *controllerTerm) tell(m message) {
	t.runtime.Tell(func(c *machine, now coord.Time) output { return c.step(now, 0, m) })
}

// close may be called twice, and on nil.
func (t *controllerTerm) close() {
	if t != nil {
		t.updateAndNotify(func() { t.ended = true })
		t.runtime.Close()
	}
}

// commit records that everything before offset is committed. If the entries came from a
// later Raft term, that term may have overwritten our uncommitted records, so this one ends.
func (t *controllerTerm) commit(number uint64, offset int64) {
	t.updateAndNotify(func() {
		t.ended = t.ended || number != t.number
		if !t.ended {
			t.committed = offset
		}
	})
}

// Replay waits until every proposed record is committed. It passes no records, because the
// controller starts from the committed image and shares its memory.
func (t *controllerTerm) Replay(func(coord.Record) error) (int64, error) {
	t.mu.Lock()
	end := t.end
	t.mu.Unlock()
	committed := make(chan error, 1)
	t.Await(end, func(err error) { committed <- err })
	return end, <-committed
}

// Append proposes the records as one Raft entry.
func (t *controllerTerm) Append(records []coord.Record, _ time.Time) (int64, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended {
		return 0, errNotController
	}
	batch := &record.Batch{Offset: t.end}
	for position := range records {
		records[position].Offset = t.end + int64(position)
		batch.Records = append(batch.Records, records[position].Value)
	}
	data, err := record.Encode(batch)
	if err == nil {
		err = t.quorum.Propose(t.number, data)
	}
	switch {
	case errors.Is(err, quorum.ErrStopped):
		return 0, errNotController
	case errors.Is(err, quorum.ErrBusy):
		return 0, errcode.New(errcode.RequestTimedOut, "%v", err)
	case err != nil:
		return 0, err
	}
	t.end += int64(len(records))
	return t.end, nil
}

// Await calls done once the records before end are committed and in the Image.
func (t *controllerTerm) Await(end int64, done func(error)) {
	t.updateAndNotify(func() { t.waiters = append(t.waiters, commitWaiter{end: end, done: done}) })
}

// updateAndNotify runs change under the lock, and then calls the waiters whose records are now
// committed or can no longer be.
func (t *controllerTerm) updateAndNotify(change func()) {
	var due []commitWaiter
	t.mu.Lock()
	change()
	committed := t.committed
	t.waiters = slices.DeleteFunc(t.waiters, func(waiter commitWaiter) bool {
		if waiter.end > committed && !t.ended {
			return false
		}
		due = append(due, waiter)
		return true
	})
	t.mu.Unlock()
	for _, waiter := range due {
		if waiter.end <= committed {
			waiter.done(nil)
		} else {
			waiter.done(errNotController)
		}
	}
}
