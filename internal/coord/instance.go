package coord

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// refusedTickDelay delays the next tick after the journal has rejected a write, so that a
	// timer does not retry in a tight loop.
	refusedTickDelay = 100 * time.Millisecond
	// maxRefusals is how many rejected writes in a row one step may cause, through
	// Machine.Refused, before the machine is discarded.
	maxRefusals = 3
)

// instance is one machine, from its load until it is discarded.
type instance[M Machine[E], E any] struct {
	runtime *Runtime[M, E]
	ctx     context.Context
	cancel  context.CancelFunc
	outbox  outbox[E]

	// mu serialises steps. Commits arrive through the outbox, which has its own
	// lock, because a journal may report one from inside Append.
	mu      sync.Mutex
	machine M
	end     int64
	timer   *time.Timer
	// armedFor is when timer will fire, or zero.
	armedFor time.Time
}

func newInstance[M Machine[E], E any](runtime *Runtime[M, E], machine M, end int64) *instance[M, E] {
	in := &instance[M, E]{runtime: runtime, machine: machine, end: end}
	in.ctx, in.cancel = context.WithCancel(runtime.ctx)
	return in
}

// tick runs one piece of due work. If more is due the timer fires again, so requests can
// run in between.
func (in *instance[M, E]) tick() {
	in.step(func(machine M, now Time) Output[E] {
		in.armedFor = time.Time{}
		if due := machine.Deadline(); due.IsZero() || due.After(now.Monotonic) {
			return Output[E]{}
		}
		return machine.Tick(now)
	})
}

// step runs one operation on the machine, writes its records, and asks the journal to report
// their commit.
func (in *instance[M, E]) step(operation Operation[M, E]) {
	in.mu.Lock()
	if in.ctx.Err() != nil {
		in.mu.Unlock()
		in.outbox.fail()
		return
	}
	now := Time{Monotonic: time.Now(), Data: in.runtime.config.DataClock.Now()}
	refused, err := in.handleOutput(now, operation(in.machine, now))
	if err != nil {
		in.runtime.discard(in, err)
	} else if refused {
		in.arm(now.Monotonic, refusedTickDelay)
	} else {
		in.arm(now.Monotonic, 0)
	}
	end := in.end
	in.mu.Unlock()

	if err == nil && in.outbox.needsCommit(end) {
		in.runtime.config.Journal.Await(end, func(err error) { in.committed(end, err) })
	}
}

// handleOutput appends and applies an output's records and hands the rest to the
// outbox. An error means that the machine and the journal may disagree.
func (in *instance[M, E]) handleOutput(now Time, output Output[E]) (refused bool, err error) {
	for range maxRefusals {
		err = in.write(now, output.Records)
		if err == nil {
			in.perform(in.outbox.hold(in.end, output))
			return refused, nil
		}
		if _, isRefusal := errors.AsType[*errcode.Error](err); !isRefusal {
			return refused, err
		}
		refused = true
		in.outbox.refuse(output.Replies, err)
		output = in.machine.Refused(now, output.Records, err)
	}
	return refused, err
}

func (in *instance[M, E]) write(now Time, records []Record) error {
	if len(records) == 0 {
		return nil
	}
	if !in.outbox.admitWrite(now.Monotonic, in.runtime.config.CommitTimeout) {
		return errCommitTimeout
	}
	end, err := in.runtime.config.Journal.Append(records, now.Data)
	if err != nil {
		return err
	}
	in.end = end
	for _, record := range records {
		if err := in.machine.Apply(record); err != nil {
			// The error is not wrapped. The record was written, and an *errcode.Error would
			// mean that it was not.
			return fmt.Errorf("applying the record at offset %d: %s", record.Offset, err.Error())
		}
	}
	return nil
}

// arm sets the timer for the machine's deadline. A timer that fires too early is harmless, so a
// running timer is only ever moved to an earlier time.
func (in *instance[M, E]) arm(now time.Time, minDelay time.Duration) {
	due := in.machine.Deadline()
	if due.IsZero() {
		return
	}
	delay := max(due.Sub(now), minDelay)
	due = now.Add(delay)
	if !in.armedFor.IsZero() && !due.Before(in.armedFor) {
		return
	}
	in.armedFor = due
	if in.timer == nil {
		in.timer = time.AfterFunc(delay, func() { in.runtime.spawn(in.tick) })
	} else {
		in.timer.Reset(delay)
	}
}

func (in *instance[M, E]) committed(end int64, err error) {
	if err != nil {
		in.runtime.discard(in, err)
		return
	}
	in.perform(in.outbox.release(end))
}

func (in *instance[M, E]) perform(effects []E) {
	for _, effect := range effects {
		in.runtime.spawn(func() {
			if followUp := in.runtime.config.Perform(in.ctx, effect); followUp != nil {
				in.step(followUp)
			}
		})
	}
}

// stop returns once the machine can take no further step.
func (in *instance[M, E]) stop() {
	in.cancel()
	in.mu.Lock()
	if in.timer != nil {
		in.timer.Stop()
	}
	in.mu.Unlock()
	in.outbox.fail()
}
