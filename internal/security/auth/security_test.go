package auth_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/internal/security/localca"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	twoUsers   = "admin:admin-secret\nalice:alice,=secret"
	authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
)

// authority is the directory of a local authority with the clients alice and bob.
type authority string

func newAuthority(t *testing.T) authority {
	t.Helper()
	directory := t.TempDir()
	request := localca.Request{Hosts: []string{"node1", "node2", "node3"}, Clients: []string{"alice", "bob"}, Lifetime: time.Hour}
	if _, err := localca.Write(directory, request); err != nil {
		t.Fatal(err)
	}
	return authority(directory)
}

func (a authority) file(name string) string { return filepath.Join(string(a), name+".pem") }

func (a authority) settings(more ...string) []string {
	return append([]string{"ssl.keystore.location", a.file("broker"), "ssl.truststore.location", a.file("ca")}, more...)
}

// client trusts the authority, and shows the given certificate files.
func (a authority) client(t *testing.T, identities ...string) *tls.Config {
	t.Helper()
	client := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "localhost"}
	if trusted, err := os.ReadFile(a.file("ca")); err != nil || !client.RootCAs.AppendCertsFromPEM(trusted) {
		t.Fatal("cannot read the authority:", err)
	}
	for _, path := range identities {
		identity, err := tls.LoadX509KeyPair(path, path)
		if err != nil {
			t.Fatal(err)
		}
		client.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &identity, nil }
	}
	return client
}

// tryTopic returns what a new client gets when it asks for the topic "t".
func tryTopic(b *nodetest.Broker, options ...kgo.Opt) error {
	client := b.Client(append(options, kgo.RequestRetries(0))...)
	defer client.Close()
	response, err := nodetest.MetadataRequest(12, "t").RequestWith(b.T.Context(), client.SeedBrokers()[0])
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].ErrorCode)
}

func passwordLogins(user, password string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism()}
}

// logIn returns the answer to a PLAIN login.
func logIn(w *nodetest.Wire, user, password string) *kmsg.SASLAuthenticateResponse {
	w.T.Helper()
	nodetest.WantCode(w.T, nodetest.Ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode, errcode.None)
	return nodetest.Ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
}

func TestAWrongUserAndAWrongPasswordLookTheSame(t *testing.T) {
	b := nodetest.Start(t, "minnow.topics", "t", "minnow.users", twoUsers, "connection.failed.authentication.delay.ms", "0")
	for i, right := range passwordLogins("alice", "alice,=secret") {
		if err := tryTopic(b, kgo.SASL(right)); err != nil {
			t.Fatal(right.Name(), err)
		}
		wrongPassword := tryTopic(b, kgo.SASL(passwordLogins("alice", "admin-secret")[i]))
		wrongUser := tryTopic(b, kgo.SASL(passwordLogins("mallory", "admin-secret")[i]))
		if !errors.Is(wrongPassword, kerr.SaslAuthenticationFailed) || wrongPassword.Error() != fmt.Sprint(wrongUser) {
			t.Errorf("%s: %v, but %v", right.Name(), wrongPassword, wrongUser)
		}
	}
	if b.AwaitLog("is wrong"); strings.Contains(b.Log.String(), "secret") {
		t.Fatal("a password is in the log")
	}
}

func TestEveryAPIIsRefusedBeforeALogin(t *testing.T) {
	b := nodetest.Start(t, "minnow.users", twoUsers)
	for _, served := range nodetest.Ask[*kmsg.ApiVersionsResponse](b.Dial(), &kmsg.ApiVersionsRequest{}).ApiKeys {
		if served.ApiKey == kmsg.ApiVersions.Int16() || served.ApiKey == kmsg.SASLHandshake.Int16() {
			continue
		}
		request := kmsg.RequestForKey(served.ApiKey)
		request.SetVersion(served.MaxVersion)
		w := b.Dial()
		w.Send(request)
		w.WantClosed()
		if served.ApiKey != kmsg.SASLAuthenticate.Int16() {
			w = b.Dial()
			nodetest.Ask[kmsg.Response](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
			w.Send(request)
			w.WantClosed()
		}
	}
	b.AwaitLog("without logging in")
}

func TestBeforeALoginFramesAreSmallAndTimeIsShort(t *testing.T) {
	b := nodetest.Start(t, "minnow.users", twoUsers)
	w := b.Dial()
	if _, err := w.Write([]byte("\x00\x10\x00\x00")); err != nil {
		t.Fatal(err)
	}
	w.WantClosed()
	b.AwaitLog("over the limit of 524288")

	b = nodetest.Start(t, "minnow.users", twoUsers, "minnow.handshake.timeout.ms", "20")
	b.Dial().WantClosed()
	b.AwaitLog("not complete within 20ms")
}

func TestFirstHandshakeVersionIsFollowedByBareTokens(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t", "minnow.users", twoUsers).Dial()
	nodetest.WantCode(t, nodetest.Ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode, errcode.None)
	if err := protocol.WriteFrame(w, []byte("\x00admin\x00admin-secret")); err != nil {
		t.Fatal(err)
	}
	if token, err := protocol.ReadFrame(w, 100); err != nil || len(token) != 0 {
		t.Fatalf("got %q, %v", token, err)
	}
	w.MustProduce("t", 0, "v")
}

func TestFailedLoginIsExplainedAndThenClosed(t *testing.T) {
	b := nodetest.Start(t, "minnow.users", twoUsers)
	w := b.Dial()
	refusal := nodetest.Ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	if nodetest.WantCode(t, refusal.ErrorCode, errcode.UnsupportedSaslMechanism); len(refusal.SupportedMechanisms) != 3 {
		t.Fatalf("got %+v", refusal)
	}
	w.WantClosed()

	w = b.Dial()
	nodetest.Ask[kmsg.Response](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"})
	nodetest.WantCode(t, nodetest.Ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("junk")}).ErrorCode, errcode.SaslAuthenticationFailed)
	w.WantClosed()
}

func TestHandshakeWithNothingToRenewLeavesTheConnectionOpen(t *testing.T) {
	open, loggedIn := nodetest.Start(t, "minnow.topics", "t").Dial(), nodetest.Start(t, "minnow.topics", "t", "minnow.users", twoUsers).Dial()
	logIn(loggedIn, "admin", "admin-secret")
	for _, w := range []*nodetest.Wire{open, loggedIn} {
		nodetest.WantCode(t, nodetest.Ask[*kmsg.SASLHandshakeResponse](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}).ErrorCode, errcode.IllegalSaslState)
		nodetest.WantCode(t, nodetest.Ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{}).ErrorCode, errcode.IllegalSaslState)
		w.MustProduce("t", 0, "v")
	}
}

func TestSessionIsRenewedOnlyByItsOwnUser(t *testing.T) {
	w := nodetest.Start(t, "minnow.topics", "t", "minnow.users", twoUsers, "connections.max.reauth.ms", "3600000").Dial()
	for range 2 {
		if lifetime := logIn(w, "admin", "admin-secret").SessionLifetimeMillis; lifetime < 3_000_000 || lifetime > 3_600_000 {
			t.Fatalf("the session lasts %d ms", lifetime)
		}
		w.MustProduce("t", 0, "v")
	}
	nodetest.WantCode(t, logIn(w, "alice", "alice,=secret").ErrorCode, errcode.SaslAuthenticationFailed)
	w.WantClosed()
}

func TestExpiredSessionIsClosedAtItsNextRequest(t *testing.T) {
	b := nodetest.Start(t, "minnow.users", twoUsers, "connections.max.reauth.ms", "1")
	w := b.Dial()
	logIn(w, "admin", "admin-secret")
	nodetest.Eventually(t, "the connection is closed", func() bool {
		_, ok := nodetest.Try(w, nodetest.MetadataRequest(12), func(*kmsg.MetadataResponse) int16 { return errcode.None })
		return !ok
	})
	b.AwaitLog("has expired")
}

func TestUnsignedTokensAreTakenOnlyWhenAskedFor(t *testing.T) {
	const module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
	const key = "listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config"
	settings := []string{"listeners", "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms", "OAUTHBEARER", "minnow.topics", "t"}
	_, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf(append(settings, "minnow.ephemeral", "true", key, module+";")...), node.Options{})
	if err == nil || !strings.Contains(err.Error(), "jwks.endpoint.url") {
		t.Fatalf("without keys: %v", err)
	}
	b := nodetest.Start(t, append(settings, key, module+` unsecuredLoginStringClaim_sub="x";`)...)
	for lifetime, want := range map[time.Duration]bool{time.Hour: true, -time.Hour: false} {
		encode := base64.RawURLEncoding.EncodeToString
		token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"alice","exp":%d.5}`, time.Now().Add(lifetime).Unix())) + "."
		if err := tryTopic(b, kgo.SASL(oauth.Auth{Token: token}.AsMechanism())); (err == nil) != want {
			t.Errorf("a token that lasts %v got %v", lifetime, err)
		}
	}
}

func TestCertificateNamesThePrincipal(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	b := nodetest.Start(t, ours.settings("listeners", "SSL://127.0.0.1:0", "minnow.topics", "t", "ssl.client.auth", "required",
		"ssl.principal.mapping.rules", "RULE:^CN=(a.*)$/$1/U,DEFAULT", "authorizer.class.name", authorizer, "super.users", "User:ALICE")...)
	if err := tryTopic(b, kgo.DialTLSConfig(ours.client(t, ours.file("alice")))); err != nil {
		t.Fatal(err)
	}
	if err := tryTopic(b, kgo.DialTLSConfig(ours.client(t, ours.file("bob")))); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("bob got %v", err)
	}
	for cause, options := range map[string][]kgo.Opt{
		"unknown authority":       {kgo.DialTLSConfig(ours.client(t, theirs.file("alice")))},
		"provide a certificate":   {kgo.DialTLSConfig(ours.client(t))},
		"client speaks plaintext": nil,
		"may not trust":           {kgo.DialTLSConfig(theirs.client(t))},
	} {
		if tryTopic(b, options...) == nil {
			t.Fatalf("a client was let in despite %s", cause)
		}
		b.AwaitLog(cause)
	}
}

func TestChangedKeyStoreIsUsedWithoutARestart(t *testing.T) {
	old, renewed := newAuthority(t), newAuthority(t)
	b := nodetest.Start(t, old.settings("listeners", "SSL://127.0.0.1:0", "minnow.topics", "t")...)
	if err := os.WriteFile(old.file("broker"), []byte("half written"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := tryTopic(b, kgo.DialTLSConfig(old.client(t))); err != nil {
		t.Fatal("with a broken store in place of the old:", err)
	}
	if err := os.Rename(renewed.file("broker"), old.file("broker")); err != nil {
		t.Fatal(err)
	}
	client := b.Client(kgo.DialTLSConfig(renewed.client(t)), kgo.ConsumeTopics("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	large := strings.Repeat("too large to be copied beside its response", 10_000)
	client.Produce(t.Context(), &kgo.Record{Topic: "t", Value: []byte(large)}, nil)
	if got := nodetest.Consume(t, client, 1)[0].Value; string(got) != large {
		t.Fatalf("got %d bytes", len(got))
	}
}

func TestSecuritySettingThatCannotWorkStopsTheStart(t *testing.T) {
	ca := newAuthority(t)
	if err := os.WriteFile(ca.file("users"), []byte("\ufeffa:secret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const jaas = "listener.name.sasl_plaintext.plain.sasl.jaas.config"
	withTLS := func(more ...string) []string { return append([]string{"listeners", "SSL://127.0.0.1:0"}, more...) }
	withPlain := func(more ...string) []string {
		return append([]string{"listeners", "SASL_PLAINTEXT://127.0.0.1:0", "sasl.enabled.mechanisms", "PLAIN"}, more...)
	}
	for cause, settings := range map[string][]string{
		"TLS needs a key":         withTLS(),
		"no such file":            withTLS("ssl.keystore.location", ca.file("missing")),
		"has no private key":      withTLS("ssl.keystore.location", ca.file("ca")),
		"needs ssl.truststore":    withTLS("ssl.keystore.location", ca.file("broker"), "ssl.client.auth", "required"),
		"not a secure cipher":     withTLS(ca.settings("ssl.cipher.suites", "TLS_RSA_WITH_RC4_128_SHA")...),
		"ssl.enabled.protocols":   withTLS(ca.settings("ssl.enabled.protocols", "TLSv1")...),
		"is not RULE":             withTLS(ca.settings("ssl.principal.mapping.rules", "RULE:a")...),
		"which does not exist":    withTLS(ca.settings("listener.name.sssl.ssl.client.auth", "required")...),
		"there are no users":      withPlain(),
		"runs no Java":            withPlain(jaas, `my.LdapModule required password="secret";`),
		"lacks a closing quote":   withPlain(jaas, `PlainLoginModule required user_a="secret;`),
		"line 2 is not NAME":      withPlain("minnow.users", "a:secret\nsecret"),
		"for the second time":     withPlain("minnow.users", "a:b", "minnow.users.file", ca.file("users")),
		"keyTab and principal":    {"listeners", "SASL_PLAINTEXT://127.0.0.1:0"},
		"no listener asks for":    withTLS(ca.settings("minnow.users", twoUsers, "ssl.client.auth", "required")...),
		"needs a listener and a ": withPlain("sasl.jaas.config", `PlainLoginModule required user_a="secret";`),
	} {
		unused := filepath.Join(t.TempDir(), "data")
		started, err := nodetest.StartNode(t.Context(), nodetest.SettingsOf(append(settings, "log.dirs", unused)...), node.Options{})
		if err == nil {
			err = started.Close()
		}
		if _, statErr := os.Stat(unused); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), "secret") || statErr == nil {
			t.Errorf("want %q and no data directory, got %v", cause, err)
		}
	}
}

func TestOnlyAListenerBeyondLoopbackWithoutLoginsIsWarnedOf(t *testing.T) {
	for settings, want := range map[[4]string]bool{
		{"listeners", "PLAINTEXT://:0", "minnow.topics", ""}:          true,
		{"listeners", "PLAINTEXT://:0", "minnow.users", twoUsers}:     false,
		{"listeners", "PLAINTEXT://127.0.0.1:0", "minnow.topics", ""}: false,
	} {
		if got := strings.Contains(nodetest.Start(t, settings[:]...).Log.String(), "anybody who can reach"); got != want {
			t.Errorf("%q: warned: %t", settings, got)
		}
	}
}

func TestListenerThatUsersDoNotGuardIsWarnedOfOnLoopbackToo(t *testing.T) {
	b := nodetest.Start(t, newAuthority(t).settings("listeners", "PLAINTEXT://127.0.0.1:0,SSL://127.0.0.1:0", "minnow.users", twoUsers,
		"listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,SSL:SSL")...)
	if !strings.Contains(b.Log.String(), `no login or certificate" listener=SSL`) {
		t.Fatal("there is no warning")
	}
}

func TestSecuredClusterReplicatesAndTakesNoClientForANode(t *testing.T) {
	ca := newAuthority(t)
	c := nodetest.FormCluster(t, ca.settings(
		"listener.security.protocol.map", "PLAINTEXT:SASL_SSL,CONTROLLER:SASL_SSL", "minnow.users", twoUsers, "minnow.topics", "t:3:3",
		"sasl.mechanism.inter.broker.protocol", "SCRAM-SHA-512", "min.insync.replicas", "3",
		"authorizer.class.name", authorizer, "super.users", "User:admin")...)
	as := func(user, password string) []kgo.Opt {
		return []kgo.Opt{kgo.DialTLSConfig(ca.client(t)), kgo.SASL(passwordLogins(user, password)[0]), kgo.DefaultProduceTopic("t")}
	}
	ctx, cancel := context.WithTimeout(t.Context(), nodetest.Timeout)
	defer cancel()
	if err := c.Brokers[1].Client(as("admin", "admin-secret")...).ProduceSync(ctx, kgo.StringRecord("v")).FirstErr(); err != nil {
		t.Fatal(err)
	}

	follower := nodetest.FetchRequest("t", 0)
	follower.ReplicaID, follower.ReplicaState.ID = 2, 2
	fetched, err := follower.RequestWith(ctx, c.Brokers[1].Client(as("alice", "alice,=secret")...).SeedBrokers()[0])
	if err != nil {
		t.Fatal(err)
	}
	nodetest.WantCode(t, fetched.Topics[0].Partitions[0].ErrorCode, errcode.TopicAuthorizationFailed)

	w := nodetest.Dial(t, c.ControllerAddr("node1:9093"))
	w.Conn = tls.Client(w.Conn, ca.client(t))
	nodetest.WantCode(t, logIn(w, "alice", "alice,=secret").ErrorCode, errcode.SaslAuthenticationFailed)
	w.WantClosed()
}

func TestUnknownUsersSaltOutlivesARestartAndDoesNotComeFromTheClusterID(t *testing.T) {
	saltAt := func(b *nodetest.Broker) string {
		w := b.Dial()
		nodetest.Ask[kmsg.Response](w, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"})
		challenge := nodetest.Ask[*kmsg.SASLAuthenticateResponse](w, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=nobody,r=x")})
		return strings.Split(string(challenge.SASLAuthBytes), ",")[1]
	}
	settings := []string{"minnow.users", twoUsers, "minnow.cluster.id", "bWlubm93LWV4YW1wbGUtMQ"}
	b := nodetest.Start(t, settings...)
	before := saltAt(b)
	if b.Restart(); saltAt(b) != before || saltAt(nodetest.Start(t, settings...)) == before {
		t.Fatal("the salt gives away that the user does not exist")
	}
}
