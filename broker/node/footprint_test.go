package node_test

import (
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // The first only sets aside what pools hold.
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestAUsedPartitionIdlesInUnder2KB(t *testing.T) {
	const partitions = 500
	b := nodetest.Start(t, "minnow.ephemeral", "true")
	w := b.Dial()
	use := func(topic string) int64 {
		nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, partitions, topic)).Topics[0].ErrorCode, errcode.None)
		for partition := range int32(partitions) {
			nodetest.WantCode(t, w.Produce(topic, partition, nodetest.BatchOf(batch.Plain(), "a")).ErrorCode, errcode.None)
		}
		w.Fetch(nodetest.FetchRequest(topic, make([]int64, partitions)...))
		// A partition is idle when a checkpoint finds it as the last one left it.
		b.Checkpoint(t.Context())
		b.Checkpoint(t.Context())
		return liveBytes()
	}
	first := use("first") // It pays for what is made once.
	each := (use("second") - first) / partitions
	t.Logf("a partition holds %d bytes", each)
	if each >= 2<<10 {
		t.Error("that is too much")
	}
}
