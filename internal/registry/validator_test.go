package registry_test

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

func batchOf(records ...batch.Record) batch.Batch {
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for _, record := range records {
		builder.Add(record)
	}
	return builder.Finish()
}

// guidHeader returns the encoded headers of a record that names a version by its GUID.
func guidHeader(name string, v registry.Version) []byte {
	guid, _ := schema.ParseGUID(v.GUID)
	headers := append(binary.AppendVarint(binary.AppendVarint(nil, 1), int64(len(name))), name...)
	return append(append(binary.AppendVarint(headers, 17), 1), guid[:]...)
}

func TestARecordNeedsASchemaOfItsSubject(t *testing.T) {
	r := start(t, registry.Options{})
	value, key, other := r.register("t-value", record("V", 1)), r.register("t-key", record("K", 1)), r.register("other-value", record("O", 1))
	byName, byTopicAndName := r.register("Named", record("Named", 1)), r.register("t-Both", record("Both", 1))
	inContext, deleted := r.register(":.c:t-value", record("C", 1)), r.register("t-value", record("V", 2))
	r.ok("DELETE /subjects/t-value/versions/2", nil)
	messages := r.register("shop.Second", registry.Definition{Type: schema.Protobuf, Text: `syntax = "proto3"; package shop; message First {} message Second {}`})
	validator := registry.NewValidator(registry.NewClient(r.backend, registry.LimitsFor(0)))

	good, truncated := []byte{2}, []byte{0x80}
	prefixed := func(v registry.Version) []byte { return schema.WithPrefix(v.ID, good) }
	values := config.SchemaValidation{Value: true, ValueStrategy: config.TopicNameStrategy, KeyStrategy: config.TopicNameStrategy}
	keys, payloads, names, topicsAndNames, contexts := values, values, values, values, values
	keys.Key, keys.Value, payloads.Payload, contexts.Context = true, false, true, "c"
	names.ValueStrategy, topicsAndNames.ValueStrategy = config.RecordNameStrategy, config.TopicRecordNameStrategy

	for name, test := range map[string]struct {
		rules  config.SchemaValidation
		record batch.Record
		want   string
	}{
		"an id":                  {values, batch.Record{Key: []byte("plain"), Value: prefixed(value)}, ""},
		"a GUID":                 {values, batch.Record{Value: good, Headers: guidHeader(schema.ValueHeader, value)}, ""},
		"a tombstone":            {values, batch.Record{}, ""},
		"an empty value":         {values, batch.Record{Value: []byte{}}, "its value names no schema"},
		"plain text":             {values, batch.Record{Value: []byte("plain text")}, "its value names no schema"},
		"the key's header":       {values, batch.Record{Value: good, Headers: guidHeader(schema.KeyHeader, value)}, "names no schema"},
		"an unknown id":          {values, batch.Record{Value: schema.WithPrefix(99, good)}, "does not have"},
		"another subject's id":   {values, batch.Record{Value: prefixed(other)}, `not registered under the subject "t-value"`},
		"another subject's GUID": {values, batch.Record{Value: good, Headers: guidHeader(schema.ValueHeader, other)}, "not registered"},
		"another context's GUID": {values, batch.Record{Value: good, Headers: guidHeader(schema.ValueHeader, inContext)}, "not registered"},
		"a deleted version":      {values, batch.Record{Value: prefixed(deleted)}, "not registered"},
		"an unchecked payload":   {values, batch.Record{Value: schema.WithPrefix(value.ID, truncated)}, ""},
		"a good payload":         {payloads, batch.Record{Value: prefixed(value)}, ""},
		"a bad payload":          {payloads, batch.Record{Value: schema.WithPrefix(value.ID, truncated)}, "does not match"},
		"a bad payload by GUID":  {payloads, batch.Record{Value: truncated, Headers: guidHeader(schema.ValueHeader, value)}, "does not match"},
		"a key":                  {keys, batch.Record{Key: prefixed(key), Value: []byte("plain")}, ""},
		"a value as the key":     {keys, batch.Record{Key: prefixed(value)}, `its key has the schema`},
		"a record name":          {names, batch.Record{Value: prefixed(byName)}, ""},
		"no record name":         {names, batch.Record{Value: prefixed(value)}, `the subject "V"`},
		"a message's name":       {names, batch.Record{Value: schema.WithPrefix(messages.ID, []byte{2, 2})}, ""},
		"another message":        {names, batch.Record{Value: schema.WithPrefix(messages.ID, []byte{0})}, `the subject "shop.First"`},
		"no such message":        {names, batch.Record{Value: schema.WithPrefix(messages.ID, []byte{2, 4})}, "no record name"},
		"a topic and name":       {topicsAndNames, batch.Record{Value: prefixed(byTopicAndName)}, ""},
		"no topic and name":      {topicsAndNames, batch.Record{Value: prefixed(byName)}, `the subject "t-Named"`},
		"a context":              {contexts, batch.Record{Value: prefixed(inContext)}, ""},
		"outside the context":    {contexts, batch.Record{Value: good, Headers: guidHeader(schema.ValueHeader, value)}, `":.c:t-value"`},
	} {
		err := validator.CheckRecords(t.Context(), "t", &test.rules, batchOf(batch.Record{}, test.record, batch.Record{}))
		rejection, isRejected := errors.AsType[*batch.Rejection](err)
		switch {
		case test.want == "" && err == nil:
		case test.want == "" || !isRejected || errcode.Of(err) != errcode.InvalidRecord || !strings.Contains(err.Error(), test.want):
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		case len(rejection.Records) != 1 || rejection.Records[0].Index != 1:
			t.Errorf("%s: blames %+v", name, rejection.Records)
		}
	}
}

func TestOrdinaryLargeSchemasAndRecordsPassUnderASmallMemoryLimit(t *testing.T) {
	limits := registry.LimitsFor(64 << 20)
	r := start(t, registry.Options{Limits: limits})
	r.register("wide", record("Wide", 1500)) // about 60 KB
	avro := r.register("avro-value", registry.Definition{Text: `"string"`})
	json := r.register("json-value", registry.Definition{Type: schema.JSON, Text: `{"type":"array"}`})
	validator := registry.NewValidator(registry.NewClient(r.backend, limits))
	text := func(size int) []byte {
		return append(binary.AppendVarint(nil, int64(size)), strings.Repeat("x", size)...)
	}
	list := func(item string, count int) []byte { return []byte("[" + strings.Repeat(item+",", count) + "0]") }
	for name, test := range map[string]struct {
		topic string
		value []byte
		want  string
	}{
		"500 KB of Avro":    {"avro", schema.WithPrefix(avro.ID, text(500_000)), ""},
		"500 KB of JSON":    {"json", schema.WithPrefix(json.ID, list(`{"name":"a name, of ordinary length","total":12}`, 10_000)), ""},
		"100 KB of numbers": {"json", schema.WithPrefix(json.ID, list("125", 25_000)), ""},
		"too many bytes":    {"avro", schema.WithPrefix(avro.ID, text(limits.PayloadBytes)), "at most 524288"},
		"too many values":   {"json", schema.WithPrefix(json.ID, list("0", limits.PayloadValues)), "32768"},
	} {
		rules := &config.SchemaValidation{Value: true, Payload: true}
		err := validator.CheckRecords(t.Context(), test.topic, rules, batchOf(batch.Record{Value: test.value}))
		if (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", name, err, test.want)
		}
	}
}

// outage is a backend that answers nothing while it is down.
type outage struct {
	registry.Backend
	isDown bool
}

func (o *outage) Do(ctx context.Context, request registry.Request) registry.Response {
	if o.isDown {
		<-ctx.Done()
		return registry.ErrorResponse(registry.Errorf(registry.TimedOut, "down"))
	}
	return o.Backend.Do(ctx, request)
}

func TestAnApprovalOutlastsAnOutageButNotADeletion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, registry.Options{})
		backend := &outage{Backend: r.backend}
		validator := registry.NewValidator(registry.NewClient(backend, registry.LimitsFor(0)))
		expect := func(when string, id int32, want int16) {
			t.Helper()
			rules := &config.SchemaValidation{Value: true, ValueStrategy: config.TopicNameStrategy}
			if err := validator.CheckRecords(t.Context(), "t", rules, batchOf(batch.Record{Value: schema.WithPrefix(id, nil)})); errcode.Of(err) != want {
				t.Errorf("%s: got %v", when, err)
			}
		}
		expect("before the registration", 1, errcode.InvalidRecord)
		r.register("t-value", record("V", 1))
		r.register("t-value", record("V", 2))
		expect("straight after it", 1, errcode.None)

		backend.isDown = true
		time.Sleep(time.Hour)
		expect("a known schema in an outage", 1, errcode.None)
		expect("a new schema in an outage", 2, errcode.RequestTimedOut)

		backend.isDown = false
		r.ok("DELETE /subjects/t-value", nil)
		time.Sleep(time.Second)
		expect("a second after the deletion", 1, errcode.InvalidRecord)
	})
}
