package harness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Endpoint is a broker or a cluster, as its clients see it.
type Endpoint struct {
	// Address is the list of bootstrap servers, separated by commas.
	Address string
	// Replicas is the replication factor for new topics.
	Replicas int16
	// Options are what every franz-go client needs to get in, such as TLS and SASL.
	Options []kgo.Opt
}

// ClientOptions returns options for a franz-go client that finds the broker again within moments of a restart.
func (e *Endpoint) ClientOptions(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(strings.Split(e.Address, ",")...),
		kgo.AlwaysRetryEOF(),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.MetadataMinAge(10 * time.Millisecond),
		kgo.UnknownTopicRetries(-1),
		kgo.DisableClientMetrics(),
	}, e.Options, more)
}

// Client returns a franz-go client with ClientOptions that is closed when the test ends.
func (e *Endpoint) Client(t T, more ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(e.ClientOptions(more...)...)
	Must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Admin returns an admin client that is closed when the test ends.
func (e *Endpoint) Admin(t T) *kadm.Client {
	t.Helper()
	return kadm.NewClient(e.Client(t))
}

// CreateTopic creates a topic, and returns its id when all its partitions are served.
func (e *Endpoint) CreateTopic(t T, topic string, partitions int32, configs Properties) [16]byte {
	t.Helper()
	values := map[string]*string{}
	for key, value := range configs {
		values[key] = &value
	}
	admin, ctx := e.Admin(t), Context(t)
	defer admin.Close()
	created, err := admin.CreateTopic(ctx, partitions, e.Replicas, values, topic)
	Must(t, err)
	Eventually(t, func() error {
		ends, err := admin.ListEndOffsets(ctx, topic)
		return errors.Join(err, ends.Error())
	})
	return created.ID
}

// ReadCommitted waits until no transaction is open on topic, and returns its committed records.
// Those of one partition are in order.
func (e *Endpoint) ReadCommitted(t T, topic string) []*kgo.Record {
	t.Helper()
	client := e.Client(t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer client.Close()
	ctx := Context(t)

	unread := map[int32]int64{} // the end offset of each partition that has more to read
	Eventually(t, func() error {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		ends.Each(func(end kadm.ListedOffset) {
			if end.Offset > 0 {
				unread[end.Partition] = end.Offset
			}
		})
		return errors.Join(err, ends.Error())
	})

	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			Must(t, fmt.Errorf("reading %s up to the offsets %v: %w", topic, unread, err))
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		})
	}
	return records
}
