//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

const crowdPartitions = 5000

// crowd opens connections, and returns when the broker serves them all.
func (s *subject) crowd(size int) (wires []*wire) {
	s.t.Helper()
	for range size {
		w := s.dial()
		ask[*kmsg.ApiVersionsResponse](w, &kmsg.ApiVersionsRequest{})
		wires = append(wires, w)
	}
	return wires
}

// doOwnWork is a round of a client that is no part of the crowd.
func (w *wire) doOwnWork() {
	w.t.Helper()
	value := []byte("a bystander's")
	if !bytes.Contains(w.fetch(topicName(1), 0, w.produce(topicName(1), 0, value)), value) {
		w.t.Fatal("a record did not come back")
	}
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new(topicName(1))}}}
	w.wantSuccess("metadata", ask[*kmsg.MetadataResponse](w, request).Topics[0].ErrorCode)
}

// eachCrowd runs a test on a broker without a memory limit, and on one with nearly all the connections that its limit allows.
func eachCrowd(t *testing.T, test func(t *testing.T, broker *subject, crowd []*wire)) {
	for _, c := range []struct {
		name        string
		flags       []string
		connections int
		maxMiB      int64
	}{
		{"without a limit", nil, harness.Size(500, 5000), harness.Size[int64](300, 600)},
		{"in 64 MiB", []string{"--memory-limit", "64MiB"}, harness.Size(200, 500), 64},
	} {
		t.Run(c.name, func(t *testing.T) {
			broker := start(t, harness.Properties{"minnow.durability": "os"}, c.flags...)
			broker.dial().addPartitions(crowdPartitions)
			crowd := broker.crowd(c.connections)
			before, cpu := broker.memory("VmRSS"), broker.cpuTime()
			test(t, broker, crowd)
			peak := broker.memory("VmHWM")
			t.Logf("%d connections: %d MiB before, %d at the peak, %v of CPU", len(crowd), before/mebibyte, peak/mebibyte, broker.cpuTime()-cpu)
			if peak > c.maxMiB*mebibyte {
				t.Errorf("the broker took %d MiB", peak/mebibyte)
			}
		})
	}
}

func TestACrowdRefreshesAllMetadataAtOnce(t *testing.T) {
	eachCrowd(t, func(t *testing.T, broker *subject, crowd []*wire) {
		bystander, refresh := broker.dial(), frameOf(&kmsg.MetadataRequest{Version: 12})
		resume := broker.Pause()
		for _, w := range crowd {
			w.send(refresh)
		}
		resume()
		var reading sync.WaitGroup
		var answered atomic.Int64
		for _, w := range crowd {
			reading.Go(func() {
				defer answered.Add(1)
				if size, err := w.skip(); err != nil || size < 20*crowdPartitions {
					t.Errorf("a response of %d bytes: %v", size, err)
				}
			})
		}
		defer reading.Wait()
		rounds := 0
		for ; answered.Load() < int64(len(crowd)); rounds++ {
			bystander.doOwnWork()
		}
		t.Logf("another client made %d rounds meanwhile", rounds)
	})
}

func TestClientsThatNeverReadHoldUpNobody(t *testing.T) {
	eachCrowd(t, func(t *testing.T, broker *subject, crowd []*wire) {
		const smallBatches, repeats = 100, 60
		bystander := broker.dial()
		// Small batches are copied into responses, and a large one is sent from its file.
		copied := fetchRequest(topicName(0), 0, 0, 1)
		for partition := range int32(smallBatches) {
			bystander.produce(topicName(0), partition, make([]byte, 10_000))
			copied.Topics[0].Partitions = append(copied.Topics[0].Partitions, fetchRequest("", partition, 0, mebibyte).Topics[0].Partitions...)
		}
		bystander.produce(topicName(2), 0, make([]byte, 900_000))
		requests := []kmsg.Request{copied, fetchRequest(topicName(2), 0, 0, mebibyte), &kmsg.MetadataRequest{Version: 12}}
		// Each asks for more than its socket can hold. They are a tenth of the crowd, since that is several MB of the kernel's.
		for i, w := range crowd[:len(crowd)/10] {
			frame := frameOf(requests[i%len(requests)])
			w.send(bytes.Repeat(frame, min(repeats, 32<<10/len(frame))))
		}
		for range 20 {
			bystander.doOwnWork()
			if topics := ask[*kmsg.MetadataResponse](bystander, &kmsg.MetadataRequest{Version: 12}).Topics; len(topics) != crowdPartitions/partitionsPerTopic {
				t.Fatalf("the metadata has %d topics", len(topics))
			}
		}
		// The peak is past when the broker has nothing more that it can send.
		var written int64
		harness.Eventually(t, func() error {
			before := written
			if written = broker.bytesWritten(); written != before {
				return fmt.Errorf("the broker has sent %d more bytes", written-before)
			}
			return nil
		})
		bystander.doOwnWork()
	})
}
