package httpapi

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestATopicIsCreatedChangedAndDeleted(t *testing.T) {
	e := start(t)
	e.ok("POST /api/v1/topics", "\ufeff", `{"name": "orders", "partitionCount": 2, "configs": {"cleanup.policy": "compact"}}`).has("partitionCount", "2")
	e.call("POST /api/v1/topics", `{"name": "orders"}`).fails(409, "TOPIC_ALREADY_EXISTS")
	e.call("POST /api/v1/topics", `{"name": "a b"}`).fails(400, "INVALID_TOPIC_EXCEPTION")
	e.ok("GET /api/v1/topics").has("topics.*.name", "[orders]", "topics.0.cleanupPolicy", "compact")

	e.ok("PATCH /api/v1/topics/orders", `{"partitionCount": 3, "configs": {"cleanup.policy": null}}`)
	e.call("PATCH /api/v1/topics/orders", `{"configs": {"retention.ms": "soon"}}`).fails(400, "INVALID_CONFIG", "retention.ms")
	e.ok("POST /api/v1/topics/orders/records", `{"records": [{"partition": 2, "value": "a"}, {"partition": 2, "value": "b"}]}`)
	e.ok("POST /api/v1/topics/orders/truncate", `{"before": "2:1"}`).has("offsets.*.to", "[1]")
	e.call("POST /api/v1/topics/orders/truncate").fails(400, "INVALID_REQUEST")
	e.ok("GET /api/v1/topics/orders").has("cleanupPolicy", "delete", "partitions.*.startOffset", "[0 0 1]", "partitions.*.endOffset", "[0 0 2]")

	e.call("DELETE /api/v1/topics/orders?dryRun").fails(400, "INVALID_REQUEST", `"dryRun" is not a parameter`)
	e.ok("DELETE /api/v1/topics/orders")
	e.call("GET /api/v1/topics/orders").fails(404, "UNKNOWN_TOPIC_OR_PARTITION", "orders")
	e.call("GET /api/v1/topics/orders/records").fails(404, "UNKNOWN_TOPIC_OR_PARTITION")
	e.call("POST /api/v1/topics/orders/records", `{"records": [{"value": "a"}]}`).fails(404, "UNKNOWN_TOPIC_OR_PARTITION")
	e.ok("GET /api/v1/topics").has("topics", "[]")
}

func TestAGroupOfAnyNameIsResetAndDeleted(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.ok("POST /api/v1/topics/t/records", `{"records": [{"value": "a"}, {"value": "b"}, {"value": "c"}]}`)
	const odd = "a/b <i>?#%+é"
	for name, target := range map[string]string{odd: url.PathEscape(odd) + "VERB", "-": "-VERB", "..": "-VERB?group=..", "/": "-VERB?group=/"} {
		path := func(verb string) string { return "/api/v1/groups/" + strings.Replace(target, "VERB", verb, 1) }
		e.ok("POST "+path("/reset"), `{"topics": ["t"], "to": "1"}`).has("offsets.*.to", "[1]")
		e.ok("POST "+path("/reset"), `{"to": "latest", "dryRun": true}`).has("offsets.*.from", "[1]", "offsets.*.to", "[3]")
		e.ok("GET "+path("")).has("name", name, "lag", "2")
		e.ok("GET /api/v1/groups").has("groups.*.name", "["+name+"]")
		e.ok("DELETE " + path(""))
		e.call("GET "+path("")).fails(404, "GROUP_ID_NOT_FOUND")
	}
	e.call("DELETE /api/v1/groups/one?group=other").fails(400, "INVALID_REQUEST", "must have -")
	e.call("GET /api/v1/groups/%ff").fails(400, "INVALID_REQUEST", "UTF-8")
	e.call("GET /api/v1/groups/"+strings.Repeat("g", maxNameBytes+1)).fails(400, "INVALID_REQUEST", "32767")
}

func (e endpoint) kafka(options ...kgo.Opt) *kgo.Client {
	e.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(e.node().Addr()))...)
	if err != nil {
		e.t.Fatal(err)
	}
	e.t.Cleanup(client.Close)
	return client
}

func TestAGroupWithAMemberIsLeftAlone(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	e.ok("POST /api/v1/topics/t/records", `{"records": [{"value": "a"}]}`)
	if err := e.kafka(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.ClientID("reader")).PollFetches(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	e.ok("GET /api/v1/groups/g").has("members.*.clientId", "[reader]", "members.0.assignment.0.partitions", "[0]")
	e.call("POST /api/v1/groups/g/reset", `{"topics": ["t"], "to": "earliest"}`).fails(409, "NON_EMPTY_GROUP")
	e.call("DELETE /api/v1/groups/g").fails(409, "NON_EMPTY_GROUP")
}

func TestAnOpenTransactionIsShownAndAborted(t *testing.T) {
	e := start(t, "minnow.topics", "t")
	producer := e.kafka(kgo.TransactionalID("pay/1"), kgo.DefaultProduceTopic("t"))
	if err := producer.BeginTransaction(); err != nil {
		t.Fatal(err)
	}
	if err := producer.ProduceSync(t.Context(), kgo.StringRecord("open")).FirstErr(); err != nil {
		t.Fatal(err)
	}
	e.ok("GET /api/v1/transactions").has("transactions.*.state", "[Ongoing]")
	e.ok("GET /api/v1/topics/t/records").has("records", "[]")
	e.ok("GET /api/v1/topics/t/records?uncommitted").has("records.*.value", "[open]")
	e.ok("POST /api/v1/transactions/pay%2F1/abort")
	e.ok("GET /api/v1/transactions/pay%2F1").has("topics", "[]")
	if producer.EndTransaction(t.Context(), kgo.TryCommit) == nil {
		t.Error("the producer could still commit")
	}
	e.call("GET /api/v1/transactions/none").fails(404, "TRANSACTIONAL_ID_NOT_FOUND")
}

func TestTheClusterAndItsReportsAreDescribed(t *testing.T) {
	e := start(t, "minnow.topics", "t:2")
	e.node().Report("weather", func(context.Context) (any, error) { return "fine", nil })
	e.ok("GET /api/v1/cluster").has("brokers.*.address", "["+e.node().Addr()+"]", "brokers.0.leaders", "2", "quorum.leader", "1")
	e.ok("GET /api/v1/cluster/health").has("status", "healthy")
	e.ok("GET /api/v1/doctor").has("findings", "[]")
	e.ok("GET /api/v1/reports/weather").has("answers", "[map[broker:1 report:fine]]")
	e.call("GET /api/v1/reports/gossip").fails(404, "NOT_FOUND")
	e.call("GET /api/v1/acls").fails(501, "SECURITY_DISABLED")
}

func TestTheBrokersOwnACLsJudgeEachOperation(t *testing.T) {
	e := start(t, withACLs("minnow.topics", "mine,theirs")...)
	admin, alice := e.admin(), e.alice()
	admin.ok("POST /api/v1/groups/g/reset", `{"topics": ["theirs"], "to": "0"}`)
	admin.ok("POST /api/v1/acls", `{"acls": [
		{"principal": "User:alice", "operation": "read", "resourceType": "topic", "resourceName": "mine", "host": "127.0.0.1"},
		{"principal": "User:alice", "operation": "read", "resourceType": "topic", "resourceName": "theirs", "host": "192.0.2.1"}]}`).
		has("acls.*.permission", "[allow allow]")
	admin.ok("GET /api/v1/acls?resourceName=mine").has("acls.*.host", "[127.0.0.1]")

	alice.ok("GET /api/v1/topics").has("topics.*.name", "[mine]", "topics.0.bytes", "<nil>")
	alice.ok("GET /api/v1/topics/mine/records")
	alice.ok("GET /api/v1/groups").has("groups", "[]")
	alice.ok("GET /api/v1/cluster").has("quorum", "<nil>", "topicCount", "1")
	for request, resource := range map[string]string{
		"GET /api/v1/topics/theirs": "TOPIC", "GET /api/v1/topics/absent": "TOPIC", "DELETE /api/v1/topics/mine": "TOPIC",
		"GET /api/v1/topics/theirs/records": "TOPIC", "GET /api/v1/topics/theirs/records/tail": "TOPIC",
		`POST /api/v1/topics {"name": "new"}`: "TOPIC", `PATCH /api/v1/topics/mine {"partitionCount": 2}`: "TOPIC",
		`POST /api/v1/topics/mine/truncate {"before": "latest"}`: "TOPIC",
		"GET /api/v1/groups/g": "GROUP", "DELETE /api/v1/groups/g": "GROUP", "GET /api/v1/transactions/x": "TRANSACTIONAL_ID",
		"GET /api/v1/acls": "CLUSTER", "GET /api/v1/users": "CLUSTER", `PUT /api/v1/users/admin {"password": "x"}`: "CLUSTER",
		"GET /api/v1/doctor": "CLUSTER", "GET /api/v1/reports/clients": "CLUSTER",
		`POST /api/v1/topics/mine/records {"records": [{"value": "a"}]}`: "TOPIC",
	} {
		words := append(strings.SplitN(request, " ", 3), "")
		alice.call(words[0]+" "+words[1], words[2]).fails(403, resource+"_AUTHORIZATION_FAILED")
	}

	const exact = "DELETE /api/v1/acls?principal=User:alice&operation=read&resourceType=topic&resourceName=mine"
	admin.call("DELETE /api/v1/acls").fails(400, "INVALID_REQUEST")
	admin.ok(exact).has("acls", "[]")
	admin.ok(exact+"&host=127.0.0.1").has("acls.*.resourceName", "[mine]")
	alice.call("GET /api/v1/topics/mine/records").fails(403, "TOPIC_AUTHORIZATION_FAILED")
}

func TestAUserIsStoredAndListed(t *testing.T) {
	admin := start(t, withACLs()...).admin()
	admin.ok("PUT /api/v1/users/bob", `{"password": "x", "mechanisms": ["SCRAM-SHA-512"], "iterations": 4097}`)
	admin.ok("GET /api/v1/users").has("users.*.name", "[bob]")
	admin.ok("GET /api/v1/users/bob").has("credentials", "[map[iterations:4097 mechanism:SCRAM-SHA-512]]")
	admin.as("bob", "x").ok("GET /who").has("principal", "User:bob")
	admin.call("PUT /api/v1/users/bob").fails(400, "INVALID_REQUEST", "password")
}

func BenchmarkListingAThousandTopics(b *testing.B) {
	names := make([]string, 1000)
	for i := range names {
		names[i] = fmt.Sprintf("topic-%d", i)
	}
	e := start(b, "minnow.topics", strings.Join(names, ","))
	for b.Loop() {
		response := e.open("GET /api/v1/topics", nil)
		if _, err := io.Copy(io.Discard, response.Body); err != nil || response.StatusCode != http.StatusOK {
			b.Fatal(response.Status, err)
		}
	}
}
