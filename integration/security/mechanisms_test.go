package security

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/minnow/minnow/integration/harness"
)

const (
	topic      = "secrets"
	password   = "alice-secret"
	authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	modules    = "org.apache.kafka.common.security."
)

// site is a broker with every kind of listener and mechanism. Only alice may use its topic, so whoever gets through has
// been given the right principal too.
type site struct {
	broker    *harness.Broker
	addresses map[string]string // by security protocol
	authority *authority
	issuer    *issuer
	kdc       *kdc
}

// attempt is one way to log in. For a certificate, secret is its file; for OAUTHBEARER, the token.
type attempt struct {
	protocol, mechanism string
	user, secret        string
	want                outcome
}

type outcome int

const (
	admitted outcome = iota
	unauthenticated
	unauthorized
)

func (a attempt) String() string {
	return fmt.Sprint(a.protocol, " ", a.mechanism, " ", []string{"admitted", "unauthenticated", "unauthorized"}[a.want])
}

// Each mechanism admits alice and turns an impostor away, with and without TLS, for the Java client and for one other.
func TestMechanisms(t *testing.T) {
	t.Parallel()
	s := startSite(t)
	attempts := []attempt{
		{"SSL", "", "alice", s.authority.issue("alice"), admitted},
		{"SSL", "", "mallory", s.authority.issue("mallory"), unauthorized},
		{"SSL", "", "alice", newAuthority(t).issue("alice"), unauthenticated},
	}
	forged := newIssuer(t).token("alice")
	for _, protocol := range []string{"SASL_PLAINTEXT", "SASL_SSL"} {
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			attempts = append(attempts,
				attempt{protocol, mechanism, "alice", password, admitted},
				attempt{protocol, mechanism, "alice", "a guess", unauthenticated})
		}
		attempts = append(attempts,
			attempt{protocol, "OAUTHBEARER", "alice", s.issuer.token("alice"), admitted},
			attempt{protocol, "OAUTHBEARER", "alice", forged, unauthenticated},
			attempt{protocol, "GSSAPI", "alice", "", admitted},
			attempt{protocol, "GSSAPI", "mallory", "", unauthorized})
	}

	t.Run("java", func(t *testing.T) { s.tryJava(t, attempts) })
	for _, a := range attempts {
		if a.mechanism == "OAUTHBEARER" { // kcat cannot be handed a token.
			t.Run("franz-go "+a.String(), func(t *testing.T) { s.tryFranzGo(t, a) })
		} else {
			t.Run("kcat "+a.String(), func(t *testing.T) { s.tryKcat(t, a) })
		}
	}
}

func startSite(t *testing.T) *site {
	t.Helper()
	s := &site{addresses: map[string]string{}, authority: newAuthority(t), issuer: newIssuer(t), kdc: startKDC(t, "kafka/localhost", "alice", "mallory")}
	properties := harness.SingleNode(t, s.authority.brokerSettings(), s.issuer.brokerSettings(), harness.Properties{
		"authorizer.class.name":             authorizer,
		"super.users":                       "User:ANONYMOUS",
		"listener.name.ssl.ssl.client.auth": "required",
		"sasl.enabled.mechanisms":           "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER,GSSAPI",
		"sasl.kerberos.service.name":        "kafka",
	})
	s.addresses["SSL"] = properties.AddListener(t, "SSL", "SSL")
	for _, protocol := range []string{"SASL_PLAINTEXT", "SASL_SSL"} {
		s.addresses[protocol] = properties.AddListener(t, protocol, protocol)
		for key, value := range map[string]string{
			"plain.sasl.jaas.config":                         modules + `plain.PlainLoginModule required user_alice="` + password + `";`,
			"scram-sha-256.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			"scram-sha-512.sasl.jaas.config":                 modules + "scram.ScramLoginModule required;",
			"gssapi.sasl.jaas.config":                        s.kdc.jaas("kafka/localhost"),
			"oauthbearer.sasl.jaas.config":                   modules + "oauthbearer.OAuthBearerLoginModule required;",
			"oauthbearer.sasl.server.callback.handler.class": modules + "oauthbearer.OAuthBearerValidatorCallbackHandler",
		} {
			properties["listener.name."+strings.ToLower(protocol)+"."+key] = value
		}
	}
	s.broker = harness.StartMinnow(t, properties)
	s.broker.CreateTopic(t, topic, 1, nil)

	for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		tool(t, s.broker, "configs", "--alter", "--user", "alice", "--add-config", mechanism+"=[password="+password+"]")
	}
	tool(t, s.broker, "acls", "--add", "--allow-principal", "User:alice", "--operation", "Read", "--operation", "Write", "--topic", topic)
	s.broker.Restart() // Credentials and ACLs must outlive the process.
	requireText(t, tool(t, s.broker, "configs", "--describe", "--user", "alice"), "SCRAM-SHA-256=iterations=4096", "SCRAM-SHA-512=iterations=4096")
	requireText(t, tool(t, s.broker, "acls", "--list"), "name="+topic, "principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW")
	return s
}

func tool(t *testing.T, broker *harness.Broker, name string, arguments ...string) string {
	t.Helper()
	return harness.Output(t, harness.Tool(t, name, append([]string{"--bootstrap-server", broker.Address}, arguments...)...))
}

func requireText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in:\n%s", part, text)
		}
	}
}

func (s *site) tryJava(t *testing.T, attempts []attempt) {
	t.Helper()
	arguments := []string{topic}
	for _, a := range attempts {
		arguments = append(arguments, s.javaSettings(t, a).File(t))
	}
	command := harness.Java(t, []string{harness.CompileJava(t, "testdata/RoundTrip.java")}, "RoundTrip", arguments...)
	command.Args = slices.Insert(command.Args, 1, "-Djava.security.krb5.conf="+s.kdc.config)
	results := strings.Split(harness.Output(t, command), "\n")
	for i, a := range attempts {
		want := map[outcome]string{admitted: "ok", unauthenticated: "SaslAuthenticationException", unauthorized: "TopicAuthorizationException"}[a.want]
		if a.protocol == "SSL" && a.want == unauthenticated {
			want = "SslAuthenticationException"
		}
		if results[i] != want {
			t.Errorf("%v: %s, want %s", a, results[i], want)
		}
	}
}

func (s *site) javaSettings(t *testing.T, a attempt) harness.Properties {
	t.Helper()
	settings := harness.Properties{
		"bootstrap.servers":       s.addresses[a.protocol],
		"security.protocol":       a.protocol,
		"ssl.truststore.type":     "PEM",
		"ssl.truststore.location": s.authority.file,
	}
	if a.mechanism != "" {
		settings["sasl.mechanism"] = a.mechanism
	}
	if a.want == unauthorized {
		// Or else the refusal would be that of InitProducerId.
		settings["enable.idempotence"] = "false"
	}
	credentials := fmt.Sprintf(" required username=%q password=%q;", a.user, a.secret)
	switch a.mechanism {
	case "":
		settings["ssl.keystore.type"], settings["ssl.keystore.location"] = "PEM", a.secret
	case "PLAIN":
		settings["sasl.jaas.config"] = modules + "plain.PlainLoginModule" + credentials
	case "GSSAPI":
		settings["sasl.jaas.config"], settings["sasl.kerberos.service.name"] = s.kdc.jaas(a.user), "kafka"
	case "OAUTHBEARER":
		maps.Copy(settings, harness.Properties{
			"sasl.jaas.config":                    modules + "oauthbearer.OAuthBearerLoginModule required;",
			"sasl.login.callback.handler.class":   modules + "oauthbearer.OAuthBearerLoginCallbackHandler",
			"sasl.oauthbearer.token.endpoint.url": "file://" + writeFile(t, "token", a.secret),
		})
	default:
		settings["sasl.jaas.config"] = modules + "scram.ScramLoginModule" + credentials
	}
	return settings
}

func (s *site) tryKcat(t *testing.T, a attempt) {
	t.Helper()
	settings := harness.Properties{
		"bootstrap.servers":     s.addresses[a.protocol],
		"broker.address.family": "v4",
		"security.protocol":     a.protocol,
		"ssl.ca.location":       s.authority.file,
	}
	var environment []string
	switch a.mechanism {
	case "":
		settings["ssl.certificate.location"], settings["ssl.key.location"] = a.secret, a.secret
	case "GSSAPI":
		environment = s.kdc.login(a.user)
		settings["sasl.kerberos.min.time.before.relogin"] = "0" // It has its ticket.
	default:
		settings["sasl.mechanism"], settings["sasl.username"], settings["sasl.password"] = a.mechanism, a.user, a.secret
	}
	kcat := func(arguments ...string) harness.Result {
		command := harness.Kcat(t, append([]string{"-F", settings.File(t), "-m", "60", "-t", topic, "-p", "0"}, arguments...)...)
		command.Env, command.Stdin = environment, strings.NewReader(a.String())
		return harness.Run(t, command)
	}

	written := kcat("-P")
	if a.want == admitted {
		if read := kcat("-C", "-o", "-1", "-c", "1"); written.ExitCode != 0 || read.Stdout != a.String()+"\n" {
			t.Fatalf("writing: %+v\nreading: %+v", written, read)
		}
		return
	}
	want := map[outcome]string{unauthenticated: "SASL authentication error", unauthorized: "Topic authorization failed"}[a.want]
	if a.protocol == "SSL" && a.want == unauthenticated {
		want = "All broker connections are down"
	}
	if written.ExitCode == 0 || !strings.Contains(written.Stderr, want) {
		t.Fatalf("want a failure with %q: %+v", want, written)
	}
}

func (s *site) tryFranzGo(t *testing.T, a attempt) {
	t.Helper()
	endpoint := harness.Endpoint{Address: s.addresses[a.protocol], Options: []kgo.Opt{kgo.SASL(oauth.Auth{Token: a.secret}.AsMechanism())}}
	if a.protocol == "SASL_SSL" {
		endpoint.Options = append(endpoint.Options, kgo.DialTLSConfig(s.authority.clientConfig()))
	}
	client, ctx := endpoint.Client(t), harness.Context(t)
	if a.want == unauthenticated {
		if err := client.Ping(ctx); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Fatalf("got %v, want %v", err, kerr.SaslAuthenticationFailed)
		}
		return
	}
	harness.Must(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(a.String())}).FirstErr())
	if records := endpoint.ReadCommitted(t, topic); string(records[len(records)-1].Value) != a.String() {
		t.Fatalf("the last record is %q", records[len(records)-1].Value)
	}
}
