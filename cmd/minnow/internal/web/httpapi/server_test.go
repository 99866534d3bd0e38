package httpapi

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/network"
	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
)

func TestHealthIsAnsweredBeforeAndAfterTheBrokerRuns(t *testing.T) {
	settings := resolve(t, withACLs()...)
	e := listenOnly(t, settings)
	e.ok("GET /healthz").has("status", "ok")
	e.call("GET /readyz").fails(503, "UNAVAILABLE", "starting")
	e.call("GET /who").fails(503, "UNAVAILABLE", "starting")

	e.serve(e.startNode(settings))
	e.ok("GET /readyz").has("status", "ok")
	e.with("Host", "any.example").ok("HEAD /readyz")
	e.call("POST /readyz").fails(405, "METHOD_NOT_ALLOWED")

	_ = e.node().Close()
	e.nodes.Store(new([]*node.Node))
	e.ok("GET /healthz")
	e.call("GET /readyz").fails(503, "UNAVAILABLE", "stopped")
	e.admin().call("GET /api/v1/topics").fails(503, "UNAVAILABLE", "no broker")
	// The guard stays, for the route that starts the broker again.
	e.call("POST /alter").fails(401, "LOGIN_REQUIRED")
	e.alice().call("POST /alter").fails(403, "CLUSTER_AUTHORIZATION_FAILED", "User:alice", "ALTER")
	e.admin().ok("POST /alter")

	e.nodes.Store(&[]*node.Node{e.startNode(settings)})
	e.ok("GET /readyz")
	e.admin().ok("GET /api/v1/topics")
}

func TestOnlyTheDefaultPortGivesWay(t *testing.T) {
	// Another program may have the default port, and then the first gives way too.
	first, second := start(t, "minnow.http", ""), start(t, "minnow.http", "")
	if first.ok("GET /readyz"); first.base == second.base || !strings.Contains(first.log.String()+second.log.String(), "the default HTTP port is in use") {
		t.Errorf("%s and %s, with the log %s", first.base, second.base, second.log)
	}
	second.ok("GET /readyz")

	_, err := Listen(t.Context(), resolve(t, "minnow.http", second.server.Addr()), slog.New(slog.DiscardHandler))
	want := "port " + strconv.Itoa(network.Port(second.server.listener.Addr())) + " is in use: pass another to --http, or --http off"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestOnlyKnownHostNamesAreAnswered(t *testing.T) {
	e := start(t, "minnow.advertise", "kafka:9092", "minnow.http.hosts", "Console.example,*.corp.example")
	for _, host := range []string{
		"localhost", "LOCALHOST.:8092", "app.localhost", "127.0.0.1:1", "[::1]:8092", "[::1]", "kafka:8092", "console.example", "a.b.corp.example:443",
	} {
		e.with("Host", host).ok("GET /who")
	}
	for _, host := range []string{"other.example", "localhost.other.example", "notlocalhost", "127.0.0.1.other.example", "notcorp.example"} {
		for _, request := range []string{"GET /", "GET /who", "GET /api/v1/session"} {
			e.with("Host", host).call(request).fails(421, "HOST_NOT_ALLOWED", host, "minnow.http.hosts")
		}
	}
	start(t, "minnow.http.hosts", "*").with("Host", "other.example").ok("GET /who")
}

func TestAPageOfAnotherOriginIsRefused(t *testing.T) {
	e := start(t)
	for _, headers := range [][]string{
		{"Origin", "http://other.example"}, {"Origin", "null"}, {"Origin", "http://127.0.0.1:1"}, {"Origin", "::"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"},
	} {
		for _, request := range []string{"POST /alter", "GET /who", "OPTIONS /alter", "GET /", "POST /api/v1/session"} {
			e.with(headers...).call(request).fails(403, "CROSS_ORIGIN")
		}
	}
	e.with("Origin", e.base).ok("POST /alter")
	e.with("Origin", "https://proxy.example", "Sec-Fetch-Site", "same-origin").ok("POST /alter")

	link := e.with("Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
	link.call("GET /who").fails(403, "CROSS_ORIGIN")
	page := link.ok("GET /")
	if policy := page.Header.Get("Content-Security-Policy"); page.body != "the console" || !strings.Contains(policy, "frame-ancestors 'none'") {
		t.Errorf("%q with the policy %q", page.body, policy)
	}
}

func TestAWrongPathOrMethodIsExplained(t *testing.T) {
	e := start(t)
	e.call("GET /api/v1/nothing").fails(404, "NO_SUCH_ROUTE", "openapi.json")
	e.call("POST /nothing").fails(404, "NO_SUCH_ROUTE")
	r := e.call("PUT /api/v1/topics")
	if r.fails(405, "METHOD_NOT_ALLOWED", "GET or POST"); r.Header.Get("Allow") != "GET, POST" {
		t.Errorf("Allow: %s", r.Header.Get("Allow"))
	}
}

func TestABodyIsBoundedWhetherOrNotItsLengthIsGiven(t *testing.T) {
	e := start(t)
	e.ok("POST /alter", "0123456789").has("bytes", "10", "principal", "User:ANONYMOUS", "host", "127.0.0.1")
	e.call("POST /alter", "0123456789a").fails(413, "BODY_TOO_LARGE", "10 bytes")
	if chunked := e.open("POST /alter", io.MultiReader(strings.NewReader("0123456789a"))); chunked.StatusCode != http.StatusRequestEntityTooLarge {
		t.Error(chunked.Status)
	}
}

func TestAMalformedBodyIsExplained(t *testing.T) {
	e := start(t)
	for body, want := range map[string]string{
		"{\n\"name\": x}": "on line 2",
		`{"name": "a"`:    "ends in the middle",
		`{"title": "a"}`:  `unknown field "title"`,
		`{"name": 1}`:     "name must be a string, not number",
		`{"name": "a", "partitionCount": 3000000000}`: "partitionCount must be a whole number within int32",
		`[]`:                    "the body must be an object, not array",
		"{\"name\": \"a\"}\n{}": "goes on after",
		"{\"name\": \"\xff\"}":  "not UTF-8",
	} {
		e.call("POST /api/v1/topics", body).fails(400, "INVALID_REQUEST", want)
	}
	e.ok("GET /api/v1/topics").has("topics", "[]")
}

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	e := start(t)
	var open []net.Conn
	for range maxConnections/2 + 1 {
		conn, err := net.Dial("tcp", e.server.Addr())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		open = append(open, conn)
	}
	if _, err := open[maxConnections/2].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatal("the connection past the limit got", err)
	}
	_ = open[0].Close()
	nodetest.Eventually(t, "there is room again", func() bool {
		response, err := e.client.Get(e.base + "/healthz")
		return err == nil && response.Body.Close() == nil
	})
}
