//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

const (
	// eventsTopic keeps everything, and the history judges it.
	eventsTopic = "events"
	// tableTopic is compacted, and its replicas must come to the same table.
	tableTopic = "table"
	tableKeys  = 12
	partitions = 2
	replicas   = 3
)

// workload is one client's work, which one goroutine does a step at a time.
type workload interface {
	// step reports whether the cluster has confirmed some work.
	step(ctx context.Context) bool
	// finish comes after the faults. It leaves nothing open, and closes the client.
	finish()
}

func eventsPartition(index int32) history.Partition {
	return history.Partition{Topic: eventsTopic, Index: index}
}

// producerOptions keep a producer from giving up, and from papering over a
// sequence error by starting anew.
func producerOptions(options []kgo.Opt) []kgo.Opt {
	return append(options,
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerBatchMaxBytes(512),
		kgo.ProduceRequestTimeout(2*time.Second),
		kgo.UnknownTopicRetries(-1),
	)
}

// producer is idempotent. It does not wait for its records, so that a leader
// which is cut off still gets some.
type producer struct {
	*world
	name   string
	rng    *rand.Rand
	client *kgo.Client
	sent   int
}

func (w *world) newProducer(name string) *producer {
	return &producer{world: w, name: name, rng: w.random(name), client: newClient(producerOptions(w.clientMachine(name, true)))}
}

// send announces a record to the history through note, and produces it.
func (p *producer) send(ctx context.Context, note func(history.Partition, string) *history.Write, done func(error)) {
	p.sent++
	key := fmt.Sprint(p.name, "-", p.sent)
	record := &kgo.Record{Topic: eventsTopic, Partition: p.rng.Int32N(partitions), Key: []byte(key), Value: valueFor(key)}
	write := note(eventsPartition(record.Partition), key)
	p.client.Produce(ctx, record, func(record *kgo.Record, err error) {
		if err == nil {
			write.Acknowledged(record.Offset)
			p.count("acknowledged records", 1)
		}
		done(err)
	})
}

func valueFor(key string) []byte { return []byte(strings.Repeat(key, 6)) }

func (p *producer) step(context.Context) bool {
	const maxBuffered = 30
	if p.client.BufferedProduceRecords() > maxBuffered {
		return false
	}
	caughtUp := p.sent > 0 && p.client.BufferedProduceRecords() == 0
	for range 1 + p.rng.IntN(4) {
		p.send(p.ctx, func(partition history.Partition, value string) *history.Write {
			return p.history.Send(p.name, partition, value)
		}, p.mustSucceed)
	}
	return caughtUp
}

func (p *producer) mustSucceed(err error) {
	if err != nil && p.ctx.Err() == nil {
		p.fail("%s: a record has failed: %v", p.name, err)
	}
}

func (p *producer) finish() {
	p.eventually(p.name+" has its answers", p.client.Flush)
	p.client.Close()
}

// tableWriter sets and deletes a few keys, and knows what the table must hold.
type tableWriter struct {
	*producer
	table map[string]string
}

func tableKey(number int32) string { return fmt.Sprint("key-", number) }

func (t *tableWriter) step(context.Context) bool {
	if t.client.BufferedProduceRecords() > 0 {
		return false
	}
	caughtUp := t.sent > 0
	for range 1 + t.rng.IntN(3) {
		t.sent++
		number := t.rng.Int32N(tableKeys)
		key := tableKey(number)
		record := &kgo.Record{Topic: tableTopic, Partition: number % partitions, Key: []byte(key)}
		if delete(t.table, key); t.rng.IntN(3) > 0 {
			record.Value = valueFor(fmt.Sprint("value-", t.sent))
			t.table[key] = string(record.Value)
		}
		t.client.Produce(t.ctx, record, func(_ *kgo.Record, err error) { t.mustSucceed(err) })
	}
	return caughtUp
}

// transactor runs transactions of records and an offset of the group that has
// its name. It commits most, aborts some, and leaves some to its successor.
type transactor struct {
	producer
	options []kgo.Opt
	offset  int64
}

func (w *world) newTransactor(name string, options []kgo.Opt) *transactor {
	options = append(producerOptions(options), kgo.TransactionalID(name), kgo.TransactionTimeout(8*time.Second))
	return &transactor{producer: producer{world: w, name: name, rng: w.random(name)}, options: options}
}

func (x *transactor) step(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 12*time.Second)
	defer cancel()
	committed, err := false, x.takeOver(ctx)
	if err == nil {
		err = x.fetchOffset(ctx, x.client, x.name)
	}
	if err == nil {
		committed, err = x.transact(ctx)
	}
	if errors.Is(err, kerr.OutOfOrderSequenceNumber) {
		x.fail("%s: %v", x.name, err)
	}
	if err != nil {
		x.note("%s: %v", x.name, err)
		x.abandon()
	}
	return committed
}

func (x *transactor) transact(ctx context.Context) (committed bool, err error) {
	if err := x.client.BeginTransaction(); err != nil {
		return false, err
	}
	transaction := x.history.Begin(x.name)
	x.offset++
	transaction.CommitOffset(x.name, eventsPartition(0), x.offset)
	if err = x.sendAll(ctx, transaction); err == nil {
		err = x.sendOffset(ctx)
	}
	choice := x.rng.IntN(10)
	x.note("%s: ending the transaction up to record %d with offset %d, choice %d", x.name, x.sent, x.offset, choice)
	switch {
	case err != nil || choice == 0:
		transaction.Aborted()
		x.abandon()
	case choice <= 2:
		transaction.Aborted()
		err = x.client.EndTransaction(ctx, kgo.TryAbort)
	default:
		err = x.client.EndTransaction(ctx, kgo.TryCommit)
		if committed = err == nil; committed {
			transaction.Committed()
			x.count("committed transactions", 1)
		}
	}
	return committed, err
}

func (x *transactor) sendAll(ctx context.Context, transaction *history.Transaction) (err error) {
	count := 1 + x.rng.IntN(5)
	results := make(chan error, count)
	for range count {
		x.send(ctx, transaction.Send, func(err error) { results <- err })
	}
	for ; count > 0 && err == nil; count-- {
		select {
		case err = <-results:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// sendOffset makes the requests itself, since franz-go makes them only for a member of a group.
func (x *transactor) sendOffset(ctx context.Context) error {
	producerID, epoch, err := x.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.name, x.name, producerID, epoch
	added, err := add.RequestWith(ctx, x.client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(added.ErrorCode); err != nil {
		return err
	}
	offset := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	offset.Offset = x.offset
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.name, x.name, producerID, epoch
	commit.Topics = []kmsg.TxnOffsetCommitRequestTopic{
		{Topic: eventsTopic, TopicID: x.eventsID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{offset}},
	}
	response, err := commit.RequestWith(ctx, x.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

// takeOver starts a producer if there is none, which ends whatever the last one left open.
func (x *transactor) takeOver(ctx context.Context) error {
	if x.client != nil {
		return nil
	}
	x.client = newClient(x.options)
	_, _, err := x.client.ProducerID(ctx)
	if err != nil {
		x.abandon()
	}
	return err
}

func (x *transactor) abandon() {
	if x.client != nil {
		x.client.Close()
		x.client = nil
	}
}

func (x *transactor) finish() {
	x.abandon()
	x.eventually(x.name+" has a successor", x.takeOver)
	x.abandon()
	x.eventually(x.name+" has a stable offset", func(ctx context.Context) error { return x.fetchOffset(ctx, x.admin, x.name) })
}

// fetchOffset adds a group's stable offset for the first partition to the history.
func (w *world) fetchOffset(ctx context.Context, client *kgo.Client, group string) error {
	for {
		request := kmsg.NewPtrOffsetFetchRequest()
		request.Group, request.RequireStable = group, true
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: eventsTopic, Partitions: []int32{0}}}
		response, err := request.RequestWith(ctx, client)
		if err == nil {
			err = kerr.ErrorForCode(response.ErrorCode)
		}
		if err == nil {
			err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
		}
		if err == nil {
			w.history.FetchedOffset(group, eventsPartition(0), response.Topics[0].Partitions[0].Offset)
		}
		if !errors.Is(err, kerr.UnstableOffsetCommit) || !pause(ctx, 100*time.Millisecond) {
			return err
		}
	}
}

// committer commits rising offsets. It fetches before each commit, and its client
// repeats none, so that a later commit cannot hide a lost one.
type committer struct {
	*world
	client *kgo.Client
	offset int64
}

const committerGroup = "committer"

func (c *committer) step(ctx context.Context) bool {
	if c.fetchOffset(ctx, c.client, committerGroup) != nil {
		return false
	}
	c.offset++
	commit := c.history.CommitOffset(committerGroup, eventsPartition(0), c.offset)
	offset := kmsg.NewOffsetCommitRequestTopicPartition()
	offset.Offset = c.offset
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group, request.Generation = committerGroup, -1
	request.Topics = []kmsg.OffsetCommitRequestTopic{
		{Topic: eventsTopic, TopicID: c.eventsID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{offset}},
	}
	response, err := request.RequestWith(ctx, c.client)
	if err != nil || response.Topics[0].Partitions[0].ErrorCode != 0 {
		return false
	}
	commit.Acknowledged()
	return true
}

func (c *committer) finish() {
	c.client.Close()
	c.eventually("the committed offset is known", func(ctx context.Context) error { return c.fetchOffset(ctx, c.admin, committerGroup) })
}

// reader follows the events with read_committed, alone or as a member of a group.
type reader struct {
	*world
	name   string
	client *kgo.Client
	// seen is shared by a group's members, and nil for a reader that is alone.
	seen  *sync.Map
	polls int
}

func (w *world) newReader(name string, seen *sync.Map, more ...kgo.Opt) *reader {
	more = append(more, kgo.ConsumeTopics(eventsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Second))
	return &reader{world: w, name: name, seen: seen, client: newClient(w.clientMachine(name, true), more...)}
}

func (w *world) newMember(name string, seen *sync.Map) *reader {
	return w.newReader(name, seen, kgo.ConsumerGroup("members"), kgo.SessionTimeout(6*time.Second),
		kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(6*time.Second), kgo.AutoCommitInterval(time.Second))
}

func (r *reader) step(ctx context.Context) bool { return len(r.poll(ctx)) > 0 }

func (r *reader) poll(ctx context.Context) []*kgo.Record {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	fetches, name := r.client.PollFetches(ctx), r.name
	if r.polls++; r.seen != nil {
		// Any rebalance may make a member seek.
		name = fmt.Sprint(name, " in poll ", r.polls)
	}
	for _, failure := range fetches.Errors() {
		if _, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err); lost || errors.Is(failure.Err, kerr.OffsetOutOfRange) {
			r.fail("%s: %v", r.name, failure.Err)
		} else if !errors.Is(failure.Err, ctx.Err()) {
			r.note("%s: %v", r.name, failure.Err)
		}
	}
	records := fetches.Records()
	for _, record := range records {
		key := string(record.Key)
		if string(record.Value) != string(valueFor(key)) {
			r.fail("%s: the record %q has the value %q", r.name, key, record.Value)
		}
		r.history.Read(name, eventsPartition(record.Partition), record.Offset, key)
		if r.seen != nil {
			r.seen.Store(key, true)
		}
	}
	return records
}

func (r *reader) finish() { r.client.Close() }
