package kafkago

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

// Compaction leaves gaps, and an empty batch for each live idempotent producer
// whose last records were all superseded. kafka-go has to read past both.
func TestReaderFinishesACompactedTopic(t *testing.T) {
	const topic = "prices"
	broker := harness.StartBroker(t, harness.Properties{"log.cleaner.backoff.ms": "50"})
	broker.CreateTopic(t, topic, 1, harness.Properties{"segment.ms": "60000"})
	ctx, past := harness.Context(t), time.Now().Add(-time.Hour)
	write := func(client *kgo.Client, at time.Time, value string, keys ...string) {
		var records []*kgo.Record
		for _, key := range keys {
			records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: []byte(value), Timestamp: at})
		}
		harness.Must(t, client.ProduceSync(ctx, records...).FirstErr())
	}
	plain, idempotent := broker.Client(t, kgo.DisableIdempotentWrite()), broker.Client(t)
	for round := range 20 {
		write(plain, past, fmt.Sprint(round), "a", "b", "c")
	}
	write(plain, past, "kept", "d", "a")
	write(idempotent, past, "superseded", "b")
	write(plain, past, "superseded", "c")
	write(plain, past, "kept", "b", "c")
	write(plain, time.Now(), "in the active segment", "e")

	altered, err := broker.Admin(t).AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "cleanup.policy", Value: new("compact")}}, topic)
	harness.Must(t, err)
	harness.Must(t, altered[0].Err)
	want := []string{"60 d=kept", "61 a=kept", "64 b=kept", "65 c=kept", "66 e=in the active segment"}
	harness.Eventually(t, func() error {
		if left := len(broker.ReadCommitted(t, topic)); left > len(want) {
			return fmt.Errorf("%d records are left", left)
		}
		return nil
	})

	// With a MaxBytes so small that the empty batch comes alone, the reader starts over, on Kafka too.
	reader := kafka.NewReader(kafka.ReaderConfig{Brokers: []string{broker.Address}, Topic: topic, MaxWait: 100 * time.Millisecond})
	defer reader.Close()
	var got []string
	for range want {
		message, err := reader.ReadMessage(ctx)
		harness.Must(t, err)
		got = append(got, fmt.Sprintf("%d %s=%s", message.Offset, message.Key, message.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}
