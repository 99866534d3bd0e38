// Package schema handles Avro, Protobuf and JSON Schema for the registry and its clients. It parses
// and prints schemas, checks compatibility, and converts records to and from JSON. Each format has a
// subpackage, and other code imports only this one.
//
// Nothing here reads a file or uses the network, and all work is bounded by stated limits.
package schema

import (
	"fmt"
	"strings"

	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/registry/schema/avro"
	"github.com/minnow/minnow/internal/registry/schema/jsonschema"
	"github.com/minnow/minnow/internal/registry/schema/protobuf"
)

// Type is a schema's format, spelt as in the registry's API.
type Type string

// The formats.
const (
	Avro     Type = "AVRO"
	Protobuf Type = "PROTOBUF"
	JSON     Type = "JSON"
)

// MaxTextSize limits the bytes of a schema and its references together.
const MaxTextSize = 4 << 20

// ErrTooLarge is the error for a schema over MaxTextSize.
var ErrTooLarge = fmt.Errorf("the schema and its references are larger than %d bytes", MaxTextSize)

// Reference is a schema that another one uses, under the name by which it is imported.
type Reference struct{ Name, Text string }

// Schema is a parsed schema. It is immutable, and safe for concurrent use.
type Schema struct {
	schemaType Type
	format     format
}

// format is the interface that the schemas of all three subpackages implement.
type format interface {
	Text() string
	Normalized() string
	Key() string
	Name() string
	Formatted(format string) (string, error)
	Decode(payload []byte) ([]byte, error)
	Encode(json []byte) ([]byte, error)
	Validate(payload []byte) error
}

// boundedFormat is a format in which a short payload can stand for a large value.
type boundedFormat interface {
	DecodeWithin(payload []byte, maxBytes int64) ([]byte, error)
}

// Parse parses a schema that is to be registered. An empty type means Avro, and Protobuf text may be a
// descriptor in base64. references must include indirect references, in dependency order.
func Parse(t Type, text string, references []Reference) (*Schema, error) {
	return parse(t, text, references, true)
}

// ParseStored is Parse without the checks that only new schemas get: Avro's names and defaults, and
// the rules that a Protobuf compiler adds to the grammar. It also takes Protobuf editions.
func ParseStored(t Type, text string, references []Reference) (*Schema, error) {
	return parse(t, text, references, false)
}

func parse(t Type, text string, references []Reference, strict bool) (*Schema, error) {
	text = textfile.TrimMark(text)
	size := len(text)
	var texts []string
	byName := map[string]string{}
	for _, reference := range references {
		size += len(reference.Text)
		byName[reference.Name] = textfile.TrimMark(reference.Text)
		texts = append(texts, byName[reference.Name])
	}
	if size > MaxTextSize {
		return nil, ErrTooLarge
	}
	s := &Schema{schemaType: t}
	var err error
	switch t {
	case Avro, "":
		s.schemaType = Avro
		s.format, err = avro.Parse(text, texts, strict)
	case Protobuf:
		s.format, err = protobuf.Parse(text, byName, strict)
	case JSON:
		s.format, err = jsonschema.Parse(text, byName)
	default:
		err = fmt.Errorf("unknown schema type %.40q: use AVRO, PROTOBUF or JSON", t)
	}
	if err != nil {
		return nil, err
	}
	if len(s.Text()) > MaxTextSize {
		return nil, ErrTooLarge
	}
	return s, nil
}

// Type returns the schema's format.
func (s *Schema) Type() Type { return s.schemaType }

// Text returns the text that the registry stores, and from which the GUID is made.
func (s *Schema) Text() string { return s.format.Text() }

// Normalized returns the text to store if the request has normalize=true.
func (s *Schema) Normalized() string { return s.format.Normalized() }

// Key returns a string that is equal for two schemas if a look-up treats them as the same. It is as long as Text.
func (s *Schema) Key() string { return s.format.Key() }

// Name returns the full name of the Avro type or the first Protobuf message, or the JSON Schema's title.
func (s *Schema) Name() string { return s.format.Name() }

// Formatted returns the text for the format parameter: "resolved" for Avro, and "serialized" or
// "ignore_extensions" for Protobuf. Any other value gives Text.
func (s *Schema) Formatted(format string) (string, error) {
	return s.format.Formatted(strings.ToLower(format))
}

// Messages returns the full names of a Protobuf schema's messages, and nil for another format.
func (s *Schema) Messages() []string {
	if file, ok := s.format.(*protobuf.Schema); ok {
		return file.Messages()
	}
	return nil
}

// MessageOf returns the full name of the Protobuf message in a payload, and "" for another format.
func (s *Schema) MessageOf(payload []byte) string {
	if file, ok := s.format.(*protobuf.Schema); ok {
		return file.MessageOf(payload)
	}
	return ""
}

// CheckMessage returns an error unless name is the full name of a Protobuf message, or a suffix of exactly one.
func (s *Schema) CheckMessage(name string) error {
	if file, ok := s.format.(*protobuf.Schema); ok {
		return file.CheckMessage(name)
	}
	return fmt.Errorf("only a Protobuf schema has messages to choose from, and this one is %s", s.schemaType)
}

// Policy is the compatibilityPolicy setting. It matters only for JSON Schema, and empty means Strict.
type Policy string

// The policies.
const (
	Strict  Policy = "STRICT"
	Lenient Policy = "LENIENT"
)

// Incompatibilities says why reader cannot read what writer wrote. It is empty if reader can.
// Each message names a field and a rule.
func Incompatibilities(reader, writer *Schema, policy Policy) []string {
	switch {
	case reader.schemaType != writer.schemaType:
		return []string{fmt.Sprintf("the reader's schema is %s, and the writer's is %s (SCHEMA_TYPE_CHANGED)", reader.schemaType, writer.schemaType)}
	case reader.schemaType == Avro:
		return avro.Incompatibilities(reader.format.(*avro.Schema), writer.format.(*avro.Schema))
	case reader.schemaType == Protobuf:
		return protobuf.Incompatibilities(reader.format.(*protobuf.Schema), writer.format.(*protobuf.Schema))
	}
	return jsonschema.Incompatibilities(reader.format.(*jsonschema.Schema), writer.format.(*jsonschema.Schema), policy == Lenient)
}

// Decode returns a payload as one line of JSON. A payload is what follows the schema's id, so for
// Protobuf it starts with the message indexes.
func (s *Schema) Decode(payload []byte) ([]byte, error) { return s.format.Decode(payload) }

// DecodeWithin is Decode for a caller with little memory. It fails if the JSON, or for Protobuf the
// decoded message, would take more than maxBytes.
func (s *Schema) DecodeWithin(payload []byte, maxBytes int64) ([]byte, error) {
	if int64(len(payload)) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the memory limit allows decoding %d", len(payload), maxBytes)
	}
	decode := s.Decode
	if bounded, ok := s.format.(boundedFormat); ok {
		decode = func(payload []byte) ([]byte, error) { return bounded.DecodeWithin(payload, maxBytes) }
	}
	text, err := decode(payload)
	if int64(len(text)) > maxBytes {
		return nil, fmt.Errorf("the record would be more than %d bytes of JSON", maxBytes)
	}
	return text, err
}

// Validate checks a payload against the schema.
func (s *Schema) Validate(payload []byte) error { return s.format.Validate(payload) }

// ValidateWithin is Validate with a lower limit on the values of a JSON payload, which are all in
// memory at once. The other formats are checked while they are read.
func (s *Schema) ValidateWithin(payload []byte, maxValues int) error {
	if document, ok := s.format.(*jsonschema.Schema); ok {
		return document.ValidateWithin(payload, maxValues)
	}
	return s.Validate(payload)
}

// Encode turns JSON into a payload. message chooses a Protobuf message, and is empty for the first.
func (s *Schema) Encode(json []byte, message string) ([]byte, error) {
	json = textfile.TrimMark(json)
	if message == "" {
		return s.format.Encode(json)
	}
	if file, ok := s.format.(*protobuf.Schema); ok {
		return file.EncodeMessage(json, message)
	}
	return nil, s.CheckMessage(message)
}

// DecodeBare is Decode for data without message indexes, where message chooses the Protobuf message.
func (s *Schema) DecodeBare(data []byte, message string) ([]byte, error) {
	if file, ok := s.format.(*protobuf.Schema); ok {
		return file.DecodeMessage(data, message)
	}
	return s.Decode(data)
}
