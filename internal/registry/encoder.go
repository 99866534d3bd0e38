package registry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"unicode/utf8"

	"github.com/minnow/minnow/internal/registry/schema"
)

// Encoding says how JSON becomes a record's key or value.
type Encoding struct {
	Subject string
	// Version is 0 for the latest.
	Version int32
	// Message names a Protobuf message. If it is empty, the first is used.
	Message string
	// Header puts the schema's GUID in a record header. Otherwise the schema's id goes in front of the data.
	Header bool
	IsKey  bool
}

// Encoder encodes JSON with one version of a subject. It is safe for concurrent use.
type Encoder struct {
	Encoding
	id     int32
	guid   schema.GUID
	parsed *schema.Schema
}

// NewEncoder fetches the schema of an encoding.
func (c *Client) NewEncoder(ctx context.Context, encoding Encoding) (*Encoder, error) {
	found, err := c.Version(ctx, encoding.Subject, cmp.Or(encoding.Version, Latest))
	if err != nil {
		return nil, err
	}
	e := &Encoder{Encoding: encoding, id: found.ID}
	e.Version = found.Version
	e.guid, err = schema.ParseGUID(found.GUID)
	if err != nil && e.Header {
		return nil, Errorf(Unprocessable, "this schema registry has no GUIDs, which a header needs")
	}
	if e.parsed, err = c.Parse(ctx, found); err != nil {
		return nil, err
	}
	if e.Message != "" {
		if err := e.parsed.CheckMessage(e.Message); err != nil {
			return nil, Errorf(Unprocessable, "version %d of the subject %q: %.500v", e.Version, e.Subject, err)
		}
	}
	return e, nil
}

// HeaderName returns the name of the record header that can name the schema.
func (e *Encoder) HeaderName() string {
	if e.IsKey {
		return schema.KeyHeader
	}
	return schema.ValueHeader
}

// Encode returns a key or value and, if the Encoding asks for one, the value of its header.
func (e *Encoder) Encode(text []byte) (data, header []byte, err error) {
	payload, err := e.parsed.Encode(text, e.Message)
	if err != nil && e.mayBeUnquoted(text) {
		quoted, _ := json.Marshal(string(text)) // Every string can be encoded.
		if asString, stringErr := e.parsed.Encode(quoted, e.Message); stringErr == nil {
			payload, err = asString, nil
		}
	}
	if err != nil {
		part := "value"
		if e.IsKey {
			part = "key"
		}
		return nil, nil, Errorf(Unprocessable, "its %s does not fit version %d of the subject %q: %.500v", part, e.Version, e.Subject, err)
	}
	if !e.Header {
		return schema.WithPrefix(e.id, payload), nil, nil
	}
	data, header = e.parsed.WithHeader(e.guid, payload)
	return append([]byte{}, data...), header, nil // An empty message must not become null.
}

// mayBeUnquoted reports whether text may stand for a JSON string, so that the key alice need not be
// written as "alice". It is false for a record value with a JSON Schema, because many such schemas
// accept any string.
func (e *Encoder) mayBeUnquoted(text []byte) bool {
	trimmed := bytes.TrimSpace(text)
	looksStructured := len(trimmed) > 0 && (trimmed[0] == '{' || trimmed[0] == '[')
	return utf8.Valid(text) && !looksStructured && (e.IsKey || e.parsed.Type() == schema.Avro)
}
