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

// office is this node's time as the controller, which is one Raft term. It is
// the controller's coord.Journal, whose offsets count records, not Raft's entries.
type office struct {
	term       uint64
	quorum     *quorum.Raft
	controller *coord.Runtime[*machine, effect]

	mu sync.Mutex
	// end is the offset after the last record proposed.
	end, committed int64
	waiters        []commitWaiter
	lost           bool
}

type commitWaiter struct {
	end  int64
	done func(error)
}

// offices holds the office of the latest term that this node has led in.
type offices struct {
	current atomic.Pointer[office]
	mu      sync.Mutex
	closed  bool
}

// officeFor returns the office of a term in which this node is Leading, which
// the first to ask opens. It is nil if that is over.
func (n *Service) officeFor(term uint64) *office {
	n.offices.mu.Lock()
	defer n.offices.mu.Unlock()
	held := n.offices.current.Load()
	switch {
	case n.offices.closed || held != nil && held.term > term:
		return nil
	case held != nil && held.term == term:
		return held
	}
	held.close()
	offset := n.Image().Offset()
	opened := &office{term: term, quorum: n.quorum, end: offset, committed: offset}
	// Commits must find the office before its controller proposes anything.
	n.offices.current.Store(opened)
	opened.controller = coord.Start(coord.Config[*machine, effect]{
		Journal: opened, Epoch: int32(term), CommitTimeout: maxWait, Logger: n.logger,
		NewMachine: func() *machine { return newController(n.options.Settings, n.Image, newRandom()) },
		Perform: func(_ context.Context, e effect) coord.Operation[*machine, effect] {
			e.log(n.logger)
			return nil
		},
	})
	return opened
}

// vacate closes the office if its term is over. It looks for itself, under the
// lock: a status read earlier may date from before the office was opened, and a
// closed office is never opened again.
func (n *Service) vacate(forGood bool) {
	n.offices.mu.Lock()
	defer n.offices.mu.Unlock()
	status, _ := n.quorum.Watch()
	if held := n.offices.current.Load(); held != nil && (forGood || !status.Leading || status.Term != held.term) {
		held.close()
	}
	n.offices.closed = n.offices.closed || forGood
}

func newRandom() *rand.Rand {
	var seed [32]byte
	cryptorand.Read(seed[:])
	return rand.New(rand.NewChaCha8(seed))
}

// supervise runs the controller while this node leads, and tells it what the
// quorum notices sooner than any session could end.
func (n *Service) supervise() {
	defer n.stop()
	defer n.vacate(true)
	var last quorum.Status
	var predecessor uint64
	for {
		status, changed := n.quorum.Watch()
		if !status.Leading {
			n.vacate(false)
		} else if held := n.officeFor(status.Term); held != nil {
			if !last.Leading || last.Term != status.Term {
				last.Dead = nil
				if member, found := status.Member(predecessor); found {
					held.tell(lostContact{id: member.NodeID, since: n.quorum.LastHeard(predecessor)})
				}
				predecessor = 0
			}
			if level := n.Image().FormatLevel(); status.AllUpgraded && level > 0 && level < metadata.LatestFormatLevel {
				held.tell(allNodesUpgraded{})
			}
			for _, id := range metadata.Without(status.Dead, last.Dead...) {
				held.tell(lostContact{id: id, dead: true})
			}
		}
		if last = status; status.Leader != 0 && status.Leader != n.options.RaftID {
			predecessor = status.Leader
		}
		select {
		case <-changed:
		case <-n.quorum.Done():
			if err := n.quorum.Err(); err != nil {
				n.fail(err)
			}
			return
		}
	}
}

// tell gives the controller a message that has no reply.
func (o *office) tell(m message) {
	o.controller.Tell(func(c *machine, now coord.Time) output { return c.step(now, 0, m) })
}

// close may be called twice, and on nil.
func (o *office) close() {
	if o != nil {
		o.settle(func() { o.lost = true })
		o.controller.Close()
	}
}

// commit notes that the records before offset are committed. Once a later term
// has written, those that follow the last known ones need not be this office's.
func (o *office) commit(term uint64, offset int64) {
	o.settle(func() {
		if o.lost = o.lost || term != o.term; !o.lost {
			o.committed = offset
		}
	})
}

// Replay waits until all that was proposed is committed, and has no record to
// pass: a controller starts from the committed image, and shares its memory.
func (o *office) Replay(func(coord.Record) error) (int64, error) {
	o.mu.Lock()
	end := o.end
	o.mu.Unlock()
	settled := make(chan error, 1)
	o.Await(end, func(err error) { settled <- err })
	return end, <-settled
}

// Append proposes records as one entry.
func (o *office) Append(records []coord.Record, _ time.Time) (int64, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.lost {
		return 0, errNotController
	}
	batch := &record.Batch{Offset: o.end}
	for position := range records {
		records[position].Offset = o.end + int64(position)
		batch.Records = append(batch.Records, records[position].Value)
	}
	data, err := record.Encode(batch)
	if err == nil {
		err = o.quorum.Propose(o.term, data)
	}
	switch {
	case errors.Is(err, quorum.ErrStopped):
		return 0, errNotController
	case errors.Is(err, quorum.ErrBusy):
		return 0, errcode.New(errcode.RequestTimedOut, "%v", err)
	case err != nil:
		return 0, err
	}
	o.end += int64(len(records))
	return o.end, nil
}

// Await calls done once the records before end are committed and in the Image.
func (o *office) Await(end int64, done func(error)) {
	o.settle(func() { o.waiters = append(o.waiters, commitWaiter{end: end, done: done}) })
}

// settle makes a change under the lock, and answers the waiters whose outcome is then known.
func (o *office) settle(change func()) {
	var due []commitWaiter
	o.mu.Lock()
	change()
	committed := o.committed
	o.waiters = slices.DeleteFunc(o.waiters, func(waiter commitWaiter) bool {
		if waiter.end > committed && !o.lost {
			return false
		}
		due = append(due, waiter)
		return true
	})
	o.mu.Unlock()
	for _, waiter := range due {
		if waiter.end <= committed {
			waiter.done(nil)
		} else {
			waiter.done(errNotController)
		}
	}
}
