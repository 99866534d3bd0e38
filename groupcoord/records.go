package groupcoord

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A key starts with the record's type and a value with its version, both int16.
//
//	type  key                      value
//	0, 1  group, topic, partition  an offset: version 4, with the topic id as tag 0,
//	                               and as tag 10000 an expiry that the commit set
//	2     group                    a classic group's generation: version 3
//
// Packages consumer and share have the types of their own records.
const (
	legacyOffsetRecordType = 0
	offsetRecordType       = 1

	offsetValueVersion = 4
	// expiryTag is a tagged field that Minnow adds. Kafka stores a commit that has its own
	// expiry time in version 1, which has no topic id, so that offset would survive the
	// deletion of its topic.
	expiryTag = 10_000
)

func encodeOffsetKey(key offsetKey) []byte {
	return (&kmsg.OffsetCommitKey{
		Version: offsetRecordType, Group: key.group, Topic: key.Topic, Partition: key.Partition,
	}).AppendTo(make([]byte, 0, 10+len(key.group)+len(key.Topic)))
}

func encodeOffsetValue(offset committedOffset) []byte {
	value := kmsg.OffsetCommitValue{
		Version:         offsetValueVersion,
		Offset:          offset.offset,
		LeaderEpoch:     offset.leaderEpoch,
		Metadata:        offset.metadata,
		CommitTimestamp: offset.commitMillis,
		TopicID:         offset.topicID,
	}
	if offset.expireMillis != never {
		value.UnknownTags.Set(expiryTag, binary.BigEndian.AppendUint64(nil, uint64(offset.expireMillis)))
	}
	return value.AppendTo(make([]byte, 0, 48+len(offset.metadata)))
}

// Apply implements coord.Machine.
func (m *machine) Apply(record coord.Record) error {
	err := m.apply(record)
	if err == nil && m.unapplied > 0 {
		m.unapplied--
		if m.unapplied == 0 {
			m.runFollowUps()
		}
	}
	return err
}

func (m *machine) apply(record coord.Record) error {
	if transaction := record.Transaction; transaction != nil && transaction.Marker != nil {
		m.offsets.endTransaction(transaction.ProducerID, transaction.Marker.Commit)
		return nil
	}
	if len(record.Key) < 2 {
		return errors.New("a record's key is too short to have a type")
	}
	switch kind := int16(binary.BigEndian.Uint16(record.Key)); {
	case kind == legacyOffsetRecordType || kind == offsetRecordType:
		return m.applyOffset(record)
	case kind == classic.RecordType:
		return m.applyClassicGroup(record)
	case consumer.IsRecordType(kind):
		return applyToGroup(m, record, consumer.EpochRecord, func(id string) *consumer.Group { return consumer.New(&m.consumer, id) })
	case share.IsRecordType(kind):
		return applyToGroup(m, record, share.EpochRecord, func(id string) *share.Group { return share.New(&m.share, id) })
	}
	// A later release wrote this record. Skipping it, as Kafka does, keeps the partition's
	// other groups available.
	return nil
}

func (m *machine) applyOffset(record coord.Record) error {
	var decoded kmsg.OffsetCommitKey
	if err := decoded.ReadFrom(record.Key); err != nil {
		return fmt.Errorf("decoding an offset's key: %w", err)
	}
	key := offsetKey{decoded.Group, protocol.TopicPartition{Topic: decoded.Topic, Partition: decoded.Partition}}
	if record.Value == nil {
		m.offsets.remove(key)
		return nil
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(record.Value); err != nil {
		return fmt.Errorf("decoding an offset of group %q: %w", key.group, err)
	}
	if m.groups[key.group] == nil {
		m.createGroup(key.group)
	}
	offset := committedOffset{
		offset:       value.Offset,
		leaderEpoch:  value.LeaderEpoch,
		metadata:     value.Metadata,
		commitMillis: value.CommitTimestamp,
		expireMillis: value.ExpireTimestamp,
		topicID:      value.TopicID,
		position:     record.Offset,
	}
	if expireMillis, found := protocol.Int64Tag(&value.UnknownTags, expiryTag); found {
		offset.expireMillis = expireMillis
	}
	if record.Transaction != nil {
		m.offsets.putPending(key, record.Transaction.ProducerID, offset)
	} else {
		m.offsets.put(key, offset)
	}
	return nil
}

func (m *machine) applyClassicGroup(record coord.Record) error {
	var key kmsg.GroupMetadataKey
	if err := key.ReadFrom(record.Key); err != nil {
		return fmt.Errorf("decoding a group's key: %w", err)
	}
	found := m.classicGroup(key.Group)
	if record.Value != nil {
		if found == nil {
			found = m.createGroup(key.Group)
		}
		return found.Apply(record.Value)
	}
	if found != nil {
		m.replaceGroup(key.Group, nil)
	}
	return nil
}

// multiRecordGroup is a consumer group or a share group. These are stored as several records,
// whereas a classic group is one.
type multiRecordGroup interface {
	group
	Apply(recordType int16, name string, value []byte) error
}

// applyToGroup applies a record to a group of type G. A tombstone of type lastType deletes the
// group. A value creates the group if needed, even if a group of another type has the id: on
// replay, the group's offsets may come first and create a classic group.
func applyToGroup[G multiRecordGroup](m *machine, record coord.Record, lastType int16, create func(id string) G) error {
	kind, id, name, err := codec.ParseKey(record.Key)
	if err != nil {
		return err
	}
	found, exists := m.groups[id].(G)
	switch {
	case record.Value == nil && !exists:
		return nil
	case record.Value == nil && kind == lastType:
		m.replaceGroup(id, nil)
		return nil
	case !exists:
		found, exists = m.newGroup.(G)
		if !exists {
			found = create(id)
		}
		m.replaceGroup(id, found)
	}
	if err := found.Apply(kind, name, record.Value); err != nil {
		return fmt.Errorf("decoding a record of group %q: %w", id, err)
	}
	return nil
}

// Refused implements coord.Machine.
func (m *machine) Refused(now coord.Time, records []coord.Record, err error) step.Output {
	s := &step.Step{Now: now}
	first := records[0]
	// Every key, except that of a marker, starts with a record type and the group id.
	var key kmsg.GroupMetadataKey
	if key.ReadFrom(first.Key) != nil {
		return m.finish(s)
	}
	if errcode.Of(err) == errcode.MessageTooLarge {
		// As with Kafka, the client gets only UNKNOWN_SERVER_ERROR, so log the cause.
		s.Log("a group's write is too large: raise max.message.bytes of "+metadata.OffsetsTopic, "group", key.Group)
	}
	switch {
	case first.Value == nil:
		// Retrying at once would loop. The next expiry check finds what is left.
		m.stopSweep()
	case key.Version == classic.RecordType:
		m.classicGroup(key.Group).Refused(s)
	}
	return m.finish(s)
}
