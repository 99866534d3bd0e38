package httpapi

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/budget"
)

// Every request leases its estimated memory from the broker's budget before its handler runs.
// These constants give the estimate, in addition to the route's MemoryBytes.
const (
	// bodyCopies counts the copies of a body in memory: as received, in the JSON decoder, decoded, and in a Kafka request.
	bodyCopies = 4
	// valueBytes is the most memory that one JSON value takes, decoded and in a Kafka request.
	valueBytes = 256
	// queryCopies is for a query's lists of partitions and offsets.
	queryCopies = 16
	// headerCopies and headerLineBytes are for net/http's map of headers.
	headerCopies, headerLineBytes = 3, 128
	// clientBytes is for an operation's Kafka client.
	clientBytes = 192 << 10

	// memoryWaitTimeout is how long a request waits for memory before it gets 429.
	memoryWaitTimeout = 10 * time.Second
)

var (
	errNoMemory       = Errorf(http.StatusTooManyRequests, "TOO_MANY_REQUESTS", "other requests are using the broker's memory: try again shortly")
	errHeaderNoMemory = errors.New("there is no memory for a request with such large headers")
)

// limits are the bounds that follow from the memory limit.
type limits struct {
	bodyBytes  int64
	jsonValues int64
	// records bounds the memory for the records of a page or a tail.
	records admin.MemoryLimits
	// readingBytes is the lease that a page, or one fetch of a tail, takes from the budget.
	readingBytes int64
}

func limitsOf(settings *config.Settings) limits {
	return limits{
		bodyBytes:  settings.MemoryShare(40),
		jsonValues: min(500_000, settings.MemoryShare(4096)),
		records: admin.MemoryLimits{
			PageBytes: int(min(admin.MaxPageBytes, settings.MemoryShare(64))), RecordBytes: int(min(32<<20, settings.MemoryShare(32))),
		},
		readingBytes: min(32<<20, settings.MemoryShare(16)),
	}
}

// resultSize classifies an operation by the memory that its result needs.
type resultSize int

const (
	// singleResult is a single object, such as a topic or a user.
	singleResult resultSize = iota
	// listResult is all the topics or groups. Its size is not known in advance, so few run at once.
	listResult
	// pageResult is a page of records.
	pageResult
)

func (l limits) bytesFor(size resultSize) int64 {
	return clientBytes + [...]int64{singleResult: 0, listResult: l.readingBytes / 4, pageResult: l.readingBytes}[size]
}

// connectionMemory tracks one connection's leases from the memory budget.
type connectionMemory struct {
	limits
	// account is nil for a connection that was accepted before a broker ran.
	account *budget.Account
	// operation belongs to the goroutine that runs the connection's handlers.
	operation budget.Lease

	// mu guards the rest, since net/http also reads in the background.
	mu          sync.Mutex
	header      budget.Lease
	isInHandler bool
}

// chargeHeaderBytes charges for bytes that are read before a request's handler begins.
func (m *connectionMemory) chargeHeaderBytes(data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	neededBytes := m.header.Bytes() + int64(headerCopies*len(data)+headerLineBytes*bytes.Count(data, []byte("\n")))
	if !m.isInHandler && !m.account.TryTake(&m.header, budget.PartialFrame, neededBytes) {
		return errHeaderNoMemory
	}
	return nil
}

// onStateChange releases the lease for a request's headers when the request ends.
func (m *connectionMemory) onStateChange(state http.ConnState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isInHandler = state != http.StateIdle && state != http.StateNew
	if state != http.StateActive {
		m.header.Release()
	}
}

// take waits until the operation's lease has this size. The budget evicts a lease that makes
// no progress. Only a stalled client should cause that, so the lease starts paused, and runs
// only while the body is read or the reply is written.
func (m *connectionMemory) take(ctx context.Context, bytes int64) error {
	if err := m.account.Take(ctx, &m.operation, budget.Operation, bytes); err != nil {
		return err
	}
	m.operation.Pause()
	return nil
}

// withMemoryLease runs a route's handler once there is memory for it, with its body limited.
func withMemoryLease(handler http.Handler, maxBodyBytes, memoryBytes int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m := &connectionOf(r).connectionMemory
		limit, bodyBytes := min(maxBodyBytes, m.bodyBytes), r.ContentLength
		if bodyBytes > limit {
			if bodyBytes <= maxBodyBytes {
				// The body is over only this broker's memory limit. Drain it, since the client may not read the error before it has sent everything.
				_, _ = io.Copy(io.Discard, r.Body)
			}
			WriteError(w, &http.MaxBytesError{Limit: limit})
			return
		} else if bodyBytes < 0 {
			bodyBytes = limit
		}
		ctx, cancel := context.WithTimeoutCause(r.Context(), memoryWaitTimeout, errNoMemory)
		defer cancel()
		cost := memoryBytes + bodyCopies*bodyBytes + valueBytes*min(bodyBytes/2, m.jsonValues) + queryCopies*int64(len(r.URL.RawQuery))
		if err := m.take(ctx, cost); err != nil {
			WriteError(w, err)
			return
		}
		defer m.operation.Release()
		http.MaxBytesHandler(handler, limit).ServeHTTP(w, r)
	})
}
