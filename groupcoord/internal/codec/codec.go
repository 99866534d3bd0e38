// Package codec encodes and decodes the records of consumer groups and share groups. kmsg has
// no types for them. The format is Kafka's:
//
//	key    type int16 | group string16 | for a member's or a regex's record: its name string16
//	value  version int16 = 0 | fields, in the protocol's flexible encoding | tags
package codec

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/protocol"
)

// MaxStringBytes is the longest string that a record can hold.
const MaxStringBytes = 1<<15 - 1

// Key returns the key of a group's record. name is the member id or the regex, if the record is
// about one.
func Key(recordType int16, group string, name ...string) []byte {
	key := kbin.AppendString(kbin.AppendInt16(nil, recordType), group)
	for _, each := range name {
		key = kbin.AppendString(key, each)
	}
	return key
}

// ParseKey undoes Key.
func ParseKey(key []byte) (recordType int16, group, name string, err error) {
	reader := kbin.Reader{Src: key}
	recordType, group = reader.Int16(), reader.String()
	if len(reader.Src) > 0 {
		name = reader.String()
	}
	if !reader.Ok() {
		return 0, "", "", errors.New("a record's key is cut short")
	}
	return recordType, group, name, nil
}

// Writer builds a value, or the content of a tag.
type Writer []byte

// NewValue starts a value with its version.
func NewValue() Writer { return Writer{0, 0} }

// Int8 appends a byte.
func (w Writer) Int8(value int8) Writer { return kbin.AppendInt8(w, value) }

// Int32 appends an int32.
func (w Writer) Int32(value int32) Writer { return kbin.AppendInt32(w, value) }

// Int64 appends an int64.
func (w Writer) Int64(value int64) Writer { return kbin.AppendInt64(w, value) }

// Text appends a string.
func (w Writer) Text(value string) Writer { return kbin.AppendCompactString(w, value) }

// OptionalText appends a string, or null in place of an empty one.
func (w Writer) OptionalText(value string) Writer {
	if value == "" {
		return append(w, 0)
	}
	return w.Text(value)
}

// Bytes appends a byte string.
func (w Writer) Bytes(value []byte) Writer { return kbin.AppendCompactBytes(w, value) }

// Count starts an array.
func (w Writer) Count(count int) Writer { return kbin.AppendCompactArrayLen(w, count) }

// Texts appends an array of strings.
func (w Writer) Texts(values []string) Writer {
	w = w.Count(len(values))
	for _, value := range values {
		w = w.Text(value)
	}
	return w
}

// int32s appends an array of int32.
func (w Writer) int32s(values []int32) Writer {
	w = w.Count(len(values))
	for _, value := range values {
		w = w.Int32(value)
	}
	return w
}

// End closes a structure with its tagged fields. These records use only tag 0, which is omitted
// if tag is nil.
func (w Writer) End(tag Writer) Writer {
	if tag == nil {
		return append(w, 0)
	}
	return append(kbin.AppendUvarint(append(w, 1, 0), uint32(len(tag))), tag...)
}

// Int64Tag returns the content of a tag whose default is zero.
func Int64Tag(value int64) Writer {
	if value == 0 {
		return nil
	}
	return Writer(nil).Int64(value)
}

// Partitions appends a set as an array of topics. Unless epochs is nil, each
// topic has a tag with the epochs of its partitions.
func (w Writer) Partitions(set assign.Set, epochs map[protocol.TopicIDPartition]int32) Writer {
	var topics Writer
	count := 0
	for topic, indexes := range set.ByTopic() {
		var tag Writer
		if epochs != nil {
			tag = tag.Count(len(indexes))
			for _, index := range indexes {
				tag = tag.Int32(epochs[protocol.TopicIDPartition{TopicID: topic, Partition: index}])
			}
		}
		topics = append(topics, topic[:]...).int32s(indexes).End(tag)
		count++
	}
	return append(w.Count(count), topics...)
}

// Reader decodes a value. After an error its methods return zero values, and Err returns the
// error.
type Reader struct {
	kbin.Reader
	err error
}

// ReadValue returns a Reader for a record's value, positioned after its version.
func ReadValue(value []byte) *Reader {
	r := &Reader{Reader: kbin.Reader{Src: value}}
	if version := r.Int16(); version != 0 {
		r.err = fmt.Errorf("a record has version %d, which only a newer Minnow can read", version)
	}
	return r
}

// Err returns the first error.
func (r *Reader) Err() error {
	if r.err == nil && !r.Ok() {
		return errors.New("a record's value is cut short")
	}
	return r.err
}

// Text reads a string, and null as an empty one.
func (r *Reader) Text() string {
	if value := r.CompactNullableString(); value != nil {
		return *value
	}
	return ""
}

// Texts reads an array of strings.
func (r *Reader) Texts() []string {
	var values []string
	for range r.CompactArrayLen() {
		values = append(values, r.Text())
	}
	return values
}

// int32s reads an array of int32.
func (r *Reader) int32s() []int32 {
	var values []int32
	for range r.CompactArrayLen() {
		values = append(values, r.Int32())
	}
	return values
}

// End reads the tagged fields that close a structure, and returns a Reader for tag 0. If that
// tag is absent, the Reader returns zero values.
func (r *Reader) End() *Reader {
	tag := &Reader{}
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		if number, content := r.Uvarint(), r.Span(int(r.Uvarint())); number == 0 {
			tag.Src = content
		}
	}
	return tag
}

// Partitions reverses Writer.Partitions. If epochs is not nil, the record's partition epochs
// are added to it.
func (r *Reader) Partitions(epochs map[protocol.TopicIDPartition]int32) assign.Set {
	var partitions []protocol.TopicIDPartition
	for range r.CompactArrayLen() {
		topic, indexes, tagged := r.Uuid(), r.int32s(), r.End().int32s()
		for i, index := range indexes {
			partitions = append(partitions, protocol.TopicIDPartition{TopicID: topic, Partition: index})
			if epochs != nil && i < len(tagged) {
				epochs[partitions[len(partitions)-1]] = tagged[i]
			}
		}
	}
	return assign.NewSet(partitions)
}
