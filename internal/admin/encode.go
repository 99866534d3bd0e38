package admin

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/registry"
)

// contextConfig is the topic config that names the context of the topic's subjects.
const contextConfig = "confluent.schema.validation.context.name"

// SchemaChoice names the schema with which JSON is encoded.
type SchemaChoice struct {
	// Subject is TOPIC-key or TOPIC-value by default.
	Subject string `json:"subject,omitempty"`
	// Version is the latest by default.
	Version int32 `json:"version,omitempty"`
	// Message names a Protobuf message. It is the schema's first by default.
	Message string `json:"message,omitempty"`
	// Header names the schema by its GUID in a header, and not by its id in front of the data.
	Header bool `json:"header,omitempty"`
}

// Encoder encodes the keys and values of records, which are JSON. A nil Encoder changes nothing.
type Encoder struct{ parts []*registry.Encoder }

// NewEncoder fetches the schemas for a topic's records. If key or value is nil, that part of each
// record is not encoded.
func (c *Client) NewEncoder(ctx context.Context, topic string, key, value *SchemaChoice) (*Encoder, error) {
	e := new(Encoder)
	for i, choice := range []*SchemaChoice{key, value} {
		if choice == nil {
			continue
		}
		isKey := i == 0
		subject := choice.Subject
		if subject == "" {
			subject = c.subjectPrefix(ctx, topic) + partName(isKey)
		}
		if choice.Version < 0 {
			return nil, errorf(Invalid, "the version of subject %.300q is %d, but must be at least 1", subject, choice.Version)
		}
		if err := c.registry.checkReadable(subject); err != nil {
			return nil, explainRegistry(ctx, err, subject)
		}
		part, err := c.registry.Client.NewEncoder(ctx, registry.Encoding{
			Subject: subject, Version: choice.Version, Message: choice.Message, Header: choice.Header, IsKey: isKey,
		})
		if err != nil {
			return nil, explainRegistry(ctx, err, subject)
		}
		e.parts = append(e.parts, part)
	}
	return e, nil
}

// subjectPrefix returns "TOPIC-", with the context that the topic's configs name for its subjects.
func (c *Client) subjectPrefix(ctx context.Context, topic string) string {
	ctx, cancel := context.WithTimeout(ctx, lookUpTimeout)
	defer cancel()
	described, _ := c.describeConfigs(ctx, kmsg.ConfigResourceTypeTopic, []string{topic}, contextConfig) // After an error, the default context applies.
	for _, config := range described[topic] {
		if value := stringOf(config.Value); config.Name == contextConfig && value != "default" {
			return registry.Qualify(value, topic+"-")
		}
	}
	return topic + "-"
}

func partName(isKey bool) string {
	if isKey {
		return "key"
	}
	return "value"
}

// Encode replaces a record's key and value by their encoded form. A null one stays null.
func (e *Encoder) Encode(record *kgo.Record) error {
	if e == nil {
		return nil
	}
	for _, part := range e.parts {
		target := &record.Value
		if part.IsKey {
			target = &record.Key
		}
		if *target == nil {
			continue
		}
		data, header, err := part.Encode(*target)
		if err != nil {
			return errorf(Invalid, "%v", err)
		}
		*target = data
		// A header that was copied from another record would name the wrong schema.
		record.Headers = slices.DeleteFunc(record.Headers, func(old kgo.RecordHeader) bool { return old.Key == part.HeaderName() })
		if header != nil {
			record.Headers = append(record.Headers, kgo.RecordHeader{Key: part.HeaderName(), Value: header})
		}
	}
	return nil
}
