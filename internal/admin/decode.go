package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/protocol/budget"
)

// Decoded is a key or value that names a schema. It has either text or error.
type Decoded struct {
	// Text is the key or value as compact JSON. It is a string, so that large numbers stay exact.
	Text string `json:"text,omitempty"`
	// Error says why it could not be decoded.
	Error string `json:"error,omitempty"`
	// SchemaID and the fields after it are absent where they are not known.
	SchemaID   int32  `json:"schemaId,omitempty"`
	SchemaGUID string `json:"schemaGuid,omitempty"`
	// SchemaType is AVRO, PROTOBUF or JSON.
	SchemaType string `json:"schemaType,omitempty"`
	// Subject is a subject that uses the schema. The topic's own subject is preferred.
	Subject string `json:"subject,omitempty"`
	Version int32  `json:"version,omitempty"`
	// Message is the full name of a Protobuf message.
	Message string `json:"message,omitempty"`
	// External says that the schema is from another registry than the cluster's own.
	External bool `json:"external,omitempty"`
}

// textOrEmpty returns the decoded text, or "" if d is nil.
func (d *Decoded) textOrEmpty() string {
	if d == nil {
		return ""
	}
	return d.Text
}

// LocalSchema is a schema that is used in place of a registry.
type LocalSchema struct {
	Schema *schema.Schema
	// Message names the Protobuf message of data that has no schema id in front. Empty means the first.
	Message string
}

// decode decodes data with or without a schema id in front. Avro data without an id can look as if it
// had one, so both forms are tried.
func (l *LocalSchema) decode(data, header []byte) ([]byte, error) {
	var firstErr error
	if _, payload, hasID := schema.Split(data, header); hasID {
		text, err := l.Schema.Decode(payload)
		if err == nil {
			return text, nil
		}
		firstErr = err
	}
	text, err := l.Schema.DecodeBare(data, l.Message)
	if err != nil {
		return nil, cmp.Or(firstErr, err)
	}
	return text, nil
}

// Decoder decodes the keys and values of one topic, for one read of its records. It never fails: the
// result for each key or value has its own error. A nil Decoder decodes nothing. One goroutine at a
// time may use it.
type Decoder struct {
	// KeySchema and ValueSchema, if set, are used for every key or value.
	KeySchema, ValueSchema *LocalSchema

	ctx     context.Context
	memory  *MemoryLimits
	schemas *schemaCache
	// textBytes counts the text that has been decoded.
	textBytes int
}

// NewDecoder returns a Decoder that lasts as long as ctx. It does not contact the registry until a
// record has a schema id.
func (c *Client) NewDecoder(ctx context.Context, topic string) *Decoder {
	cacheBytes := schema.MaxTextSize
	if c.memory != nil {
		cacheBytes = c.memory.PageBytes / parsedSchemaFactor
	}
	prefix := sync.OnceValue(func() string { return c.subjectPrefix(ctx, topic) })
	return &Decoder{ctx: ctx, memory: c.memory, schemas: &schemaCache{registry: c.registry, prefix: prefix, maxBytes: cacheBytes}}
}

// Key decodes a record's key. It returns nil if the key names no schema.
func (d *Decoder) Key(record *kgo.Record) *Decoded {
	if d == nil {
		return nil
	}
	return d.decode(record.Key, lastHeader(record, schema.KeyHeader), true, d.KeySchema)
}

// Value decodes a record's value. It returns nil if the value names no schema.
func (d *Decoder) Value(record *kgo.Record) *Decoded {
	if d == nil {
		return nil
	}
	return d.decode(record.Value, lastHeader(record, schema.ValueHeader), false, d.ValueSchema)
}

// RecordOf converts a record as the package's function RecordOf does, and adds the decoded key and value.
func (d *Decoder) RecordOf(read *kgo.Record) Record {
	record := RecordOf(read)
	record.KeyDecoded, record.ValueDecoded = d.Key(read), d.Value(read)
	return record
}

// AddDecoded sets the decoded key and value of a record that RecordOf returned.
func (d *Decoder) AddDecoded(record *Record) {
	if d == nil {
		return
	}
	encoded := NewRecord{Key: record.Key, KeyEncoding: record.KeyEncoding, Value: record.Value, ValueEncoding: record.ValueEncoding, Headers: record.Headers}
	if read, err := encoded.Decode(); err == nil {
		record.KeyDecoded, record.ValueDecoded = d.Key(read), d.Value(read)
	}
}

// decodedBytes returns how much text has been decoded so far.
func (d *Decoder) decodedBytes() int {
	if d == nil {
		return 0
	}
	return d.textBytes
}

func lastHeader(record *kgo.Record, name string) []byte {
	for _, header := range slices.Backward(record.Headers) {
		if header.Key == name {
			return header.Value
		}
	}
	return nil
}

func (d *Decoder) decode(data, header []byte, isKey bool, local *LocalSchema) *Decoded {
	if data == nil {
		return nil
	}
	if local != nil {
		result := &Decoded{SchemaType: string(local.Schema.Type())}
		return d.finish(result, func() ([]byte, error) { return local.decode(data, header) })
	}
	id, payload, hasID := schema.Split(data, header)
	if !hasID || id.Number <= 0 && !id.HasGUID() { // No registry gives out such an id, and small binary numbers look like one.
		return nil
	}
	found := d.schemas.find(d.ctx, id, isKey)
	result := found.Decoded
	switch {
	case found.parsed != nil:
		result.Message = found.parsed.MessageOf(payload)
		return d.finish(&result, func() ([]byte, error) { return d.decodePayload(found.parsed, payload) })
	case id.HasGUID() && header == nil:
		return nil // Any binary data that begins with the byte 1 looks like a GUID in front.
	}
	return &result
}

func (d *Decoder) finish(result *Decoded, decode func() ([]byte, error)) *Decoded {
	text, err := decode()
	if err != nil {
		result.Error = fmt.Sprintf("%.300v", err)
	} else {
		result.Text = string(text)
		d.textBytes += len(text)
	}
	return result
}

// decodePayload keeps within the broker's memory budget, if the Client is inside a broker.
func (d *Decoder) decodePayload(parsed *schema.Schema, payload []byte) ([]byte, error) {
	if d.memory == nil {
		return parsed.Decode(payload)
	}
	if d.ctx.Err() != nil {
		return nil, errors.New("the request ended before it was decoded")
	}
	// Decoding takes a few copies of the text, which can be far longer than the payload.
	const copies, maxExpansion, allowanceBytes = 4, 256, 64 << 10
	maxBytes := min(allowanceBytes+maxExpansion*int64(len(payload)), int64(d.memory.RecordBytes/2))
	var lease budget.Lease
	if err := d.memory.Account.Take(d.ctx, &lease, budget.Batch, copies*maxBytes); err != nil {
		return nil, errors.New("the request ended while it waited for memory")
	}
	defer lease.Release()
	return parsed.DecodeWithin(payload, maxBytes)
}
