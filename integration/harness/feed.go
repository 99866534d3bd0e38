package harness

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	feedInterval       = 25 * time.Millisecond
	feedRecordsPerTick = 6
)

// Feed is an idempotent producer that keeps a modest flow of records going, so that a fault always meets work in progress.
type Feed struct {
	Client *kgo.Client

	t            T
	acknowledged atomic.Int64
	stopping     atomic.Bool
	running      sync.WaitGroup
	err          error
}

// StartFeed produces record(0), record(1) and so on until Stop, each to the partition that it names. It calls record on
// another goroutine.
func (e *Endpoint) StartFeed(t T, record func(number int) *kgo.Record) *Feed {
	t.Helper()
	f := &Feed{t: t}
	t.Cleanup(f.running.Wait) // This runs after the client is closed, which ends the loop.
	f.Client = e.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.StopProducerOnDataLossDetected())
	f.running.Go(func() {
		for ticks := time.Tick(feedInterval); !f.stopping.Load(); <-ticks {
			records := make([]*kgo.Record, feedRecordsPerTick)
			for i := range records {
				records[i] = record(f.Count() + i)
			}
			f.err = f.Client.ProduceSync(context.Background(), records...).FirstErr()
			if f.err != nil {
				t.Logf("the feed has failed: %v", f.err)
				return
			}
			f.acknowledged.Add(feedRecordsPerTick)
		}
	})
	return f
}

// Count returns how many records have been acknowledged.
func (f *Feed) Count() int { return int(f.acknowledged.Load()) }

// AwaitProgress waits until records that were sent after the call have been acknowledged.
func (f *Feed) AwaitProgress() {
	f.t.Helper()
	goal := f.Count() + 2*feedRecordsPerTick
	Eventually(f.t, func() error {
		if f.Count() < goal {
			return fmt.Errorf("the feed is stuck at record %d", f.Count())
		}
		return nil
	})
}

// Stop ends the flow, demands that every record was acknowledged, and returns their number.
func (f *Feed) Stop() int {
	f.t.Helper()
	f.stopping.Store(true)
	f.running.Wait()
	Must(f.t, f.err)
	return f.Count()
}
