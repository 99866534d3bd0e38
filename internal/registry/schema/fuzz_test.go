package schema

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/registry/schema/jsontree"
)

// checkPrinting checks that printing is a fixed point, and that a schema is compatible with its printed forms.
func checkPrinting(t *testing.T, schemaType Type, text string) {
	s, err := Parse(schemaType, text, nil)
	if err != nil {
		if strings.Contains(err.Error(), "cannot handle") {
			t.Fatal(err)
		}
		return
	}
	if again := mustParse(t, schemaType, s.Text()); again.Text() != s.Text() || len(s.Key()) != len(s.Text()) {
		t.Fatalf("%q prints as %q, and its key is %q", s.Text(), again.Text(), s.Key())
	}
	normalized, err := ParseStored(schemaType, s.Normalized(), nil)
	if err != nil {
		t.Fatalf("%q: %v", s.Normalized(), err)
	}
	if normalized.Normalized() != s.Normalized() {
		t.Fatalf("%q normalizes to %q", s.Normalized(), normalized.Normalized())
	}
	if messages := Incompatibilities(normalized, s, Strict); messages != nil {
		t.Fatalf("%q: %q", s.Text(), messages)
	}
	for _, format := range []string{"serialized", "resolved", "ignore_extensions"} {
		if _, err := s.Formatted(format); err != nil {
			t.Fatal(err)
		}
	}
	_, _ = s.Encode([]byte(`{"a":[1,"x"]}`), "")
	_, _ = s.Decode([]byte{0, 2, 2, 0})
}

func fuzzSchemas(f *testing.F, schemaType Type, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { checkPrinting(t, schemaType, text) })
}

func FuzzAvroSchema(f *testing.F) {
	fuzzSchemas(f, Avro, avroOrder, `/* c */ ["a.E",{"type":"enum","name":"a.E","aliases":["b.F","G"],"symbols":["A"],"default":"A","x":1e3}]`)
}

func FuzzJSONSchema(f *testing.F) {
	fuzzSchemas(f, JSON, jsonOrder, `{"$id":"a/b","items":[{"$ref":"#/definitions/d"}],"definitions":{"d":{"not":{"enum":[1.50,2e-7]}}},"dependencies":{"a":["b"]}}`)
}

const protoFeatures = `package p; import public "confluent/meta.proto"; option (a).b = {c: [1, -2.5] d {e: "\n"}};
	message M { reserved 5 to 9; optional E e = 1 [default = A, (confluent.field_meta).doc = "d"]; oneof o { group G = 2 {} } map<int32, M> m = 3; extensions 10 to max; }
	enum E { A = -1; reserved "B"; } extend M { repeated bytes x = 10; } service S { rpc R(stream M) returns (M); }`

func FuzzProtobufSchema(f *testing.F) { fuzzSchemas(f, Protobuf, protoOrder, protoFeatures) }

func FuzzProtobufDescriptor(f *testing.F) {
	for _, seed := range []string{protoOrder, protoFeatures} {
		serialized, _ := mustParse(f, Protobuf, seed).Formatted("serialized")
		data, _ := base64.StdEncoding.DecodeString(serialized)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) { checkPrinting(t, Protobuf, base64.StdEncoding.EncodeToString(data)) })
}

// fuzzRecords tries the input as JSON and as a payload, and checks that Encode takes back what Decode prints.
func fuzzRecords(f *testing.F, s *Schema, seed string) {
	payload, err := s.Encode([]byte(seed), "")
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte(seed))
	f.Add(payload)
	f.Fuzz(func(t *testing.T, payload []byte) {
		if encoded, err := s.Encode(payload, ""); err == nil {
			payload = encoded
		}
		text, err := s.Decode(payload)
		if err == nil && !json.Valid(text) {
			t.Fatalf("%x decodes as %s", payload, text)
		}
		if s.Validate(payload) != nil || err != nil || s.Type() == Protobuf && payload[0] != 0 {
			return
		}
		if payload, err = s.Encode(text, ""); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		// A repeated key of a map appears once in the tree, as it does after encoding.
		tree, _ := jsontree.Parse(string(text), jsontree.MaxRecordValues)
		again, err := s.Decode(payload)
		if err != nil || string(again) != string(text) && string(again) != string(jsontree.Style{}.Append(nil, tree)) {
			t.Fatalf("%s comes back as %s, %v", text, again, err)
		}
	})
}

func FuzzAvroRecord(f *testing.F) {
	fuzzRecords(f, mustParse(f, Avro, avroOrder), `{"id":1,"note":"n","price":1.5,"at":5,"lines":[{"count":1}],"extra":{"id":2,"extra":{"a":0.5}}}`)
}

func FuzzProtobufRecord(f *testing.F) {
	fuzzRecords(f, mustParse(f, Protobuf, protoOrder),
		`{"order_id":1,"lines":[{"count":1}],"counts":{"a":1},"at":"2026-01-01T00:00:00Z","price":1.5,"next":{"extra":{"@type":"x/shop.Refund","why":"w"}}}`)
}

func FuzzJSONRecord(f *testing.F) {
	fuzzRecords(f, mustParse(f, JSON, jsonOrder), `{"id":1e2,"price":0.5,"tags":["a","b"],"next":{"id":2,"next":null}}`)
}
