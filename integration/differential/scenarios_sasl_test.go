package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The user that the SASL listener of the suite's brokers knows.
const (
	plainUsers = `org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="secret";`
	plainLogin = "\x00alice\x00secret"
)

func saslScenarios() []scenario {
	versions := across(kmsg.SASLAuthenticate)
	return []scenario{
		{name: "sasl on a plaintext listener", play: saslUnwanted, across: across(kmsg.SASLAuthenticate, kmsg.SASLHandshake)},
		{name: "sasl login", play: saslLogin, across: versions},
		{name: "sasl out of order", play: saslOutOfOrder, across: versions},
		{name: "sasl refused", play: saslRefused, across: versions},
	}
}

func handshake(mechanism string) *kmsg.SASLHandshakeRequest {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

func authenticate(token string) *kmsg.SASLAuthenticateRequest {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)}
}

// onSASL sends requests on a new connection to the SASL listener.
func (s *session) onSASL(requests ...kmsg.Request) {
	listeners := s.ask(describeConfigs(brokerResource, "1", "listeners")).(*kmsg.DescribeConfigsResponse).Resources[0].Configs[0].Value
	client := s.client("sasl")
	_, client.connection.address, _ = strings.Cut(*listeners, "SASL://")
	for _, request := range requests {
		client.send(request)
	}
}

// nothing is a request whose reply shows only whether the connection is served.
func nothing() kmsg.Request { return describeGroups() }

func saslUnwanted(s *session) {
	s.send(handshake("PLAIN"))
	s.send(authenticate(plainLogin))
	s.send(nothing())
}

func saslLogin(s *session) {
	s.onSASL(apiVersions(), handshake("PLAIN"), authenticate(plainLogin), metadata(s.topic("a", 1)), findCoordinator(groupKey, s.name("g")))
	s.onSASL(handshake("PLAIN"), authenticate("alice"+plainLogin), handshake("PLAIN"), authenticate(plainLogin), nothing())
}

func saslOutOfOrder(s *session) {
	s.onSASL(nothing())
	s.onSASL(authenticate(plainLogin))
	s.onSASL(handshake("PLAIN"), nothing())
	s.onSASL(handshake("PLAIN"), handshake("PLAIN"))
	s.onSASL(handshake("PLAIN"), apiVersions())
}

func saslRefused(s *session) {
	for _, mechanism := range []string{"GSSAPI", "plain", ""} {
		s.onSASL(handshake(mechanism), authenticate(plainLogin))
	}
	for _, token := range []string{"\x00alice\x00wrong", "\x00bob\x00secret", "bob" + plainLogin, "\x00\x00secret", "\x00alice\x00", "alice", ""} {
		s.onSASL(handshake("PLAIN"), authenticate(token), nothing())
	}
	s.onSASL(handshake("SCRAM-SHA-256"), authenticate("nonsense"), nothing())
}
