package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/config"
	registryservice "github.com/minnow/minnow/internal/registry/service"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	twoUsers   = "admin:admin-secret\nalice:alice,=:secret"
	authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
)

// withACLs returns the settings of a broker on which admin may do anything, and alice nothing yet.
func withACLs(more ...string) []string {
	return append([]string{"minnow.users", twoUsers, "authorizer.class.name", authorizer, "super.users", "User:admin"}, more...)
}

func resolve(t testing.TB, pairs ...string) *config.Settings {
	t.Helper()
	values := map[string]string{
		"minnow.listen": "127.0.0.1:0", "minnow.http": "127.0.0.1:0", "minnow.ephemeral": "true", "connection.failed.authentication.delay.ms": "0",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	}
	for pair := range slices.Chunk(pairs, 2) {
		if values[pair[0]] = pair[1]; pair[1] == "" {
			delete(values, pair[0])
		}
	}
	settings, err := config.Resolve(config.Layer{Values: values})
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

// endpoint is a Server before real nodes, as one caller sees it.
type endpoint struct {
	t      testing.TB
	server *Server
	nodes  *atomic.Pointer[[]*node.Node]
	log    *nodetest.LogBuffer
	client *http.Client
	base   string
	// headers are pairs that go with every request.
	headers []string
}

// listenOnly returns an endpoint whose broker has yet to start.
func listenOnly(t testing.TB, settings *config.Settings) endpoint {
	t.Helper()
	e := endpoint{t: t, nodes: new(atomic.Pointer[[]*node.Node]), log: new(nodetest.LogBuffer), client: &http.Client{Transport: new(http.Transport)}}
	var err error
	if e.server, err = Listen(t.Context(), settings, e.logger()); err != nil {
		t.Fatal(err)
	}
	e.base = e.server.URL()
	t.Cleanup(e.server.Close)
	return e
}

func (e endpoint) logger() *slog.Logger { return slog.New(slog.NewTextHandler(e.log, nil)) }

// serve adds a console and two routes, one of which needs ALTER. Both echo the caller and the body's size.
func (e endpoint) serve(nodes ...*node.Node) {
	e.nodes.Store(&nodes)
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			WriteError(w, err)
			return
		}
		WriteJSON(w, http.StatusOK, map[string]any{"principal": RequesterOf(r).Principal, "host": RequesterOf(r).Host, "bytes": len(body)})
	})
	e.server.Serve(Options{
		Nodes: func() []*node.Node { return *e.nodes.Load() }, Version: "v1.2.3",
		Console: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the console") }),
		Routes:  []Route{{Pattern: "GET /who", Handler: echo}, {Pattern: "POST /alter", Needs: kmsg.ACLOperationAlter, MaxBodyBytes: 10, Handler: echo}},
	})
}

func (e endpoint) startNode(settings *config.Settings) *node.Node {
	e.t.Helper()
	n, err := node.Start(e.t.Context(), node.Options{Settings: settings, Logger: e.logger(), NewSchemaRegistry: registryservice.Factory("test")})
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { _ = n.Close() })
	return n
}

// start returns the endpoint of a lone broker with pairs of settings. An empty value unsets a key.
func start(t testing.TB, pairs ...string) endpoint {
	t.Helper()
	settings := resolve(t, pairs...)
	e := listenOnly(t, settings)
	e.serve(e.startNode(settings))
	return e
}

func (e endpoint) node() *node.Node { return (*e.nodes.Load())[0] }

func (e endpoint) with(headers ...string) endpoint {
	e.headers = slices.Concat(e.headers, headers)
	return e
}

func (e endpoint) as(user, password string) endpoint {
	request := http.Request{Header: make(http.Header)}
	request.SetBasicAuth(user, password)
	return e.with("Authorization", request.Header.Get("Authorization"))
}

func (e endpoint) admin() endpoint { return e.as("admin", "admin-secret") }
func (e endpoint) alice() endpoint { return e.as("alice", "alice,=:secret") }

// open sends a request such as "GET /healthz", and leaves the body of the reply unread.
func (e endpoint) open(request string, body io.Reader) *http.Response {
	e.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(e.t.Context(), method, e.base+path, body)
	if err != nil {
		e.t.Fatal(err)
	}
	for pair := range slices.Chunk(e.headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	r.Host = r.Header.Get("Host")
	response, err := e.client.Do(r)
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// reply is a whole response.
type reply struct {
	*http.Response
	t    testing.TB
	body string
}

// call sends a request, and holds the reply to openapi.json.
func (e endpoint) call(request string, body ...string) reply {
	e.t.Helper()
	sent := strings.Join(body, "")
	response := e.open(request, strings.NewReader(sent))
	content, err := io.ReadAll(response.Body)
	if err != nil {
		e.t.Fatal(err)
	}
	r := reply{response, e.t, string(content)}
	checkAgainstOpenAPI(e.t, sent, r)
	return r
}

// ok is call for a request that must succeed.
func (e endpoint) ok(request string, body ...string) reply {
	e.t.Helper()
	r := e.call(request, body...)
	if r.StatusCode/100 != 2 {
		e.t.Fatalf("%s: %s: %s\n%s", request, r.Status, r.body, e.log)
	}
	return r
}

// fails demands a status and a code, and parts of the message.
func (r reply) fails(status int, code string, parts ...string) {
	r.t.Helper()
	var f failure
	_ = json.Unmarshal([]byte(r.body), &f)
	if r.StatusCode != status || f.Error.Code != code || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(f.Error.Message, part) }) {
		r.t.Errorf("%s %.200s: got %d %.400s, want %d %s %q", r.Request.Method, r.Request.URL, r.StatusCode, r.body, status, code, parts)
	}
}

// at prints the part of the body at a path such as "topics.0.name". A * maps over an array.
func (r reply) at(path string) string {
	r.t.Helper()
	return fmt.Sprint(descend(parseJSON(r.t, r.body), strings.Split(path, ".")))
}

func descend(value any, path []string) any {
	if len(path) == 0 {
		return value
	}
	if object, ok := value.(map[string]any); ok {
		return descend(object[path[0]], path[1:])
	}
	items, _ := value.([]any)
	var all []any
	for i, item := range items {
		if all = append(all, descend(item, path[1:])); path[0] == fmt.Sprint(i) {
			return all[i]
		}
	}
	if path[0] != "*" {
		return nil
	}
	return all
}

// has demands pairs of a path and what at prints for it.
func (r reply) has(pairs ...string) reply {
	r.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := r.at(pair[0]); got != pair[1] {
			r.t.Errorf("%s %s: %s is %.300s, want %s in %.1000s", r.Request.Method, r.Request.URL, pair[0], got, pair[1], r.body)
		}
	}
	return r
}

func parseJSON(t testing.TB, text string) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(cmp.Or(text, "null")))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%v in %.300q", err, text)
	}
	return value
}
