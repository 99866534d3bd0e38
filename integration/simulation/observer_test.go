//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/batch"
)

// anyEpoch in a request is answered whatever the leader epoch.
const anyEpoch = -1

type fetchTarget struct {
	topic       string
	topicID     [16]byte
	partition   int32
	leaderEpoch int32
}

// fetch asks one broker for a partition's records up to its high watermark, and does not wait for any.
func fetch(ctx context.Context, broker kmsg.Requestor, target fetchTarget, offset int64, maxBytes int32) (*kmsg.FetchResponseTopicPartition, error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.CurrentLeaderEpoch, wanted.FetchOffset, wanted.PartitionMaxBytes = target.partition, target.leaderEpoch, offset, maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Topics = []kmsg.FetchRequestTopic{{Topic: target.topic, TopicID: target.topicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, broker)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	fetched := &response.Topics[0].Partitions[0]
	return fetched, kerr.ErrorForCode(fetched.ErrorCode)
}

// verifiedBatches splits what a broker has served, and fails the seed if it is damaged.
// As in Kafka, the last batch may be cut short.
func (w *world) verifiedBatches(source string, data []byte) (batches []batch.Batch) {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if errors.Is(err, batch.ErrTruncated) && len(batches) > 0 {
			break
		}
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			w.fail("%s with damage: %v", source, err)
			break
		}
		batches, data = append(batches, b), rest
	}
	return batches
}

// servedEnd returns the high watermark that a machine has as the leader of a partition of the events.
func (w *world) servedEnd(ctx context.Context, m *machine, partition int32) (int64, error) {
	view, err := w.metadataOf(ctx, m)
	if err != nil {
		return 0, err
	}
	p := partitionIn(view, eventsTopic, partition)
	if p == nil || p.Leader != m.id || len(p.ISR) > 1 {
		return 0, fmt.Errorf("%s says of %s: %+v", m.name(), eventsTopic, p)
	}
	fetched, err := fetch(ctx, w.admin.SeedBrokers()[m.id-1], fetchTarget{eventsTopic, w.eventsID, partition, p.LeaderEpoch}, 0, 1)
	if err != nil {
		return 0, err
	}
	return fetched.HighWatermark, nil
}

func partitionIn(view *kmsg.MetadataResponse, topic string, partition int32) *kmsg.MetadataResponseTopicPartition {
	for _, t := range view.Topics {
		for i, p := range t.Partitions {
			if *t.Topic == topic && p.Partition == partition {
				return &t.Partitions[i]
			}
		}
	}
	return nil
}

// servedBatches remembers the committed batches of one partition, so that one which is
// served or stored differently later is noticed. It is safe for concurrent use.
type servedBatches struct {
	mu       sync.Mutex
	byOffset map[int64]batchIdentity
	// offsets has where each batch of a producer is, by all of its identity but the offsets.
	offsets map[batchIdentity]int64
	records map[int64]string
}

// batchIdentity is what compaction keeps of a batch.
type batchIdentity struct {
	lastOffset                int64
	producerID                int64
	producerEpoch             int16
	baseSequence, leaderEpoch int32
}

func newServedBatches() *servedBatches {
	return &servedBatches{byOffset: map[int64]batchIdentity{}, offsets: map[batchIdentity]int64{}, records: map[int64]string{}}
}

// add returns an error if a verified batch contradicts an earlier one.
func (l *servedBatches) add(b batch.Batch) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	identity := batchIdentity{b.LastOffset(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.LeaderEpoch()}
	if earlier, seen := l.byOffset[b.BaseOffset()]; seen && earlier != identity {
		return fmt.Errorf("the batch at offset %d is %+v, and was %+v", b.BaseOffset(), identity, earlier)
	}
	l.byOffset[b.BaseOffset()] = identity
	if b.IsControl() {
		return nil
	}
	identity.lastOffset, identity.leaderEpoch = 0, 0
	if earlier, seen := l.offsets[identity]; seen && earlier != b.BaseOffset() {
		return fmt.Errorf("the batch at offset %d was at %d", b.BaseOffset(), earlier)
	}
	l.offsets[identity] = b.BaseOffset()
	scanErr := batch.Scan(b, func(record *batch.Record) bool {
		text := string(record.Key) + "=" + string(record.Value)
		if earlier, seen := l.records[record.Offset]; seen && earlier != text {
			err = fmt.Errorf("the record at offset %d is %q, and was %q", record.Offset, text, earlier)
		}
		l.records[record.Offset] = text
		return err == nil
	})
	return errors.Join(err, scanErr)
}

// observer asks the leader of one partition for its latest offset and for records, new
// and old. What was served once must be served again unchanged, unless compaction has
// removed it, and the latest offset must never go back.
type observer struct {
	*world
	fetchTarget
	name   string
	rng    *rand.Rand
	client *kgo.Client
	served *servedBatches
	// leader is negative when it has to be looked up. The target's leaderEpoch only
	// rises, since a leader that was replaced cannot know what has been committed since.
	leader int32
	// highWatermark is the highest that was served, and next is where the unread records begin.
	highWatermark, next int64
}

func (w *world) newObserver(topic string, partition int32) *observer {
	name := fmt.Sprint(topic, "-", partition)
	o := &observer{
		world: w, fetchTarget: fetchTarget{topic: topic, partition: partition}, name: name, leader: -1,
		rng: w.random("observer " + name), client: newClient(w.clientOptions(w.network.Start("observer-" + name))), served: newServedBatches(),
	}
	w.served[name] = o.served
	return o
}

func (o *observer) step(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if o.leader < 0 && !o.findLeader(ctx) {
		return false
	}
	if o.observe(ctx, o.client.SeedBrokers()[o.leader-1]) != nil {
		o.leader = -1
	}
	return o.leader >= 0
}

func (o *observer) findLeader(ctx context.Context) bool {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &o.topic}}
	view, err := request.RequestWith(ctx, oneOf(o.rng, o.client.SeedBrokers()...))
	if err != nil {
		return false
	}
	if view.ClusterID != nil && *view.ClusterID != o.clusterID {
		o.fail("a node serves the cluster %s, and not %s", *view.ClusterID, o.clusterID)
	}
	if p := partitionIn(view, o.topic, o.partition); p != nil && p.LeaderEpoch >= o.leaderEpoch {
		o.topicID, o.leader, o.leaderEpoch = view.Topics[0].TopicID, p.Leader, p.LeaderEpoch
	}
	return o.leader >= 0
}

func (o *observer) observe(ctx context.Context, leader kmsg.Requestor) error {
	source := fmt.Sprintf("node%d serves %s in epoch %d", o.leader, o.name, o.leaderEpoch)
	// A new leader refuses this request until its high watermark has caught up (KIP-207).
	// Its fetches may show less meanwhile, as Kafka's do.
	latest, err := o.latestOffset(ctx, leader)
	isCurrent := err == nil
	if isCurrent && latest < o.highWatermark {
		o.fail("%s with the latest offset %d, after a high watermark of %d", source, latest, o.highWatermark)
	}
	from := o.next
	if o.next > 0 && o.rng.IntN(3) > 0 {
		from = o.rng.Int64N(o.next)
	}
	fetched, err := fetch(ctx, leader, o.fetchTarget, from, 16<<10)
	if errors.Is(err, kerr.OffsetOutOfRange) {
		o.fail("%s without the committed offset %d", source, from)
	}
	if err != nil {
		return err
	}
	if isCurrent && fetched.HighWatermark < latest {
		o.fail("%s with the high watermark %d, after a latest offset of %d", source, fetched.HighWatermark, latest)
	}
	o.highWatermark = max(o.highWatermark, fetched.HighWatermark)
	o.checkBatches(source, from, fetched)
	return nil
}

func (o *observer) checkBatches(source string, from int64, fetched *kmsg.FetchResponseTopicPartition) {
	batches := o.verifiedBatches(source, fetched.RecordBatches)
	if len(batches) == 0 && from < fetched.HighWatermark && o.topic == eventsTopic {
		o.fail("%s with nothing from offset %d, below its high watermark of %d", source, from, fetched.HighWatermark)
	}
	o.count("observed batches", len(batches))
	for _, b := range batches {
		if b.LastOffset() < from || b.LastOffset() >= fetched.HighWatermark || b.BaseOffset() > from && o.topic == eventsTopic {
			o.fail("%s with offsets %d to %d where %d is due, and a high watermark of %d", source, b.BaseOffset(), b.LastOffset(), from, fetched.HighWatermark)
		} else if err := o.served.add(b); err != nil {
			o.fail("%s: %v", source, err)
		}
		from = b.LastOffset() + 1
	}
	o.next = max(o.next, from)
}

func (o *observer) latestOffset(ctx context.Context, leader kmsg.Requestor) (int64, error) {
	const latest = -1
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: o.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
		{Partition: o.partition, CurrentLeaderEpoch: o.leaderEpoch, Timestamp: latest},
	}}}
	response, err := request.RequestWith(ctx, leader)
	if err != nil {
		return 0, err
	}
	listed := response.Topics[0].Partitions[0]
	return listed.Offset, kerr.ErrorForCode(listed.ErrorCode)
}

func (o *observer) finish() { o.client.Close() }
