package node

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/sim"
	"github.com/minnow/minnow/internal/vfs/memfs"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func (w *wire) setQuota(entityType string, name *string, key string, value float64) int16 {
	w.t.Helper()
	return ask[*kmsg.AlterClientQuotasResponse](w, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: entityType, Name: name}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
	}}}).Entries[0].ErrorCode
}

// dialInBubble starts a broker whose disk and network are in memory, and connects to it.
func dialInBubble(t *testing.T) *wire {
	process := sim.NewNetwork(0).Start("machine")
	b, err := startWith(t.Context(), settingsOf("listeners", "PLAINTEXT://machine:9092"),
		Options{Listen: process.Listen, Dial: process.Dial}, inMemory(memfs.New(), quorum.NewMemory()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	socket, err := process.Dial(t.Context(), "tcp", b.Addr())
	if err != nil {
		t.Fatal(err)
	}
	return &wire{Conn: socket, t: t}
}

func TestQuotasOutliveARestart(t *testing.T) {
	b := startBroker(t)
	wantCode(t, b.dial().setQuota("user", new("alice"), "producer_byte_rate", 1024), errcode.None)
	wantCode(t, b.dial().setQuota("user", new("alice"), "request_percentage", 50), errcode.InvalidRequest)
	b.restart()
	entries := ask[*kmsg.DescribeClientQuotasResponse](b.dial(), &kmsg.DescribeClientQuotasRequest{Version: 1}).Entries
	if len(entries) != 1 || *entries[0].Entity[0].Name != "alice" || len(entries[0].Values) != 1 || entries[0].Values[0].Value != 1024 {
		t.Errorf("%+v", entries)
	}
}

// The client here never waits by itself, as librdkafka does not. The times are
// those of synctest's clock.
func TestThrottledClientIsAnsweredAtOnceAndThenNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := dialInBubble(t)
		wantCode(t, ask[*kmsg.CreateTopicsResponse](w, topicCreation(7, 1, "t")).Topics[0].ErrorCode, errcode.None)
		wantCode(t, w.setQuota("user", new("ANONYMOUS"), "producer_byte_rate", 100_000), errcode.None)
		wantCode(t, w.setQuota("client-id", nil, "consumer_byte_rate", 200_000), errcode.None)
		value := strings.Repeat("x", 50_000)

		began, told := time.Now(), time.Duration(0)
		for range 22 {
			asked := time.Now()
			response := ask[*kmsg.ProduceResponse](w, produceRequest("t", 0, batchOf(batch.Plain(), value)))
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
			response := ask[*kmsg.FetchResponse](w, fetchRequest("t", offset))
			offset += int64(len(valuesOf(t, response.Topics[0].Partitions[0].RecordBatches)))
			if told = time.Duration(response.ThrottleMillis) * time.Millisecond; told > time.Second {
				t.Fatalf("one fetch brought a pause of %v", told)
			}
		}
		if took := (time.Since(began) + told).Round(100 * time.Millisecond); took != 4500*time.Millisecond {
			t.Errorf("five and a half seconds' worth took %v", took)
		}
	})
}
