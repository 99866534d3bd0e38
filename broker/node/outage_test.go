//go:build synctests

package node_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
)

func liveObjects() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // Pools keep what they have through one collection.
	runtime.ReadMemStats(&stats)
	return stats.HeapObjects
}

// The producers are idempotent, so that their retries add nothing to the simulated disk, which is in memory too.
func TestASurvivorsMemoryIsFlatWhileClientsRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The simulated network keeps a timer for each read until its deadline, so that is short.
		s := nodetest.NewSimulatedCluster(t, "offsets.commit.timeout.ms", "100", "connections.max.idle.ms", "20000")
		s.Start(1, 2, 3)
		defer s.Stop(1)
		s.CreateTopic("t", []int32{1, 2, 3})
		w := s.AwaitState(1, 1, 2, 3)
		var groups []string
		for index := 0; len(groups) < 3; index++ {
			name := fmt.Sprint("g", index)
			if found := nodetest.Ask[*kmsg.FindCoordinatorResponse](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: name}); found.NodeID == 1 && found.ErrorCode == 0 {
				groups = append(groups, name)
			}
		}
		<-time.After(5 * time.Second) // The coordinators load.
		_, _ = s.Nodes[2].Kill(), s.Nodes[3].Kill()

		var clients sync.WaitGroup
		began := time.Now()
		for index, group := range groups {
			produce := nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Header{ProducerID: int64(index)}, "a"))
			produce.TimeoutMillis = 100
			for _, request := range []kmsg.Request{
				produce, &kmsg.OffsetFetchRequest{Version: 5, Group: group},
				&kmsg.OffsetCommitRequest{Version: 5, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
					{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
				}},
				&kmsg.CreateTopicsRequest{TimeoutMillis: 100, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: group, NumPartitions: 1, ReplicationFactor: 1}}},
			} {
				client := s.Dial(1)
				clients.Go(func() {
					for time.Since(began) < 5*time.Minute {
						nodetest.Ask[kmsg.Response](client, request)
						<-time.After(100 * time.Millisecond)
					}
				})
			}
		}
		<-time.After(time.Minute)
		early := liveObjects()
		<-time.After(4*time.Minute - time.Second)
		late := liveObjects()
		// Each kind of request was sent 3,600 times in between.
		if clients.Wait(); late > early+1000 {
			t.Errorf("the heap grew from %d objects to %d", early, late)
		}
	})
}
