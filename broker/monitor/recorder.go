// Package monitor records what happens on one node: counters for the metrics, the open connections,
// and recent client activity, from which package doctor derives its findings. It only records, and
// draws no conclusions.
//
// All memory is bounded. Each kind of activity has a table of fixed size that evicts its least
// recently used entry, and any text that a client chose is cut to 255 bytes. Nothing runs in the
// background, so ages are computed when the tables are read.
//
// All types are safe for concurrent use. A produce or a fetch touches only atomics and the lock of
// its own connection, and allocates only when a connection first uses a topic. A Connection's lock
// and the Recorder's lock are never held together.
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
	// maxTextBytes is enough for the longest topic name.
	maxTextBytes = 255
)

// Uptime is a point in time, measured on the broker's monotonic clock since its start. Zero means
// "never".
type Uptime = time.Duration

// Recorder holds the counters and the client activity of one node.
type Recorder struct {
	// Traffic is the total over all topics, including deleted ones.
	Traffic Traffic
	// Requests counts the requests of applications, and Errors the ones whose response had an error
	// code.
	Requests, Errors atomic.Int64
	// ReplicationBytesOut counts the batches sent to followers.
	ReplicationBytesOut atomic.Int64
	// Syncs times the syncs of partitions, and MetadataSyncs those of the Raft log.
	Syncs, MetadataSyncs Histogram
	// Accepted counts accepted connections, FailedLogins the connections that failed in TLS or
	// SASL, and Denials the operations that the authorizer refused.
	Accepted, FailedLogins, Denials atomic.Int64

	started time.Time
	// apis is indexed by API key. An entry is nil until the API is first used.
	apis [maxAPIs]atomic.Pointer[API]

	mu          sync.Mutex
	connections map[*Connection]struct{}
	// pastUses keeps the topic uses of connections that have closed.
	pastUses         lru[pastUseKey, TopicUse]
	lookups          lru[lookupKey, Lookups]
	arrivals         lru[Arrival, Arrival]
	endOffsetLookups lru[endOffsetLookupKey, EndOffsetLookup]
	missingOffsets   lru[missingOffsetsKey, MissingOffsets]
	autoCreated      lru[string, AutoCreatedTopic]
	denials          lru[DeniedOperation, Denial]
	loginFailures    lru[Login, LoginFailure]
	unsupported      lru[unsupportedKey, UnsupportedRequest]
	lastLogins       lru[Login, Uptime]
}

// NewRecorder returns an empty Recorder.
func NewRecorder() *Recorder {
	return &Recorder{started: time.Now(), connections: make(map[*Connection]struct{})}
}

// Now returns the current Uptime, which is never zero.
func (r *Recorder) Now() Uptime { return max(time.Since(r.started), 1) }

// Time converts an Uptime to wall-clock time. If the wall clock has been stepped since the start,
// the result moves with it.
func (r *Recorder) Time(at Uptime) time.Time {
	if at == 0 {
		return time.Time{}
	}
	// The step is rounded to seconds, so that an event has the same time in every report.
	now := time.Now()
	step := now.Round(0).Sub(r.started.Round(0)) - now.Sub(r.started)
	return r.started.Round(0).Add(at + step.Round(time.Second))
}

// StartedAt returns when the counters were zero.
func (r *Recorder) StartedAt() time.Time { return r.started }

// Truncate returns a copy of a client's text that is at most maxTextBytes long. Invalid UTF-8 is
// replaced by a question mark.
func Truncate(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?"))
}
