package txn

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxIDsPerPartition bounds a machine's memory against producers that never use
// the same transactional id twice.
const maxIDsPerPartition = 1 << 20

// machine is the coordinator of one partition of __transaction_state.
type machine struct {
	policy Policy
	maxIDs int
	// clusterProtocol returns the cluster's transaction.version.
	clusterProtocol func() int16

	// transactions is the durable state. All below it is rebuilt on a load.
	transactions map[string]transaction

	epoch int32
	// deadlines holds when each ongoing transaction times out.
	deadlines map[string]time.Time
	// parked holds inputs that wait for a transaction's markers, oldest first.
	parked []parkedInput
	// ready holds inputs for Tick to handle. Each needs a step of its own, to see
	// the records of the one before.
	ready      []readyInput
	readySince time.Time
	// The next sweeps, or zero while there is nothing to sweep.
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
}

// allocateProducerID is the effect that fetches an id for input.
type allocateProducerID struct{ input coord.Input }

// producerIDAllocated hands input back. Its id is noProducerID after a failure.
type producerIDAllocated struct {
	input coord.Input
	id    int64
}

// step is one input on its way through the machine.
type step struct {
	*machine
	now   coord.Time
	input coord.Input
	// freshID is a producer id that was allocated for this input, or noProducerID.
	freshID int64
	// impatient says that the input has been parked for long enough.
	impatient bool
	output    coord.Output
}

// Apply implements coord.Machine.
func (m *machine) Apply(record coord.Record) error {
	if record.Transaction != nil {
		return nil // A marker that an earlier release wrote here. It ends nothing.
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

// Step implements coord.Machine.
func (m *machine) Step(now coord.Time, input coord.Input) coord.Output {
	return m.handle(now, input, false)
}

func (m *machine) handle(now coord.Time, input coord.Input, impatient bool) coord.Output {
	s := step{machine: m, now: now, input: input, freshID: noProducerID, impatient: impatient}
	if allocated, ok := input.Message.(producerIDAllocated); ok {
		s.input, s.freshID = allocated.input, allocated.id
		if allocated.id == noProducerID {
			s.refuse(errcode.CoordinatorLoadInProgress)
			return s.output
		}
	}
	switch message := s.input.Message.(type) {
	case coord.Loaded:
		s.resume(message.Epoch)
	case coord.Refused:
		s.retryEnding(message.Records)
	case initProducer:
		s.initProducer(message)
	case addPartitions:
		s.addPartitions(message)
	case endTransaction:
		s.endTransaction(message)
	case resumeEnding:
		s.resumeEnding(message.id)
	case markersWritten:
		s.complete(message.id)
	case timedOut:
		s.abortIfTimedOut(message.id)
	case expire:
		s.expire(message.ids)
	case sweepNow:
		s.sweepNow()
	case describe:
		s.describe(message.id)
	case list:
		s.list(message)
	default:
		panic(fmt.Sprintf("the transaction coordinator was given a %T", message))
	}
	return s.output
}

// resume takes up the work that the previous coordinator left.
func (s *step) resume(epoch int32) {
	s.epoch = epoch
	for _, id := range slices.Sorted(maps.Keys(s.transactions)) {
		switch t := s.transactions[id]; {
		case t.isEnding():
			s.enqueue(s.now, readyInput{input: coord.Input{Message: resumeEnding{id}}})
		case t.state == ongoing:
			s.watch(id, t)
		}
	}
	if len(s.transactions) > 0 {
		// At once, or a broker that restarts often would never expire anything.
		s.nextExpirySweep = s.now.Monotonic
	}
}

func (s *step) write(id string, t transaction) {
	s.output.Records = append(s.output.Records, encodeRecord(id, t))
	if s.nextExpirySweep.IsZero() {
		s.nextExpirySweep = s.now.Monotonic.Add(s.policy.ExpirySweepInterval)
	}
}

func (s *step) reply(response any) {
	if s.input.Ticket != 0 {
		s.output.Reply(s.input.Ticket, response)
	}
}

func (s *step) accept(current producer) { s.reply(outcome{errcode.None, current}) }

func (s *step) refuse(code int16) { s.reply(outcome{code, noProducer()}) }

// needFreshID reports whether the input has to wait for a producer id. If so, it
// will be handled again from the start.
func (s *step) needFreshID() bool {
	if s.freshID == noProducerID {
		s.output.Effects = append(s.output.Effects, allocateProducerID{s.input})
	}
	return s.freshID == noProducerID
}
