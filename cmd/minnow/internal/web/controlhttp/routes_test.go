package controlhttp

import (
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	t       *testing.T
	cluster *localcluster.Cluster
	// origin may have a user and a password.
	origin string
}

func serve(t *testing.T, brokers int, pairs ...string) *fixture {
	t.Parallel()
	values := map[string]string{"minnow.listen": "127.0.0.1:0", "minnow.http": "127.0.0.1:0", "minnow.topics": "t:1"}
	for i := 0; i < len(pairs); i += 2 {
		values[pairs[i]] = pairs[i+1]
	}
	settings, err := config.Resolve(config.Layer{Values: values})
	must(t, err)
	plan, err := localcluster.NewPlan(brokers, settings)
	must(t, err)
	server, err := httpapi.Listen(t.Context(), settings, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(server.Close)
	cluster, err := localcluster.Start(t.Context(), plan, localcluster.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Close()) })
	server.Serve(httpapi.Options{Nodes: cluster.Nodes, Routes: Routes(cluster)})
	return &fixture{t, cluster, "http://" + server.Addr()}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// want sends "METHOD PATH BODY", with a path under /api/v1, and checks the status and a part of the reply.
func (f *fixture) want(exchange string, status int, part string) {
	f.t.Helper()
	fields := append(strings.SplitN(exchange, " ", 3), "")
	request, err := http.NewRequestWithContext(f.t.Context(), fields[0], f.origin+"/api/v1"+fields[1], strings.NewReader(fields[2]))
	must(f.t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(f.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	must(f.t, err)
	if response.StatusCode != status || !strings.Contains(string(reply), part) {
		f.t.Errorf("%s: %d %s; want %d with %s", exchange, response.StatusCode, reply, status, part)
	}
}

func TestABrokerThatDidNotOptInIsNotTouched(t *testing.T) {
	for name, pairs := range map[string][]string{
		"durable":   {"log.dirs", t.TempDir()},
		"opted out": {"minnow.ephemeral", "true", "minnow.test.controls", "false"},
	} {
		t.Run(name, func(t *testing.T) {
			f := serve(t, 1, pairs...)
			for _, r := range routes() {
				f.want(r.method+" /test"+strings.NewReplacer("{fault}", "1", "{broker}", "1").Replace(r.path), 403, "--test-controls")
			}
			if nodes := f.cluster.Nodes(); len(nodes) != 1 || nodes[0].Faults() != nil {
				t.Error("the broker has stopped, or looks for faults")
			}
		})
	}
}

func TestADataDirectoryIsRestartedAndAgedButNeverReset(t *testing.T) {
	f := serve(t, 1, "log.dirs", t.TempDir(), "minnow.test.controls", "true", "node.id", "0")
	f.want(`POST /topics/t/records {"records": [{"value": "kept"}]}`, 200, "")
	f.want("POST /test/reset", 409, "would delete the data directory")
	f.want(`POST /test/advance {"ms": 345600000}`, 200, "{}")
	f.want("POST /test/brokers/0/kill", 200, `"state":"stopped"`)
	f.want("POST /test/brokers/0/restart", 200, `"state":"running"`)
	f.want("GET /topics/t/records", 200, "kept")
	f.want(`POST /test/advance {"ms": 345600000}`, 200, "{}")
	f.want("GET /topics/t/records", 200, `"records":[]`)
}

func TestTheControlsNeedALoginAndTheRightToAlterTheCluster(t *testing.T) {
	f := serve(t, 1, "minnow.ephemeral", "true", "minnow.users", "root:secret\nbob:secret", "super.users", "User:root",
		"authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
	anonymous := f.origin
	as := func(user string) { f.origin = strings.Replace(anonymous, "//", "//"+user+":secret@", 1) }
	f.want("POST /test/brokers/1/stop", 401, "")
	as("root")
	f.want("POST /test/brokers/1/stop", 200, "stopped")
	as("bob")
	f.want("POST /test/brokers/1/restart", 403, "ALTER")
	as("root")
	f.want("POST /test/brokers/1/restart", 200, "running")
}

func TestAFaultIsInjectedCountedAndCleared(t *testing.T) {
	f := serve(t, 1, "minnow.ephemeral", "true")
	f.want("GET /test/faults", 200, `{"faults":[]}`)
	f.want(`POST /test/faults {"api": "Produce", "topic": "t", "partitions": [0], "clientId": "app", "broker": 1, "error": "INVALID_RECORD"}`, 200, `"id":1`)
	f.want("POST /test/faults/1/wait?timeoutMs=1", 504, "0 of 1 requests")
	client, err := kgo.NewClient(kgo.SeedBrokers(f.cluster.Addrs()...), kgo.ClientID("app"), kgo.DisableIdempotentWrite())
	must(t, err)
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr(); err == nil {
		t.Error("the record was taken")
	}
	f.want("POST /test/faults/1/wait", 200, `"hits":1`)
	f.want("GET /test/faults", 200, `"error":"INVALID_RECORD"`)
	f.want("DELETE /test/faults/1", 200, `"hits":1`)
	f.want("GET /test/faults/1", 404, "there is no fault 1")
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr())

	// What a test does over HTTP is not what it has asked to break.
	f.want(`POST /test/faults {"disconnect": true}`, 200, `"id":2`)
	f.want("GET /topics/t/records", 200, `"offset":0`)
	f.want("DELETE /test/faults", 200, "{}")
	f.want("GET /test/faults", 200, `{"faults":[]}`)
}

func TestBrokersAndLeadersObey(t *testing.T) {
	f := serve(t, 3, "minnow.ephemeral", "true", "default.replication.factor", "3", "offsets.topic.num.partitions", "1", "transaction.state.log.num.partitions", "1")
	f.want(`POST /test/move-leader {"topic": "t", "broker": 2}`, 200, `{"broker":2}`)
	f.want("GET /topics/t", 200, `"leader":2`)
	f.want(`POST /test/move-coordinator {"group": "g", "broker": 3}`, 200, `{"broker":3}`)
	f.want(`POST /test/move-coordinator {"transactionalId": "x"}`, 200, `"broker"`)
	f.want("POST /test/brokers/1/isolate", 200, `"isolated":true`)
	f.want(`POST /topics {"name": "while-isolated", "replicationFactor": 1}`, 201, "")
	f.want(`POST /test/move-leader {"topic": "t", "broker": 1}`, 409, "broker 1 is stopped or isolated")
	f.want("POST /test/brokers/1/heal", 200, "")
	f.want("POST /test/settle", 200, "{}")
	for _, id := range []string{"1", "2", "3"} {
		f.want("POST /test/brokers/"+id+"/stop", 200, "stopped")
	}
	f.want("POST /test/brokers/2/restart", 200, `"starting"`)
	f.want("POST /test/reset", 200, "{}")
	f.want("GET /topics/while-isolated", 404, "")
	f.want("GET /topics/t", 200, "")
}

func TestWhatIsUnknownOrMalformedIsNamed(t *testing.T) {
	f := serve(t, 1, "minnow.ephemeral", "true")
	f.want(`POST /test/faults {"explode": true}`, 400, "explode")
	f.want(`POST /test/faults {"api": "Produce", "error": "BOOM"}`, 400, "BOOM")
	f.want(`POST /test/faults {"topic": "nope", "disconnect": true}`, 404, "nope")
	f.want(`POST /test/faults {"broker": 7, "disconnect": true}`, 404, "broker 7")
	f.want(`POST /test/faults {"delayMs": 9223372036854775807}`, 400, "an hour")
	f.want(`POST /test/faults {"api": `, 400, "JSON")
	f.want("DELETE /test/faults/first", 404, "first")
	f.want(`DELETE /test/faults {"id": 1}`, 400, "id")
	f.want("POST /test/brokers/7/kill", 404, "broker 7")
	f.want("POST /test/brokers/4294967297/kill", 404, "4294967297")
	f.want("POST /test/brokers/1/isolate", 409, "lone broker")
	f.want(`POST /test/move-leader {"topic": "t", "partition": 9}`, 404, "no partition 9")
	f.want(`POST /test/move-coordinator {}`, 400, "either group or transactionalId")
	f.want(`POST /test/rebalance {"group": "nobody"}`, 404, "nobody")
	f.want(`POST /test/advance {}`, 400, "ms must be")
	f.want(`POST /test/advance {"ms": 9223372036854775807}`, 400, "100 years")
	f.want(`POST /test/settle?timeoutMs=1 {"groups": ["nobody"]}`, 504, "nobody")
	f.want("POST /test/settle?timeout=1", 400, "timeoutMs")
	f.want("POST /test/settle?timeoutMs=0", 400, "from 1 to 600000")
}

func TestEveryRouteIsDocumented(t *testing.T) {
	var specification struct{ Paths map[string]map[string]any }
	text, err := os.ReadFile("../httpapi/openapi.json")
	must(t, err)
	must(t, json.Unmarshal(text, &specification))
	manual, err := os.ReadFile("../../../../../docs/testing.md")
	must(t, err)
	specified := 0
	for path, methods := range specification.Paths {
		if strings.HasPrefix(path, prefix+"/") {
			specified += len(methods)
		}
	}
	for _, r := range routes() {
		if specification.Paths[prefix+r.path][strings.ToLower(r.method)] == nil || !strings.Contains(string(manual), r.method+" "+r.path+"`") {
			t.Errorf("openapi.json or docs/testing.md lacks %s %s", r.method, r.path)
		}
	}
	if specified != len(routes()) {
		t.Errorf("openapi.json has %d of these routes, and there are %d", specified, len(routes()))
	}
}
