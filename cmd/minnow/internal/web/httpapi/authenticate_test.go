package httpapi

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/internal/security/localca"
)

func TestAPasswordPassesExactlyIfItWouldOnTheListener(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		e := start(t, "minnow.users", twoUsers, "sasl.enabled.mechanisms", mechanism, "sasl.mechanism.inter.broker.protocol", mechanism)
		e.alice().ok("GET /who").has("principal", "User:alice")
		wrongPassword, wrongUser := e.as("alice", "admin-secret").call("GET /who"), e.as("admin-secret", "x").call("GET /who")
		if wrongPassword.fails(401, "LOGIN_FAILED"); wrongPassword.body != wrongUser.body {
			t.Errorf("%s, but %s", wrongPassword.body, wrongUser.body)
		}
		e.as("alice", "").call("GET /who").fails(401, "LOGIN_FAILED")
		if log := e.log.String(); !strings.Contains(log, "is wrong") || strings.Contains(log, "secret") {
			t.Errorf("the log is %s", log)
		}
	}
}

func TestOneListenerWithALoginGuardsEveryRoute(t *testing.T) {
	e := start(t, "minnow.listen", "", "minnow.users", twoUsers, "listeners", "OPEN://127.0.0.1:0,GUARDED://127.0.0.1:0",
		"listener.security.protocol.map", "OPEN:PLAINTEXT,GUARDED:SASL_PLAINTEXT", "inter.broker.listener.name", "OPEN")
	for _, route := range e.server.service.Load().apiRoutes() {
		e.call(strings.NewReplacer("{", "", "}", "").Replace(route.Pattern)).fails(401, "LOGIN_REQUIRED")
	}
	e.alice().ok("GET /api/v1/topics")
	e.ok("GET /")
	e.ok("GET /api/v1/session").has("principal", "<nil>", "loginRequired", "true", "methods", "[password]", "version", "<nil>")

	if got := e.call("GET /who").Header.Get("WWW-Authenticate"); !strings.HasPrefix(got, "Basic ") {
		t.Error("a tool is challenged with", got)
	}
	if got := fmt.Sprint(e.with("X-Requested-With", "fetch").call("GET /who").Header.Values("WWW-Authenticate")); strings.Contains(got, "Basic") {
		t.Error("a page is challenged with", got)
	}
}

func TestAnOpenBrokerTakesNobodysWordForWhoTheyAre(t *testing.T) {
	e := start(t, "authorizer.class.name", authorizer, "super.users", "User:admin")
	e.admin().ok("GET /api/v1/session").has("principal", "User:ANONYMOUS", "loginRequired", "false", "methods", "[]", "version", "v1.2.3")
	e.admin().call("POST /alter").fails(403, "CLUSTER_AUTHORIZATION_FAILED")
	e.call("POST /api/v1/session", `{"user": "admin", "password": "x"}`).fails(401, "LOGIN_FAILED")
}

func (e endpoint) logIn(body string) endpoint {
	e.t.Helper()
	return e.with("Authorization", "Bearer "+e.ok("POST /api/v1/session", body).at("token"))
}

func TestASessionEndsWithALogoutOrItsPassword(t *testing.T) {
	e := start(t, withACLs()...)
	e.call("POST /api/v1/session", `{"user": "alice", "password": "wrong"}`).fails(401, "LOGIN_FAILED")
	e.call("POST /api/v1/session").fails(400, "INVALID_REQUEST")
	alice := e.logIn(`{"user": "alice", "password": "alice,=:secret"}`)
	alice.ok("GET /api/v1/session").has("principal", "User:alice", "token", "<nil>")
	alice.ok("DELETE /api/v1/session")
	alice.call("GET /who").fails(401, "LOGIN_REQUIRED", "session has ended")

	setPassword := func(password string) endpoint {
		body := fmt.Sprintf(`"password": %q}`, password)
		e.admin().ok("PUT /api/v1/users/b=o,b", "{"+body)
		nodetest.Eventually(t, "the password works", func() bool { return e.as("b=o,b", password).call("GET /who").StatusCode == http.StatusOK })
		return e.logIn(`{"user": "b=o,b", ` + body)
	}
	before, after := setPassword("first"), setPassword("second")
	before.call("GET /who").fails(401, "LOGIN_REQUIRED")
	after.ok("GET /who").has("principal", "User:b=o,b")
	e.admin().ok("DELETE /api/v1/users/b=o,b")
	after.call("GET /who").fails(401, "LOGIN_REQUIRED")
}

func TestSessionsAreBoundedInTimeAndNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all sessions
		open := func(user string) string {
			return all.open(auth.Identity{Principal: user, Expiry: time.Now().Add(sessionLifetime)})
		}
		isOpen := func(token string) bool { _, found := all.find(token, nil); return found }
		other, first, second := open("other"), open("busy"), open("busy")
		for range maxSessionsPerUser - 1 {
			open("busy")
		}
		if !isOpen(other) || isOpen(first) || !isOpen(second) {
			t.Error("a user's logins must end only that user's oldest")
		}
		time.Sleep(sessionLifetime + time.Second)
		if open("late"); isOpen(other) || len(all.all) != 1 {
			t.Errorf("%d sessions are left", len(all.all))
		}
	})
}

func TestABearerTokenIsCheckedAsOnTheListener(t *testing.T) {
	e := start(t, "minnow.listen", "", "listeners", "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms", "OAUTHBEARER",
		"sasl.mechanism.inter.broker.protocol", "OAUTHBEARER", "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config",
		`org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`)
	token := func(expiry time.Time) string {
		encode := base64.RawURLEncoding.EncodeToString
		return encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"carol","exp":%d}`, expiry.Unix())) + "."
	}
	expiry := time.Now().Add(time.Hour)
	e.with("Authorization", "bearer "+token(expiry)).ok("GET /who").has("principal", "User:carol")
	e.with("Authorization", "Bearer "+token(time.Now().Add(-time.Hour))).call("GET /who").fails(401, "LOGIN_FAILED")
	e.with("Authorization", "Bearer nonsense").call("GET /who").fails(401, "LOGIN_FAILED")
	e.alice().call("GET /who").fails(401, "LOGIN_REQUIRED")
	e.ok("POST /api/v1/session", fmt.Sprintf(`{"token": %q}`, token(expiry))).has("methods", "[token]", "expiresAt", expiry.UTC().Format(time.RFC3339))
}

// authority is the directory of a local authority with the client bob.
type authority string

func newAuthority(t *testing.T) authority {
	t.Helper()
	directory := t.TempDir()
	if _, err := localca.Write(directory, localca.Request{Clients: []string{"bob"}, Lifetime: time.Hour}); err != nil {
		t.Fatal(err)
	}
	return authority(directory)
}

func (a authority) file(name string) string { return filepath.Join(string(a), name+".pem") }

func (a authority) listener(protocol string, more ...string) []string {
	return append([]string{
		"minnow.listen", "", "listeners", protocol + "://127.0.0.1:0", "ssl.keystore.location", a.file("broker"), "ssl.truststore.location", a.file("ca"),
	}, more...)
}

// trusting returns the endpoint for a client that trusts a, and shows a certificate if one is given.
func (e endpoint) trusting(a authority, identities ...string) endpoint {
	e.t.Helper()
	client := &tls.Config{RootCAs: x509.NewCertPool()}
	if trusted, err := os.ReadFile(a.file("ca")); err != nil || !client.RootCAs.AppendCertsFromPEM(trusted) {
		e.t.Fatal("cannot read the authority:", err)
	}
	for _, path := range identities {
		identity, err := tls.LoadX509KeyPair(path, path)
		if err != nil {
			e.t.Fatal(err)
		}
		client.Certificates = append(client.Certificates, identity)
	}
	e.client = &http.Client{Transport: &http.Transport{TLSClientConfig: client}}
	return e
}

func TestACertificateNamesTheCallerOnlyIfTheListenerTrustsIt(t *testing.T) {
	own, other := newAuthority(t), newAuthority(t)
	e := start(t, own.listener("SSL", "ssl.client.auth", "required", "ssl.principal.mapping.rules", "RULE:^CN=([^,]*).*$/$1/")...)
	e.trusting(own, own.file("bob")).ok("GET /api/v1/session").has("principal", "User:bob", "methods", "[certificate]")
	e.trusting(own, own.file("bob")).ok("GET /api/v1/topics")
	e.trusting(own, other.file("bob")).call("GET /who").fails(401, "LOGIN_FAILED")
	e.trusting(own).call("GET /who").fails(401, "LOGIN_REQUIRED")
	e.trusting(own).ok("GET /readyz")

	e.base = "http://" + e.server.Addr()
	e.ok("GET /readyz")
	e.call("GET /api/v1/session").fails(400, "TLS_REQUIRED", "https://")
}

func TestAListenerThatWantsACertificateAndALoginGetsBoth(t *testing.T) {
	own, other := newAuthority(t), newAuthority(t)
	e := start(t, own.listener("SASL_SSL", "minnow.users", twoUsers, "listener.name.sasl_ssl.ssl.client.auth", "required")...)
	e.trusting(own, own.file("bob")).alice().ok("GET /who").has("principal", "User:alice")
	e.trusting(own, own.file("bob")).call("GET /who").fails(401, "LOGIN_REQUIRED")
	e.trusting(own, other.file("bob")).alice().call("GET /who").fails(401, "LOGIN_FAILED")
	e.trusting(own).alice().call("GET /who").fails(401, "LOGIN_FAILED")
}

func TestTLSCanBeChosenApartFromTheListeners(t *testing.T) {
	own := newAuthority(t)
	on := start(t, "minnow.http.tls", "on", "ssl.keystore.location", own.file("broker"))
	if on.trusting(own).ok("GET /who"); !strings.HasPrefix(on.base, "https://") || strings.Contains(on.log.String(), "protect nothing") {
		t.Errorf("%s, with the log %s", on.base, on.log)
	}
	start(t, own.listener("SSL", "minnow.http.tls", "off")...).ok("GET /who")

	_, err := Listen(t.Context(), resolve(t, "minnow.http.tls", "on"), slog.New(slog.DiscardHandler))
	if err == nil || !strings.Contains(err.Error(), "TLS needs a key") {
		t.Error("without a key:", err)
	}
}

func TestTheDoctorKnowsOfFailedLoginsUntilOneSucceeds(t *testing.T) {
	e := start(t, "minnow.users", twoUsers)
	e.as("alice", "wrong").call("GET /who").fails(401, "LOGIN_FAILED")
	if findings := e.admin().ok("GET /api/v1/doctor").body; !strings.Contains(findings, "alice") || !strings.Contains(findings, "HTTP") {
		t.Error("the findings are", findings)
	}
	e.alice().ok("GET /api/v1/doctor").has("findings", "[]")
}
