package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/admin"
)

// heartbeatInterval keeps a proxy from taking a quiet tail for a dead one.
const heartbeatInterval = 15 * time.Second

// tailEvent is one line of a tail. It has at most one field. A line with none comes
// first, once the place to begin at is fixed, and then every 15 seconds.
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
	*call
	// maxRate is in records a second, or 0. sent counts those of the second that began at second.
	maxRate, sent int
	second        time.Time
}

func tailRecords(c *call) (any, error) {
	stream := admin.Stream{Selection: selectionOf(c), Follow: true, Limit: int64(c.count("limit"))}
	stream.From = cmp.Or(stream.From, admin.Latest)
	t := &tail{call: c, maxRate: c.count("maxRate")}
	if c.mistake != nil {
		return nil, c.mistake
	}
	err := t.follow(stream)
	if err != nil && t.hasReplied {
		_ = t.write(tailEvent{Error: new(problemOf(err))}) // The reader may be why.
	}
	return nil, err
}

// follow consumes on a goroutine of its own, so that heartbeats pass while it waits.
func (t *tail) follow(stream admin.Stream) error {
	ctx, stop := context.WithCancelCause(t.ctx)
	defer stop(nil)
	fetches := make(chan []*kgo.Record)
	stream.Started = func() { fetches <- nil }
	var failure error
	go func() {
		defer close(fetches)
		_, failure = t.admin.Consume(ctx, stream, func(records []*kgo.Record) error {
			fetches <- records
			return nil
		})
	}()

	heartbeats := time.NewTicker(heartbeatInterval)
	defer heartbeats.Stop()
	for stopped := t.caller.Node.Done(); ; {
		var records []*kgo.Record
		select {
		case <-heartbeats.C:
			if !t.hasReplied {
				continue
			}
		case <-stopped:
			// Its successor is another node, which a new request will find.
			stopped = nil
			stop(errShuttingDown)
		case fetched, isOpen := <-fetches:
			if records = fetched; !isOpen {
				return cmp.Or(context.Cause(ctx), failure)
			}
		}
		if ctx.Err() != nil {
			continue
		}
		if err := t.send(records); err != nil {
			stop(err)
		}
	}
}

// send writes the newest records that the rate allows, or a heartbeat for none.
func (t *tail) send(records []*kgo.Record) error {
	if !t.caller.isStillKnown() {
		return errSessionEnded
	}
	if !t.hasReplied {
		t.hasReplied = true
		t.writer.Header().Set("Content-Type", "application/x-ndjson")
		t.writer.Header().Set("X-Accel-Buffering", "no") // Or nginx would hold the lines back.
	}
	skipped := len(records) - t.allowance(len(records), time.Now())
	if skipped > 0 || len(records) == 0 {
		if err := t.write(tailEvent{Skipped: skipped}); err != nil {
			return err
		}
	}
	for _, record := range records[skipped:] {
		if err := t.write(tailEvent{Record: new(admin.RecordOf(record))}); err != nil {
			return err
		}
	}
	return http.NewResponseController(t.writer).Flush()
}

func (t *tail) allowance(wanted int, now time.Time) int {
	if t.maxRate == 0 {
		return wanted
	}
	if now.Sub(t.second) >= time.Second {
		t.second, t.sent = now, 0
	}
	allowed := min(wanted, t.maxRate-t.sent)
	t.sent += allowed
	return allowed
}

func (t *tail) write(event tailEvent) error { return json.NewEncoder(t.writer).Encode(event) }
