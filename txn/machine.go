package txn

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxIDsPerPartition bounds a machine's memory, in case producers use a new transactional id
// every time.
const maxIDsPerPartition = 1 << 20

// machine is the coordinator of one partition of __transaction_state.
type machine struct {
	policy Policy
	maxIDs int
	// clusterProtocol returns the cluster's transaction.version.
	clusterProtocol func() int16

	// transactions is the durable state. The fields below it are rebuilt on each load.
	transactions map[string]transaction

	epoch int32
	// deadlines holds when each ongoing transaction times out.
	deadlines map[string]time.Time
	// parked holds inputs that wait for a transaction's markers, oldest first.
	parked []parkedInput
	// ready holds the inputs that Tick will handle. Each needs its own step, so that it sees
	// the records of the previous one.
	ready      []input
	readySince time.Time
	// When the next sweeps are due. Each is zero while there is nothing to sweep.
	nextTimeoutSweep, nextExpirySweep time.Time
}

func newMachine(policy Policy, clusterProtocol func() int16) *machine {
	return &machine{
		policy:          policy,
		maxIDs:          maxIDsPerPartition,
		clusterProtocol: clusterProtocol,
		transactions:    map[string]transaction{},
		deadlines:       map[string]time.Time{},
	}
}

// outcome is the reply to a request that may change a transaction.
type outcome struct {
	code     int16
	producer producer
	// partitions is the open transaction's partitions, in the reply to a verification.
	partitions partitionSet
}

func refusal(code int16) outcome { return outcome{code: code, producer: noProducer()} }

// input is a request or an internal event. It can be parked and handled again later.
type input struct {
	// ticket is zero for an event.
	ticket coord.Ticket[outcome]
	handle func(*step)
	// freshID is a producer id that was allocated for this input, or nil.
	freshID *int64
	// wasParked is true if the input has already waited for markers, and must not wait again.
	wasParked bool
}

// effect is work that the machine needs done outside itself: allocateProducerID or writeMarkers.
type effect interface {
	// perform returns the step that gives the machine the result, or nil.
	perform(context.Context, *Service) operation
}

type (
	output    = coord.Output[effect]
	operation = coord.Operation[*machine, effect]
)

// allocateProducerID is the effect that gets a new producer id, and then handles input again.
type allocateProducerID struct{ input input }

func (e allocateProducerID) perform(ctx context.Context, s *Service) operation {
	return e.allocated(s.nextProducerID(ctx))
}

// allocated returns the follow-up of the effect. id is noProducerID after a failure.
func (e allocateProducerID) allocated(id int64) operation {
	retry := e.input
	retry.freshID, retry.wasParked = &id, false
	if id == noProducerID {
		retry.handle = func(s *step) { s.refuse(errcode.CoordinatorLoadInProgress) }
	}
	return retry.run
}

// step is the handling of one input.
type step struct {
	*machine
	now    coord.Time
	input  input
	output output
}

// Apply implements coord.Machine.
func (m *machine) Apply(record coord.Record) error {
	if record.Transaction != nil {
		return nil // Earlier releases could write a marker to this topic. It has no effect.
	}
	id, err := decodeKey(record.Key)
	if err != nil {
		return err
	}
	if record.Value == nil {
		delete(m.transactions, id)
		return nil
	}
	t, err := decodeValue(record.Value)
	if err != nil {
		return err
	}
	m.transactions[id] = t
	if t.state != ongoing {
		delete(m.deadlines, id)
	}
	return nil
}

// run handles the input in one step of the machine.
func (in input) run(m *machine, now coord.Time) output {
	s := step{machine: m, now: now, input: in}
	in.handle(&s)
	return s.output
}

// Loaded continues the work that the previous coordinator left unfinished: it writes the
// markers of decided transactions, and restarts the timeouts of open ones.
func (m *machine) Loaded(now coord.Time, epoch int32) output {
	m.epoch = epoch
	for _, id := range slices.Sorted(maps.Keys(m.transactions)) {
		switch t := m.transactions[id]; {
		case t.isEnding():
			m.enqueue(now, input{handle: func(s *step) { s.resumeEnding(id) }})
		case t.state == ongoing:
			m.startTimeout(now, id, t)
		}
	}
	if len(m.transactions) > 0 {
		// Sweep at once. Otherwise a broker that restarts often would never expire an id.
		m.nextExpirySweep = now.Monotonic
	}
	return output{}
}

func (s *step) write(id string, t transaction) {
	s.output.Records = append(s.output.Records, encodeRecord(id, t))
	if s.nextExpirySweep.IsZero() {
		s.nextExpirySweep = s.now.Monotonic.Add(s.policy.ExpirySweepInterval)
	}
}

func (s *step) reply(response outcome) {
	if s.input.ticket != 0 {
		s.output.Reply(s.input.ticket.With(response))
	}
}

func (s *step) accept(current producer) { s.reply(outcome{producer: current}) }

func (s *step) refuse(code int16) { s.reply(refusal(code)) }

// freshID returns the new producer id for this input. If none has been allocated yet, it
// requests one and returns false, and the input is later handled again from the start.
func (s *step) freshID() (id int64, ok bool) {
	if s.input.freshID == nil {
		s.output.Effects = append(s.output.Effects, allocateProducerID{s.input})
		return noProducerID, false
	}
	return *s.input.freshID, true
}
