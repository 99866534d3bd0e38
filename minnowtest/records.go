package minnowtest

import (
	"context"
	"time"

	"github.com/minnow/minnow/internal/testcluster/control"
)

// Record is one record of a topic.
type Record struct {
	// Key and Value are null if they are nil, which is not the same as empty.
	Key, Value []byte
	Headers    []Header
	// Timestamp is in whole milliseconds. [Cluster.Produce] takes the zero time to mean the present.
	Timestamp time.Time
	// Partition says where [Cluster.Produce] puts a record that has no key. With a key,
	// it must be zero or the partition that the key belongs in.
	Partition int32
	// Offset is set by the broker.
	Offset int64
	// AllowExpired lets [Cluster.Produce] write a record whose Timestamp is already past
	// the topic's retention. The broker deletes such a record at its next check.
	AllowExpired bool
}

// Header is one header of a [Record].
type Header struct {
	Key   string
	Value []byte
}

// CreateTopic creates a topic. Each of configs is a topic config, as in
// "cleanup.policy=compact".
func (c *Cluster) CreateTopic(name string, partitions int32, configs ...string) {
	c.t.Helper()
	c.do("CreateTopic", func(ctx context.Context) error { return c.controls.CreateTopic(ctx, name, partitions, configs) })
}

// Produce writes records to a topic that exists, and returns when consumers can read
// them. One with a key goes to the partition that Kafka's Java producer would choose.
// It needs no client, and bypasses faults, ACLs and quotas.
func (c *Cluster) Produce(topic string, records ...Record) {
	c.t.Helper()
	given := make([]control.Record, len(records))
	for i, r := range records {
		given[i] = control.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, Partition: r.Partition, AllowExpired: r.AllowExpired}
		for _, header := range r.Headers {
			given[i].Headers = append(given[i].Headers, control.Header(header))
		}
	}
	c.do("Produce", func(ctx context.Context) error { return c.controls.Produce(ctx, topic, given) })
}

// Records returns all that a read_committed consumer would now find in a topic, in
// order of partition and offset. It needs no client, and bypasses faults, ACLs and quotas.
func (c *Cluster) Records(topic string) []Record {
	c.t.Helper()
	return c.records("Records", topic, 0)
}

// WaitRecords waits until a topic has at least n records, and returns [Cluster.Records].
func (c *Cluster) WaitRecords(topic string, n int) []Record {
	c.t.Helper()
	return c.records("WaitRecords", topic, n)
}

func (c *Cluster) records(method, topic string, count int) (records []Record) {
	c.t.Helper()
	c.do(method, func(ctx context.Context) error {
		stored, err := c.controls.Records(ctx, topic, count)
		for _, r := range stored {
			record := Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, Partition: r.Partition, Offset: r.Offset}
			for _, header := range r.Headers {
				record.Headers = append(record.Headers, Header(header))
			}
			records = append(records, record)
		}
		return err
	})
	return records
}
