package control

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// readBytes is how much of a log is read at a time.
const readBytes = 64 << 10

// Record is one record of a topic. A nil key or value is null.
type Record struct {
	Key, Value []byte
	Headers    []Header
	Timestamp  time.Time
	Partition  int32
	Offset     int64
	// AllowExpired lets Produce write a record that is already past its topic's retention.
	AllowExpired bool
}

// Header is one header of a Record.
type Header struct {
	Key   string
	Value []byte
}

// CreateTopic creates a topic with the default replication factor. Each config is KEY=VALUE.
func (c *Controls) CreateTopic(ctx context.Context, name string, partitions int32, configs []string) error {
	n, err := c.anyNode()
	if err != nil {
		return err
	}
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, assignment := range configs {
		key, value, found := strings.Cut(assignment, "=")
		if !found {
			return errorf(Invalid, "the config %q is not KEY=VALUE", assignment)
		}
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
	}
	response, err := n.Metadata().Do(ctx, &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{topic}})
	if err == nil {
		if result := response.(*kmsg.CreateTopicsResponse).Topics[0]; result.ErrorMessage != nil && result.ErrorCode != errcode.None {
			err = errcode.New(result.ErrorCode, "%s", *result.ErrorMessage)
		} else if result.ErrorCode != errcode.None {
			err = &errcode.Error{Code: result.ErrorCode}
		}
	}
	if err != nil {
		return fmt.Errorf("cannot create the topic %.249q: %w", name, err)
	}
	return nil
}

// Produce appends records and returns when consumers can read them. It validates them
// against the topic's configs, but bypasses ACLs, quotas and faults. A record's key decides
// its partition.
func (c *Controls) Produce(ctx context.Context, name string, records []Record) error {
	topic, err := c.topic(name)
	if err != nil {
		return err
	}
	if metadata.IsInternal(name) {
		return errorf(Invalid, "only the broker writes to %s", name)
	}
	byPartition := make(map[int32][]Record)
	n, err := c.anyNode()
	if err != nil {
		return err
	}
	retention := seed.RetentionOf(n.Settings().Topic(topic.Configs))
	for _, record := range records {
		if !record.Timestamp.IsZero() && !record.AllowExpired {
			if err := seed.CheckRetention(record.Timestamp.UnixMilli(), retention, c.cluster.Clock().Now(), "set AllowExpired"); err != nil {
				return errorf(Invalid, "no record was written to %s: %v", name, err)
			}
		}
		index := record.Partition
		if record.Key != nil {
			index = seed.PartitionOfKey(record.Key, int32(len(topic.Partitions)))
			if record.Partition != 0 && record.Partition != index {
				return errorf(Invalid, "the key %.100q belongs in partition %d, not %d", record.Key, index, record.Partition)
			}
		}
		byPartition[index] = append(byPartition[index], record)
	}
	indexes := slices.Sorted(maps.Keys(byPartition))
	if _, err := c.topic(name, indexes...); err != nil {
		return err
	}
	for _, index := range indexes {
		var partition *replica.Partition
		err := await(ctx, func() (err error) {
			if topic, err = c.topic(name, index); err == nil {
				_, partition, err = c.leaderOf(topic, index)
			}
			return err
		})
		if err == nil {
			err = c.append(ctx, partition, byPartition[index])
		}
		if err != nil {
			return fmt.Errorf("cannot write to %s-%d: %w", name, index, err)
		}
	}
	return nil
}

// append puts each record in its own batch, so that only a record's own size counts against
// max.message.bytes.
func (c *Controls) append(ctx context.Context, partition *replica.Partition, records []Record) error {
	now := c.cluster.Clock().Now()
	write := replica.Write{NeedsISR: true, AppendOptions: log.AppendOptions{LeaderEpoch: replica.AnyEpoch, Now: now, Origin: log.FromClient}}
	var builder batch.Builder
	var last replica.Written
	for _, record := range records {
		if record.Timestamp.IsZero() {
			record.Timestamp = now
		}
		builder.Reset(batch.Plain())
		builder.Add(batch.Record{Timestamp: record.Timestamp.UnixMilli(), Key: record.Key, Value: record.Value, Headers: encodeHeaders(record.Headers)})
		admitted, err := batch.Validate(builder.Finish(), new(kmsg.ProduceRequest).MaxVersion(), &partition.Config().Batch, now.UnixMilli(), new(batch.Budget))
		if err != nil {
			return err
		}
		if last, err = partition.Append(admitted, write); err != nil {
			return err
		}
	}
	committed := make(chan error, 1)
	partition.Await(replica.Committed, last.LeaderEpoch, last.End, func(err error) { committed <- err })
	select {
	case err := <-committed:
		return err
	case <-ctx.Done():
		return errorf(TimedOut, "timed out: the followers have not copied the records")
	}
}

// Records waits until a read_committed consumer would find at least count records in a
// topic, and returns them in order of partition and offset.
func (c *Controls) Records(ctx context.Context, name string, count int) (records []Record, err error) {
	if count <= 0 {
		if _, err := c.topic(name); err != nil {
			return nil, err
		}
	}
	ends := make(map[int32]int64)
	err = await(ctx, func() error {
		// A commit is acknowledged before its markers are written, so wait for those.
		if err := summarize(c.transactionsIn(ctx, "PrepareCommit", "PrepareAbort")); err != nil {
			return err
		}
		topic, err := c.topic(name)
		if err != nil {
			return errors.New(err.Error())
		}
		records, err = c.read(topic, ends)
		if err == nil && len(records) < count {
			err = fmt.Errorf("the topic %q has %d of %d records", name, len(records), count)
		}
		return err
	})
	return records, err
}

// read returns a topic's committed records. With acks=1 a record is acknowledged before it
// is replicated. So the first call saves each log's end offset in ends, and read fails
// until the high watermark has reached it, unless the ISR is too small for that.
func (c *Controls) read(topic *metadata.Topic, ends map[int32]int64) (records []Record, err error) {
	for index := range int32(len(topic.Partitions)) {
		_, partition, err := c.leaderOf(topic, index)
		if err != nil {
			return nil, err
		}
		offsets := partition.Log().Offsets()
		if _, known := ends[index]; !known {
			ends[index] = offsets.End
		}
		if offsets.HighWatermark < min(ends[index], offsets.End) && len(topic.Partitions[index].ISR) >= int(partition.Config().MinInSyncReplicas) {
			return nil, fmt.Errorf("the followers of %s-%d have not copied its records", topic.Name, index)
		}
		err = readCommitted(partition.Log(), offsets.Start, func(record Record) bool {
			record.Partition = index
			records = append(records, record)
			return true
		})
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// readCommitted visits the records from an offset on, for as long as visit returns true.
func readCommitted(source *log.Log, from int64, visit func(Record) bool) error {
	var buffer []byte
	for end, more := source.Offsets().LastStable, true; more && from < end; {
		fetched, err := source.Read(from, log.ToLastStable, readBytes, true)
		if err == nil && fetched.Records.Len() > 0 {
			buffer, err = fetched.Records.AppendTo(buffer[:0])
			fetched.Records.Release()
			if err == nil {
				more, err = visitCommitted(buffer, fetched.Aborted, from, visit)
			}
		}
		if err != nil || fetched.Next <= from {
			return err
		}
		from = fetched.Next
	}
	return nil
}

func visitCommitted(batches []byte, aborted []log.AbortedTransaction, from int64, visit func(Record) bool) (more bool, err error) {
	more = true
	for b, err := range log.ReadCommitted(batches, aborted) {
		if err == nil && b.IsVisible() {
			err = batch.Scan(b.Batch, func(stored *batch.Record) bool {
				more = stored.Offset < from || visit(decode(b.Batch, stored))
				return more
			})
		}
		if err != nil || !more {
			return more, err
		}
	}
	return true, nil
}

func decode(b batch.Batch, stored *batch.Record) Record {
	record := Record{Key: bytes.Clone(stored.Key), Value: bytes.Clone(stored.Value), Offset: stored.Offset, Timestamp: time.UnixMilli(stored.Timestamp)}
	if b.IsLogAppendTime() {
		record.Timestamp = time.UnixMilli(b.MaxTimestamp())
	}
	reader := kbin.Reader{Src: stored.Headers}
	for count := reader.Varint(); count > 0 && reader.Ok(); count-- {
		record.Headers = append(record.Headers, Header{Key: reader.VarintString(), Value: bytes.Clone(reader.VarintBytes())})
	}
	return record
}

func encodeHeaders(headers []Header) []byte {
	encoded := kbin.AppendVarint(nil, int32(len(headers)))
	for _, header := range headers {
		encoded = kbin.AppendVarintBytes(kbin.AppendVarintString(encoded, header.Key), header.Value)
	}
	return encoded
}
