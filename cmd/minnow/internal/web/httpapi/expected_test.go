package httpapi

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

// beginTransaction writes one record to topic t, and leaves the transaction open.
func (e endpoint) beginTransaction(producer *kgo.Client, value string) {
	e.t.Helper()
	if err := producer.BeginTransaction(); err != nil {
		e.t.Fatal(err)
	}
	if err := producer.ProduceSync(e.t.Context(), &kgo.Record{Topic: "t", Value: []byte(value)}).FirstErr(); err != nil {
		e.t.Fatal(err)
	}
}

func TestAResetOrDeletionIsRefusedIfTheGroupMovedSinceItWasShown(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.produce("t", "a", "b", "c", "d")
	const reset = "POST /api/v1/groups/g/reset"
	withoutCommit := e.ok(reset, `{"topics": ["t"], "to": "0", "dryRun": true}`).body
	e.ok(reset, `{"topics": ["t"], "to": "2"}`)
	e.call(reset, withoutCommit).fails(409, "CHANGED", "t-0 went from none to 2")

	stale := e.ok(reset, `{"shift": -1, "dryRun": true}`).body
	e.ok(reset, `{"to": "4"}`)
	e.call(reset, stale).fails(409, "CHANGED", "went from 2 to 4")

	deleted := e.ok(reset, `{"to": "earliest", "dryRun": true}`).body
	e.ok("POST /api/v1/topics/t/truncate", `{"before": "1"}`)
	e.call(reset, deleted).fails(409, "CHANGED", "t-0 no longer has offset 0")
	e.ok("GET /api/v1/groups/g").has("offsets.*.offset", "[4]")

	e.call("DELETE /api/v1/groups/g", `{"offsets": []}`).fails(409, "CHANGED", "went from none to 4")
	e.ok(reset, e.ok(reset, `{"to": "earliest", "dryRun": true}`).body).has("offsets.*.from", "[4]", "offsets.*.to", "[1]")
}

func TestAChangeToATopicIsRefusedIfTheTopicChangedSinceItWasShown(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	old := e.ok("GET /api/v1/topics/t").at("id")
	e.ok("DELETE /api/v1/topics/t")
	e.ok("POST /api/v1/topics", `{"name": "t", "configs": {"retention.ms": "1d"}}`)
	e.produce("t", "new")
	e.call("DELETE /api/v1/topics/t", `{"topicId": "`, old, `"}`).fails(409, "CHANGED", "created again")
	e.call("POST /api/v1/topics/t/truncate", `{"before": "0:1", "topicId": "`, old, `"}`).fails(409, "CHANGED", "created again")
	e.call("PATCH /api/v1/topics/t", `{"partitionCount": 2, "topicId": "`, old, `"}`).fails(409, "CHANGED", "created again")
	e.call("PATCH /api/v1/topics/t", `{"configs": {"retention.ms": "1h"}, "expectedConfigs": {"retention.ms": "5"}}`).fails(409, "CHANGED", `from "5" to "86400000"`)
	e.call("DELETE /api/v1/topics/t", `{"records": 0}`).fails(409, "CHANGED", "from 0 to 1")
	current := e.ok("GET /api/v1/topics/t").has("records", "1", "partitionCount", "1").at("id")
	e.ok("DELETE /api/v1/topics/t", `{"records": 1, "topicId": "`, current, `"}`)
}

func TestAnAbortHitsOnlyTheTransactionThatWasShown(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	producer := e.kafka(kgo.TransactionalID("pay"))
	describe := func() string {
		r := e.ok("GET /api/v1/transactions/pay")
		return fmt.Sprintf(`{"producerId": %s, "producerEpoch": %s, "startedAt": %q}`, r.at("producerId"), r.at("producerEpoch"), r.at("startedAt"))
	}
	e.beginTransaction(producer, "first")
	first := describe()
	if err := producer.EndTransaction(t.Context(), kgo.TryCommit); err != nil {
		t.Fatal(err)
	}
	e.beginTransaction(producer, "second")
	e.call("POST /api/v1/transactions/pay/abort", first).fails(409, "CHANGED", "another is open")
	e.ok("GET /api/v1/transactions/pay").has("state", "Ongoing")
	e.ok("POST /api/v1/transactions/pay/abort", describe())
	e.ok("GET /api/v1/topics/t/records").has("records.*.value", "[first]")
}

func TestARebalanceIsRefusedIfItsPlanChangedSinceItWasShown(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.call("POST /api/v1/cluster/rebalance", `{"moves": [{"topic": "t", "partition": 0, "from": [2], "to": [1], "bytes": 0}]}`).fails(409, "CHANGED", "other moves")
	e.ok("POST /api/v1/cluster/rebalance", `{"moves": []}`)
}

func TestConfigsTakeDurationsAndSizesWithUnits(t *testing.T) {
	e := start(t)
	e.ok("POST /api/v1/topics", `{"name": "t", "configs": {"retention.ms": "7 days", "retention.bytes": "1.5 GiB", "segment.ms": "60000"}}`)
	e.ok("PATCH /api/v1/topics/t", `{"configs": {"retention.ms": "forever"},
		"expectedConfigs": {"retention.ms": "604800000", "retention.bytes": "1610612736", "segment.ms": "60000"}}`)
	e.ok("PATCH /api/v1/topics/t", `{"expectedConfigs": {"retention.ms": "-1"}}`)
	e.call("PATCH /api/v1/topics/t", `{"configs": {"retention.ms": "6M"}}`).fails(400, "INVALID_CONFIG", "retention.ms", "minutes or months")
	e.call("GET /api/v1/topics/t/records?from=6M").fails(400, "INVALID_REQUEST", "minutes or months")
}
