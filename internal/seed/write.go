package seed

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/replica"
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

// Write appends the records of each partition that this broker leads and that has
// never had one. Their commit may take followers, so it does not wait for that.
func (s *Seed) Write(image *metadata.Image, replicas *replica.Set, now time.Time, logger *slog.Logger) (*Commits, error) {
	commits := &Commits{}
	for _, wanted := range s.Topics {
		// With another count the keys would go to other partitions, some of them empty.
		topic := image.Topic(wanted.Name)
		if topic == nil || len(topic.Partitions) != int(wanted.Partitions) {
			continue
		}
		written, expired := 0, 0
		for _, index := range slices.Sorted(maps.Keys(wanted.records)) {
			if topic.Partitions[index].Leader != replicas.NodeID {
				continue
			}
			partition, err := replicas.Partition(topic.ID, index)
			if err != nil || partition.Log() == nil || partition.Log().Offsets().End > 0 {
				continue
			}
			if err := commits.append(partition, wanted.records[index], now); err != nil {
				return nil, fmt.Errorf("cannot seed partition %d of the topic %s, on line %d: %s", index, wanted.Name, wanted.Line, messageOf(err))
			}
			written += len(wanted.records[index])
			expired += countExpired(partition, wanted.records[index], now)
		}
		if written > 0 {
			logger.Info("seeded a topic", "topic", wanted.Name, "records", written)
		}
		if expired > 0 {
			logger.Warn("seeded records are older than the topic keeps any, and may soon be deleted: set its retention.ms to -1",
				"topic", wanted.Name, "records", expired)
		}
	}
	return commits, nil
}

func countExpired(partition *replica.Partition, records []record, now time.Time) (count int) {
	topic := partition.Config()
	for _, r := range records {
		if r.isStamped && topic.Delete && topic.RetentionMillis >= 0 && now.UnixMilli()-r.Timestamp > topic.RetentionMillis {
			count++
		}
	}
	return count
}

func (c *Commits) append(partition *replica.Partition, records []record, now time.Time) error {
	rules := &partition.Config().Batch
	write := replica.Write{AppendOptions: log.AppendOptions{LeaderEpoch: replica.AnyEpoch, Now: now, Origin: log.FromClient}}
	var builder batch.Builder
	var last replica.Written
	for len(records) > 0 {
		records = fill(&builder, records, min(batchBytes, int(rules.MaxBytes)), now)
		admitted, err := batch.Admit(builder.Finish(), new(kmsg.ProduceRequest).MaxVersion(), rules, now.UnixMilli(), new(batch.Budget))
		if err != nil {
			return err
		}
		if last, err = partition.Append(admitted, write); err != nil {
			return err
		}
	}
	outcome := make(chan error, 1)
	c.outcomes = append(c.outcomes, outcome)
	partition.Await(replica.Committed, last.LeaderEpoch, last.End, func(err error) { outcome <- err })
	return nil
}

// fill begins a batch with at least one record, and returns those that did not fit.
func fill(builder *batch.Builder, records []record, limitBytes int, now time.Time) []record {
	builder.Reset(batch.Plain())
	for i, r := range records {
		if i > 0 && builder.Size()+recordOverheadBytes+len(r.Key)+len(r.Value)+len(r.Headers) > limitBytes {
			return records[i:]
		}
		if !r.isStamped {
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
