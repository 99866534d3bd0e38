//go:build linux && soak

package edge

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
	"github.com/minnow/minnow/protocol/batch"
)

// broker/node has the same test on fake time, and measures the heap.
func TestASurvivorsMemoryIsFlatWhileClientsRetryForFiveMinutes(t *testing.T) {
	cluster := harness.StartMinnowCluster(t, 3, harness.Properties{"minnow.memory.limit": "64MiB", "offsets.commit.timeout.ms": "100", "default.replication.factor": "3"})
	cluster.CreateTopic(t, "t", 3, nil)
	g := &target{t: t, Broker: cluster.Node(1)}
	g.bystander = g.Client(t)
	g.ask(&kmsg.OffsetFetchRequest{Group: "g"})
	cluster.AwaitHealthy()
	cluster.Node(2).Kill()
	cluster.Node(3).Kill()

	var clients sync.WaitGroup
	began := time.Now()
	for index := range int32(30) {
		produce := produceTo("t", batchOf(batch.Uncompressed, 1, batch.Record{}))
		produce.TimeoutMillis, produce.Topics[0].Partitions[0].Partition = 20, index%3
		group := fmt.Sprint("g", index)
		requests := []kmsg.Request{
			produce, &kmsg.OffsetFetchRequest{Version: 5, Group: group},
			&kmsg.OffsetCommitRequest{Version: 5, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
				{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
			}},
			&kmsg.CreateTopicsRequest{TimeoutMillis: 20, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: group, NumPartitions: 1, ReplicationFactor: 1}}},
		}
		clients.Go(func() {
			for turn := 0; time.Since(began) < 5*time.Minute; turn++ {
				_, _ = g.exchange(frameOf(requests[turn%len(requests)]), false) // Each fails, in one way or another.
				<-time.After(20 * time.Millisecond)
			}
		})
	}
	var samples []int64
	for range 5 {
		<-time.After(time.Minute)
		samples = append(samples, procField(t, g.Broker, "status", "RssAnon"))
	}
	clients.Wait()
	if t.Logf("anonymous RSS in KiB after each minute: %v", samples); samples[4] > samples[0]+2048 {
		t.Error("it grew by more than 2 MiB")
	}
}
