package schema

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
)

// repeat joins count copies of a format, in which %[1]d counts from 0 and %[2]d from 1.
func repeat(format string, count int) string {
	var out strings.Builder
	for i := range count {
		fmt.Fprintf(&out, format+"%.0[3]s", i, i+1, "")
	}
	return out.String()
}

func TestBadSchemasAreRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a $ref was fetched") }))
	defer server.Close()
	for _, c := range []struct {
		schemaType Type
		text, want string
	}{
		{Avro, strings.Repeat(" ", MaxTextSize+1), "larger than"},
		{Avro, strings.Repeat(`{"type":"array","items":`, 600) + `"int"` + strings.Repeat("}", 600), "levels deep"},
		{Avro, "[" + repeat(`{"type":"record","name":"R%[1]d","fields":[{"name":"f","type":"R%[2]d"}]},`, 5000) + `{"type":"enum","name":"R5000","symbols":[]}]`, "levels deep"},
		{Avro, `{"type":"record","name":"A","fields":[{"name":"f","type":["A",{"type":"map","values":["A",{"type":"map","values":"A"}]}],"default":` +
			strings.Repeat(`{"f":`, 100) + "1" + strings.Repeat("}", 100) + "}]}", "steps to check"},
		{Protobuf, strings.Repeat("message M {", 100_000), "levels deep"},
		{Protobuf, strings.Repeat(";", 1<<20), "words, symbols and comments"},
		{Protobuf, strings.Repeat("IgAiACIA", 200_000), "so many values"},
		{Protobuf, `import "a";`, "imports itself"},
		{Protobuf, `syntax = "proto3"; message M { int32 a = 1; int32 b = 1; }`, "conflicting fields"},
		{Protobuf, "option (a) = {a: [" + strings.Repeat("1,", 9000) + "1]};", "options hold more"},
		{Protobuf, "message M { extensions " + repeat("%[2]d,", 1000) + `5000 [(a) = "` + strings.Repeat("a", 1000) + `"]; }`, "options hold more"},
		{JSON, `{"pattern":"(?i)` + strings.Repeat(`[A-\\x{1e942}]`, 100) + `"}`, "too large"},
		{JSON, `{"dependencies":{"a":{"$ref":"#"}}}`, "circular"},
		{JSON, `{"allOf":[{"$ref":"#"}]}`, "circular"},
		{JSON, `{"$ref":"` + server.URL + `/a.json"}`, "nothing is fetched"},
		{JSON, `{"$ref":"file:///missing/a.json"}`, "nothing is fetched"},
		{JSON, `{"allOf":[` + strings.Repeat("{},", 50_000) + "{}]}", "subschemas"},
		{JSON, `{"enum":[` + strings.Repeat("0,", 400_000) + "0]}", "values"},
		{JSON, `{"pattern":"` + strings.Repeat("a{1000}", 1000) + `"}`, "too large"},
		{JSON, `{"maximum":1e999999999}`, "cannot be"},
	} {
		var references []Reference
		if c.schemaType == Protobuf {
			references = []Reference{{"a", `import "b";`}, {"b", `import "a";`}}
		}
		_, err := Parse(c.schemaType, c.text, references)
		wantError(t, err, c.want)
	}
}

// Each of these schemas would have 2^60 parts if it were written out.
func TestDoublingSchemasAreComparedAndTheirRecordsRefused(t *testing.T) {
	for schemaType, text := range map[Type]string{
		Avro: "[" + repeat(`{"type":"record","name":"R%[1]d","fields":[{"name":"a","type":"R%[2]d"},{"name":"b","type":"R%[2]d"}]},`, 60) + `{"type":"record","name":"R60","fields":[]}]`,
		JSON: `{"$ref":"#/$defs/0","$defs":{` + repeat(`"%[1]d":{"allOf":[{"$ref":"#/$defs/%[2]d"},{"$ref":"#/$defs/%[2]d"}]},`, 60) + `"60":{"type":"integer"}}}`,
	} {
		s := mustParse(t, schemaType, text)
		if messages := Incompatibilities(s, mustParse(t, schemaType, text), Strict); messages != nil {
			t.Errorf("%s: %q", schemaType, messages)
		}
		payload := map[Type]string{Avro: "\x00", JSON: "1"}[schemaType]
		wantError(t, s.Validate([]byte(payload)), map[Type]string{Avro: "bytes of JSON", JSON: "too many steps"}[schemaType])
	}
}

func TestHostileRecordsAreRefused(t *testing.T) {
	for _, c := range []struct {
		schemaType Type
		schema     string
		payload    []byte
		want       string
	}{
		{Avro, `{"type":"array","items":"null"}`, []byte("\xfe\xff\xff\xff\xff\xff\xff\xff\x7f\x00"), "bytes of JSON"},
		{Avro, `{"type":"record","name":"R","fields":[{"name":"r","type":"R"}]}`, nil, "levels deep"},
		{Avro, `"string"`, []byte("\xfe\xff\xff\xff\x0f"), "ends too early"},
		{Avro, `"boolean"`, []byte{2}, "not a boolean"},
		{Avro, `"string"`, []byte{2, 0xff}, "not UTF-8"},
		{Avro, `{"type":"map","values":"int"}`, []byte{2, 2, 0xff, 0, 0}, "not UTF-8"},
		{Avro, `"int"`, []byte("\x80\x80\x80\x80\x10"), "overflow"},
		{Avro, `"int"`, []byte{0, 0}, "bytes are left"},
		{Protobuf, protoOrder, append([]byte{0}, bytes.Repeat([]byte{0x12, 0}, 500_000)...), "so many values"},
		{Protobuf, protoOrder, append([]byte{0}, bytes.Repeat([]byte{0x7b}, 500_000)...), "not Protobuf"},
		{Protobuf, protoOrder, []byte{2, 9}, "no message at the indexes"},
		{Protobuf, protoOrder, []byte{0, 0x0a, 0}, "field order_id"},
		{Protobuf, `syntax = "proto3"; package google.protobuf; message Timestamp {}`, []byte{0}, "cannot handle"},
		{JSON, `{}`, bytes.Repeat([]byte("["), 500_000), "not JSON"},
	} {
		_, err := mustParse(t, c.schemaType, c.schema).Decode(c.payload)
		wantError(t, err, c.want)
	}
}

func TestRepeatedCharacterClassesTakeLittleMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := mustParse(t, JSON, `{"anyOf":[`+repeat(`{"pattern":"^\\pL{900}%[1]d$"},`, 20)+`{"pattern":"^\\\\u0041\\u0042$"}]}`)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 16<<20 {
		t.Errorf("parsing allocated %d bytes", allocated)
	}
	for record, valid := range map[string]bool{strings.Repeat("é", 900) + "7": true, strings.Repeat("é", 901) + "7": false, `\\u0041B`: true} {
		if err := s.Validate([]byte(`"` + record + `"`)); (err == nil) != valid {
			t.Errorf("%.20s: %v", record, err)
		}
	}
}
