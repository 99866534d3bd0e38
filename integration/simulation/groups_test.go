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

	"github.com/minnow/minnow/integration/workload"
)

// fetchOffset adds a group's stable offset for the first partition to the history.
func (w *world) fetchOffset(ctx context.Context, client *kgo.Client, group string) error {
	for {
		err := workload.FetchOffset(ctx, client, &w.history, group, eventsPartition(0))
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

func (w *world) newReader(name string) *reader {
	return &reader{world: w, name: name, client: newClient(w.readerOptions(name))}
}

func (w *world) readerOptions(name string) []kgo.Opt {
	return append(w.clientMachine(name, true), kgo.ConsumeTopics(eventsTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(time.Second))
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

// groupKind says which protocols the members of a seed's group speak.
type groupKind string

const (
	classicGroup  groupKind = "classic"
	consumerGroup groupKind = "consumer"
	// The members of a mixedGroup begin with different protocols, and now and then
	// restart with the other one, so that the group is converted in both directions.
	mixedGroup groupKind = "mixed"

	consumerHeartbeats = "heartbeats of the consumer protocol"
)

func (w *world) groupKind() groupKind {
	return []groupKind{classicGroup, consumerGroup, mixedGroup}[w.seed%3]
}

// member is a reader in the group.
type member struct {
	reader
	rng     *rand.Rand
	options []kgo.Opt
	classic bool
}

func (w *world) newMember(number int, seen *sync.Map) *member {
	name, kind := fmt.Sprint("member", number), w.groupKind()
	m := &member{
		reader: reader{world: w, name: name, seen: seen}, rng: w.random(name),
		classic: kind == classicGroup || kind == mixedGroup && number == 1,
	}
	// With the consumer protocol, these stand for the assignors uniform and range.
	balancer := []kgo.GroupBalancer{kgo.CooperativeStickyBalancer(), kgo.RangeBalancer()}[w.random("assignor").IntN(2)]
	m.options = append(w.readerOptions(name), kgo.ConsumerGroup("members"), kgo.Balancers(balancer), kgo.WithHooks(m),
		kgo.SessionTimeout(6*time.Second), kgo.HeartbeatInterval(time.Second), kgo.RebalanceTimeout(6*time.Second), kgo.AutoCommitInterval(time.Second))
	m.join()
	return m
}

func (m *member) join() {
	m.note("%s: joining, classic: %t", m.name, m.classic)
	if m.classic {
		m.client = newClient(m.options)
	} else {
		m.client = newClient(m.options, kgo.ServerSideBalancer())
	}
}

func (m *member) step(ctx context.Context) bool {
	if m.groupKind() == mixedGroup && m.rng.IntN(20) == 0 {
		m.client.Close()
		m.classic = !m.classic
		m.join()
		m.count("members' changes of protocol", 1)
	}
	return m.reader.step(ctx)
}

// OnBrokerE2E shows which protocol is spoken, since franz-go may fall back to the classic one in silence.
func (m *member) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, trip kgo.BrokerE2E) {
	if kmsg.Key(key) == kmsg.ConsumerGroupHeartbeat && trip.Err() == nil {
		m.count(consumerHeartbeats, 1)
	}
}
