//go:build synctests

package uplink

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (m *machine) client(options ...kgo.Opt) *kgo.Client {
	m.Helper()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(m.name + ":9092"), kgo.Dialer(m.clients.Dial), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableClientMetrics(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(4 << 20), kgo.MetadataMinAge(100 * time.Millisecond),
	}, options...)...)
	m.must(err)
	return client
}

func (m *machine) administer(operation func(context.Context, *kadm.Client) error) {
	m.Helper()
	client := m.client()
	defer client.Close()
	m.must(operation(m.Context(), kadm.NewClient(client)))
}

// createTopic takes configs as keys and values.
func (m *machine) createTopic(name string, partitions int32, configs ...string) {
	m.Helper()
	values := make(map[string]*string)
	for i := 0; i < len(configs); i += 2 {
		values[configs[i]] = &configs[i+1]
	}
	m.administer(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.CreateTopic(ctx, partitions, -1, values, name)
		return err
	})
}

func (m *machine) deleteTopic(name string) {
	m.Helper()
	m.administer(func(ctx context.Context, admin *kadm.Client) error {
		_, err := admin.DeleteTopic(ctx, name)
		return err
	})
}

// alter sets a config of a topic or, if that is empty, of all brokers.
func (m *machine) alter(topic, key, value string) {
	m.Helper()
	change := []kadm.AlterConfig{{Name: key, Value: &value}}
	m.administer(func(ctx context.Context, admin *kadm.Client) (err error) {
		var responses kadm.AlterConfigsResponses
		if topic == "" {
			responses, err = admin.AlterBrokerConfigs(ctx, change)
		} else {
			responses, err = admin.AlterTopicConfigs(ctx, change, topic)
		}
		for _, response := range responses {
			err = errors.Join(err, response.Err)
		}
		return err
	})
}

func (m *machine) produce(records ...*kgo.Record) {
	m.Helper()
	client := m.client()
	defer client.Close()
	m.must(client.ProduceSync(m.Context(), records...).FirstErr())
}

// numbered returns the records from up to to of a partition. Their keys say which
// they are, and their values cannot be compressed.
func numbered(topic string, partition int32, from, to, valueBytes int) (records []*kgo.Record) {
	noise := rand.NewChaCha8([32]byte{byte(partition), byte(from)})
	for number := from; number < to; number++ {
		value := make([]byte, valueBytes)
		_, _ = noise.Read(value)
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Key: fmt.Appendf(nil, "%d %d", partition, number), Value: value})
	}
	return records
}

// fill writes the records from up to to into each of a topic's first partitions.
func (m *machine) fill(topic string, partitions int32, from, to int) {
	m.Helper()
	var records []*kgo.Record
	for partition := range partitions {
		records = append(records, numbered(topic, partition, from, to, 100)...)
	}
	m.produce(records...)
}

// consume returns what a read_committed reader gets of a topic.
func (m *machine) consume(topic string) (records []*kgo.Record) {
	client := m.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	for {
		ctx, cancel := context.WithTimeout(m.Context(), 3*time.Second)
		fetched := client.PollFetches(ctx).Records()
		cancel()
		if len(fetched) == 0 {
			return records
		}
		records = append(records, fetched...)
	}
}

// numbersOf returns the numbers of numbered records, by the partition that they began in.
func (w *world) numbersOf(records []*kgo.Record) map[int32][]int {
	w.Helper()
	numbers, places := make(map[int32][]int), make(map[int32]int32)
	for _, record := range records {
		var source int32
		var number int
		label := record.Key
		if label == nil {
			label = record.Value // A test has taken the key away.
		}
		_, err := fmt.Sscan(string(label), &source, &number)
		w.must(err)
		if place, found := places[source]; found && place != record.Partition {
			w.Fatalf("the records of partition %d are in both %d and %d", source, place, record.Partition)
		}
		numbers[source], places[source] = append(numbers[source], number), record.Partition
	}
	return numbers
}

// runs writes numbers in short, as in "0-4 7".
func runs(numbers []int) (text string) {
	for i, number := range numbers {
		switch {
		case i == 0:
			text = strconv.Itoa(number)
		case number != numbers[i-1]+1:
			text += " " + strconv.Itoa(number)
		case i == len(numbers)-1 || numbers[i+1] != number+1:
			text += "-" + strconv.Itoa(number)
		}
	}
	return text
}

// wantRecords compares the runs of numbers that a topic has from each source partition.
func (m *machine) wantRecords(topic string, want ...string) {
	m.Helper()
	numbers := m.numbersOf(m.consume(topic))
	var got []string
	for source := range int32(max(len(numbers), len(want))) {
		got = append(got, runs(numbers[source]))
	}
	if !slices.Equal(got, want) {
		m.Fatalf("%s has %q, not %q", topic, got, want)
	}
}
