// Package coord runs the state machines of the controller and the coordinators.
//
// A Machine decides; the Runtime does everything else. It loads the machine
// from its Journal, steps it one input at a time, appends and applies the
// records of each step, and holds the step's replies and effects until all that
// the step could have seen is committed. Nothing rolls back: after an I/O error
// the runtime discards the machine and loads a new one.
//
// Runtime and Shards are safe for concurrent use. A Machine need not be.
package coord

import (
	"time"

	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/batch"
)

// Machine is a deterministic state machine. It starts no goroutine, takes no
// lock, does no I/O and reads no clock.
//
// Its durable state changes only in Apply, so that the live machine equals a
// replay of its journal. Step and Tick may change soft state, such as sessions
// and parked requests, which a reload is free to forget.
type Machine interface {
	// Apply takes in one record, live or on replay. It must copy what it keeps
	// of the record's bytes. An error stops the machine from serving.
	Apply(record Record) error
	// Step handles one input. A request is answered exactly once, by this step
	// or a later one.
	Step(now Time, input Input) Output
	// Deadline returns the monotonic time at which Tick is next due, or zero.
	Deadline() time.Time
	// Tick handles work that is due. The runtime calls it again for as long as
	// Deadline has passed, so one call may do a part that fits one batch.
	Tick(now Time) Output
}

// Time is one instant on both of the broker's clocks.
type Time struct {
	// Monotonic drives sessions and timeouts.
	Monotonic time.Time
	// Data is the wall time that records carry, and that drives expiry.
	Data time.Time
}

// MillisSince returns the age of an earlier Data time, not counting jumps of the wall clock.
func (t Time) MillisSince(earlierMillis int64, clock *dataclock.Clock) int64 {
	return clock.Between(earlierMillis, t.Data.UnixMilli())
}

// Ticket pairs a request with its reply. Zero means that nobody is waiting.
type Ticket uint64

// Client is the client behind a request.
type Client struct {
	ClientID string
	// Host is the client's IP address.
	Host string
	// Connection tells apart the connections of one broker.
	Connection uint64
	// Authorizer is nil unless ACLs are on.
	Authorizer TopicAuthorizer
}

// TopicAuthorizer is what a client may know of, under the ACLs of one moment. Two are equal
// only if they see the same.
type TopicAuthorizer interface {
	Sees(topic string) bool
}

// Input is a request or an event.
type Input struct {
	Ticket Ticket
	Client Client
	// Message is a kmsg request, a type of the machine's own, or one of the
	// runtime's events: Loaded or Refused.
	Message any
}

// Loaded is a machine's first input, after the replay of its journal.
type Loaded struct {
	// Epoch is the leader epoch of the journal, which is the coordinator epoch.
	Epoch int32
}

// Refused tells a machine that the journal did not take the records of its last
// output. None was applied, the output's effects were dropped, and its replies
// have failed with Err.
type Refused struct {
	Records []Record
	Err     error
}

// Output is what a step asks of the runtime.
type Output struct {
	// Records are appended as one batch, all or none, and then applied.
	Records []Record
	Replies []Reply
	// Effects go to Config.Perform once the journal is committed up to here.
	Effects []any
}

// Reply answers the request that came with Ticket.
type Reply struct {
	Ticket   Ticket
	Response any
	// Immediate skips the wait for the commit. It is for plain heartbeats, which
	// must not wait on a disk.
	Immediate bool
}

// Reply adds a reply that waits for the commit.
func (o *Output) Reply(ticket Ticket, response any) {
	o.Replies = append(o.Replies, Reply{Ticket: ticket, Response: response})
}

// Record is one entry of a journal. A nil Value is a tombstone.
type Record struct {
	Key, Value []byte
	// Offset is the record's place in the journal, which sets it.
	Offset int64
	// Transaction is nil outside transactions, and the same for every record of
	// one Output.
	Transaction *Transaction
}

// Transaction ties a record to a producer's transaction.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Marker, if set, makes the record the transaction's end. It then has no
	// key or value, and is alone in its Output.
	Marker *Marker
}

// Marker is the end of a transaction.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
	// Version is the transaction protocol's version. Neither it nor Attempt is stored.
	Version int16
	Attempt batch.MarkerAttempt
}

// Journal is a machine's replicated log, for one leader epoch.
type Journal interface {
	// Replay passes every record up to the log end to apply, and returns that end.
	Replay(apply func(Record) error) (end int64, err error)
	// Append writes records as one batch without waiting for a disk or a peer,
	// sets their offsets and returns the new log end. After an *errcode.Error
	// nothing was written; after any other error the outcome is unknown.
	Append(records []Record, now time.Time) (end int64, err error)
	// Await calls done once: with nil when everything before end is committed,
	// or with an error when the epoch is lost. It may do so before it returns,
	// and holds no lock of its own while it does.
	Await(end int64, done func(error))
}

// CutOffJournal is a Journal whose epoch can end without this broker hearing of it.
type CutOffJournal interface {
	Journal
	// IsCutOff reports whether another broker may be writing the journal by now.
	IsCutOff() bool
}
