//go:build soak

// These tests judge by the clock, so they need a quiet machine.

package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// The node that fails is both the controller and the partition's leader. With MINNOW_TEST_BROKER=kafka, the log has
// Kafka's times.
func TestFailoverTime(t *testing.T) {
	cluster := startWithTopic(t)
	newProducer := func(t *testing.T, endpoint *harness.Endpoint) *kgo.Client {
		const backoff = 50 * time.Millisecond
		return endpoint.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.MetadataMinAge(backoff), kgo.RetryBackoffFn(func(int) time.Duration { return backoff }))
	}
	write := func(t *testing.T, producer *kgo.Client, partition int32) {
		harness.Must(t, producer.ProduceSync(harness.Context(t), &kgo.Record{Topic: topic, Partition: partition}).FirstErr())
	}

	t.Run("kill", func(t *testing.T) {
		producer := newProducer(t, &cluster.Endpoint)
		times := measure(t, 11, func() time.Duration {
			node, partition := leadingController(t, cluster)
			write(t, producer, partition)
			start := time.Now()
			node.Kill()
			write(t, producer, partition)
			defer node.Restart()
			return time.Since(start)
		})
		if median := times[len(times)/2]; median > time.Second && !harness.TestingKafka() {
			t.Errorf("writes resumed after %v at the median, want a second at most", median)
		}
	})

	t.Run("pause", func(t *testing.T) {
		times := measure(t, 5, func() time.Duration {
			node, partition := leadingController(t, cluster)
			start := time.Now()
			defer node.Pause()()
			// A client that is talking to the frozen node would measure its own request timeout.
			awaitReplaced(cluster, node)
			write(t, newProducer(t, &otherNode(cluster, node).Endpoint), partition)
			return time.Since(start)
		})
		if longest := times[len(times)-1]; longest > 5*time.Second && !harness.TestingKafka() {
			t.Errorf("a new leader served after %v, want five seconds at most", longest)
		}
	})
}

// measure returns the results of trials in rising order.
func measure(t *testing.T, trials int, trial func() time.Duration) (times []time.Duration) {
	t.Helper()
	for range trials {
		times = append(times, trial().Round(time.Millisecond))
	}
	slices.Sort(times)
	t.Logf("median %v of %v", times[trials/2], times)
	return times
}

// leadingController heals the cluster, and returns its controller with a partition that it leads.
func leadingController(t *testing.T, cluster *harness.Cluster) (node *harness.Broker, partition int32) {
	t.Helper()
	cluster.AwaitHealthy()
	admin, ctx := cluster.Admin(t), harness.Context(t)
	defer admin.Close()
	harness.Eventually(t, func() error {
		node = cluster.Node(cluster.Quorum().LeaderID)
		if partition = int32(slices.Index(node.Leaders(topic), node.ID)); partition >= 0 {
			return nil
		}
		_, err := admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, nil)
		return fmt.Errorf("the controller leads no partition (election: %w)", err)
	})
	return node, partition
}

// Producers and a consumer take all the processor time that there is, and no leadership may move.
func TestFullLoadCausesNoFailover(t *testing.T) {
	cluster := harness.StartCluster(t, 3, harness.Properties{"log.retention.check.interval.ms": "2000"})
	cluster.CreateTopic(t, topic, partitions, harness.Properties{
		"min.insync.replicas": "2", "segment.bytes": "32000000", "retention.bytes": "64000000",
	})
	cluster.AwaitHealthy()
	before := epochs(t, cluster)

	ctx, cancel := context.WithTimeout(t.Context(), duration(t))
	defer cancel()
	value := make([]byte, 200)
	_, _ = rand.Read(value) // It never fails.
	var (
		load         sync.WaitGroup
		acknowledged atomic.Int64
	)
	for range 4 {
		producer := cluster.Client(t, kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
		load.Go(func() {
			for ctx.Err() == nil {
				producer.Produce(t.Context(), kgo.SliceRecord(value), func(_ *kgo.Record, err error) {
					if err != nil && ctx.Err() == nil {
						t.Errorf("producing: %v", err)
						cancel()
					}
					acknowledged.Add(1)
				})
			}
		})
	}
	for consumer := cluster.Client(t, kgo.ConsumeTopics(topic)); ctx.Err() == nil; {
		consumer.PollFetches(ctx)
	}
	load.Wait()

	t.Logf("%d records of %d bytes in %v", acknowledged.Load(), len(value), duration(t))
	if after := epochs(t, cluster); !maps.Equal(before, after) {
		t.Errorf("the leader epochs went from %v to %v", before, after)
	}
}

// epochs returns the leader epoch of the quorum and of each partition.
func epochs(t *testing.T, cluster *harness.Cluster) map[string]int32 {
	t.Helper()
	found := map[string]int32{"quorum": cluster.Quorum().LeaderEpoch}
	metadata, err := cluster.Nodes[0].Metadata()
	harness.Must(t, err)
	for _, topic := range metadata.Topics {
		for _, partition := range topic.Partitions {
			found[fmt.Sprint(*topic.Topic, "-", partition.Partition)] = partition.LeaderEpoch
		}
	}
	return found
}
