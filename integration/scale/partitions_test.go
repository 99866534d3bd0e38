//go:build linux

package scale

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

func TestAHundredThousandPartitions(t *testing.T) {
	const partitions, maxIdleBytes = 100_000, 2000
	const topics = partitions / partitionsPerTopic
	used := harness.Size(20, topics)
	broker := start(t, nil)
	empty := broker.memory("RssAnon")
	measure := func(what string, since time.Time) {
		each := (broker.memory("RssAnon") - empty) / partitions
		t.Logf("%s: %v, %v of CPU, %d bytes a partition", what, time.Since(since).Round(time.Millisecond), broker.cpuTime().Round(time.Millisecond), each)
		if each >= maxIdleBytes {
			t.Errorf("a partition takes %d bytes", each)
		}
	}
	place := func(number int) (topic string, partition int32, value []byte) {
		topic = topicName(topics - 1 - number)
		return topic, int32(number % partitionsPerTopic), fmt.Append(nil, "for ", topic)
	}

	w, began := broker.dial(), time.Now()
	w.addPartitions(partitions)
	measure("created", began)
	if rest := harness.Size(0, 3*time.Minute); rest > 0 { // Long enough for the periodic tasks to leave their garbage.
		began, cpu := time.Now(), broker.cpuTime()
		<-time.After(rest)
		measure(fmt.Sprintf("idle at %.3f%% of a core", 100*(broker.cpuTime()-cpu).Seconds()/rest.Seconds()), began)
	}
	for number := range used {
		w.produce(place(number))
	}

	began = time.Now()
	broker.Restart()
	measure("restarted after kill -9", began)
	w = broker.dial()
	for number := range used {
		topic, partition, value := place(number)
		if !bytes.Contains(w.fetch(topic, partition, 0), value) || w.produce(topic, partition, value) != 1 {
			t.Fatalf("%s-%d has lost its record", topic, partition)
		}
	}
	led := 0
	for _, topic := range ask[*kmsg.MetadataResponse](w, &kmsg.MetadataRequest{Version: 12}).Topics {
		for _, partition := range topic.Partitions {
			if partition.Leader == broker.ID {
				led++
			}
		}
	}
	if led != partitions {
		t.Errorf("%d partitions have a leader", led)
	}
}
