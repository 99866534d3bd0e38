package scenarios

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func setQuota(w *nodetest.Wire, entityType string, name *string, key string, value float64) int16 {
	w.T.Helper()
	return nodetest.Ask[*kmsg.AlterClientQuotasResponse](w, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
	}}}).Entries[0].ErrorCode
}

// dialInBubble starts a broker whose disk and network are in memory, and connects to it.
func dialInBubble(t *testing.T) *nodetest.Wire {
	process := simnet.NewNetwork(0).Start("machine")
	b, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf("listeners", "PLAINTEXT://machine:9092"),
		node.Options{Listen: process.Listen, Dial: process.Dial, Disk: nodetest.InMemory(memfs.New(), quorum.NewMemory())})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	socket, err := process.Dial(t.Context(), "tcp", b.Addr())
	if err != nil {
		t.Fatal(err)
	}
	return &nodetest.Wire{Conn: socket, T: t}
}

func TestQuotasOutliveARestart(t *testing.T) {
	b := nodetest.Start(t)
	nodetest.WantCode(t, setQuota(b.Dial(), "user", new("alice"), "producer_byte_rate", 1024), errcode.None)
	nodetest.WantCode(t, setQuota(b.Dial(), "user", new("alice"), "request_percentage", 50), errcode.InvalidRequest)
	b.Restart()
	entries := nodetest.Ask[*kmsg.DescribeClientQuotasResponse](b.Dial(), &kmsg.DescribeClientQuotasRequest{Version: 1}).Entries
	if len(entries) != 1 || *entries[0].Entity[0].Name != "alice" || len(entries[0].Values) != 1 || entries[0].Values[0].Value != 1024 {
		t.Errorf("%+v", entries)
	}
}

// The client here never waits by itself, as librdkafka does not. The times are
// those of synctest's clock.
func TestThrottledClientIsAnsweredAtOnceAndThenNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := dialInBubble(t)
		nodetest.WantCode(t, nodetest.Ask[*kmsg.CreateTopicsResponse](w, nodetest.TopicCreation(7, 1, "t")).Topics[0].ErrorCode, errcode.None)
		nodetest.WantCode(t, setQuota(w, "user", new("ANONYMOUS"), "producer_byte_rate", 100_000), errcode.None)
		nodetest.WantCode(t, setQuota(w, "client-id", nil, "consumer_byte_rate", 200_000), errcode.None)
		value := strings.Repeat("x", 50_000)

		began, told := time.Now(), time.Duration(0)
		for range 22 {
			asked := time.Now()
			response := nodetest.Ask[*kmsg.ProduceResponse](w, nodetest.ProduceRequest("t", 0, nodetest.BatchOf(batch.Plain(), value)))
			if waited := time.Since(asked); waited != told {
				t.Fatalf("an answer took %v after a throttle time of %v", waited, told)
			}
			told = time.Duration(response.ThrottleMillis) * time.Millisecond
		}
		if took := (time.Since(began) + told).Round(100 * time.Millisecond); took != 10*time.Second {
			t.Errorf("eleven seconds' worth took %v, of which the first is free", took)
		}

		<-time.After(told)
		began = time.Now()
		for offset := int64(0); offset < 22; {
			response := nodetest.Ask[*kmsg.FetchResponse](w, nodetest.FetchRequest("t", offset))
			offset += int64(len(nodetest.ValuesOf(t, response.Topics[0].Partitions[0].RecordBatches)))
			if told = time.Duration(response.ThrottleMillis) * time.Millisecond; told > time.Second {
				t.Fatalf("one fetch brought a pause of %v", told)
			}
		}
		if took := (time.Since(began) + told).Round(100 * time.Millisecond); took != 4500*time.Millisecond {
			t.Errorf("five and a half seconds' worth took %v", took)
		}
	})
}
