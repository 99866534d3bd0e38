package seed

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	// batchBytes is the size at which a batch ends, as a producer's would.
	batchBytes = 16 << 10
	// recordOverheadBytes is the most that a record takes besides its key, value and headers.
	recordOverheadBytes = 32
)

// Commits waits for the records that Write has appended.
type Commits struct {
	outcomes []chan error
}

// Write appends the records of each partition that this broker leads and that is not yet
// seeded. It does not wait for them to be replicated: Commits.Wait does.
func (s *Seed) Write(image *metadata.Image, replicas *replica.Set, now time.Time, logger *slog.Logger) (*Commits, error) {
	commits := &Commits{}
	for _, wanted := range s.Topics {
		// Skip an existing topic with a different partition count, where the keys belong elsewhere.
		topic := image.Topic(wanted.Name)
		if topic == nil || len(topic.Partitions) != int(wanted.Partitions) {
			continue
		}
		written := 0
		for _, index := range slices.Sorted(maps.Keys(wanted.records)) {
			if topic.Partitions[index].Leader != replicas.NodeID {
				continue
			}
			partition, err := replicas.Partition(topic.ID, index)
			if err != nil || partition.Log() == nil {
				continue
			}
			records := unwritten(partition, wanted.records[index], now)
			if len(records) == 0 {
				continue
			}
			if err := wanted.checkRetention(records, RetentionOf(partition.Config()), now); err != nil {
				return nil, err
			}
			if err := commits.append(partition, records, now); err != nil {
				return nil, fmt.Errorf("cannot seed partition %d of the topic %s, on line %d: %s", index, wanted.Name, wanted.Line, messageOf(err))
			}
			written += len(records)
		}
		if written > 0 {
			logger.Info("seeded a topic", "topic", wanted.Name, "records", written)
		}
	}
	return commits, nil
}

// unwritten returns the records that a partition still needs. That is all of them if it has
// never had a record. If its log ends with one of the seed's batches, a crash interrupted
// the seeding, and it needs the rest. Otherwise it needs none.
func unwritten(partition *replica.Partition, records []record, now time.Time) []record {
	end := partition.Log().Offsets().End
	var builder batch.Builder
	rest := records
	for len(rest) > 0 && int64(len(records)-len(rest)) < end {
		rest = fill(&builder, rest, min(batchBytes, int(partition.Config().Batch.MaxBytes)), now)
	}
	if end > 0 && (len(rest) == 0 || int64(len(records)-len(rest)) != end || !endsWith(partition.Log(), records[:end], builder.Count())) {
		return nil
	}
	return rest
}

// endsWith reports whether a log's last batch consists of the last count of the given
// records, at the same offsets.
func endsWith(stored *log.Log, records []record, count int) bool {
	fetched, err := stored.Read(int64(len(records)-1), log.ToLogEnd, 0, true)
	if err != nil {
		return false
	}
	defer fetched.Records.Release()
	data, readErr := fetched.Records.AppendTo(nil)
	last, _, err := batch.Next(data)
	if readErr != nil || err != nil || last.Verify() != nil {
		return false
	}
	equal := 0
	err = batch.Scan(last, func(r *batch.Record) bool {
		if r.Offset < int64(len(records)) && bytes.Equal(r.Key, records[r.Offset].Key) && bytes.Equal(r.Value, records[r.Offset].Value) {
			equal++
		}
		return true
	})
	return err == nil && equal == count
}

func (c *Commits) append(partition *replica.Partition, records []record, now time.Time) error {
	rules := &partition.Config().Batch
	write := replica.Write{AppendOptions: log.AppendOptions{LeaderEpoch: replica.AnyEpoch, Now: now, Origin: log.FromClient}}
	var builder batch.Builder
	var last replica.Written
	for len(records) > 0 {
		records = fill(&builder, records, min(batchBytes, int(rules.MaxBytes)), now)
		validated, err := batch.Validate(builder.Finish(), new(kmsg.ProduceRequest).MaxVersion(), rules, now.UnixMilli(), new(batch.Budget))
		if err != nil {
			return err
		}
		if last, err = partition.Append(validated, write); err != nil {
			return err
		}
	}
	outcome := make(chan error, 1)
	c.outcomes = append(c.outcomes, outcome)
	partition.Await(replica.Committed, last.LeaderEpoch, last.End, func(err error) { outcome <- err })
	return nil
}

// fill starts a batch in builder and adds at least one record. It returns the records that did not fit.
func fill(builder *batch.Builder, records []record, limitBytes int, now time.Time) []record {
	builder.Reset(batch.Plain())
	for i, r := range records {
		if i > 0 && builder.Size()+recordOverheadBytes+len(r.Key)+len(r.Value)+len(r.Headers) > limitBytes {
			return records[i:]
		}
		if !r.hasTimestamp {
			r.Timestamp = now.UnixMilli()
		}
		builder.Add(r.Record)
	}
	return nil
}

// Wait returns when consumers can read the records.
func (c *Commits) Wait(ctx context.Context) error {
	for _, outcome := range c.outcomes {
		select {
		case err := <-outcome:
			if err != nil {
				return fmt.Errorf("the seeded records were not committed: %s", messageOf(err))
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
