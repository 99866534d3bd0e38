package admin

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Base64 is the encoding of bytes that are not UTF-8. Text has no encoding.
const Base64 = "base64"

// Record is a record that was read. Its bytes are exact: text where they are
// UTF-8, and otherwise base64.
type Record struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	// Timestamp is in Unix milliseconds.
	Timestamp int64   `json:"timestamp"`
	Key       *string `json:"key"`
	// KeyEncoding is "base64", or absent for text.
	KeyEncoding string `json:"keyEncoding,omitempty"`
	// Value is null in a tombstone.
	Value *string `json:"value"`
	// ValueEncoding is "base64", or absent for text.
	ValueEncoding string   `json:"valueEncoding,omitempty"`
	Headers       []Header `json:"headers"`
	// KeyDecoded is absent unless the key names a schema.
	KeyDecoded *Decoded `json:"keyDecoded,omitempty"`
	// ValueDecoded is absent unless the value names a schema.
	ValueDecoded *Decoded `json:"valueDecoded,omitempty"`
}

// Header is a header of a record. Keys may repeat, and their order is kept.
type Header struct {
	Key string `json:"key"`
	// KeyEncoding is "base64", or absent for text.
	KeyEncoding string  `json:"keyEncoding,omitempty"`
	Value       *string `json:"value"`
	// ValueEncoding is "base64", or absent for text.
	ValueEncoding string `json:"valueEncoding,omitempty"`
}

// NewRecord is a record to write.
type NewRecord struct {
	// Partition is absent to choose by the key, as Kafka's Java client does.
	Partition *int32 `json:"partition,omitempty"`
	// Timestamp is in Unix milliseconds, or absent for now.
	Timestamp *int64  `json:"timestamp,omitempty"`
	Key       *string `json:"key,omitempty"`
	// KeyEncoding is "base64", or absent for text.
	KeyEncoding string `json:"keyEncoding,omitempty"`
	// Value is null in a tombstone.
	Value *string `json:"value"`
	// ValueEncoding is "base64", or absent for text.
	ValueEncoding string   `json:"valueEncoding,omitempty"`
	Headers       []Header `json:"headers,omitempty"`
}

// RecordOf converts a fetched record for output. It is the one place where a record's bytes
// become text. The result shares no memory with the fetch.
func RecordOf(read *kgo.Record) Record {
	record := Record{Topic: read.Topic, Partition: read.Partition, Offset: read.Offset, Timestamp: read.Timestamp.UnixMilli(), Headers: []Header{}}
	record.Key, record.KeyEncoding = encode(read.Key)
	record.Value, record.ValueEncoding = encode(read.Value)
	for _, header := range read.Headers {
		key, keyEncoding := encode(append([]byte{}, header.Key...))
		value, valueEncoding := encode(header.Value)
		record.Headers = append(record.Headers, Header{*key, keyEncoding, value, valueEncoding})
	}
	return record
}

func encode(data []byte) (encoded *string, encoding string) {
	switch {
	case data == nil:
		return nil, ""
	case utf8.Valid(data):
		return new(string(data)), ""
	}
	return new(base64.StdEncoding.EncodeToString(data)), Base64
}

// AnyPartition lets the Producer choose a record's partition.
const AnyPartition = -1

// maxTimestamp is in the year 2262, after which kgo's arithmetic overflows.
const maxTimestamp = (1<<63 - 1) / int64(time.Millisecond)

// Decode validates the record, and converts it for a Producer.
func (r NewRecord) Decode() (record *kgo.Record, err error) {
	record = &kgo.Record{Partition: AnyPartition}
	if r.Partition != nil {
		record.Partition = *r.Partition
		if record.Partition < 0 {
			return nil, errorf(Invalid, "the partition is %d, but cannot be negative", record.Partition)
		}
	}
	if r.Timestamp != nil && *r.Timestamp != -1 { // In Kafka, -1 means no timestamp.
		if *r.Timestamp < 0 || *r.Timestamp > maxTimestamp {
			return nil, errorf(Invalid, "the timestamp %d is not a time in Unix milliseconds", *r.Timestamp)
		}
		record.Timestamp = time.UnixMilli(*r.Timestamp)
	}
	decode := func(what string, encoded *string, encoding string) []byte {
		switch {
		case encoding != "" && encoding != Base64:
			err = errorf(Invalid, "the encoding of %s is %.40q, but can only be %q", what, encoding, Base64)
		case encoded == nil:
		case encoding == "":
			return append([]byte{}, *encoded...)
		default:
			data, failed := base64.StdEncoding.DecodeString(*encoded)
			if failed != nil {
				err = errorf(Invalid, "%s is not base64: %v", what, failed)
			}
			return data
		}
		return nil
	}
	record.Key, record.Value = decode("the key", r.Key, r.KeyEncoding), decode("the value", r.Value, r.ValueEncoding)
	for _, header := range r.Headers {
		key := decode("a header's key", &header.Key, header.KeyEncoding)
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: decode("a header's value", header.Value, header.ValueEncoding)})
	}
	return record, err
}

// sizeOf returns the bytes of a record's key, value and headers.
func sizeOf(record *kgo.Record) int {
	size := len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value)
	}
	return size
}
