package auth_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

func withOldPassword(more ...string) []string {
	return append([]string{"minnow.topics", "t", "minnow.users", "admin:secret\nalice:old", "connection.failed.authentication.delay.ms", "0"}, more...)
}

// toolOf returns what the commands and the console use, logged in by SCRAM-SHA-256.
func toolOf(b *nodetest.Broker, user, password string) *admin.Client {
	b.T.Helper()
	client, err := admin.New(kgo.SeedBrokers(b.Addr()), kgo.SASL(passwordLogins(user, password)[1]))
	if err != nil {
		b.T.Fatal(err)
	}
	b.T.Cleanup(client.Close)
	return client
}

func wantMechanisms(b *nodetest.Broker, user, password, want string) {
	b.T.Helper()
	var accepted []string
	for _, login := range passwordLogins(user, password) {
		if tryTopic(b, kgo.SASL(login)) == nil {
			accepted = append(accepted, login.Name())
		}
	}
	if got := strings.Join(accepted, " "); got != want {
		b.T.Errorf("%s:%s works with %q, want %q", user, password, got, want)
	}
}

const everyMechanism = "PLAIN SCRAM-SHA-256 SCRAM-SHA-512"

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
}

func TestAChangedPasswordWorksNowhereEvenAfterARestart(t *testing.T) {
	for stored, want := range map[string]string{"": everyMechanism, "SCRAM-SHA-512": "PLAIN SCRAM-SHA-512"} {
		b := nodetest.Start(t, withOldPassword("connections.max.reauth.ms", "3600000")...)
		open, renewing := b.Dial(), b.Dial()
		logIn(open, "alice", "old")
		logIn(renewing, "alice", "old")
		if _, err := toolOf(b, "admin", "secret").SetUser(t.Context(), admin.NewUser{Name: "alice", Password: "new", Mechanisms: strings.Fields(stored)}); err != nil {
			t.Fatal(err)
		}
		open.Send(nodetest.MetadataRequest(12))
		open.WantClosed()
		nodetest.WantCode(t, logIn(renewing, "alice", "old").ErrorCode, errcode.SaslAuthenticationFailed)
		wantMechanisms(b, "alice", "old", "")
		b.Restart()
		b.AwaitLog("ignoring the passwords that the settings give these users")
		wantMechanisms(b, "alice", "old", "")
		wantMechanisms(b, "alice", "new", want)
	}
}

func TestUsersCanChangeTheirOwnPasswordsAndDeleteThemselves(t *testing.T) {
	b := nodetest.Start(t, withOldPassword()...)
	if _, err := toolOf(b, "admin", "secret").SetUser(t.Context(), admin.NewUser{Name: "admin", Password: "new"}); err != nil {
		t.Fatal(err)
	}
	wantMechanisms(b, "admin", "new", everyMechanism)

	if _, err := toolOf(b, "admin", "new").SetUser(t.Context(), admin.NewUser{Name: "bob", Password: "b"}); err != nil {
		t.Fatal(err)
	}
	bob := toolOf(b, "bob", "b")
	if err := bob.DeleteUser(t.Context(), "bob"); err != nil {
		t.Fatal(err)
	}
	if _, err := bob.Users(t.Context()); err == nil {
		t.Error("the connection of a deleted user goes on")
	}
}

func TestADeletionThatWouldLeaveAPasswordWorkingIsRefused(t *testing.T) {
	b := nodetest.Start(t, withOldPassword()...)
	tool := toolOf(b, "admin", "secret")
	wantCause(t, tool.DeleteUser(t.Context(), "alice"), "remove it there and restart")
	if _, err := tool.SetUser(t.Context(), admin.NewUser{Name: "alice", Password: "new", Mechanisms: []string{"SCRAM-SHA-256"}}); err != nil {
		t.Fatal(err)
	}
	wantCause(t, tool.DeleteUser(t.Context(), "alice"), "remove it there and restart")
	kafkaTool := kadm.NewClient(b.Client(kgo.SASL(passwordLogins("admin", "secret")[0])))
	deleted, err := kafkaTool.AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: "alice", Mechanism: kadm.ScramSha256}}, nil)
	if err != nil || !errors.Is(deleted["alice"].Err, kerr.PolicyViolation) {
		t.Errorf("got %+v, %v", deleted, err)
	}
	wantMechanisms(b, "alice", "old", "")

	b.Values["minnow.users"] = "admin:secret"
	b.Restart()
	if err := toolOf(b, "admin", "secret").DeleteUser(t.Context(), "alice"); err != nil {
		t.Fatal(err)
	}
	wantMechanisms(b, "alice", "new", "")
}

func TestAPasswordOfPlainsLoginModuleIsKafkasAndOurToolsSaySo(t *testing.T) {
	b := nodetest.Start(t, withOldPassword("listener.name.plaintext.plain.sasl.jaas.config", `PlainLoginModule required user_bob="old";`)...)
	_, err := toolOf(b, "admin", "secret").SetUser(t.Context(), admin.NewUser{Name: "bob", Password: "new"})
	wantCause(t, err, "login module")
	kafkaTool := kadm.NewClient(b.Client(kgo.SASL(passwordLogins("admin", "secret")[0])))
	if _, err := kafkaTool.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "bob", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "new"}}); err != nil {
		t.Fatal(err)
	}
	wantMechanisms(b, "bob", "old", "PLAIN")
	wantMechanisms(b, "bob", "new", "SCRAM-SHA-256")
}

func TestAChangeReachesEveryNodeButTheNodesOwnPasswordCannotChange(t *testing.T) {
	c := nodetest.FormCluster(t, withOldPassword()...)
	tool := toolOf(c.Brokers[2], "admin", "secret")
	if _, err := tool.SetUser(t.Context(), admin.NewUser{Name: "alice", Password: "new"}); err != nil {
		t.Fatal(err)
	}
	for _, b := range c.Brokers {
		wantMechanisms(b, "alice", "old", "")
	}
	_, err := tool.SetUser(t.Context(), admin.NewUser{Name: "admin", Password: "new"})
	wantCause(t, err, "restart every node")
	kafkaTool := kadm.NewClient(c.Brokers[1].Client(kgo.SASL(passwordLogins("admin", "secret")[0])))
	altered, err := kafkaTool.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "admin", Mechanism: kadm.ScramSha256, Iterations: 4096, Password: "new"}})
	if err != nil || !errors.Is(altered["admin"].Err, kerr.PolicyViolation) {
		t.Errorf("got %+v, %v", altered, err)
	}
}

func TestAControllerListenerDoesNotBringAnOldPasswordBack(t *testing.T) {
	b := nodetest.Start(t, withOldPassword()...)
	if _, err := toolOf(b, "admin", "secret").SetUser(t.Context(), admin.NewUser{Name: "admin", Password: "new"}); err != nil {
		t.Fatal(err)
	}
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}
	b.Values["listeners"], b.Values["controller.listener.names"] = "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:0", "CONTROLLER"
	wantCause(t, b.TryStart(), "give the current password there")

	b.Values["minnow.users"] = "admin:new"
	b.Start()
	wantMechanisms(b, "admin", "secret", "")
	wantMechanisms(b, "admin", "new", everyMechanism)
}

func TestAPastedSpaceDoesNotMakeASecondUser(t *testing.T) {
	tool := toolOf(nodetest.Start(t, withOldPassword()...), "admin", "secret")
	for _, name := range []string{"alice ", "\talice", "alice\u200b"} {
		_, err := tool.SetUser(t.Context(), admin.NewUser{Name: name, Password: "new"})
		wantCause(t, err, "begins or ends with a space")
	}
}

// fullDirectory has a stored credential for every user.
type fullDirectory struct{}

func (fullDirectory) Secret() string { return "secret" }

func (fullDirectory) ScramCredential(_, _ string) (sasl.Credential, bool) {
	return sasl.Credential{StoredKey: []byte("key")}, true
}

func TestAStoredCredentialDoesNotEndALoginToAController(t *testing.T) {
	settings, err := config.Resolve(config.Layer{Values: nodetest.SettingsOf(
		"listeners", "PLAINTEXT://:9092,CONTROLLER://:9093", "controller.listener.names", "CONTROLLER",
		"listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,CONTROLLER:SASL_PLAINTEXT", "sasl.enabled.mechanisms", "SCRAM-SHA-256",
		"listener.name.controller.scram-sha-256.sasl.jaas.config", `ScramLoginModule required username="admin" password="secret";`)})
	if err != nil {
		t.Fatal(err)
	}
	authenticator, err := auth.NewAuthenticator(t.Context(), settings, settings.QuorumListener(), nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	identity, err := authenticator.Identify(t.Context(), auth.Credentials{User: "admin", Password: "secret"})
	if err != nil || !identity.IsValid(fullDirectory{}) {
		t.Errorf("the login gave %v, or ended at once", err)
	}
}

func TestWithoutACLsAUserCannotGiveTheAdministratorAPassword(t *testing.T) {
	b := nodetest.Start(t, withOldPassword()...)
	_, err := toolOf(b, "alice", "old").SetUser(t.Context(), admin.NewUser{Name: "admin", Password: "mine"})
	if admin.KindOf(err) != admin.Denied {
		t.Errorf("got %v", err)
	}
	w := b.Dial()
	if logIn(w, "alice", "old"); api.ActAs(w, "User:admin", "127.0.0.1") != nil {
		t.Fatal("without ACLs, a client of the inter-broker listener may act as another")
	}
	altered := nodetest.Ask[*kmsg.AlterUserSCRAMCredentialsResponse](w, &kmsg.AlterUserSCRAMCredentialsRequest{
		Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{Name: "admin", Mechanism: 1, Iterations: 4096, Salt: []byte("s"), SaltedPassword: []byte("p")}},
	})
	nodetest.WantCode(t, altered.Results[0].ErrorCode, errcode.ClusterAuthorizationFailed)
	wantMechanisms(b, "admin", "secret", everyMechanism)
}

func TestPlainIsOfferedWithoutTLSOnlyOnLoopbackOrWhenAskedFor(t *testing.T) {
	const scramOnly = "SCRAM-SHA-256 SCRAM-SHA-512"
	for settings, want := range map[[4]string]string{
		{"listeners", "PLAINTEXT://localhost:0", "num.partitions", "1"}:                             everyMechanism,
		{"listeners", "PLAINTEXT://:0", "num.partitions", "1"}:                                      scramOnly,
		{"listeners", "SASL_PLAINTEXT://0.0.0.0:0", "num.partitions", "1"}:                          scramOnly,
		{"listeners", "PLAINTEXT://:0", "sasl.enabled.mechanisms", "PLAIN"}:                         "PLAIN",
		{"listeners", "PLAINTEXT://:0", "listener.name.plaintext.sasl.enabled.mechanisms", "PLAIN"}: "PLAIN",
	} {
		wantMechanisms(nodetest.Start(t, withOldPassword(settings[:]...)...), "admin", "secret", want)
	}
}

func TestANodeThatLogsInWithPlainIsStillAdmittedWhereClientsAreNotOfferedIt(t *testing.T) {
	c := nodetest.FormCluster(t, withOldPassword("listeners", "PLAINTEXT://:0,CONTROLLER://:9093", "advertised.listeners", "PLAINTEXT://127.0.0.1:0",
		"minnow.topics", "t:1:3", "min.insync.replicas", "3", "sasl.mechanism.inter.broker.protocol", "PLAIN", "sasl.mechanism.controller.protocol", "PLAIN")...)
	b := c.Brokers[1]
	wantMechanisms(b, "admin", "secret", "SCRAM-SHA-256 SCRAM-SHA-512")
	if err := b.Client(kgo.SASL(passwordLogins("alice", "old")[1])).ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr(); err != nil {
		t.Fatal(err)
	}

	w := b.Dial()
	for _, request := range []kmsg.Request{
		&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte("\x00alice\x00old")},
	} {
		if _, err := w.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
			t.Fatal(err)
		}
		if _, err := protocol.ReadFrame(w, 1024); err != nil {
			t.Fatal(err)
		}
	}
	w.WantClosed()
}

func TestNodesLogInAsTheUserOfPlainsLoginModuleWhereClientsAreNotOfferedPlain(t *testing.T) {
	const module = `PlainLoginModule required username="node" password="node-secret";`
	c := nodetest.FormCluster(t, withOldPassword("listeners", "PLAINTEXT://:0,CONTROLLER://:9093", "advertised.listeners", "PLAINTEXT://127.0.0.1:0",
		"minnow.topics", "t:1:3", "min.insync.replicas", "3", "authorizer.class.name", authorizer, "super.users", "User:node;User:alice",
		"listener.name.plaintext.plain.sasl.jaas.config", module, "listener.name.controller.plain.sasl.jaas.config", module)...)
	client := c.Brokers[1].Client(kgo.SASL(passwordLogins("alice", "old")[1]))
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
}

// logInWithToken returns the answer to an OAUTHBEARER login of alice with an unsigned token.
func logInWithToken(w *nodetest.Wire, lifetime time.Duration) *kmsg.SASLAuthenticateResponse {
	w.T.Helper()
	encode := base64.RawURLEncoding.EncodeToString
	token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"alice","exp":%d}`, time.Now().Add(lifetime).Unix())) + "."
	nodetest.Ask[kmsg.Response](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"})
	return nodetest.Ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("n,,\x01auth=Bearer " + token + "\x01\x01")})
}

func TestAClientsTokenDoesNotAdmitItToTheQuorum(t *testing.T) {
	const module = `OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="node";`
	c := nodetest.FormCluster(t, withOldPassword("sasl.enabled.mechanisms", "OAUTHBEARER,SCRAM-SHA-256",
		"listener.name.plaintext.oauthbearer.sasl.jaas.config", module, "listener.name.controller.oauthbearer.sasl.jaas.config", module)...)
	w := nodetest.Dial(t, c.ControllerAddr("node1:9093"))
	nodetest.WantCode(t, logInWithToken(w, time.Hour).ErrorCode, errcode.None)
	w.WantClosed()
	c.Brokers[1].AwaitLog("nodes use a password or a certificate")
}

func TestASessionEndsWithItsTokenWhateverTheReauthSettingIs(t *testing.T) {
	for _, reauth := range []string{"0", "86400000"} {
		b := nodetest.Start(t, "listeners", "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms", "OAUTHBEARER", "connections.max.reauth.ms", reauth,
			"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config", `OAuthBearerLoginModule required unsecuredValidatorAllowableClockSkewMs="600000";`)
		w := b.Dial()
		showToken := func(lifetime time.Duration) time.Duration {
			answer := logInWithToken(w, lifetime)
			nodetest.WantCode(t, answer.ErrorCode, errcode.None)
			return time.Duration(answer.SessionLifetimeMillis) * time.Millisecond
		}
		for _, lifetime := range []time.Duration{time.Hour, 2 * time.Hour} {
			if announced := showToken(lifetime); announced > lifetime || announced < lifetime-time.Minute {
				t.Errorf("a token of %v gives a session of %v", lifetime, announced)
			}
			nodetest.Ask[kmsg.Response](w, nodetest.MetadataRequest(12))
		}
		showToken(-time.Second) // The allowance for clock skew lets it pass.
		w.Send(nodetest.MetadataRequest(12))
		w.WantClosed()
		b.AwaitLog("has expired")
	}
}

func TestUsersGuardATLSListenerThatAsksForNoCertificate(t *testing.T) {
	ca := newAuthority(t)
	b := nodetest.Start(t, ca.settings(withOldPassword("listeners", "SSL://:0")...)...)
	if err := tryTopic(b, kgo.DialTLSConfig(ca.client(t)), kgo.SASL(passwordLogins("alice", "old")[0])); err != nil {
		t.Error(err)
	}
	if tryTopic(b, kgo.DialTLSConfig(ca.client(t))) == nil {
		t.Error("a client got in without a login")
	}
}
