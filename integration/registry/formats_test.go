package registry

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/minnow/minnow/integration/harness"
)

// format is an order in one schema language. The order refers to a second schema, for money.
type format struct {
	name                 string
	referenceName, money string
	// order has %s where a version adds fields.
	order string
	// note is a compatible field, and breaking an incompatible one that takes its place.
	note, breaking string
	// moreJSON has the fields that only this format's orders have.
	moreJSON string
}

var (
	avroOrders = format{
		name: "AVRO", referenceName: "shop.Money",
		money:    `{"type":"record","name":"Money","namespace":"shop","fields":[{"name":"cents","type":"int"}]}`,
		order:    `{"type":"record","name":"Order","namespace":"shop","fields":[{"name":"customer","type":"string"},{"name":"total","type":"shop.Money"}%s]}`,
		note:     `,{"name":"note","type":"string","default":""}`,
		breaking: `,{"name":"note","type":"int"}`,
	}
	jsonOrders = format{
		name: "JSON", referenceName: "money.json",
		money:    `{"$id":"money.json","type":"object","properties":{"cents":{"type":"integer"}}}`,
		order:    `{"title":"Order","type":"object","additionalProperties":false,"properties":{"customer":{"type":"string"},"total":{"$ref":"money.json"}%s}}`,
		note:     `,"note":{"type":"string"}`,
		breaking: `,"note":{"type":"integer"}`,
	}
	// Order is not the first message, so records need message indexes. Nobody registers Google's files.
	protobufOrders = format{
		name: "PROTOBUF", referenceName: "shop/money.proto",
		money: `syntax = "proto3"; package shop; message Money { int32 cents = 1; }`,
		order: `syntax = "proto3"; package shop;
			import "shop/money.proto"; import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
			message Other { bool flag = 1; }
			message Order { string customer = 1; Money total = 2; google.protobuf.Timestamp placed = 3; google.type.Date due = 4; %s }`,
		note:     `string note = 5;`,
		breaking: `int32 note = 5;`,
		moreJSON: `,"placed":"2024-01-02T03:04:05Z","due":{"year":2024,"month":2,"day":29}`,
	}
	allFormats = []format{avroOrders, jsonOrders, protobufOrders}
)

// record returns an order as JSON. note is the JSON of that field, or empty for the first version.
func (f format) record(customer, note string) json.RawMessage {
	if note != "" {
		note = `,"note":` + note
	}
	return fmt.Appendf(nil, `{"customer":%q,"total":{"cents":1250}%s%s}`, customer, f.moreJSON, note)
}

// write returns the step that writes a record with the order schema that has some more fields.
func (f format) write(t *testing.T, fields string, record json.RawMessage) write {
	w := write{Schema: fmt.Sprintf(f.order, fields), Record: record}
	if f.name != protobufOrders.name {
		return w
	}
	sources := map[string]string{
		"shop/order.proto": w.Schema, f.referenceName: f.money,
		"google/type/date.proto": `syntax = "proto3"; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(sources)})}
	files, err := compiler.Compile(t.Context(), "google/protobuf/timestamp.proto", "google/type/date.proto", f.referenceName, "shop/order.proto")
	harness.Must(t, err)
	set := new(descriptorpb.FileDescriptorSet)
	for _, file := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	w.Descriptors, err = proto.Marshal(set)
	harness.Must(t, err)
	return w
}
