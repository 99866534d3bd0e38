// Package step holds what the group coordinator's machine shares with the three group
// protocols: the step in progress and the timers.
//
// Nothing here is safe for concurrent use. The runtime runs one step at a time.
package step

import (
	"iter"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
)

// Step is one step of the machine: its time, and the output gathered so far.
type Step struct {
	Now coord.Time
	// Connection identifies the connection that the step's request came on, or is zero.
	Connection uint64
	Output
	// Events holds the lines passed to Log.
	Events []Event
	// FollowUps holds the functions passed to Then.
	FollowUps []func()
}

// Output is the result of a step. Its only effect is a list of events to log.
type Output = coord.Output[[]Event]

// Event is a line in the broker's log.
type Event struct {
	Message string
	// Attributes alternate between keys and values, as slog takes them.
	Attributes []any
}

// Log adds a line to be logged once the step is committed.
func (s *Step) Log(message string, attributes ...any) {
	s.Events = append(s.Events, Event{Message: message, Attributes: attributes})
}

// Write adds a record to the output. A nil value makes it a tombstone.
func (s *Step) Write(key, value []byte) {
	s.Records = append(s.Records, coord.Record{Key: key, Value: value})
}

// Then defers a change of soft state, such as a timer, until the step's records have been
// applied. followUp does not run if the journal rejects the records, and it cannot add output.
func (s *Step) Then(followUp func()) { s.FollowUps = append(s.FollowUps, followUp) }

// Discard drops the step's output, events and follow-ups.
func (s *Step) Discard() { *s = Step{Now: s.Now, Connection: s.Connection} }

// IsWithin reports whether less than interval has passed on the data clock since sinceMillis.
// It is false if sinceMillis is zero or in the future.
func (s *Step) IsWithin(sinceMillis int64, interval time.Duration) bool {
	elapsed := s.Now.Data.UnixMilli() - sinceMillis
	return sinceMillis != 0 && elapsed >= 0 && elapsed < interval.Milliseconds()
}

// Commit is what a group needs to validate an offset commit.
type Commit struct {
	MemberID   string
	InstanceID *string
	// Epoch is the member's generation or epoch, and negative if there is no member.
	Epoch         int32
	Transactional bool
	// SupportsEpochs means that the request's version supports member epochs and their error codes
	// (KIP-848).
	SupportsEpochs bool
	// Partitions yields the topic id and the index of each partition.
	Partitions iter.Seq2[protocol.TopicID, int32]
}
