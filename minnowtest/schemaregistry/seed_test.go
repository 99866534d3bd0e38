package schemaregistry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/minnowtest"
	"github.com/minnow/minnow/minnowtest/schemaregistry"
)

const seedWithSchemas = `
topics:
  - name: orders
    partitions: 3
    keySchema: orders-key
    valueSchema: {subject: orders-value, version: 1}
    configs: {minnow.schema.payload.validation: true}
    records:
      - {key: alice, value: {total: 1}}
      - {key: bob, value: null}
      - {keyBase64: eA==, valueBase64: eQ==, partition: 1}
  - name: bills
    partitions: 1
    valueSchema: {subject: bills-value, message: Bill, header: true}
    records:
      - {value: {total: {cents: 5}}, headers: {a: b}}
schemas:
  - {subject: orders-key, schema: '"string"'}
  - subject: orders-value
    schema: {type: record, name: Order, fields: [{name: total, type: int}]}
  - {subject: orders-value, schema: '"long"', compatibility: NONE}
  - {subject: money, type: protobuf, schema: 'syntax = "proto3"; message Money { int32 cents = 1; }'}
  - subject: bills-value
    file: bill.proto
    references: [{name: money.proto, subject: money}]
`

func TestASeedRegistersSchemasAndEncodesRecordsOnceAndAgainAfterAReset(t *testing.T) {
	directory := t.TempDir()
	for name, content := range map[string]string{
		"seed.yaml":  seedWithSchemas,
		"bill.proto": "\ufeffsyntax = \"proto3\";\r\nimport \"money.proto\"; message Note {} message Bill { Money total = 1; }",
	} {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, brokers := range []int{1, 3} {
		synctest.Test(t, func(t *testing.T) {
			kafka := schemaregistry.Start(t, minnowtest.WithBrokers(brokers), minnowtest.WithoutSockets(), minnowtest.WithSeed(filepath.Join(directory, "seed.yaml")))
			check := func(when, versions string) {
				var got []string
				for _, record := range append(kafka.Records("orders"), kafka.Records("bills")...) {
					got = append(got, fmt.Sprintf("%x %x %d", record.Key, record.Value, len(record.Headers)))
				}
				slices.Sort(got)
				if want := []string{" 0a020805 2", "000000000106626f62  0", "00000000010a616c696365 000000000202 0", "78 79 0"}; !slices.Equal(got, want) {
					t.Fatalf("%s, %d brokers have %q, want %q", when, brokers, got, want)
				}
				expect(t, kafka, "GET", "/subjects/orders-value/versions", "", versions)
				expect(t, kafka, "GET", "/subjects/bills-value/versions/1", "", `"id":5`)
			}
			check("at first", "[1,2]")
			expect(t, kafka, "DELETE", "/subjects/orders-value/versions/1", "", "1")
			kafka.Stop(1)
			kafka.Restart(1)
			check("after a restart", "[2]")
			kafka.Reset()
			check("after a reset", "[1,2]")
		})
	}
}
