//go:build synctests

package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

const (
	// eventsTopic keeps everything, and the history judges it.
	eventsTopic = "events"
	// tableTopic is compacted, and its replicas must come to the same table.
	tableTopic = "table"
	// queueTopic loses its oldest records all the time, so that a replica which was
	// away finds its log ending before the leader's begins.
	queueTopic = "queue"
	tableKeys  = 12
	partitions = 2
	replicas   = 3
)

// job is one client's work, which one goroutine does a step at a time.
type job interface {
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

// sender makes a producer's records.
type sender struct {
	*world
	name string
	rng  *rand.Rand
	sent int
}

func (w *world) newSender(name string) sender {
	return sender{world: w, name: name, rng: w.random(name)}
}

// producer is idempotent. It does not wait for its records, so that a leader
// which is cut off still gets some.
type producer struct {
	sender
	client *kgo.Client
}

func (w *world) newProducer(name string) *producer {
	return &producer{w.newSender(name), newClient(producerOptions(w.clientMachine(name, true)))}
}

// send announces a record to the history through note, and produces it.
func (p *sender) send(ctx context.Context, client *kgo.Client, note func(history.Partition, string) *history.Write, done func(error)) {
	p.sent++
	key := fmt.Sprint(p.name, "-", p.sent)
	record := &kgo.Record{Topic: eventsTopic, Partition: p.rng.Int32N(partitions), Key: []byte(key), Value: valueFor(key)}
	write := note(eventsPartition(record.Partition), key)
	client.Produce(ctx, record, func(record *kgo.Record, err error) {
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
		p.send(p.ctx, p.client, func(partition history.Partition, value string) *history.Write {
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

// tableWriter sets and deletes a few keys, and knows what the table must hold. It keeps
// moving on to new keys, so that no later write hides a deleted key that has come back.
type tableWriter struct {
	*producer
	table map[string]string
	// oldest is the first of the tableKeys numbers that are still written.
	oldest int32
}

func tableKey(number int32) string { return fmt.Sprint("key-", number) }

func tablePartition(key string) int32 { return int32(key[len(key)-1]) % partitions }

func (t *tableWriter) step(context.Context) bool {
	if t.client.BufferedProduceRecords() > 0 {
		return false
	}
	caughtUp := t.sent > 0
	for range 1 + t.rng.IntN(3) {
		t.sent++
		number, deletes := t.oldest+t.rng.Int32N(tableKeys), t.rng.IntN(3) == 0
		if t.rng.IntN(4) == 0 {
			number, deletes = t.oldest, t.rng.IntN(5) > 0
			t.oldest++
		}
		key := tableKey(number)
		record := &kgo.Record{Topic: tableTopic, Partition: tablePartition(key), Key: []byte(key)}
		if delete(t.table, key); !deletes {
			record.Value = valueFor(fmt.Sprint("value-", t.sent))
			t.table[key] = string(record.Value)
		}
		t.client.Produce(t.ctx, record, func(_ *kgo.Record, err error) { t.mustSucceed(err) })
	}
	return caughtUp
}

// trimmer writes to the queue, and deletes all but its last record, which is
// often in the middle of a batch.
type trimmer struct {
	*producer
	last atomic.Int64
}

func (t *trimmer) step(ctx context.Context) bool {
	if t.client.BufferedProduceRecords() > 0 {
		return false
	}
	last := t.last.Load()
	for range 3 {
		t.client.Produce(t.ctx, &kgo.Record{Topic: queueTopic, Value: valueFor(t.name)}, func(record *kgo.Record, err error) {
			if t.mustSucceed(err); err == nil && t.last.Swap(record.Offset) > record.Offset {
				t.fail("the queue's offsets have gone back to %d", record.Offset)
			}
		})
	}
	if t.rng.IntN(3) > 0 {
		return false
	}
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.TimeoutMillis = 500
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: queueTopic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: last}}}}
	response, err := request.RequestWith(ctx, t.client)
	return err == nil && response.Topics[0].Partitions[0].ErrorCode == 0
}
