package crash

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/integration/workload"
)

// isOutage reports whether err is one that a restart of the broker explains.
func isOutage(err error) bool {
	var networkError *net.OpError
	return errors.As(err, &networkError) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		kerr.IsRetriable(err) || errors.Is(err, kerr.ConcurrentTransactions) || kgo.IsRetryableBrokerErr(err)
}

// retry calls attempt until it returns anything but an outage.
func retry(ctx context.Context, attempt func() error) error {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for {
		err := attempt()
		if err == nil || !isOutage(err) {
			return err
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		}
	}
}

// producerOptions keep a producer from papering over a sequence error by starting anew.
func producerOptions(more ...kgo.Opt) []kgo.Opt {
	return append(more,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerLinger(0),
		// Small batches, so that one step has several requests in flight.
		kgo.ProducerBatchMaxBytes(2048),
	)
}

// sender makes a producer's records. The key of each is the value that the history knows it by.
type sender struct {
	*fixture

	name string
	sent int
}

// producer is an idempotent producer.
type producer struct {
	sender

	client *kgo.Client
}

func newProducer(s *fixture, name string, options ...kgo.Opt) *producer {
	return &producer{sender{fixture: s, name: name}, s.Client(s.t, producerOptions(options...)...)}
}

func (p *producer) step(ctx context.Context) error {
	return p.send(ctx, p.client, randomPartitions(1+rand.IntN(60)), p.note)
}

func (p *producer) note(partition history.Partition, value string) *history.Write {
	return p.history.Send(p.name, partition, value)
}

func randomPartitions(count int) (indexes []int32) {
	for range count {
		indexes = append(indexes, rand.Int32N(partitions))
	}
	return indexes
}

// send produces a record for each of the partition indexes, announced to the history by note, and waits for all their outcomes.
func (p *sender) send(ctx context.Context, client *kgo.Client, indexes []int32, note func(history.Partition, string) *history.Write) error {
	var pending sync.WaitGroup
	errs := make([]error, len(indexes))
	for i, index := range indexes {
		p.sent++
		key := fmt.Sprint(p.name, "-", p.sent)
		record := &kgo.Record{Topic: topic, Partition: index, Key: []byte(key), Value: valueFor([]byte(key))}
		write := note(partition(record.Partition), key)
		pending.Add(1)
		client.Produce(ctx, record, func(record *kgo.Record, err error) {
			defer pending.Done()
			if errs[i] = err; err == nil {
				write.Acknowledged(record.Offset)
			}
		})
	}
	// The client ignores ctx for a record that it has sent, and would wait for ever for a broker that a failed test has left dead.
	stop := context.AfterFunc(ctx, client.Close)
	defer stop()
	pending.Wait()
	return errors.Join(errs...)
}

func valueFor(key []byte) []byte { return bytes.Repeat(key, 16) }

// reader follows the topic across all restarts.
type reader struct {
	*fixture

	client *kgo.Client
}

func newReader(s *fixture) *reader {
	return &reader{s, s.Client(s.t,
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))}
}

func (r *reader) step(ctx context.Context) error {
	// The producers may have stopped.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	fetches := r.client.PollFetches(ctx)
	for _, record := range fetches.Records() {
		if !bytes.Equal(record.Value, valueFor(record.Key)) {
			return fmt.Errorf("the record %q has the value %q", record.Key, record.Value)
		}
		r.history.Read("tail", partition(record.Partition), record.Offset, string(record.Key))
	}
	for _, failure := range fetches.Errors() {
		if !errors.Is(failure.Err, context.DeadlineExceeded) && !isOutage(failure.Err) {
			return failure.Err
		}
	}
	return nil
}

// committer commits rising offsets. It fetches before each commit, so that a later commit cannot hide a lost one.
type committer struct {
	*fixture

	group  string
	client *kgo.Client
	offset int64
}

func newCommitter(s *fixture) *committer {
	// The client must not send a commit again after a restart, for the same reason.
	return &committer{fixture: s, group: "committer", client: s.Client(s.t, kgo.RequestRetries(0))}
}

func (c *committer) step(ctx context.Context) error {
	if err := c.fetchOffset(ctx, c.client, c.group); err != nil {
		return err
	}
	c.offset++
	commit := c.history.CommitOffset(c.group, partition(0), c.offset)
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, c.offset, -1)
	responses, err := kadm.NewClient(c.client).CommitOffsets(ctx, c.group, offsets)
	if err = errors.Join(err, responses.Error()); err == nil {
		commit.Acknowledged()
	} else if !isOutage(err) {
		return err
	}
	return nil
}

// fetchOffset adds group's stable offset for partition 0 to the history.
func (s *fixture) fetchOffset(ctx context.Context, client *kgo.Client, group string) error {
	return retry(ctx, func() error { return workload.FetchOffset(ctx, client, &s.history, group, partition(0)) })
}

// idTaker demands that no producer id is given out twice.
type idTaker struct {
	client *kgo.Client
	taken  map[int64]bool
}

func newIDTaker(s *fixture) *idTaker {
	return &idTaker{client: s.Client(s.t), taken: map[int64]bool{}}
}

func (i *idTaker) step(ctx context.Context) error {
	return retry(ctx, func() error {
		response, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, i.client)
		if err != nil {
			return err
		}
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		if i.taken[response.ProducerID] {
			return fmt.Errorf("producer id %d was given out twice", response.ProducerID)
		}
		i.taken[response.ProducerID] = true
		return nil
	})
}
