// Package coord runs the state machines of the controller and of the group, transaction and
// share coordinators. It corresponds to Kafka's CoordinatorRuntime.
//
// A [Machine] holds the state and makes the decisions. The [Runtime] does all I/O and all
// waiting for it:
//
//  1. It loads the machine by replaying its [Journal], a replicated log.
//  2. It runs one operation at a time on the machine. Each such step returns an [Output].
//  3. It appends the output's records to the journal and applies them to the machine at once,
//     without waiting for the commit.
//  4. It holds the output's replies and effects until the journal has committed every record
//     that the step could have seen.
//
// Nothing is rolled back. If an append fails with an unknown result, or leadership is lost, the
// runtime discards the machine and loads a new one.
//
// Requests are functions that the caller passes to [Call], and each carries a [Ticket] for its
// type of response, so a reply of the wrong type does not compile. Throughout the package, M is
// the type of the machine and E is the type of its effects.
//
// Runtime and Shards are safe for concurrent use. A Machine does not have to be.
package coord

import (
	"time"

	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/batch"
)

// Machine is a deterministic state machine with effects of type E. It starts no
// goroutine, takes no lock, does no I/O and reads no clock.
//
// Its durable state changes only in Apply, so the live machine always equals a replay
// of its journal. Other steps may change soft state, such as sessions and parked
// requests, which is lost on a reload.
type Machine[E any] interface {
	// Apply applies one record, live or on replay. It must copy any of the record's
	// bytes that it keeps. An error stops the machine from serving.
	Apply(record Record) error
	// Loaded is the machine's first step, after the replay of its journal. epoch is the
	// journal's leader epoch, which Kafka calls the coordinator epoch.
	Loaded(now Time, epoch int32) Output[E]
	// Refused reports that the journal rejected the records of the machine's last output.
	// None of them was applied, the output's effects were dropped, and its replies failed
	// with err.
	Refused(now Time, records []Record, err error) Output[E]
	// Deadline returns the monotonic time at which Tick is next due, or zero for never.
	Deadline() time.Time
	// Tick does work that is due. The runtime keeps calling it while Deadline is in the
	// past, so one call may do only as much as fits in one batch.
	Tick(now Time) Output[E]
}

// Operation is one step of a machine that no caller waits for: an event, or the result
// of an effect.
type Operation[M, E any] func(machine M, now Time) Output[E]

// NoEffect is the effect type of a machine that has no effects.
type NoEffect struct{}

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

// Ticket identifies a waiting request whose response has type R. The machine must
// answer each ticket exactly once, in the step that received it or in a later one.
// The zero Ticket means that nobody is waiting.
type Ticket[R any] uint64

// With returns the reply that delivers response to the request.
func (t Ticket[R]) With(response R) Reply { return Reply{ticket: uint64(t), response: response} }

// Fail returns the reply that makes the request's Call return err.
func (t Ticket[R]) Fail(err error) Reply { return Reply{ticket: uint64(t), err: err} }

// Reply is the answer to one request. Only a Ticket can make one.
type Reply struct {
	ticket   uint64
	response any
	err      error
	// Immediate sends the reply without waiting for the commit. It is for plain
	// heartbeats and for monitoring, which must not wait for a disk.
	Immediate bool
}

// Unpack returns the contents of the reply, for tests that run a machine without a Runtime.
func (r Reply) Unpack() (ticket uint64, response any, err error) { return r.ticket, r.response, r.err }

// Client identifies the sender of a request.
type Client struct {
	ClientID string
	// Host is the client's IP address.
	Host string
	// Connection is unique among the client connections of this broker.
	Connection uint64
	// Authorizer is nil unless ACLs are on.
	Authorizer TopicAuthorizer
}

// TopicAuthorizer checks one client's access to topics under one version of the ACLs.
// Implementations must be comparable, and equal values must give the same answers.
type TopicAuthorizer interface {
	// Sees reports whether the client may describe a topic.
	Sees(topic string) bool
}

// Output is the result of one step of a machine.
type Output[E any] struct {
	// Records are appended as one atomic batch, and then applied.
	Records []Record
	Replies []Reply
	// Effects are passed to Config.Perform once the journal has committed this step.
	Effects []E
}

// Reply adds a reply that is held until the commit.
func (o *Output[E]) Reply(reply Reply) { o.Replies = append(o.Replies, reply) }

// ReplyNow adds a reply that does not wait for the commit.
func (o *Output[E]) ReplyNow(reply Reply) {
	reply.Immediate = true
	o.Reply(reply)
}

// Record is one entry of a journal. A nil Value is a tombstone.
type Record struct {
	Key, Value []byte
	// Offset is the record's position in the journal. The journal sets it.
	Offset int64
	// Transaction is nil outside transactions, and the same for every record of
	// one Output.
	Transaction *Transaction
}

// Transaction ties a record to a producer's transaction.
type Transaction struct {
	ProducerID    int64
	ProducerEpoch int16
	// Marker is set on the control record that ends the transaction. That record has no key or
	// value, and is the only record of its Output.
	Marker *Marker
}

// Marker is the commit or abort marker that ends a transaction.
type Marker struct {
	Commit           bool
	CoordinatorEpoch int32
	// Version is the transaction protocol's version. Neither it nor Attempt is stored.
	Version int16
	Attempt batch.MarkerAttempt
}

// Journal is a machine's replicated log, for one leader epoch.
type Journal interface {
	// Replay passes every record up to the log end offset to apply, and returns that offset.
	Replay(apply func(Record) error) (end int64, err error)
	// Append writes records as one batch without waiting for a disk or a peer,
	// sets their offsets and returns the new log end. After an *errcode.Error
	// nothing was written; after any other error the outcome is unknown.
	Append(records []Record, now time.Time) (end int64, err error)
	// Await calls done exactly once: with nil when every record before end is committed, or
	// with an error when the leader epoch ends. It may call done before it returns, and must
	// not hold a lock during the call.
	Await(end int64, done func(error))
}

// CutOffJournal is a Journal whose leader can be replaced without this broker noticing, for
// example during a network partition.
type CutOffJournal interface {
	Journal
	// IsCutOff reports whether another broker may already have become the journal's leader.
	IsCutOff() bool
}
