package clientcmd

import (
	"context"
	"errors"

	"github.com/minnow/minnow/internal/admin"
)

// decodeFlags are the flags with which `consume` decodes records.
type decodeFlags struct {
	command  command
	registry *registryFlags
	isOn     bool

	keyFile, valueFile       string
	keyMessage, valueMessage string
	keySchema, valueSchema   *admin.LocalSchema
}

func (c command) decodeFlags() *decodeFlags {
	d, flags := &decodeFlags{command: c}, c.Flags()
	flags.BoolVarP(&d.isOn, "decode", "d", false, "print records that have a schema as JSON, and search that (default: at a terminal)")
	flags.StringVar(&d.valueFile, "schema-file", "", "decode values with the .avsc, .proto or .json schema in `FILE`")
	flags.StringVar(&d.valueMessage, "message", "", "values without a schema id are the Protobuf message `NAME` of that file")
	flags.StringVar(&d.keyFile, "key-schema-file", "", "decode keys with the schema in `FILE`")
	flags.StringVar(&d.keyMessage, "key-message", "", "keys without a schema id are the Protobuf message `NAME` of that file")
	d.registry = c.otherRegistryFlags()
	return d
}

// check decides whether to decode, and reads the schema files. If no flag about decoding is given,
// decoding is on if byDefault is set.
func (d *decodeFlags) check(byDefault bool) (err error) {
	c := d.command
	needsDecoding := d.registry.isGiven() || c.anyGiven("schema-file", "key-schema-file")
	switch {
	case !c.anyGiven("decode"):
		d.isOn = byDefault || needsDecoding
	case !d.isOn && needsDecoding:
		return errors.New("--decode=false cannot be used with a registry or a schema file")
	}
	if d.valueMessage != "" && d.valueFile == "" || d.keyMessage != "" && d.keyFile == "" {
		return errors.New("--message needs --schema-file, and --key-message needs --key-schema-file")
	}
	if err := c.notEmpty("schema-file", "key-schema-file"); err != nil {
		return err
	}
	if d.keySchema, err = loadLocalSchema(d.keyFile, d.keyMessage); err != nil {
		return err
	}
	d.valueSchema, err = loadLocalSchema(d.valueFile, d.valueMessage)
	return err
}

// decoder returns nil if decoding is off.
func (d *decodeFlags) decoder(ctx context.Context, client *admin.Client, topic string) *admin.Decoder {
	if !d.isOn {
		return nil
	}
	decoder := client.NewDecoder(ctx, topic)
	decoder.KeySchema, decoder.ValueSchema = d.keySchema, d.valueSchema
	return decoder
}

// encodeFlags are the flags with which `produce` encodes records.
type encodeFlags struct {
	command                  command
	registry                 *registryFlags
	key, value               admin.SchemaChoice
	encodesKey, encodesValue bool
}

func (c command) encodeFlags() *encodeFlags {
	e, flags := &encodeFlags{command: c}, c.Flags()
	flags.BoolVarP(&e.encodesValue, "encode", "e", false, "each value is JSON: encode it with the latest schema of the subject TOPIC-value")
	flags.StringVar(&e.value.Subject, "subject", "", "encode values with a schema of `SUBJECT`")
	flags.Var((*versionValue)(&e.value.Version), "schema-version", "encode values with version `N` of the subject")
	flags.StringVar(&e.value.Message, "message", "", "encode values as the Protobuf message `NAME` (default: the first)")
	flags.BoolVar(&e.encodesKey, "encode-key", false, "encode each key with the latest schema of the subject TOPIC-key")
	flags.StringVar(&e.key.Subject, "key-subject", "", "encode keys with a schema of `SUBJECT`")
	flags.Var((*versionValue)(&e.key.Version), "key-schema-version", "encode keys with version `N` of the subject")
	flags.StringVar(&e.key.Message, "key-message", "", "encode keys as the Protobuf message `NAME`")
	flags.BoolVar(&e.value.Header, "schema-header", false, "name the schema by its GUID in a header, and not by its id in front")
	e.registry = c.otherRegistryFlags()
	c.completeFlag("subject", c.connection.Complete((*admin.Client).SubjectNames))
	c.completeFlag("key-subject", c.connection.Complete((*admin.Client).SubjectNames))
	return e
}

func (e *encodeFlags) check() error {
	c := e.command
	e.encodesValue = e.encodesValue || c.anyGiven("subject", "schema-version", "message")
	e.encodesKey = e.encodesKey || c.anyGiven("key-subject", "key-schema-version", "key-message")
	e.key.Header = e.value.Header
	if !e.encodesKey && !e.encodesValue && (e.value.Header || e.registry.isGiven()) {
		return errors.New("--schema-header and --registry need --encode or --encode-key")
	}
	if e.encodesKey && !c.anyGiven("key", "key-separator", "json") {
		return errors.New("there are no keys to encode: pass --key, --key-separator or --json")
	}
	return c.notEmpty("subject", "key-subject")
}

// encoder fetches the schemas that the flags select, and returns an Encoder for them.
func (e *encodeFlags) encoder(ctx context.Context, client *admin.Client, topic string) (*admin.Encoder, error) {
	done, err := e.registry.use(client)
	if err != nil {
		return nil, err
	}
	defer done()
	var key, value *admin.SchemaChoice
	if e.encodesKey {
		key = &e.key
	}
	if e.encodesValue {
		value = &e.value
	}
	return client.NewEncoder(ctx, topic, key, value)
}
