package seed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.yaml.in/yaml/v3"
)

// maxEncodedBytes bounds the keys and values that schemas produce, since defaults can make a short
// record long.
const maxEncodedBytes = 4 * maxFileBytes

// Schema is a schema to register.
type Schema struct {
	Subject string
	// Type is AVRO, PROTOBUF or JSON.
	Type       string
	Text       string
	References []Reference
	// Compatibility is the level to give the subject, or empty.
	Compatibility string
	Line          int
}

// Reference is a schema that another one uses.
type Reference struct {
	Name string
	// Schema is an index into Seed.Schemas, and is less than that of the schema that uses it.
	Schema int
}

// Encoding says how the keys or the values of a topic are encoded.
type Encoding struct {
	// Schema is an index into Seed.Schemas.
	Schema int
	// Message names a Protobuf message, or is empty for the first.
	Message string
	// Header names the schema by a GUID header, and not by an id in front of the data.
	Header, IsKey bool

	line int
}

// Encoder turns JSON into a key or a value.
type Encoder interface {
	// Encode returns a nil header if the record needs none.
	Encode(json []byte) (data, header []byte, err error)
	HeaderName() string
}

// SchemaTypeOf returns the type of schema that a file's extension stands for, or "".
func SchemaTypeOf(path string) string {
	return map[string]string{".avsc": "AVRO", ".proto": "PROTOBUF", ".json": "JSON"}[strings.ToLower(filepath.Ext(path))]
}

func (p *parser) schema(node *yaml.Node) Schema {
	fields := p.fields(node, "a schema", "subject", "schema", "file", "type", "references", "compatibility")
	schema := Schema{
		Subject: p.text(fields["subject"], "subject"), Type: strings.ToUpper(p.text(fields["type"], "type")),
		Compatibility: p.text(fields["compatibility"], "compatibility"), Line: node.Line,
	}
	switch path := p.text(fields["file"], "file"); {
	case schema.Subject == "":
		p.fail(node, "a schema needs a subject")
	case (path == "") == (p.resolve(fields["schema"]) == nil):
		p.fail(node, "a schema needs either its text in the field schema, or a path in the field file")
	case path == "":
		schema.Text = string(p.payload(fields["schema"], "schema"))
	default:
		schema.Text = p.schemaFile(fields["file"], path)
		if schema.Type == "" {
			schema.Type = SchemaTypeOf(path)
		}
	}
	if schema.Type == "" {
		schema.Type = "AVRO" // as in the registry's API
	}
	for _, item := range p.list(fields["references"], "references") {
		reference := p.fields(item, "a reference", "name", "subject", "version")
		name := p.text(reference["name"], "name")
		if name == "" {
			p.fail(item, "a reference needs the name by which the schema uses it")
		}
		schema.References = append(schema.References, Reference{Name: name, Schema: p.findSchema(item, p.text(reference["subject"], "subject"), reference["version"])})
	}
	return schema
}

// schemaFile reads a file whose path is relative to the seed file's directory.
func (p *parser) schemaFile(at *yaml.Node, path string) string {
	if !filepath.IsAbs(path) {
		path = filepath.Join(p.directory, path)
	}
	text, err := readFile(path)
	p.schemaFileBytes += len(text)
	if err == nil && p.schemaFileBytes > maxFileBytes {
		err = fmt.Errorf("the schema files have more than %d bytes together", maxFileBytes)
	} else if !utf8.Valid(text) {
		err = errors.New("it is not UTF-8")
	}
	if err != nil {
		p.fail(at, "cannot read the schema file %q: %v", path, err)
	}
	return string(text)
}

// findSchema returns the index of a subject's schema among those read so far. A version number counts
// only the subject's entries in this file, so a restart finds the same schema even if others have been
// registered since.
func (p *parser) findSchema(at *yaml.Node, subject string, version *yaml.Node) int {
	indexes := p.schemasBySubject[subject]
	if len(indexes) == 0 {
		p.fail(at, "the subject %s has no schema in this file: list it under schemas, before any schema that refers to it", quote(subject))
		return 0
	}
	return indexes[p.integer(version, "version", 1, int64(len(indexes)), int64(len(indexes)))-1]
}

// encoding reads keySchema or valueSchema, which is a subject or a map. It returns nil without one.
func (p *parser) encoding(node *yaml.Node, isKey bool) *Encoding {
	opened := p.resolve(node)
	if opened == nil {
		return nil
	}
	fields := map[string]*yaml.Node{"subject": node}
	if opened.Kind != yaml.ScalarNode {
		fields = p.fields(node, "a topic's schema", "subject", "version", "message", "header")
	}
	encoding := &Encoding{Message: p.text(fields["message"], "message"), IsKey: isKey, line: node.Line}
	encoding.Schema = p.findSchema(node, p.text(fields["subject"], "subject"), fields["version"])
	if header := p.resolve(fields["header"]); header != nil && header.Decode(&encoding.Header) != nil {
		p.fail(fields["header"], "header must be true or false")
	}
	return encoding
}

// Encode returns a Seed in which the records of the topics that have schemas are encoded. Those topics
// are written by calling Write on the result, and not on s. An error begins with a line number.
func (s *Seed) Encode(newEncoder func(Encoding) (Encoder, error)) (*Seed, error) {
	encoded := &Seed{}
	p := &parser{settings: s.settings, now: s.loaded}
	for _, topic := range s.Topics {
		if topic.keySchema == nil && topic.valueSchema == nil {
			continue
		}
		var encoders [2]Encoder
		for i, encoding := range []*Encoding{topic.keySchema, topic.valueSchema} {
			if encoding == nil {
				continue
			}
			var err error
			if encoders[i], err = newEncoder(*encoding); err != nil {
				return nil, fmt.Errorf("line %d: %w", encoding.line, err)
			}
		}
		records := slices.Clone(topic.unencoded)
		for i := 0; i < len(records) && p.err == nil; i++ {
			next := &records[i]
			if !next.isKeyRaw {
				p.encode(next, &next.Key, encoders[0])
			}
			if !next.isValueRaw {
				p.encode(next, &next.Value, encoders[1])
			}
		}
		p.assignPartitions(&topic, records)
		if p.err != nil {
			return nil, p.err
		}
		encoded.Topics = append(encoded.Topics, topic)
	}
	return encoded, nil
}

// encode replaces the key or the value of a record, unless that or the encoder is nil.
func (p *parser) encode(next *listedRecord, part *[]byte, encoder Encoder) {
	if encoder == nil || *part == nil {
		return
	}
	data, header, err := encoder.Encode(*part)
	p.encodedBytes += len(data)
	if err == nil && p.encodedBytes > maxEncodedBytes {
		err = fmt.Errorf("the encoded records have more than %d bytes together", maxEncodedBytes)
	}
	if err != nil {
		p.fail(next.at(), "%v", err)
	}
	*part = data
	if header != nil {
		count, size := binary.Varint(next.Headers)
		headers := append(binary.AppendVarint(nil, count+1), next.Headers[size:]...)
		next.Headers = kbin.AppendVarintBytes(kbin.AppendVarintString(headers, encoder.HeaderName()), header)
	}
}
