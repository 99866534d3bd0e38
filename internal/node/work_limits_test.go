package node

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func TestProduceDecompressesWithinABudgetAndTheRestIsRetried(t *testing.T) {
	w := startBroker(t, "minnow.topics", "t").dial()
	header := batch.Plain()
	header.Codec = batch.Zstd
	const batchMiB, admitted = 8, 512 / 8
	dense := batchOf(header, slices.Repeat([]string{strings.Repeat("\x00", 1<<20)}, batchMiB)...)
	request := produceRequest("t", 0, dense)
	request.Topics[0].Partitions = append(slices.Repeat(request.Topics[0].Partitions, admitted+2),
		kmsg.ProduceRequestTopicPartition{Records: batchOf(batch.Plain(), "uncompressed")})
	results := ask[*kmsg.ProduceResponse](w, request).Topics[0].Partitions
	for i, result := range results {
		if i < admitted || i == len(results)-1 {
			wantCode(t, result.ErrorCode, errcode.None)
		} else if wantCode(t, result.ErrorCode, errcode.NotEnoughReplicas); !strings.Contains(*result.ErrorMessage, "512 MiB") {
			t.Errorf("the refusal says %q", *result.ErrorMessage)
		}
	}
	if retried := w.produce("t", 0, dense); retried.BaseOffset != admitted*batchMiB+1 {
		t.Errorf("the retry got %+v", retried)
	}
}

func TestHopelessOffsetDeletionIsRefusedBeforeItsRecordsAreMade(t *testing.T) {
	const groupBytes, mentions = 32_000, 5000
	w, group := startBroker(t, "minnow.topics", "t", "offsets.topic.num.partitions", "1").dial(), strings.Repeat("g", groupBytes)
	ask[kmsg.Response](w, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
	eventually(t, "the group has an offset", func() bool {
		return ask[*kmsg.OffsetCommitResponse](w, &kmsg.OffsetCommitRequest{
			Version: 5, Group: group, Generation: -1,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)}},
		}).Topics[0].Partitions[0].ErrorCode == errcode.None
	})
	deletion := func(mentions int) int16 {
		return ask[*kmsg.OffsetDeleteResponse](w, &kmsg.OffsetDeleteRequest{
			Group: group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "t", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, mentions)}},
		}).ErrorCode
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	wantCode(t, deletion(mentions), errcode.UnknownServerError)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated >= groupBytes*mentions {
		t.Fatalf("the refusal took %d bytes", allocated)
	}
	wantCode(t, deletion(2), errcode.None)
}
