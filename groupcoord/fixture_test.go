package groupcoord

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// testSettings has Kafka's defaults, apart from the given values.
func testSettings(t testing.TB, values map[string]string) *config.Settings {
	t.Helper()
	settings, err := config.Resolve(config.Layer{Source: "test", Values: map[string]string{"minnow.profile": "kafka"}}, config.Layer{Source: "test", Values: values})
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func testEnvironment(settings *config.Settings, topics Topics) *environment {
	return &environment{ConfigFrom(settings), topics, func(string) config.Group { return settings.Group(nil) }, counter()}
}

// counter stands in for random member ids.
func counter() func() string {
	count := 0
	return func() string {
		count++
		return fmt.Sprint(count)
	}
}

// memoryTopics is a cluster's metadata. A topic's id is the serial number of its creation.
type memoryTopics struct {
	mu      sync.Mutex
	created []memoryTopic
}

type memoryTopic struct {
	name       string
	partitions int
}

// newMemoryTopics has "orders" (id 1) and "payments" (id 2), and one partition for all groups.
func newMemoryTopics() *memoryTopics {
	return &memoryTopics{created: []memoryTopic{{metadata.OffsetsTopic, 1}, {"orders", 3}, {"payments", 3}}}
}

func topicID(serial int) protocol.TopicID {
	return protocol.TopicID{14: byte(serial >> 8), 15: byte(serial)}
}

func topicSerial(id protocol.TopicID) int { return int(id[14])<<8 | int(id[15]) }

func (t *memoryTopics) create(name string, partitions int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.created = append(t.created, memoryTopic{name, partitions})
}

func (t *memoryTopics) delete(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range t.created {
		if t.created[i].name == name {
			t.created[i] = memoryTopic{}
		}
	}
}

func (t *memoryTopics) Lookup(name string) (protocol.TopicID, int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for serial, topic := range t.created {
		if topic.name == name && name != "" {
			return topicID(serial), topic.partitions
		}
	}
	return protocol.TopicID{}, 0
}

func (t *memoryTopics) Name(id protocol.TopicID) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if serial := topicSerial(id); serial > 0 && serial < len(t.created) {
		return t.created[serial].name
	}
	return ""
}

func (t *memoryTopics) grow(name string, partitions int) {
	id, _ := t.Lookup(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.created[topicSerial(id)].partitions = partitions
}

func (t *memoryTopics) Names() iter.Seq[string] {
	t.mu.Lock()
	defer t.mu.Unlock()
	var names []string
	for _, topic := range t.created[1:] {
		if topic.name != "" {
			names = append(names, topic.name)
		}
	}
	slices.Sort(names)
	return slices.Values(names)
}

func (t *memoryTopics) WasDeleted(id protocol.TopicID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	serial := topicSerial(id)
	return serial < len(t.created) && t.created[serial].name == ""
}

// memoryJournal is a partition that can refuse writes, hold back commits and load slowly.
type memoryJournal struct {
	storesVersion1 bool

	mu            sync.Mutex
	maxBatchBytes int
	batches       [][]coord.Record
	end           int64
	refusal       int16
	holding       bool
	stored        []func(error)
	// gate, unless nil, keeps a replay from starting until it is closed.
	gate chan struct{}
}

func (j *memoryJournal) locked(change func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change()
}

func (j *memoryJournal) Replay(apply func(coord.Record) error) (int64, error) {
	var gate chan struct{}
	j.locked(func() { gate = j.gate })
	if gate != nil {
		<-gate
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range slices.Concat(j.batches...) {
		if err := applyBorrowed(apply, record); err != nil {
			return 0, err
		}
	}
	return j.end, nil
}

// applyBorrowed wipes the record's bytes afterwards, as a reused buffer would.
func applyBorrowed(apply func(coord.Record) error, record coord.Record) error {
	record.Key, record.Value = bytes.Clone(record.Key), bytes.Clone(record.Value)
	defer clear(record.Key)
	defer clear(record.Value)
	return apply(record)
}

func (j *memoryJournal) Append(records []coord.Record, _ time.Time) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.refusal != errcode.None {
		return 0, &errcode.Error{Code: j.refusal}
	}
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for i, record := range records {
		builder.Add(batch.Record{Offset: int64(i), Key: record.Key, Value: record.Value})
	}
	if len(builder.Finish()) > j.maxBatchBytes {
		return 0, &errcode.Error{Code: errcode.MessageTooLarge}
	}
	for i := range records {
		if j.storesVersion1 {
			records[i].Value = asVersion1(records[i])
		}
		records[i].Offset = j.end
		j.end++
	}
	j.batches = append(j.batches, slices.Clone(records))
	return j.end, nil
}

// asVersion1 returns a record's value as the first release wrote it, which differs for an offset with its own expiry.
func asVersion1(record coord.Record) []byte {
	var value kmsg.OffsetCommitValue
	if !bytes.HasPrefix(record.Key, []byte{0, offsetRecordType}) || value.ReadFrom(record.Value) != nil {
		return record.Value
	}
	value.UnknownTags.Each(func(_ uint32, expiry []byte) {
		value.Version, value.ExpireTimestamp = 1, int64(binary.BigEndian.Uint64(expiry))
	})
	return value.AppendTo(nil)
}

func (j *memoryJournal) Await(_ int64, done func(error)) {
	holding := false
	j.locked(func() {
		holding = j.holding
		if holding {
			j.stored = append(j.stored, done)
		}
	})
	if !holding {
		done(nil)
	}
}

func (j *memoryJournal) release() {
	var stored []func(error)
	j.locked(func() { stored, j.stored, j.holding = j.stored, nil, false })
	for _, done := range stored {
		done(nil)
	}
}

func subscription(topics []string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
}
