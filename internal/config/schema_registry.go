package config

import (
	"slices"
	"strings"
)

// SchemaRegistry is the address of a port that serves only the schema registry.
const SchemaRegistry String = "minnow.schema.registry"

// The keys that make the console and the JSON API use another schema registry for records.
const (
	HTTPRegistryURL          String = "minnow.http.schema.registry.url"
	HTTPRegistryClientConfig String = "minnow.http.schema.registry.client.config"
)

// urlsWithoutLogin keeps passwords out of a setting that clients can describe.
func urlsWithoutLogin() rule {
	isBad := func(url string) bool {
		return strings.Contains(url, "@") || !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://")
	}
	return rule{
		func(v value) bool { return v.text != "" && !slices.ContainsFunc(splitList(v.text), isBad) },
		"http://HOST:PORT or https://HOST:PORT, with any login in the file that " + string(HTTPRegistryClientConfig) + " names",
	}
}

// UsesExternalRegistry reports whether records are taken to name the schemas of another registry.
func (s *Settings) UsesExternalRegistry() bool {
	return HTTPRegistryURL.Get(s) != "" || HTTPRegistryClientConfig.Get(s) != ""
}

// The subject name strategies, which say under which subject a record's schema must be registered.
const (
	// TopicNameStrategy is TOPIC-key or TOPIC-value.
	TopicNameStrategy = "TopicNameStrategy"
	// RecordNameStrategy is the full name of the record's type.
	RecordNameStrategy = "RecordNameStrategy"
	// TopicRecordNameStrategy is the topic, a dash and that name.
	TopicRecordNameStrategy = "TopicRecordNameStrategy"
)

const (
	keyValidationKey     = "confluent.key.schema.validation"
	valueValidationKey   = "confluent.value.schema.validation"
	keyStrategyKey       = "confluent.key.subject.name.strategy"
	valueStrategyKey     = "confluent.value.subject.name.strategy"
	validationContextKey = "confluent.schema.validation.context.name"
	payloadValidationKey = "minnow.schema.payload.validation"

	// strategyPackage is the Java package of the strategies, which a config may leave out.
	strategyPackage = "io.confluent.kafka.serializers.subject."
)

// SchemaValidation holds a topic's rules for the schemas of produced records.
type SchemaValidation struct {
	// Key and Value say which parts need a registered schema. Payload says that these must also match it.
	Key, Value, Payload        bool
	KeyStrategy, ValueStrategy string
	// Context is the registry's context in which the subjects are.
	Context string
}

// IsOn reports whether anything is checked.
func (v *SchemaValidation) IsOn() bool { return v.Key || v.Value }

// schemaTopicKeys are described only when set, since Apache Kafka does not have them.
func schemaTopicKeys() []*key {
	return []*key{
		boolKey(keyValidationKey, "false").internal().
			honoured("Whether a record's key must have a schema that is registered under the key's subject."),
		boolKey(valueValidationKey, "false").internal().
			honoured("Whether a record's value must have a schema that is registered under the value's subject."),
		stringKey(keyStrategyKey, strategyPackage+TopicNameStrategy).must(subjectNameStrategy).internal().
			honoured("How the key's subject is named."),
		stringKey(valueStrategyKey, strategyPackage+TopicNameStrategy).must(subjectNameStrategy).internal().
			honoured("How the value's subject is named."),
		stringKey(validationContextKey, "default").internal().
			honoured("The schema registry's context in which those subjects are."),
		boolKey(payloadValidationKey, "false").internal().
			honoured("Whether keys and values whose schema is checked must also match it. By itself it checks values."),
	}
}

func subjectNameStrategy() rule {
	strategies := []string{TopicNameStrategy, RecordNameStrategy, TopicRecordNameStrategy}
	return rule{
		func(v value) bool { return slices.Contains(strategies, strings.TrimPrefix(v.text, strategyPackage)) },
		"one of " + strings.Join(strategies, ", ") + ", with or without its Java package",
	}
}

// SchemaValidationOf returns what a topic demands, from its configs as DescribeConfigs gives them.
func SchemaValidationOf(configs map[string]string) SchemaValidation {
	return newSchemaValidation(func(name string) value { return value{text: configs[name]} })
}

func newSchemaValidation(get func(name string) value) SchemaValidation {
	v := SchemaValidation{
		Key: get(keyValidationKey).text == "true", Value: get(valueValidationKey).text == "true", Payload: get(payloadValidationKey).text == "true",
		KeyStrategy:   strings.TrimPrefix(get(keyStrategyKey).text, strategyPackage),
		ValueStrategy: strings.TrimPrefix(get(valueStrategyKey).text, strategyPackage),
	}
	if context := get(validationContextKey).text; context != "default" {
		v.Context = context
	}
	v.Value = v.Value || v.Payload && !v.Key
	return v
}

// SchemaRegistryAddress returns where the schema registry has a port of its own, if it has one.
func (s *Settings) SchemaRegistryAddress() (host string, port int, isOn bool) {
	host, port, err := splitAddress(SchemaRegistry.Get(s))
	return host, port, err == nil
}

// WithSchemaRegistry returns the settings of a node in a program that has the schema registry.
func (s *Settings) WithSchemaRegistry() *Settings {
	with := *s
	with.hasSchemaRegistry = true
	return &with
}

// HasSchemaRegistry reports whether topics may ask for schema validation.
func (s *Settings) HasSchemaRegistry() bool { return s.hasSchemaRegistry }
