// Package monitor keeps what one node has seen: counters for the metrics, its
// open connections, and the latest sightings from which the doctor reasons. It
// judges nothing, and imports only the standard library.
//
// Everything is bounded. Each kind of sighting has a table of fixed size, which
// forgets its oldest entry for a new one, and a text that a client chose is cut to
// 255 bytes. Nothing runs in the background: age is worked out when somebody asks.
//
// All types are safe for concurrent use. A produce or a fetch touches only atomics
// and its own connection's lock, and allocates only on a connection's first use of
// a topic. A Connection's lock is never held together with the Recorder's.
package monitor

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxTableEntries is the size of each table.
	maxTableEntries = 1024
	// maxTextBytes has room for any topic's name.
	maxTextBytes = 255
)

// Uptime is a time on one broker's monotonic clock, counted from its start. Zero
// means never.
type Uptime = time.Duration

// Recorder is what one node has seen.
type Recorder struct {
	// Traffic is that of all topics, deleted ones too.
	Traffic Traffic
	// Requests counts those of applications, and Errors those of them that had an error code.
	Requests, Errors atomic.Int64
	// ReplicationBytesOut counts the batches sent to followers.
	ReplicationBytesOut atomic.Int64
	// Syncs times the syncs of partitions, and MetadataSyncs those of the Raft log.
	Syncs, MetadataSyncs Histogram
	// Accepted counts connections, FailedLogins those that ended in TLS or SASL, and
	// Denials the refusals of the authorizer.
	Accepted, FailedLogins, Denials atomic.Int64

	started time.Time
	// apis is indexed by key, and has nil for those that nobody has used.
	apis [maxAPIs]atomic.Pointer[API]

	mu          sync.Mutex
	connections map[*Connection]struct{}
	// pastUses has those of closed connections.
	pastUses    table[pastUseKey, TopicUse]
	lookups     table[lookupKey, Lookups]
	arrivals    table[Arrival, Arrival]
	seeks       table[seekKey, EndOffsetLookup]
	starts      table[startKey, MissingOffsets]
	creations   table[string, AutoCreatedTopic]
	denials     table[Denied, Denial]
	logins      table[Login, LoginFailure]
	unsupported table[unsupportedKey, UnsupportedRequest]
	admissions  table[Login, Uptime]
}

// NewRecorder returns a Recorder that has seen nothing.
func NewRecorder() *Recorder {
	return &Recorder{started: time.Now(), connections: make(map[*Connection]struct{})}
}

// Now returns the present Moment.
func (r *Recorder) Now() Uptime { return max(time.Since(r.started), 1) }

// Time returns a Moment as a time of day. It follows the wall clock if that is set.
func (r *Recorder) Time(at Uptime) time.Time {
	if at == 0 {
		return time.Time{}
	}
	// Whole seconds keep the time of one event the same from one report to the next.
	now := time.Now()
	step := now.Round(0).Sub(r.started.Round(0)) - now.Sub(r.started)
	return r.started.Round(0).Add(at + step.Round(time.Second))
}

// StartedAt returns when the counters were zero.
func (r *Recorder) StartedAt() time.Time { return r.started }

// Truncate returns as much of a client's text as is remembered, in memory of its own.
// Bytes that are not UTF-8 become a question mark.
func Truncate(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?"))
}
