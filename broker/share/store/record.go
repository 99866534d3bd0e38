package store

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
)

// A record is Kafka's ShareSnapshot, so that Kafka's formatter can print the topic:
//
//	key:   type 0 | group | topic id | partition
//	value: version 0 | snapshot epoch | state epoch | leader epoch | start | created | written
//	       | count | { first | last | state | delivery count | tags }... | tags
//
// The value's tag 0 counts the offsets above the start that are done.
const (
	snapshotType    = 0
	snapshotVersion = 0
	doneTag         = 0
	// rangeBytes is the size of a range in a record, and in a request.
	rangeBytes = 20
)

var errBadRecord = errors.New("a record of share state is malformed, or of a type that this version does not know")

// snapshot is the value of a record.
type snapshot struct {
	Progress
	epoch                        int32
	createdMillis, writtenMillis int64
}

// newRecord encodes a snapshot. If s is nil it returns a tombstone.
func newRecord(group string, partition protocol.TopicIDPartition, s *snapshot) coord.Record {
	key := kbin.AppendString(kbin.AppendInt16(nil, snapshotType), group)
	key = kbin.AppendInt32(kbin.AppendUuid(key, partition.TopicID), partition.Partition)
	if s == nil {
		return coord.Record{Key: key}
	}
	value := kbin.AppendInt16(nil, snapshotVersion)
	for _, field := range []int32{s.epoch, s.StateEpoch, s.LeaderEpoch} {
		value = kbin.AppendInt32(value, field)
	}
	for _, field := range []int64{s.Start, s.createdMillis, s.writtenMillis} {
		value = kbin.AppendInt64(value, field)
	}
	value = kbin.AppendCompactArrayLen(value, len(s.Ranges))
	for _, r := range s.Ranges {
		value = kbin.AppendInt64(kbin.AppendInt64(value, r.First), r.Last)
		value = append(kbin.AppendInt16(kbin.AppendInt8(value, int8(r.State)), r.Count), 0)
	}
	const oneTag, tagSize = 1, 4
	return coord.Record{Key: key, Value: kbin.AppendInt32(append(value, oneTag, doneTag, tagSize), s.done())}
}

// parseRecord is the inverse of newRecord.
func parseRecord(record coord.Record) (group string, partition protocol.TopicIDPartition, s *snapshot, err error) {
	key := kbin.Reader{Src: record.Key}
	kind := key.Int16()
	group, partition = key.String(), protocol.TopicIDPartition{TopicID: key.Uuid(), Partition: key.Int32()}
	if !key.Ok() || kind != snapshotType {
		return "", protocol.TopicIDPartition{}, nil, errBadRecord
	}
	if record.Value == nil {
		return group, partition, nil, nil
	}
	value := kbin.Reader{Src: record.Value}
	version := value.Int16()
	s = &snapshot{epoch: value.Int32()}
	s.StateEpoch, s.LeaderEpoch = value.Int32(), value.Int32()
	s.Start, s.createdMillis, s.writtenMillis = value.Int64(), value.Int64(), value.Int64()
	for count := value.CompactArrayLen(); count > 0 && value.Ok(); count-- {
		s.Ranges = append(s.Ranges, Range{First: value.Int64(), Last: value.Int64(), State: State(value.Int8()), Count: value.Int16()})
		for tags := value.Uvarint(); tags > 0 && value.Ok(); tags-- {
			value.Uvarint()
			value.Span(int(value.Uvarint()))
		}
	}
	if !value.Ok() || version != snapshotVersion || !validRanges(s.Ranges) {
		return "", protocol.TopicIDPartition{}, nil, errBadRecord
	}
	return group, partition, s, nil
}
