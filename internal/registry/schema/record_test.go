package schema

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"reflect"
	"regexp"
	"strings"
	"testing"

	otheravro "github.com/twmb/avro"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
)

const avroOrder = `{"type":"record","name":"Order","namespace":"shop","fields":[
	{"name":"id","type":"long"},
	{"name":"note","type":["null","string"],"default":null},
	{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},"default":"\u0000"},
	{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
	{"name":"lines","type":{"type":"array","items":{"type":"record","name":"Line","fields":[{"name":"count","type":"int"}]}},"default":[]},
	{"name":"extra","type":["null","int","long","double","string","Line","Order",{"type":"map","values":"float"}],"default":null}]}`

const protoOrder = `syntax = "proto3"; package shop;
	import "google/protobuf/timestamp.proto"; import "google/protobuf/any.proto"; import "confluent/type/decimal.proto";
	message Order {
		int64 order_id = 1; repeated Line lines = 2; map<string, int32> counts = 3; google.protobuf.Timestamp at = 4;
		confluent.type.Decimal price = 5; google.protobuf.Any extra = 6; optional Order next = 7;
		message Line { uint32 count = 1; google.protobuf.Timestamp at = 2; }
	}
	message Refund { string why = 1; }`

const jsonOrder = `{"$schema":"https://json-schema.org/draft/2020-12/schema","type":"object","required":["id"],"unevaluatedProperties":false,
	"properties":{"id":{"type":"integer","maximum":9007199254740993},"price":{"multipleOf":0.01},"next":{"oneOf":[{"type":"null"},{"$ref":"#"}]},
	"tags":{"uniqueItems":true,"items":{"pattern":"^[a-z]+$"}}}}`

func mustParse(t testing.TB, schemaType Type, text string, references ...Reference) *Schema {
	t.Helper()
	s, err := Parse(schemaType, text, references)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return s
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || len(err.Error()) > 3000 {
		t.Errorf("got %.500v, want a short error with %q", err, part)
	}
}

func TestRecordsHaveKnownBytesAndReadableJSON(t *testing.T) {
	logical := func(kind, name string) string { return `{"type":"` + kind + `","logicalType":"` + name + `"}` }
	for _, c := range []struct {
		schemaType                   Type
		schema, message, json, bytes string
	}{
		{Avro, `"long"`, "", `9007199254740993`, "8280808080808020"},
		{Avro, `"bytes"`, "", `"a\u00ff"`, "0461ff"},
		{Avro, `"double"`, "", `1000000`, "0000000080842e41"},
		{Avro, `"float"`, "", `0.1`, "cdcccc3d"},
		{Avro, `["int","long"]`, "", `{"long":1}`, "0202"},
		{Avro, `["string","float"]`, "", `"NaN"`, "00064e614e"},
		{Avro, `["string","float"]`, "", `{"float":"-Infinity"}`, "02000080ff"},
		{Avro, `["int",{"type":"map","values":"int"}]`, "", `{"map":{"int":1}}`, "020206696e740200"},
		{Avro, logical("int", "date"), "", `"1969-12-31"`, "01"},
		{Avro, logical("int", "time-millis"), "", `"00:00:00.001"`, "02"},
		{Avro, logical("int", "time-millis"), "", `-1`, "01"},
		{Avro, logical("int", "date"), "", `2147483647`, "feffffff0f"},
		{Avro, logical("long", "date"), "", `1`, "02"},
		{Avro, logical("long", "time-micros"), "", `"23:59:59.999999"`, "feffbadd8305"},
		{Avro, logical("long", "timestamp-millis"), "", `9223372036854775807`, "feffffffffffffffff01"},
		{Avro, logical("long", "timestamp-millis"), "", `-9223372036854775808`, "ffffffffffffffffff01"},
		{Avro, logical("long", "timestamp-micros"), "", `-9223372036854775808`, "ffffffffffffffffff01"},
		{Avro, logical("long", "timestamp-nanos"), "", `"1677-09-21T00:12:43.145224192Z"`, "ffffffffffffffffff01"},
		{Avro, logical("long", "timestamp-millis"), "", `"0001-01-01T00:00:00.000Z"`, "ffdfe6a2e2a01c"},
		{Avro, `{"type":"fixed","name":"D","size":1,"logicalType":"decimal","precision":3}`, "", `"a"`, "61"},
		{Avro, logical("long", "timestamp-micros"), "", `"1969-12-31T23:59:59.999999Z"`, "01"},
		{Avro, logical("long", "local-timestamp-nanos"), "", `"1970-01-01T00:00:00.000000001"`, "02"},
		{Avro, `{"type":"fixed","name":"D","size":3,"logicalType":"decimal","precision":5,"scale":2}`, "", `-0.05`, "fffffb"},
		{Avro, `{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, "", `"00010203-0405-0607-0809-0a0b0c0d0e0f"`, "000102030405060708090a0b0c0d0e0f"},
		{Avro, `{"type":"fixed","name":"D","size":12,"logicalType":"duration"}`, "", `{"months":1,"days":2,"milliseconds":3}`, "010000000200000003000000"},
		{Protobuf, protoOrder, "", `{"order_id":"1","lines":[],"counts":{},"price":1.50}`, "0008012a080a02009610031802"},
		{Protobuf, protoOrder, "", `{"order_id":"0","lines":[],"counts":{},"extra":{"@type":"x/Y","value":"/w=="}}`, "0032080a03782f591201ff"},
		{Protobuf, protoOrder, "Refund", `{"why":"a"}`, "02020a0161"},
		{Protobuf, protoOrder, "shop.Order.Line", `{"count":2}`, "0400000802"},
		{Protobuf, `message M { optional group Row = 1 { required int32 n = 2; } }`, "", `{"Row":{"n":1}}`, "000b10010c"},
		{JSON, jsonOrder, "", `{"price":19.99,"id":1.0}`, hex.EncodeToString([]byte(`{"price":19.99,"id":1.0}`))},
	} {
		s := mustParse(t, c.schemaType, c.schema)
		payload, err := s.Encode([]byte(c.json), c.message)
		if err != nil || hex.EncodeToString(payload) != c.bytes {
			t.Errorf("%s encodes as %x, %v; want %s", c.json, payload, err, c.bytes)
		}
		if text, err := s.Decode(payload); err != nil || string(text) != c.json || s.Validate(payload) != nil {
			t.Errorf("%s decodes as %s, %v; want %s", c.bytes, text, err, c.json)
		}
	}
}

func TestAvroLibraryAgreesOnWholeRecords(t *testing.T) {
	s, other := mustParse(t, Avro, avroOrder), otheravro.MustParse(avroOrder)
	for _, text := range []string{
		`{"id":-1}`,
		`{"id":9007199254740993,"note":"größe","price":-1234567.89,"at":"2026-01-02T03:04:05.678+01:00","lines":[{"count":1},{"count":2}]}`,
		`{"id":1,"note":{"string":"x"},"price":"12.50","at":{"long":5},"extra":{"shop.Order":{"id":2,"extra":{"map":{"a":0.5}}}}}`,
	} {
		payload, err := s.Encode([]byte(text), "")
		if err != nil {
			t.Fatal(err)
		}
		var value any
		if _, err := other.Decode(payload, &value, otheravro.TaggedUnions()); err != nil {
			t.Fatal(err)
		}
		standard, err := other.EncodeJSON(value, otheravro.TaggedUnions())
		if err != nil {
			t.Fatal(err)
		}
		if again, err := s.Encode(standard, ""); err != nil || !bytes.Equal(again, payload) {
			t.Errorf("%s encodes as %x, %v; want %x", standard, again, err, payload)
		}
	}
}

func TestBareValuesTakeTheUnionBranchThatKeepsThem(t *testing.T) {
	for _, c := range []struct{ schema, json, branch string }{
		{`["float","double"]`, `0.1`, "float"},
		{`["float","double"]`, `0.1234567890123`, "double"},
		{`["float","long"]`, `16777217`, "long"},
		{`["double","long"]`, `1`, "double"},
		{`["double","long"]`, `9007199254740993`, "long"},
		{`["bytes","string"]`, `"héllo"`, "string"},
	} {
		s := mustParse(t, Avro, c.schema)
		payload, err := s.Encode([]byte(c.json), "")
		if text, _ := s.Decode(payload); string(text) != `{"`+c.branch+`":`+c.json+"}" {
			t.Errorf("%s in %s comes back as %s, %v", c.json, c.schema, text, err)
		}
	}
}

func TestPatternsThatGoLacksRefuseNoValidRecord(t *testing.T) {
	for _, c := range []struct{ schema, valid, invalid string }{
		{`{"not":{"pattern":"^(?!a)"},"maxLength":1}`, `"a"`, `"aa"`},
		{`{"oneOf":[{"type":"string","pattern":"^(?!a)"},{"type":"string","pattern":"^a"}]}`, `"a"`, `1`},
		{`{"if":{"pattern":"^(?!a)"},"then":{"minLength":3},"else":{"maxLength":1}}`, `"a"`, `"aa"`},
		{`{"pattern":"^[\\u0020-\\uD7FF\\uD800\\uDC00-\\uDBFF\\uDFFF]*$"}`, `"a😀"`, `"\n"`},
	} {
		s := mustParse(t, JSON, c.schema)
		if err := s.Validate([]byte(c.valid)); err != nil || s.Validate([]byte(c.invalid)) == nil {
			t.Errorf("%s must take %s and refuse %s: %v", c.schema, c.valid, c.invalid, err)
		}
	}
}

func TestEncodeErrorsNameTheField(t *testing.T) {
	schemas := map[Type]*Schema{Avro: mustParse(t, Avro, avroOrder), Protobuf: mustParse(t, Protobuf, protoOrder), JSON: mustParse(t, JSON, jsonOrder)}
	for _, c := range []struct {
		schemaType Type
		json, want string
	}{
		{Avro, `{}`, "field id: it is missing"},
		{Avro, `{"id":1,"idd":2}`, "field idd: record shop.Order has no such field"},
		{Avro, `{"id":1,"lines":[{"count":1},{"count":3000000000}]}`, "field lines[1].count: 3000000000 does not fit int"},
		{Avro, `{"id":1,"price":1.005}`, "field price: 1.005 does not fit"},
		{Avro, `{"id":1,"price":12345678.9}`, "field price: 12345678.9 does not fit"},
		{Avro, `{"id":1,"at":"2026-01-01T00:00:00.0001Z"}`, "more precise"},
		{Avro, `{"id":1,"extra":{"map":{"a":1e39}}}`, "field extra.a: 1e39 does not fit float"},
		{Avro, `{"id":1,"extra":{"double":null}}`, "field extra: expected double, found null"},
		{Avro, `{"id":"1"}`, `field id: expected long, found "1"`},
		{Avro, `{"id":1,"at":"noon"}`, "field at: expected a timestamp-millis"},
		{Avro, `{"id":1,"extra":{"shop.Line":{}}}`, "field extra.count: it is missing"},
		{Avro, "{\n\"id\":}", "line 2"},
		{Protobuf, `{"lines":[{},{"at":"noon"}]}`, "field lines[1].at: invalid"},
		{Protobuf, `{"next":{"nope":1}}`, "field next.nope: unknown field"},
		{Protobuf, `{"lines":[` + strings.Repeat("{},", 70_000) + "{}]}", "objects"},
		{Protobuf, `{"price":"cheap"}`, "field price: expected a decimal"},
		{JSON, `{"id":9007199254740994}`, `field id: 9007199254740994 is outside "maximum"`},
		{JSON, `{"id":1,"next":{}}`, "field next.id: it is required"},
		{JSON, `{"id":1,"tags":["a","a"]}`, `field tags[1]: "a" repeats`},
		{JSON, `{"id":1,"tags":["A"]}`, `field tags[0]: "A" does not match`},
		{JSON, `{"id":1,"other":1}`, "field other: 1 is not allowed"},
	} {
		_, err := schemas[c.schemaType].Encode([]byte(c.json), "")
		wantError(t, err, c.want)
	}
	_, err := schemas[Protobuf].Encode([]byte(`{}`), "Nope")
	wantError(t, err, "shop.Order, shop.Order.Line, shop.Refund")
}

func TestBothWireFormatsGiveThePayloadBack(t *testing.T) {
	s, guid, payload := mustParse(t, Protobuf, protoOrder), GUID{0: 0xAB, 15: 1}, []byte{2, 2, 0x0a, 1, 'a'}
	if id, got, ok := Split(WithPrefix(7, payload), nil); !ok || id != (ID{Number: 7}) || !bytes.Equal(got, payload) {
		t.Errorf("the prefix gives %v, %x, %v", id, got, ok)
	}
	data, header := s.WithHeader(guid, payload)
	if id, got, ok := Split(data, header); !ok || id.GUID != guid || !bytes.Equal(got, payload) || len(header) != 19 {
		t.Errorf("the header %x gives %v, %x, %v", header, id, got, ok)
	}
	if text, err := s.DecodeBare(data, "Refund"); string(text) != `{"why":"a"}` {
		t.Errorf("got %s, %v", text, err)
	}
	if parsed, err := ParseGUID(guid.String()); parsed != guid {
		t.Errorf("got %v, %v", parsed, err)
	}
	if _, _, ok := Split([]byte("plain text, long enough"), nil); ok {
		t.Error("plain text names a schema")
	}
}

func TestDescriptorsKeepCustomOptionsAndEditions(t *testing.T) {
	for _, text := range []string{
		`syntax = "proto3"; import "confluent/meta.proto"; message M { string card = 1 [(confluent.field_meta) = {tags: ["A", "B"], params: {key: "k", value: "v"}}]; }`,
		`edition = "2023"; message M { reserved old; int32 n = 1 [features = {field_presence: IMPLICIT}]; }`,
		`message M { optional bytes b = 1 [default = "\000\"\377"]; repeated group Row = 2 { optional M m = 1; } }`,
	} {
		var results [][]string
		for range 2 {
			s, err := ParseStored(Protobuf, text, nil)
			if err != nil {
				t.Fatal(err)
			}
			decoded, err := s.Decode([]byte{0})
			if err != nil {
				t.Fatal(err)
			}
			// A descriptor spells out each field's name in JSON.
			options := regexp.MustCompile(`,?json_name="\w+"`).ReplaceAllString(strings.Join(strings.Fields(s.Normalized()), ""), "")
			results = append(results, []string{strings.ReplaceAll(options, "[]", ""), string(decoded)})
			if text, err = s.Formatted("serialized"); err != nil {
				t.Fatal(err)
			}
		}
		if !reflect.DeepEqual(results[0], results[1]) {
			t.Errorf("the text gives %q, and its descriptor %q", results[0], results[1])
		}
	}
}

func TestIncompatibilitiesNameTheFieldAndTheRule(t *testing.T) {
	for _, c := range []struct {
		schemaType                    Type
		writer, from, to, field, rule string
	}{
		{Avro, avroOrder, `"count"`, `"amount"`, "Line.amount", "READER_FIELD_MISSING_DEFAULT_VALUE"},
		{Protobuf, protoOrder, "uint32 count", "string count", "shop.Order.Line.count = 1", "FIELD_SCALAR_KIND_CHANGED"},
		{JSON, jsonOrder, "0.01", "0.1", "#/properties/price", "MULTIPLE_OF_NARROWED"},
	} {
		reader := mustParse(t, c.schemaType, strings.Replace(c.writer, c.from, c.to, 1))
		messages := Incompatibilities(reader, mustParse(t, c.schemaType, c.writer), Strict)
		if len(messages) != 1 || !strings.Contains(messages[0], c.field) || !strings.Contains(messages[0], c.rule) {
			t.Errorf("got %q, want one message with %s and %s", messages, c.field, c.rule)
		}
	}
}

func TestDescriptorsNameEachFieldInJSON(t *testing.T) {
	s := mustParse(t, Protobuf, `syntax = "proto3"; message M { int32 order_id = 1; int32 _a__b_1c = 2; int32 URL_path = 3; int32 n = 4 [json_name = "own"]; }`)
	serialized, _ := s.Formatted("serialized")
	data, _ := base64.StdEncoding.DecodeString(serialized)
	var file descriptorpb.FileDescriptorProto
	if err := proto.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"orderId", "AB1c", "URLPath", "own"} {
		if got := file.GetMessageType()[0].GetField()[i].GetJsonName(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestConfluentImportsAreBuiltIn(t *testing.T) {
	s := mustParse(t, Protobuf, `syntax = "proto3";
		import "confluent/meta.proto"; import "confluent/types/decimal.proto"; import "confluent/type/variant.proto";
		message M { confluent.type.Decimal d = 1 [(confluent.field_meta).rules = {sql: "d > 0"}]; confluent.type.Variant v = 2; }`)
	if text, err := s.Decode([]byte("\x00\x0a\x03\x0a\x01\x07\x12\x03\x12\x01a")); string(text) != `{"d":7,"v":{"metadata":"","value":"YQ=="}}` {
		t.Errorf("got %s, %v", text, err)
	}
	serialized, _ := s.Formatted("serialized")
	if text := mustParse(t, Protobuf, serialized).Text(); !strings.Contains(text, "d > 0") || !strings.Contains(text, "types/decimal.proto") {
		t.Errorf("the descriptor lacks the rule or the import: %s", text)
	}
}
