//go:build linux

package edge

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// total adds up one end of a topic's partitions.
func total(t *testing.T, broker *harness.Broker, topic string) (sum int64) {
	ends, _ := broker.Admin(t).ListEndOffsets(t.Context(), topic)
	for _, end := range ends[topic] {
		sum += max(end.Offset, 0)
	}
	return sum
}

func TestFiftyClientsCompactionAndAnUplinkFitIn64MiB(t *testing.T) {
	const producers, consumers, limit = 30, 20, 64 * mebibyte
	recordsEach := harness.Size(10_000, 100_000)
	upstream := harness.StartMinnow(t, harness.SingleNode(t), "--durability", "os")
	resume := upstream.Pause()
	broker := startEdge(t, harness.Properties{
		"minnow.uplink.bootstrap.servers": upstream.Address, "minnow.uplink.topics": "readings",
		"log.cleaner.backoff.ms": "200", "log.initial.task.delay.ms": "0",
	}, "--memory-limit", "64MiB", "--http", harness.FreeAddress(t))
	broker.CreateTopic(t, "readings", 90, nil)
	broker.CreateTopic(t, "state", 10, harness.Properties{"cleanup.policy": "compact", "segment.bytes": "1048576", "min.cleanable.dirty.ratio": "0.1"})

	ctx, stop := context.WithTimeout(t.Context(), harness.Size(harness.WaitTimeout, 5*harness.WaitTimeout))
	defer stop()
	var producing, consuming sync.WaitGroup
	var consumed atomic.Int64
	for i := range consumers {
		client := broker.Client(t, kgo.ConsumeTopics("readings", "state"), kgo.ConsumerGroup(fmt.Sprint("readers-", i%4)))
		consuming.Go(func() {
			for ctx.Err() == nil {
				consumed.Add(int64(client.PollFetches(ctx).NumRecords()))
			}
		})
	}
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	value := append(noise(300), make([]byte, 200)...)
	// The uplink gets its link once there is a backlog.
	reconnect := sync.OnceFunc(resume)
	for i := range producers {
		client := broker.Client(t, kgo.ProducerBatchCompression(codecs[i%len(codecs)]), kgo.DefaultProduceTopic([]string{"readings", "readings", "state"}[i%3]))
		producing.Go(func() {
			for number := range recordsEach {
				if number == recordsEach/2 {
					reconnect()
				}
				client.Produce(ctx, &kgo.Record{Key: fmt.Append(nil, rand.IntN(200_000)), Value: value[rand.IntN(100):]}, nil)
			}
			if err := client.Flush(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	producing.Wait()
	readings := total(t, broker, "readings")
	if want := int64(recordsEach * producers * 2 / 3); readings != want {
		t.Fatalf("%d of %d readings were stored", readings, want)
	}
	broker.Await(func() error {
		if forwarded := total(t, upstream, "readings"); forwarded < readings || consumed.Load() < readings {
			return fmt.Errorf("of %d readings, %d are upstream and %d consumed", readings, forwarded, consumed.Load())
		}
		if compacted, _ := filepath.Glob(filepath.Join(broker.DataDir, "partitions", "*", "*.*.log")); len(compacted) == 0 {
			return errors.New("nothing has been compacted")
		}
		return nil
	})
	stop()
	consuming.Wait()

	peak := procField(t, broker, "status", "VmHWM") << 10
	t.Logf("peak RSS %.1f MiB, of which %.1f MiB is the binary", float64(peak)/mebibyte, float64(procField(t, broker, "status", "RssFile"))/1024)
	if peak >= limit {
		t.Errorf("RSS peaked at %d bytes", peak)
	}
}
