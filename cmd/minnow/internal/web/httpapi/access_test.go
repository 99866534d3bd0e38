package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
)

func TestANewPasswordEndsEverythingThatThePasswordOfTheSettingsOpened(t *testing.T) {
	e := start(t, "minnow.users", twoUsers, "minnow.topics", "t")
	session := e.logIn(`{"user": "alice", "password": "alice,=:secret"}`)
	tails := []lines{e.alice().tail("t", ""), session.tail("t", "")}
	e.admin().ok("PUT /api/v1/users/alice", `{"password": "new"}`)

	e.alice().call("GET /who").fails(401, "LOGIN_FAILED")
	session.call("GET /who").fails(401, "LOGIN_REQUIRED")
	e.as("alice", "new").produce("t", "later")
	for _, tail := range tails {
		tail.next().has("error.code", "LOGIN_REQUIRED")
	}
	e.admin().call("DELETE /api/v1/users/alice").fails(409, "CONFLICT", "--user")
	e.alice().call("GET /who").fails(401, "LOGIN_FAILED")
}

func TestOnlyAnAdministratorIsGivenSecrets(t *testing.T) {
	route := Route{Needs: kmsg.ACLOperationClusterAction, GivesSecrets: true}
	grant := `{"acls": [{"principal": "User:alice", "operation": "all", "resourceType": "cluster"}, {"principal": "User:admin", "operation": "all", "resourceType": "cluster"}]}`
	for want, settings := range map[string][]string{
		"the first user: true false":    {"minnow.users", twoUsers},
		"a super user: false true":      {"minnow.users", twoUsers, "super.users", "User:alice"},
		"open ACLs: true false":         {"minnow.users", twoUsers, "authorizer.class.name", authorizer, "allow.everyone.if.no.acl.found", "true"},
		"a grant under ACLs: true true": withACLs(),
		"no logins at all: true true":   nil,
		"a login module: false false": {
			"listeners", "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms", "PLAIN",
			"listener.name.sasl_plaintext.plain.sasl.jaas.config", `PlainLoginModule required user_admin="a" user_alice="b";`,
		},
	} {
		e := start(t, settings...)
		if e.node().Settings().HasAuthorizer() {
			e.admin().ok("POST /api/v1/acls", grant)
		}
		may := func(principal string) bool {
			return authorize(Requester{Principal: principal, Host: "127.0.0.1", Node: e.node()}, route) == nil
		}
		if got := fmt.Sprint(": ", may("User:admin"), may("User:alice")); want[len(want)-len(got):] != got {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestAnotherMachineIsNotAskedForAPasswordInTheClear(t *testing.T) {
	for _, test := range []struct {
		path, host string
		settings   []string
		want       int
	}{
		{"/api/v1/topics", "192.0.2.1", []string{"minnow.users", twoUsers}, http.StatusBadRequest},
		{"/", "192.0.2.1", []string{"minnow.users", twoUsers}, http.StatusBadRequest},
		{"/healthz", "192.0.2.1", []string{"minnow.users", twoUsers}, http.StatusOK},
		{"/api/v1/topics", "::1", []string{"minnow.users", twoUsers}, http.StatusUnauthorized},
		{"/api/v1/topics", "192.0.2.1", []string{"minnow.users", twoUsers, "minnow.http.tls", "off"}, http.StatusUnauthorized},
		{"/", "192.0.2.1", nil, http.StatusOK},
	} {
		ctx, answer := context.WithValue(t.Context(), connectionKey{}, &connection{host: test.host}), httptest.NewRecorder()
		if start(t, test.settings...).server.handle(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+test.path, nil)); answer.Code != test.want {
			t.Errorf("%+v: got %d %s", test, answer.Code, answer.Body)
		}
	}
}

func TestAnACLThatCannotMatchIsNotCreatedButCanBeDeleted(t *testing.T) {
	e := start(t, "authorizer.class.name", authorizer, "super.users", "User:ANONYMOUS")
	const denial = `{"acls": [{"principal": "User:alice", "permission": "deny", "operation": "read", "resourceType": "topic", "resourceName": %q}]}`
	e.call("POST /api/v1/acls", fmt.Sprintf(denial, "orders*")).fails(400, "INVALID_REQUEST", "no effect")
	e.ok("POST /api/v1/acls", fmt.Sprintf(denial, "secrets ")).has("acls.*.resourceName", "[secrets]")

	created := nodetest.Ask[*kmsg.CreateACLsResponse](nodetest.Dial(t, e.node().Addr()), &kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "secrets ", Principal: "user:alice\u200b", Host: "localhost",
		Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeDeny,
	}}})
	nodetest.WantCode(t, created.Results[0].ErrorCode, 0)
	query := url.Values{
		"principal": {"user:alice\u200b"}, "host": {"localhost"}, "permission": {"deny"}, "operation": {"read"}, "resourceType": {"topic"}, "resourceName": {"secrets "},
	}.Encode()
	e.ok("GET /api/v1/acls?"+query).has("acls.*.resourceName", "[secrets ]")
	e.ok("GET /api/v1/doctor").has("findings.*.kind", "[ineffective_acl]")
	e.ok("DELETE /api/v1/acls?"+query).has("acls.*.resourceName", "[secrets ]")
	e.ok("GET /api/v1/acls").has("acls.*.resourceName", "[secrets]")
	e.ok("GET /api/v1/doctor").has("findings", "[]")
}

func TestACappedReplicationFactorShowsAtCreationAndInTheDoctorAfterARestart(t *testing.T) {
	settings := resolve(t, "minnow.ephemeral", "", "log.dirs", t.TempDir(), "default.replication.factor", "2", "minnow.topics", "early")
	e := listenOnly(t, settings)
	e.serve(e.startNode(settings))
	e.ok("POST /api/v1/topics", `{"name": "three", "replicationFactor": 3}`).
		has("replicationFactor", "1", "warning", "the replication factor of three is 1, not 3, because the cluster has no more brokers")
	e.ok("POST /api/v1/topics", `{"name": "trial", "dryRun": true}`).
		has("warning", "the replication factor of trial is 1, not 2, because the cluster has no more brokers")
	e.ok("POST /api/v1/topics", `{"name": "one", "replicationFactor": 1}`).has("warning", "<nil>")
	nodetest.Eventually(t, "the start-up topic is warned of", func() bool {
		return strings.Contains(e.log.String(), `level=WARN msg="capped the replication factor at the number of brokers" topic=early`)
	})
	if err := e.node().Close(); err != nil {
		t.Fatal(err)
	}
	e.serve(e.startNode(settings))
	e.ok("GET /api/v1/doctor").has("findings.*.kind", "[capped_replication capped_replication]", "findings.*.topic", "[early three]")
}

func TestWhatTheConsolePollsForIsNoDenial(t *testing.T) {
	e := start(t, withACLs("minnow.topics", "mine,theirs")...)
	e.admin().ok("POST /api/v1/acls", `{"acls": [{"principal": "User:alice", "operation": "read", "resourceType": "topic", "resourceName": "mine"}]}`)
	for _, path := range []string{"cluster", "cluster/health", "topics", "topics/mine", "groups", "transactions", "losses", "doctor", "reports/counters"} {
		e.alice().call("GET /api/v1/" + path)
	}
	denials := &e.node().Recorder().Denials
	if denials.Load() != 0 {
		t.Errorf("looking around counted as %d denials", denials.Load())
	}
	e.alice().call("GET /api/v1/topics/theirs").fails(403, "TOPIC_AUTHORIZATION_FAILED")
	if denials.Load() == 0 {
		t.Error("asking for a hidden topic did not count as a denial")
	}
}
