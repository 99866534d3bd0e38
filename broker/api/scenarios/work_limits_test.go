package scenarios

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestProduceDecompressesWithinABudgetAndTheRestIsRetried(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t").Dial()
	header := batch.Plain()
	header.Codec = batch.Zstd
	const batchMiB, admitted = 8, 512 / 8
	dense := nodetest.BatchOf(header, slices.Repeat([]string{strings.Repeat("\x00", 1<<20)}, batchMiB)...)
	request := nodetest.ProduceRequest("t", 0, dense)
	request.Topics[0].Partitions = append(slices.Repeat(request.Topics[0].Partitions, admitted+2),
		kmsg.ProduceRequestTopicPartition{Records: nodetest.BatchOf(batch.Plain(), "uncompressed")})
	results := nodetest.Ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions
	for i, result := range results {
		if i < admitted || i == len(results)-1 {
			nodetest.WantCode(t, result.ErrorCode, errcode.None)
		} else if nodetest.WantCode(t, result.ErrorCode, errcode.NotEnoughReplicas); !strings.Contains(*result.ErrorMessage, "512 MiB") {
			t.Errorf("the refusal says %q", *result.ErrorMessage)
		}
	}
	if retried := w.Produce("t", 0, dense); retried.BaseOffset != admitted*batchMiB+1 {
		t.Errorf("the retry got %+v", retried)
	}
}

func TestHopelessOffsetDeletionIsRefusedBeforeItsRecordsAreMade(t *testing.T) {
	const groupBytes, mentions = 32_000, 5000
	w, group := nodetest.Start(t, "minnow.topics", "t", "offsets.topic.num.partitions", "1").Dial(), strings.Repeat("g", groupBytes)
	nodetest.Ask[kmsg.Response](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	nodetest.Eventually(t, "the group has an offset", func() bool {
		return nodetest.Ask[*kmsg.OffsetCommitResponse](w, &kmsg.OffsetCommitRequest{
			Version: 5, Group: group, Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}},
		}).Topics[0].Partitions[0].ErrorCode == errcode.None
	})
	deletion := func(mentions int) int16 {
		return nodetest.Ask[*kmsg.OffsetDeleteResponse](w, &kmsg.OffsetDeleteRequest{
			Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, mentions)}},
		}).ErrorCode
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	nodetest.WantCode(t, deletion(mentions), errcode.UnknownServerError)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= groupBytes*mentions {
		t.Fatalf("the refusal took %d bytes", allocated)
	}
	nodetest.WantCode(t, deletion(2), errcode.None)
}
