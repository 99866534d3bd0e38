package httpapi

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/registrytest"
	schemas "github.com/minnow/minnow/internal/registry/schema"
	registryservice "github.com/minnow/minnow/internal/registry/service"
)

const (
	avroOrder  = `{"type":"record","name":"Order","fields":[{"name":"name","type":"string"},{"name":"total","type":"long"}]}`
	protoOrder = `syntax = "proto3"; package shop; message Item { string sku = 1; } message Order { int32 total = 1; }`
)

func (e endpoint) register(subject string, kind schemas.Type, text string) {
	e.t.Helper()
	if _, err := registryservice.Of(e.node()).Client().Register(e.t.Context(), subject, registry.Definition{Type: kind, Text: text}); err != nil {
		e.t.Fatal(err)
	}
}

// binaryRecords returns the body that writes values byte for byte.
func binaryRecords(values ...[]byte) string {
	var records []object
	for _, value := range values {
		records = append(records, object{"value": value, "valueEncoding": "base64"})
	}
	body, _ := json.Marshal(object{"records": records})
	return string(body)
}

// aliceOwes is {"name":"alice","total":4711} in Avro.
func aliceOwes(id int32) []byte { return schemas.WithPrefix(id, []byte("\x0aalice\xce\x49")) }

func TestRecordsAreEncodedDecodedAndSearchedInBothWireFormats(t *testing.T) {
	e := start(t, "minnow.topics", "orders:1")
	e.register("orders-value", schemas.Avro, avroOrder)
	e.register("orders-key", schemas.Avro, `"string"`)
	e.register("shop", schemas.Protobuf, protoOrder)
	const route = " /api/v1/topics/orders/records"
	e.ok("POST"+route, `{"records":[{"key":"k","value":"{\"name\":\"alice\",\"total\":4711}"},{"key":"k","value":null}],"keySchema":{},"valueSchema":{}}`)
	e.ok("POST"+route, `{"records":[{"value":"{\"total\":7}"}],"valueSchema":{"subject":"shop","message":"Order","header":true}}`)
	e.ok("POST"+route, binaryRecords(aliceOwes(99), aliceOwes(1)[:8], []byte("plain"), make([]byte, 8)))

	e.ok("GET"+route).has(
		"records.0.value", base64.StdEncoding.EncodeToString(aliceOwes(1)), "records.0.key", "\x00\x00\x00\x00\x02\x02k", "records.0.keyDecoded.text", `"k"`,
		"records.*.valueDecoded.text", `[{"name":"alice","total":4711} <nil> {"total":7} <nil> <nil> <nil> <nil>]`,
		"records.*.valueDecoded.schemaId", "[1 <nil> 3 99 1 <nil> <nil>]",
		"records.*.valueDecoded.subject", "[orders-value <nil> shop <nil> orders-value <nil> <nil>]",
		"records.2.value", "\x08\x07", "records.2.headers.0.key", "__value_schema_id", "records.2.valueDecoded.schemaType", "PROTOBUF",
		"records.3.valueDecoded.error", "the schema registry has no schema with the id 99",
		"records.4.valueDecoded.error", "field name: the record ends too early",
	)
	e.ok("GET"+route+"?search=4711").has("records.*.offset", "[0]")
	e.ok("GET"+route+"?search=4711&backward").has("records.*.offset", "[0]")
	e.ok("GET"+route+"?search=4711&raw").has("records", "[]")
	e.ok("GET"+route+"?raw&limit=1").has("records.0.valueDecoded", "<nil>")
	e.tail("orders", "from=earliest&search=%22total%22:7").next().has("record.offset", "2", "record.valueDecoded.text", `{"total":7}`)

	e.call("POST"+route, `{"records":[{"value":"{\"name\":\"a\",\"total\":1}"},{"value":"{\"name\":\"a\",\"total\":\"x\"}"}],"valueSchema":{}}`).
		fails(400, "INVALID_REQUEST", "record 2", `version 1 of the subject "orders-value"`, "total")
	e.call("POST"+route, `{"records":[{"value":"{}"}],"valueSchema":{"subject":"none"}}`).fails(404, "NOT_FOUND", `subject "none" does not exist`)
	e.call("POST"+route, `{"records":[{"value":"{}"}],"valueSchema":{"subject":"shop","message":"Nothing"}}`).fails(400, "INVALID_REQUEST", "shop.Item, shop.Order")
	e.ok("GET"+route+"?backward&limit=1").has("records.0.offset", "6")
}

func TestSubjectsNameTheirTopics(t *testing.T) {
	e := start(t, "minnow.topics", "orders:1,orders-eu:1,misc:1")
	e.ok("GET /api/v1/subjects").has("subjects", "[]")
	e.register("orders-eu-value", schemas.Avro, avroOrder)
	e.register(":.lab:orders-key", schemas.JSON, `{"type":"string"}`)
	e.register("shop/order.proto", schemas.Protobuf, protoOrder)
	e.ok("POST /api/v1/topics/misc/records", `{"records":[{"value":"{}"}],"valueSchema":{"subject":"shop/order.proto"}}`)
	e.ok("GET /api/v1/subjects").has("subjects.*.name", "[:.lab:orders-key orders-eu-value shop/order.proto]",
		"subjects.*.topics", "[[orders] [orders-eu] []]", "subjects.*.type", "[JSON AVRO PROTOBUF]")
	e.ok("GET /api/v1/subjects/shop%2Forder.proto?version=1").has("topics", "[misc]", "messages", "[shop.Item shop.Order]", "versions", "[1]", "compatibility", "BACKWARD", "id", "2")
	e.call("GET /api/v1/subjects/-?subject=orders-eu-value&version=2").fails(404, "NOT_FOUND", "no such version")
}

func TestDecodingNeedsReadOnTheSubject(t *testing.T) {
	e := start(t, withACLs("minnow.topics", "orders:1")...)
	e.register("orders-value", schemas.Avro, avroOrder)
	allow := func(name string) {
		e.admin().ok("POST /api/v1/acls", fmt.Sprintf(`{"acls":[{"principal":"User:alice","operation":"all","resourceType":"topic","resourceName":%q}]}`, name))
	}
	allow("orders")
	const route = " /api/v1/topics/orders/records"
	e.alice().ok("POST"+route, binaryRecords(aliceOwes(1)))
	e.alice().ok("GET"+route).has("records.0.valueDecoded", "map[error:User:alice needs READ on a subject that has the schema 1 schemaId:1]")
	e.alice().ok("GET"+route+"?search=4711").has("records", "[]")
	e.alice().ok("GET /api/v1/subjects").has("subjects", "[]")
	e.alice().call("POST"+route, `{"records":[{"value":"{}"}],"valueSchema":{}}`).fails(403, "DENIED")
	allow("/subjects/orders-value")
	e.alice().ok("GET"+route+"?search=4711").has("records.*.offset", "[0]")
}

func TestAnExternalRegistryIsAskedWithItsLoginAndIsNotFlooded(t *testing.T) {
	backend, requests, isDown := registrytest.NewBackend(), new(atomic.Int64), new(atomic.Bool)
	limits := registry.LimitsFor(0)
	if _, err := registry.NewClient(backend, limits).Register(t.Context(), "orders-value", registry.Definition{Text: avroOrder}); err != nil {
		t.Fatal(err)
	}
	other := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if user, password, _ := r.BasicAuth(); user != "ann" || password != "s:ecret" || isDown.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		registry.Handler{Backend: backend, Limits: limits}.ServeHTTP(w, r)
	}))
	defer other.Close()
	authority, properties := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "client.properties")
	for path, content := range map[string]string{
		authority:  string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: other.Certificate().Raw})),
		properties: "basic.auth.user.info=ann:s:ecret\nschema.registry.ssl.ca.location=" + filepath.ToSlash(authority),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	e := start(t, withACLs("minnow.topics", "orders:1", "minnow.http.schema.registry.url", other.URL, "minnow.http.schema.registry.client.config", properties)...).admin()
	var values [][]byte
	for id := range int32(500) {
		values = append(values, aliceOwes(1000+id))
	}
	const route = " /api/v1/topics/orders/records"
	e.ok("POST"+route, binaryRecords(append(values, aliceOwes(1), aliceOwes(1))...))

	e.ok("GET"+route+"?search=4711").has("records.*.offset", "[500 501]", "records.0.valueDecoded.external", "true")
	if got := requests.Swap(0); got != 16+1+1 {
		t.Errorf("the search made %d requests, want 16 that fail, a list of the topic's schemas, and one for the schema", got)
	}
	isDown.Store(true)
	page := e.ok("GET" + route + "?limit=1000")
	if got := requests.Swap(0); got != 1 || !strings.HasSuffix(page.at("records.501.valueDecoded.error"), "answered with status 502") {
		t.Errorf("a registry that is down got %d requests, and the last record has %s", got, page.at("records.501.valueDecoded"))
	}
	e.ok("POST /api/v1/acls", `{"acls":[{"principal":"User:alice","operation":"read","resourceType":"topic","resourceName":"orders"}]}`)
	e.alice().ok("GET"+route+"?backward&limit=1").has("records.0.valueDecoded.error", `this user needs READ on the subject "orders-value"`)
}

func TestDecodedTextStaysWithinTheMemoryLimit(t *testing.T) {
	e := start(t, "minnow.topics", "nulls:1", "minnow.memory.limit", "64MiB")
	e.register("nulls-value", schemas.Avro, `{"type":"array","items":"null"}`)
	// Each block of three bytes stands for 10,000 nulls, which are 50 KB of JSON.
	nulls := func(blocks int) []byte {
		return schemas.WithPrefix(1, []byte(strings.Repeat("\xa0\x9c\x01", blocks)+"\x00"))
	}
	values := [][]byte{nulls(2000)}
	for range 40 {
		values = append(values, nulls(1))
	}
	e.ok("POST /api/v1/topics/nulls/records", binaryRecords(values...))
	page := e.ok("GET /api/v1/topics/nulls/records").has("next", "0:21", "more", "true")
	if reason := page.at("records.0.valueDecoded.error"); !strings.Contains(reason, "more than 1048576 bytes of JSON") {
		t.Errorf("the reason is %q", reason)
	}
}
