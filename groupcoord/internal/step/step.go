// Package step holds what the group machine shares with its protocols: the
// step in progress, and the heap of their deadlines.
//
// Nothing here is safe for concurrent use. The runtime takes one step at a time.
package step

import "github.com/minnow/minnow/internal/coord"

// Step is one step of the machine: its time, and the output gathered so far.
type Step struct {
	Now coord.Time
	coord.Output
}

// Event is an effect that asks for a line in the broker's log.
type Event struct {
	Message string
	// Attributes alternate between keys and values, as slog takes them.
	Attributes []any
}

// Log adds an Event to the output.
func (s *Step) Log(message string, attributes ...any) {
	s.Effects = append(s.Effects, Event{Message: message, Attributes: attributes})
}

// Write adds a record to the output. A nil value makes it a tombstone.
func (s *Step) Write(key, value []byte) {
	s.Records = append(s.Records, coord.Record{Key: key, Value: value})
}
