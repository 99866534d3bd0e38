package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/minnow/minnow/integration/harness"
)

// franz does a job with franz-go's package sr, which leaves the encoding of payloads to its user.
type franz struct {
	*testing.T
	registry *sr.Client
	header   sr.ConfluentHeader
	endpoint harness.Endpoint
}

func runFranz(t *testing.T, j job) (lines []string) {
	registry, err := sr.NewClient(sr.URLs(j.URL))
	harness.Must(t, err)
	f := &franz{T: t, registry: registry, endpoint: harness.Endpoint{Address: j.Bootstrap}}
	for _, topic := range j.Topics {
		if j.Action == "write" {
			lines = append(lines, f.write(topic)...)
			continue
		}
		for _, record := range f.endpoint.ReadCommitted(t, topic.Name) {
			lines = append(lines, string(f.decode(topic, record.Value)))
		}
	}
	return lines
}

func (f *franz) write(topic topicJob) (lines []string) {
	var kind sr.SchemaType
	harness.Must(f, kind.UnmarshalText([]byte(topic.Type)))
	money, err := f.registry.CreateSchema(f.Context(), topic.ReferenceName, sr.Schema{Type: kind, Schema: topic.ReferenceSchema})
	harness.Must(f, err)
	references := []sr.SchemaReference{{Name: topic.ReferenceName, Subject: money.Subject, Version: money.Version}}
	producer := f.endpoint.Client(f)
	for _, w := range topic.Writes {
		registered, err := f.registry.CreateSchema(f.Context(), topic.Name+"-value", sr.Schema{Type: kind, Schema: w.Schema, References: references})
		if refusal, isRefused := errors.AsType[*sr.ResponseError](err); isRefused {
			lines = append(lines, fmt.Sprint("refused ", refusal.StatusCode))
			continue
		}
		harness.Must(f, err)
		harness.Must(f, producer.ProduceSync(f.Context(), &kgo.Record{Topic: topic.Name, Value: f.encode(registered, w)}).FirstErr())
		lines = append(lines, "written")
	}
	return lines
}

func (f *franz) encode(registered sr.SubjectSchema, w write) []byte {
	payload := []byte(w.Record)
	var index []int
	var err error
	switch registered.Type {
	case sr.TypeAvro:
		var value any
		harness.Must(f, json.Unmarshal(w.Record, &value))
		payload, err = f.avroSchema(registered.Schema).Encode(value)
	case sr.TypeProtobuf:
		index = []int{1}
		message := f.message(w, index)
		harness.Must(f, protojson.Unmarshal(w.Record, message))
		payload, err = proto.Marshal(message)
	}
	harness.Must(f, err)
	prefix, err := f.header.AppendEncode(nil, registered.ID, index)
	harness.Must(f, err)
	return append(prefix, payload...)
}

func (f *franz) decode(topic topicJob, data []byte) []byte {
	id, payload, err := f.header.DecodeID(data)
	harness.Must(f, err)
	found, err := f.registry.SchemaByID(f.Context(), id)
	harness.Must(f, err)
	switch found.Type {
	case sr.TypeAvro:
		var value any
		_, err = f.avroSchema(found).Decode(payload, &value)
		harness.Must(f, err)
		payload, err = json.Marshal(value)
	case sr.TypeProtobuf:
		var index []int
		index, payload, err = f.header.DecodeIndex(payload, 1)
		harness.Must(f, err)
		message := f.message(topic.Writes[1], index)
		harness.Must(f, proto.Unmarshal(payload, message))
		payload, err = protojson.Marshal(message)
	}
	harness.Must(f, err)
	return payload
}

// avroSchema parses a schema with the references that the registry has for it.
func (f *franz) avroSchema(schema sr.Schema) *avro.Schema {
	var cache avro.SchemaCache
	for _, reference := range schema.References {
		found, err := f.registry.SchemaByVersion(f.Context(), reference.Subject, reference.Version)
		harness.Must(f, err)
		_, err = cache.Parse(found.Schema.Schema)
		harness.Must(f, err)
	}
	parsed, err := cache.Parse(schema.Schema)
	harness.Must(f, err)
	return parsed
}

// message returns an empty message of the order's file.
func (f *franz) message(w write, index []int) proto.Message {
	set := new(descriptorpb.FileDescriptorSet)
	harness.Must(f, proto.Unmarshal(w.Descriptors, set))
	files, err := protodesc.NewFiles(set)
	harness.Must(f, err)
	file, err := files.FindFileByPath("shop/order.proto")
	harness.Must(f, err)
	return dynamicpb.NewMessage(file.Messages().Get(index[0]))
}
