package httpapi

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
)

// lines is a tail that has begun.
type lines struct {
	t        testing.TB
	response *http.Response
	scanner  *bufio.Scanner
}

func (e endpoint) tail(topic, query string) lines {
	e.t.Helper()
	response := e.open("GET /api/v1/topics/"+topic+"/records/tail?"+query, nil)
	l := lines{e.t, response, bufio.NewScanner(response.Body)}
	if !l.scanner.Scan() || l.scanner.Text() != "{}" {
		e.t.Fatalf("%s: the first line is %q", response.Status, l.scanner.Text())
	}
	return l
}

// next returns the next line that is no heartbeat, or null at the end.
func (l lines) next() reply {
	l.t.Helper()
	for l.scanner.Scan() {
		if line := (reply{l.response, l.t, l.scanner.Text()}); line.body != "{}" {
			checkAgainstOpenAPI(l.t, "", line)
			return line
		}
	}
	if err := l.scanner.Err(); err != nil {
		l.t.Fatal(err)
	}
	return reply{l.response, l.t, "null"}
}

func (e endpoint) produce(topic string, values ...string) {
	e.t.Helper()
	e.ok("POST /api/v1/topics/"+topic+"/records", `{"records": [{"value": "`, strings.Join(values, `"}, {"value": "`), `"}]}`)
}

func TestATailHasWhatComesAfterItsFirstLine(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.produce("t", "old needle")
	tail := e.tail("t", "search=needle&limit=2")
	e.produce("t", "hay", "needle 1")
	tail.next().has("record.value", "needle 1")
	e.produce("t", "needle 2", "needle 3")
	tail.next().has("record.value", "needle 2")
	if end := tail.next(); end.body != "null" {
		t.Error("past the limit came", end.body)
	}
	e.tail("t", "from=earliest").next().has("record.value", "old needle")
	e.call("GET /api/v1/topics/absent/records/tail").fails(404, "UNKNOWN_TOPIC_OR_PARTITION")
	e.call("GET /api/v1/topics/t/records/tail?maxRate=-1").fails(400, "INVALID_REQUEST", "maxRate")
}

func TestATailCountsWhatItsRateLeavesOut(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.produce("t", "a", "b", "c", "d", "e")
	lines := e.tail("t", "from=earliest&maxRate=2")
	lines.next().has("skipped", "3")
	lines.next().has("record.value", "d")

	limited, now := rateLimiter{maxRate: 10}, time.Now()
	got := [...]int{limited.allowance(7, now), limited.allowance(7, now), limited.allowance(7, now.Add(time.Second-1)), limited.allowance(11, now.Add(time.Second))}
	if got != [...]int{7, 3, 0, 10} {
		t.Error("the allowances are", got)
	}
}

func TestATailEndsABurstWithItsNewestRecords(t *testing.T) {
	e := start(t, "minnow.topics", "t:2", "log.retention.ms", "-1")
	// Each partition is one fetch. The first uses up the rate, and the newest records are in the second.
	e.ok("POST /api/v1/topics/t/records", `{"records": [
		{"partition": 0, "value": "a", "timestamp": 1}, {"partition": 0, "value": "b", "timestamp": 2}, {"partition": 1, "value": "c", "timestamp": 3},
		{"partition": 1, "value": "d", "timestamp": 4}, {"partition": 1, "value": "e", "timestamp": 5}]}`)
	lines := e.tail("t", "from=earliest&maxRate=2&limit=5")
	lines.next().has("record.value", "a")
	lines.next().has("record.value", "b")
	lines.next().has("skipped", "1")
	lines.next().has("record.value", "d")
	lines.next().has("record.value", "e")
	if end := lines.next(); end.body != "null" {
		t.Error("past the limit came", end.body)
	}
}

func TestATailSaysWhyItEnds(t *testing.T) {
	e := start(t, withACLs("minnow.topics", "t")...)
	session := e.logIn(`{"user": "admin", "password": "admin-secret"}`)
	loggedOut, shutDown := session.tail("t", ""), e.admin().tail("t", "")
	session.ok("DELETE /api/v1/session")
	e.admin().produce("t", "secret")
	loggedOut.next().has("error.code", "LOGIN_REQUIRED")
	shutDown.next().has("record.value", "secret")
	e.server.stop(errShuttingDown)
	shutDown.next().has("error.message", "the broker is shutting down")
}

func TestATailEndsWithItsBroker(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	tail := e.tail("t", "")
	_ = e.node().Close()
	tail.next().has("error.code", "UNAVAILABLE")
}

func TestTailsAreBoundedAndLeaveRoomForOtherRequests(t *testing.T) {
	t.Run("without a memory limit", func(t *testing.T) { testTailLimit(t, start(t, "minnow.topics", "t"), maxLongRunning) })
	t.Run("in 64 MiB", func(t *testing.T) {
		testTailLimit(t, start(t, "minnow.topics", "t", "minnow.memory.limit", "67108864"), 4)
	})
}

func testTailLimit(t *testing.T, e endpoint, limit int) {
	var tails []lines
	for range limit {
		tails = append(tails, e.tail("t", ""))
	}
	e.call("GET /api/v1/topics/t/records/tail").fails(429, "TOO_MANY_REQUESTS")
	e.ok("GET /api/v1/topics")
	for _, tail := range tails {
		_ = tail.response.Body.Close()
	}
	nodetest.Eventually(t, "the tails have ended with their readers", func() bool { return len(e.server.service.Load().longRunning) == 0 })
}
