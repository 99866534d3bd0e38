//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	shareGroup = "workers"
	// shareLock is short, so that locks expire during most faults.
	shareLock = 3 * time.Second
	// deposedGrace is how long a leader may go on delivering after another has taken over.
	// It covers a node that learns of a planned move late, because its disk is slow.
	deposedGrace     = 10 * time.Second
	judgedDeliveries = "share deliveries by the newest leader"
	// takeoverMessage is what a leader logs when it has read the group's state.
	takeoverMessage = "took over a share group's partition"
)

func (w *world) sharesReadCommitted() bool { return w.random("share isolation").IntN(3) > 0 }

func (w *world) configureShareGroup(ctx context.Context) error {
	isolation := "read_uncommitted"
	if w.sharesReadCommitted() {
		isolation = "read_committed"
	}
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: shareGroup}
	for key, value := range map[string]string{
		"share.auto.offset.reset":       "earliest",
		"share.isolation.level":         isolation,
		"share.record.lock.duration.ms": fmt.Sprint(shareLock.Milliseconds()),
		// A record that reached the limit would be given up, and rightly.
		"share.delivery.count.limit": "25",
	} {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	request := kmsg.NewPtrIncrementalAlterConfigsRequest()
	request.Resources = append(request.Resources, resource)
	response, err := request.RequestWith(ctx, w.admin)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Resources[0].ErrorCode)
}

// shareHistory is what the members of the share group have seen.
type shareHistory struct {
	// handled has the keys of the records that a member has accepted or rejected,
	// whatever the answer. Every record must get there, so a released one must come back.
	handled sync.Map

	mu sync.Mutex
	// deliveries are dated by when their fetch was sent. A response may be held up
	// until another member has finished its records, which is no fault.
	deliveries []shareEvent
	// finishes are the acceptances and rejections that the broker has confirmed.
	finishes []shareEvent
	// leaders are the newest that have taken over each partition.
	leaders [partitions]struct {
		node  int32
		epoch int64
		// deposed has when each earlier leader was replaced.
		deposed [nodes + 1]time.Time
	}
}

func (l *shareHistory) noteTakeover(node int32, record slog.Record) {
	values := make(map[string]slog.Value)
	record.Attrs(func(attribute slog.Attr) bool {
		values[attribute.Key] = attribute.Value
		return true
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	if leader, epoch := &l.leaders[values["partition"].Int64()], values["leader_epoch"].Int64(); epoch >= leader.epoch {
		leader.deposed[leader.node] = time.Now()
		leader.node, leader.epoch = node, epoch
	}
}

// deposedAt returns when another node took the partition over from this one, if it has.
func (l *shareHistory) deposedAt(node, partition int32) (at time.Time, isDeposed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	leader := &l.leaders[partition]
	return leader.deposed[node], leader.node != node
}

// askFormerShareLeader fetches from the partitions that a node has lost, as a member with
// old metadata would. It must get nothing.
func (w *world) askFormerShareLeader(m *machine) {
	topic := kmsg.ShareFetchRequestTopic{TopicID: w.eventsID}
	for index := range int32(partitions) {
		if at, isDeposed := w.shares.deposedAt(m.id, index); isDeposed && !at.IsZero() && time.Since(at) > deposedGrace {
			topic.Partitions = append(topic.Partitions, kmsg.ShareFetchRequestTopicPartition{Partition: index})
		}
	}
	request := kmsg.NewPtrShareFetchRequest()
	request.GroupID, request.MemberID, request.Topics = new(shareGroup), new("AAAAAAAAAAAAAAAAAAAAAg"), []kmsg.ShareFetchRequestTopic{topic}
	request.MaxRecords, request.BatchSize = 10, 10
	ctx, cancel := context.WithTimeout(w.ctx, time.Second)
	defer cancel()
	response, err := request.RequestWith(ctx, w.admin.SeedBrokers()[m.id-1])
	if err != nil {
		return // The node may be down.
	}
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			if _, isDeposed := w.shares.deposedAt(m.id, p.Partition); isDeposed && len(p.AcquiredRecords) > 0 {
				w.fail("%s delivers %s-%d to the share group, over %v after losing it", m.name(), eventsTopic, p.Partition, deposedGrace)
			}
		}
	}
}

type shareEvent struct {
	member, key string
	at          time.Duration
}

func (l *shareHistory) add(events *[]shareEvent, event shareEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*events = append(*events, event)
}

// check finds the records that came back after they were finished. A record may be
// finished twice: as in Kafka, an acknowledgement below the start offset succeeds.
func (l *shareHistory) check() (faults []string) {
	finished := make(map[string]shareEvent)
	for _, finish := range l.finishes {
		if other, ok := finished[finish.key]; !ok || finish.at < other.at {
			finished[finish.key] = finish
		}
	}
	for _, delivery := range l.deliveries {
		if finish, ok := finished[delivery.key]; ok && delivery.at > finish.at {
			faults = append(faults, fmt.Sprintf("%s finished %s at %v, and %s got it with a fetch of %v", finish.member, finish.key, finish.at, delivery.member, delivery.at))
		}
	}
	return faults
}

func TestShareHistoryFindsRecordsThatCameBack(t *testing.T) {
	first, finish := shareEvent{"one", "a", 1}, shareEvent{"one", "a", 5}
	cameBack := []string{"one finished a at 5ns, and two got it with a fetch of 6ns"}
	for name, test := range map[string]struct {
		deliveries, finishes []shareEvent
		want                 []string
	}{
		"never finished":    {[]shareEvent{first, {"two", "a", 6}}, nil, nil},
		"a late response":   {[]shareEvent{first, {"two", "a", 4}}, []shareEvent{finish}, nil},
		"another record":    {[]shareEvent{first, {"two", "b", 6}}, []shareEvent{finish}, nil},
		"a later delivery":  {[]shareEvent{first, {"two", "a", 6}}, []shareEvent{finish}, cameBack},
		"two confirmations": {[]shareEvent{first, {"two", "a", 6}}, []shareEvent{{"two", "a", 7}, finish}, cameBack},
	} {
		seen := shareHistory{deliveries: test.deliveries, finishes: test.finishes}
		if got := seen.check(); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

// worker is a member of the share group. It accepts most events, releases or
// rejects some, and now and then holds them until their locks have expired.
type worker struct {
	*world
	name          string
	rng           *rand.Rand
	client        *kgo.Client
	readCommitted bool
	reads         int

	hookMu sync.Mutex
	// fetches has the last fetch that each node has answered.
	fetches map[int32]span
	// answers is what has become of the acknowledgements since the last poll.
	answers [partitions]struct {
		at     time.Duration
		failed bool
	}
}

type span struct{ asked, answered time.Duration }

func (w *world) newWorker(name string) *worker {
	k := &worker{world: w, name: name, rng: w.random(name), readCommitted: w.sharesReadCommitted()}
	k.fetches = make(map[int32]span)
	options := append(w.clientMachine(name, true), kgo.ShareGroup(shareGroup), kgo.ConsumeTopics(eventsTopic),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.ShareAckCallback(k.onAnswers), kgo.WithHooks(k))
	if k.rng.IntN(3) == 0 {
		// This splits batches between members.
		options = append(options, kgo.ShareMaxRecords(7), kgo.ShareMaxRecordsStrict())
	}
	k.client = newClient(options)
	return k
}

func (k *worker) OnBrokerE2E(node kgo.BrokerMetadata, key int16, trip kgo.BrokerE2E) {
	if kmsg.Key(key) != kmsg.ShareFetch || trip.Err() != nil {
		return
	}
	k.hookMu.Lock()
	defer k.hookMu.Unlock()
	now := time.Since(k.began)
	k.fetches[node.NodeID] = span{asked: now - trip.DurationE2E(), answered: now}
}

// OnFetchRecordBuffered is not told which fetch has brought the record, but on the
// fake clock it is one that was answered at this very instant.
func (k *worker) OnFetchRecordBuffered(record *kgo.Record) {
	k.hookMu.Lock()
	defer k.hookMu.Unlock()
	now := time.Since(k.began)
	var delivery span
	var suspects, stale []int32
	for node, fetch := range k.fetches {
		if fetch.answered != now {
			continue
		}
		suspects, delivery = append(suspects, node), fetch
		if at, isDeposed := k.shares.deposedAt(node, record.Partition); isDeposed {
			if at.IsZero() || k.began.Add(fetch.asked).Sub(at) < deposedGrace {
				k.count("share deliveries that may be a deposed leader's", 1)
				return
			}
			stale = append(stale, node)
		}
	}
	if len(stale) > 0 {
		if len(stale) == len(suspects) {
			k.fail("%s got %s from one of %v, which lost the partition over %v before the fetch", k.name, record.Key, stale, deposedGrace)
		}
		return
	}
	if delivery.answered != now {
		k.fail("%s: no fetch has brought %s", k.name, record.Key)
	}
	k.shares.add(&k.shares.deliveries, shareEvent{k.name, string(record.Key), delivery.asked})
	k.count(judgedDeliveries, 1)
}

func (k *worker) onAnswers(_ *kgo.Client, results kgo.ShareAckResults) {
	k.hookMu.Lock()
	defer k.hookMu.Unlock()
	for _, result := range results {
		answer := &k.answers[result.Partition]
		if answer.at = time.Since(k.began); result.Err != nil {
			answer.failed = true
			k.note("%s: acknowledging in partition %d: %v", k.name, result.Partition, result.Err)
		}
	}
}

func (k *worker) step(ctx context.Context) bool {
	records := k.poll(ctx)
	if len(records) == 0 {
		return false
	}
	if k.rng.IntN(40) == 0 {
		pause(ctx, shareLock+time.Second)
	}
	k.hookMu.Lock()
	clear(k.answers[:])
	k.hookMu.Unlock()
	// One poll may have a record twice, from two leaders.
	choices := make(map[string]kgo.AckStatus)
	for _, record := range records {
		key := string(record.Key)
		if choices[key] == 0 {
			choices[key] = k.choose()
		}
		if record.Ack(choices[key]); choices[key] != kgo.AckRelease {
			k.shares.handled.Store(key, true)
		}
	}
	return k.client.FlushAcks(ctx) == nil && k.confirm(records, choices)
}

func (k *worker) choose() kgo.AckStatus {
	switch k.rng.IntN(10) {
	case 0:
		return kgo.AckRelease
	case 1:
		return kgo.AckReject
	default:
		return kgo.AckAccept
	}
}

// confirm follows a flush. franz-go's answers name no offsets, so one error
// leaves the outcome unknown for all of a partition's records.
func (k *worker) confirm(records []*kgo.Record, choices map[string]kgo.AckStatus) (confirmed bool) {
	k.hookMu.Lock()
	defer k.hookMu.Unlock()
	for _, record := range records {
		key, answer := string(record.Key), k.answers[record.Partition]
		if answer.failed || answer.at == 0 {
			k.count("share acknowledgements with an unknown outcome", 1)
			continue
		}
		confirmed = true
		k.count(fmt.Sprint("share acknowledgements to ", choices[key]), 1)
		if choices[key] != kgo.AckRelease {
			k.shares.add(&k.shares.finishes, shareEvent{k.name, key, answer.at})
		}
	}
	return confirmed
}

func (k *worker) poll(ctx context.Context) []*kgo.Record {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	fetches := k.client.PollFetches(ctx)
	for _, failure := range fetches.Errors() {
		if !errors.Is(failure.Err, ctx.Err()) {
			k.note("%s: %v", k.name, failure.Err)
		}
	}
	records := fetches.Records()
	for _, record := range records {
		key := string(record.Key)
		if string(record.Value) != string(valueFor(key)) {
			k.fail("%s: the record %q has the value %q", k.name, key, record.Value)
		}
		if k.reads++; k.readCommitted {
			// Records come in no order, so to the history each has a reader of its own.
			k.history.Read(fmt.Sprint(k.name, " in read ", k.reads), eventsPartition(record.Partition), record.Offset, key)
		}
	}
	return records
}

func (k *worker) finish() { k.client.Close() }
