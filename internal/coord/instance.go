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
	// refusedTickDelay keeps due work that the journal refuses from spinning.
	refusedTickDelay = 100 * time.Millisecond
	// maxRefusals is how often a machine may answer a refusal with more records
	// that are refused, before it is discarded.
	maxRefusals = 3
)

// instance is one machine, from its load until it is discarded.
type instance struct {
	runtime *Runtime
	ctx     context.Context
	cancel  context.CancelFunc
	outbox  outbox

	// mu serialises steps. Commits arrive through the outbox, which has its own
	// lock, because a journal may report one from inside Append.
	mu      sync.Mutex
	machine Machine
	end     int64
	timer   *time.Timer
	// armedFor is when timer will fire, or zero.
	armedFor time.Time
}

func newInstance(runtime *Runtime, machine Machine, end int64) *instance {
	in := &instance{runtime: runtime, machine: machine, end: end}
	in.ctx, in.cancel = context.WithCancel(runtime.ctx)
	return in
}

func (in *instance) step(input Input) {
	in.advance(func(now Time) Output { return in.machine.Step(now, input) })
}

// tick runs what is due, letting requests in between the steps.
func (in *instance) tick() {
	in.advance(func(now Time) Output {
		in.armedFor = time.Time{}
		if due := in.machine.Deadline(); due.IsZero() || due.After(now.Monotonic) {
			return Output{}
		}
		return in.machine.Tick(now)
	})
}

// advance takes one step of the machine and sees its output through.
func (in *instance) advance(step func(Time) Output) {
	in.mu.Lock()
	if in.ctx.Err() != nil {
		in.mu.Unlock()
		in.outbox.fail()
		return
	}
	now := Time{Monotonic: time.Now(), Data: in.runtime.config.DataClock.Now()}
	refused, err := in.carryOut(now, step(now))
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

// carryOut appends and applies an output's records and hands the rest to the
// outbox. An error means that the machine and the journal may disagree.
func (in *instance) carryOut(now Time, output Output) (refused bool, err error) {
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
		output = in.machine.Step(now, Input{Message: Refused{Records: output.Records, Err: err}})
	}
	return refused, err
}

func (in *instance) write(now Time, records []Record) error {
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
			// Not wrapped: the record is written, so this must not pass for a refusal.
			return fmt.Errorf("applying the record at offset %d: %s", record.Offset, err.Error())
		}
	}
	return nil
}

// arm sets the timer for the machine's deadline. A timer that fires too early
// does no harm, so it is only ever moved forward.
func (in *instance) arm(now time.Time, minDelay time.Duration) {
	due := in.machine.Deadline()
	if due.IsZero() {
		return
	}
	delay := max(due.Sub(now), minDelay)
	if due = now.Add(delay); !in.armedFor.IsZero() && !due.Before(in.armedFor) {
		return
	}
	in.armedFor = due
	if in.timer == nil {
		in.timer = time.AfterFunc(delay, func() { in.runtime.spawn(in.tick) })
	} else {
		in.timer.Reset(delay)
	}
}

func (in *instance) committed(end int64, err error) {
	if err != nil {
		in.runtime.discard(in, err)
		return
	}
	in.perform(in.outbox.release(end))
}

func (in *instance) perform(effects []any) {
	for _, effect := range effects {
		in.runtime.spawn(func() {
			if followUp := in.runtime.config.Perform(in.ctx, effect); followUp != nil {
				in.step(Input{Message: followUp})
			}
		})
	}
}

// stop returns once the machine can take no further step.
func (in *instance) stop() {
	in.cancel()
	in.mu.Lock()
	if in.timer != nil {
		in.timer.Stop()
	}
	in.mu.Unlock()
	in.outbox.fail()
}
