package node

import (
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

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
	b := startBroker(t, "minnow.ephemeral", "true")
	w := b.dial()
	use := func(topic string) int64 {
		wantCode(t, ask[*kmsg.CreateTopicsResponse](w, topicCreation(7, partitions, topic)).Topics[0].ErrorCode, errcode.None)
		for partition := range int32(partitions) {
			wantCode(t, w.produce(topic, partition, batchOf(batch.Plain(), "a")).ErrorCode, errcode.None)
		}
		w.fetch(fetchRequest(topic, make([]int64, partitions)...))
		// A partition is idle when a checkpoint finds it as the last one left it.
		b.checkpoint(t.Context())
		b.checkpoint(t.Context())
		return liveBytes()
	}
	first := use("first") // It pays for what is made once.
	each := (use("second") - first) / partitions
	t.Logf("a partition holds %d bytes", each)
	if each >= 2<<10 {
		t.Error("that is too much")
	}
}
