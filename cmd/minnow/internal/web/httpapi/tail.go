package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/platform/backoff"
)

const (
	// heartbeatInterval keeps a proxy from closing an idle tail.
	heartbeatInterval = 15 * time.Second
	// pollInterval is the least time between two polls of an idle topic.
	pollInterval = 100 * time.Millisecond
)

// tailEvent is one line of a tail. It has at most one field. A line with none comes
// first, once the start offsets are known, and then every 15 seconds.
type tailEvent struct {
	Record *admin.Record `json:"record,omitempty"`
	// Skipped counts the records that were left out here to keep within maxRate.
	Skipped int `json:"skipped,omitempty"`
	// Error is in the last line of a tail that did not reach its limit.
	Error *problem `json:"error,omitempty"`
}

// tail writes a topic's records as they arrive. It holds one fetch at a time, so a
// slow reader falls behind and costs no more memory.
type tail struct {
	*apiCall
	rate    rateLimiter
	decoder *admin.Decoder
	// lastWrite is when the last line was sent.
	lastWrite time.Time
}

func tailRecords(c *apiCall) (any, error) {
	selection, limit := selectionOf(c), int64(c.count("limit"))
	selection.From = cmp.Or(selection.From, admin.Latest)
	t := &tail{apiCall: c, decoder: selection.Decoder, rate: rateLimiter{maxRate: c.count("maxRate"), maxWaitingBytes: connectionOf(c.request).records.PageBytes}}
	if c.parameterErr != nil {
		return nil, c.parameterErr
	}
	ctx, stop := context.WithCancelCause(c.ctx)
	defer stop(nil)
	go func() {
		select {
		case <-c.requester.Node.Done():
			stop(errShuttingDown) // The client reconnects, and then reaches the restarted node.
		case <-ctx.Done():
		}
	}()
	poller, err := c.admin.NewPoller(ctx, selection, limit)
	if err == nil {
		err = t.send(nil)
	}
	for err == nil && (!poller.IsDone() || len(t.rate.waiting) > 0) {
		err = t.step(ctx, poller)
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
		if t.hasReplied {
			_ = t.write(tailEvent{Error: new(problemOf(err))}) // This fails if the client has gone.
		}
	}
	return nil, err
}

// step sends one fetch's records or a heartbeat, or else waits a little.
func (t *tail) step(ctx context.Context, poller *admin.Poller) error {
	began := time.Now()
	if began.Sub(t.lastWrite) >= heartbeatInterval || len(t.rate.waiting) > 0 && began.Sub(t.rate.second) >= time.Second {
		return t.send(nil)
	}
	hasRecords, err := poller.Poll(ctx)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	if !hasRecords || poller.IsDone() {
		return backoff.Sleep(ctx, max(pollInterval, 4*time.Since(began))) // A topic with many partitions is polled less often.
	}
	m := &connectionOf(t.request).connectionMemory
	if err := m.take(ctx, m.readingBytes); err != nil {
		return err
	}
	defer m.operation.Release()
	return poller.Read(ctx, t.send)
}

// send writes the records that the rate allows, or a heartbeat if there is nothing else to write.
func (t *tail) send(records []*kgo.Record) error {
	if !t.requester.isStillValid() {
		return errSessionEnded
	}
	if !t.hasReplied {
		t.hasReplied = true
		t.writer.Header().Set("Content-Type", "application/x-ndjson")
		t.writer.Header().Set("X-Accel-Buffering", "no") // Without this header, nginx would buffer the lines.
	}
	t.lastWrite = time.Now()
	allowed, skipped := t.rate.admit(records, t.lastWrite)
	if skipped > 0 || len(allowed) == 0 {
		if err := t.write(tailEvent{Skipped: skipped}); err != nil {
			return err
		}
	}
	w := newRecordWriter(t.writer)
	for _, record := range allowed {
		t.decoder.AddDecoded(&record) // Only one record's decoded text is in memory at a time.
		w.printf(`{"record":`)
		w.record(&record)
		w.printf("}\n")
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return http.NewResponseController(t.writer).Flush()
}

func (t *tail) write(event tailEvent) error { return json.NewEncoder(t.writer).Encode(event) }
