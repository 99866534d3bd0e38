package httpapi

import (
	"encoding/base64"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestRecordsComeBackExactly(t *testing.T) {
	e := start(t, "minnow.topics", "t", "log.retention.ms", "-1")
	e.ok("POST /api/v1/topics/t/records", `{"records": [
		{"key": "<script>", "value": "Needle é", "timestamp": 1000, "headers": [{"key": "h", "value": null}]},
		{"key": "", "value": "/wA=", "valueEncoding": "base64", "timestamp": 2000},
		{"key": "gone", "value": null, "timestamp": 3000}]}`).has("receipts.*.offset", "[0 1 2]")
	all := e.ok("GET /api/v1/topics/t/records").has("records.*.key", "[<script>  gone]", "records.*.value", "[Needle é /wA= <nil>]",
		"records.*.valueEncoding", "[<nil> base64 <nil>]", "records.0.headers", "[map[key:h value:<nil>]]", "more", "false")
	if strings.Contains(all.body, "<") {
		t.Error("there is markup in", all.body)
	}

	newest := e.ok("GET /api/v1/topics/t/records?backward&limit=2").has("records.*.offset", "[2 1]", "more", "true")
	e.ok("GET /api/v1/topics/t/records?backward=true&from="+url.QueryEscape(newest.at("next"))).has("records.*.offset", "[0]")
	e.ok("GET /api/v1/topics/t/records?from=@2000&partitions=0&backward=false").has("records.*.offset", "[1 2]")
	e.ok("GET /api/v1/topics/t/records?search=needle").has("records.*.offset", "[0]", "scanned", "3")
}

func TestABadRequestForRecordsNamesItsCauseAndWritesNothing(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	for query, want := range map[string]string{
		"limit=0": "limit is", "limit=1001": "1000", "limit=x": "limit is", "backward=yes": "true or false", "partitions=0,a": `partitions has "a"`,
		"from=whenever": "not a position", "form=0": "takes partitions, from", "limit=1&limit=2": "more than once", "search=%zz": "malformed",
	} {
		e.call("GET /api/v1/topics/t/records?"+query).fails(400, "INVALID_REQUEST", want)
	}
	const produce = "POST /api/v1/topics/t/records"
	e.call(produce).fails(400, "INVALID_REQUEST", "from 1 to 10000")
	e.call(produce, `{"records": [`, strings.Repeat("{},", maxProduceRecords), `{}]}`).fails(400, "INVALID_REQUEST", "10001")
	e.call(produce, `{"records": [{"value": "a"}, {"value": "?", "valueEncoding": "base64"}]}`).fails(400, "INVALID_REQUEST", "record 2")
	e.call(produce, `{"records": [{"value": "`, incompressible(2<<20), `"}]}`).fails(400, "MESSAGE_TOO_LARGE")
	e.ok("GET /api/v1/topics/t").has("records", "0")
}

// incompressible returns base64 text of that length, which no codec can shrink by more than a quarter.
func incompressible(length int) string {
	random := make([]byte, length/4*3)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	return base64.StdEncoding.EncodeToString(random)
}

func TestARecordThatFitsOnlyCompressedIsWrittenInOrder(t *testing.T) {
	e, large := start(t, "minnow.topics", "t"), strings.Repeat("order 12345 ", 150_000)
	e.produce("t", "before", large, "after")
	e.ok("GET /api/v1/topics/t/records").has("records.0.value", "before", "records.1.value", large, "records.2.value", "after")
	e.ok("PATCH /api/v1/topics/t", `{"configs": {"compression.type": "uncompressed"}}`)
	e.call("POST /api/v1/topics/t/records", `{"records": [{"value": "first"}, {"value": "`, large, `"}]}`).fails(400, "MESSAGE_TOO_LARGE", "record 2")
	e.ok("GET /api/v1/topics/t").has("records", "3")
}

func TestASearchIgnoresPastedSpaceAndReportsAnOpenTransaction(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.produce("t", "id-42,x")
	e.ok("GET /api/v1/topics/t/records?search="+url.QueryEscape("\u00a0id-42 \n")).has("records.*.offset", "[0]", "held", "<nil>")
	e.beginTransaction(e.kafka(kgo.TransactionalID("pay")), "id-42")
	e.ok("GET /api/v1/topics/t/records?search=id-42").has("records.*.offset", "[0]", "held", "1")
	e.ok("GET /api/v1/topics/t/records?search=id-42&uncommitted").has("records.*.offset", "[0 1]", "held", "<nil>")
}
