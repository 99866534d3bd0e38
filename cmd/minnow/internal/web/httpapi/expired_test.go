package httpapi

import "testing"

func TestARecordPastItsRetentionIsRefusedUnlessAllowed(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	const records = `"records": [{"value": "a"}, {"value": "b", "timestamp": 1700000000}]`
	e.call("POST /api/v1/topics/t/records", `{`+records+`}`).fails(400, "INVALID_TIMESTAMP", "record 2", "looks like seconds", "allowExpired")
	e.ok("POST /api/v1/topics/t/records", `{"allowExpired": true, `+records+`}`).has("receipts.*.offset", "[0 1]")
}
