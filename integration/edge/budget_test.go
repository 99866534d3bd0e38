//go:build linux

package edge

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// diskUsage returns what du would, or the files' sizes where those are greater.
func diskUsage(root string) (total int64) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				total += max(info.Size(), 512*info.Sys().(*syscall.Stat_t).Blocks)
			}
		}
		return nil
	})
	return total
}

func TestTenTimesTheBudgetFitsADroppableTopic(t *testing.T) {
	const producers, partitions, recordBytes = 8, 20, 1000
	budget := harness.Size[int64](24, 64) * mebibyte
	broker := startEdge(t, nil, "--disk-budget", fmt.Sprint(budget))
	broker.CreateTopic(t, "readings", partitions, harness.Properties{"minnow.drop": "oldest"})

	var producing sync.WaitGroup
	value := noise(recordBytes)
	for range producers {
		// Without retries, a single refusal fails the test.
		client := broker.Client(t, kgo.DefaultProduceTopic("readings"), kgo.DisableIdempotentWrite(), kgo.RecordRetries(0),
			kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(4000))
		report := sync.OnceFunc(func() { t.Error("a write was refused") })
		producing.Go(func() {
			for range 10 * budget / recordBytes / producers {
				client.Produce(t.Context(), &kgo.Record{Value: value}, func(_ *kgo.Record, err error) {
					if err != nil {
						report()
					}
				})
			}
			if err := client.Flush(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	done := make(chan struct{})
	go func() { producing.Wait(); close(done) }()

	// A walk is not atomic, so the broker stands still for each.
	var peak int64
	for look, isDone := time.Tick(10*time.Millisecond), false; !isDone; {
		select {
		case <-done:
			isDone = true
		case <-look:
		}
		resume := broker.Pause()
		peak = max(peak, diskUsage(broker.DataDir))
		resume()
	}
	t.Logf("the directory peaked at %.1f MiB of %d", float64(peak)/mebibyte, budget/mebibyte)
	if peak > budget || peak < budget/2 {
		t.Errorf("the directory peaked at %d bytes, with a budget of %d", peak, budget)
	}
	ends, err := broker.Admin(t).ListEndOffsets(harness.Context(t), "readings")
	harness.Must(t, err)
	var written int64
	for _, end := range ends["readings"] {
		written += end.Offset
	}
	if want := 10 * budget / recordBytes / producers * producers; written != want {
		t.Errorf("%d records were written of %d", written, want)
	}
}
