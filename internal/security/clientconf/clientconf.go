// Package clientconf turns a Kafka client's properties into the TLS and SASL options of a
// franz-go client. It accepts the property names of both the Java client and librdkafka. An
// unsupported security property is an error, and no error quotes a secret.
//
// A Security is safe for concurrent use.
package clientconf

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/minnow/minnow/internal/config"
)

// The properties that have no constant in package config.
const (
	BootstrapServers = "bootstrap.servers"
	ClientID         = "client.id"
	Protocol         = "security.protocol"
	Mechanism        = "sasl.mechanism"
	JAASConfig       = "sasl.jaas.config"
	Username         = "sasl.username"
	Password         = "sasl.password"
	TokenEndpoint    = "sasl.oauthbearer.token.endpoint.url"
	AuthorityFile    = "ssl.ca.location"
	CertificateFile  = "ssl.certificate.location"
	KeyFile          = "ssl.key.location"

	// mechanisms is librdkafka's older name for Mechanism.
	mechanisms = "sasl.mechanisms"
)

// Security is how a client protects its connections.
type Security struct {
	// TLS is nil for plaintext. It has no ServerName.
	TLS *tls.Config
	// SASL is empty for no login. The first that the broker offers is used.
	SASL []sasl.Mechanism
}

// Options returns the options that give a client this security.
func (s Security) Options() (options []kgo.Opt) {
	if s.TLS != nil {
		options = append(options, kgo.DialTLSConfig(s.TLS))
	}
	if len(s.SASL) > 0 {
		options = append(options, kgo.SASL(s.SASL...))
	}
	return options
}

// IsSecurityProperty reports whether a property is one that Parse reads.
func IsSecurityProperty(name string) bool {
	own := []string{Protocol, Mechanism, mechanisms, JAASConfig, Username, Password, AuthorityFile, CertificateFile, KeyFile}
	return slices.Contains(slices.Concat(own, storeProperties(), oauthProperties()), name)
}

// Parse reads security.protocol and the properties under ssl and sasl, and the files
// that they name. It ignores all others, since one file often serves many clients.
// Without security.protocol, it uses TLS and SASL if any of their properties is set.
func Parse(properties map[string]string, logger *slog.Logger) (security Security, err error) {
	given := make(map[string]string)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if family, _, _ := strings.Cut(name, "."); slices.Contains([]string{"ssl", "sasl", "security"}, family) && !IsSecurityProperty(name) && !isHarmless(name, properties[name]) {
			return Security{}, fmt.Errorf("the client property %.80q is not one that Minnow can honour", name)
		}
		given[name] = strings.TrimSpace(properties[name])
	}
	given[Password] = properties[Password]
	hasTLS, hasSASL, err := layers(properties)
	if err != nil {
		return Security{}, err
	}
	if hasTLS {
		if security.TLS, err = tlsConfig(given, logger); err != nil {
			return Security{}, err
		}
	}
	if hasSASL {
		security.SASL, err = logins(strings.ToUpper(cmp.Or(given[Mechanism], given[mechanisms])), given, hasTLS)
	}
	return security, err
}

// layers reports whether the properties ask for TLS, and for SASL.
func layers(properties map[string]string) (hasTLS, hasSASL bool, err error) {
	switch protocol := config.Protocol(strings.ToUpper(strings.TrimSpace(properties[Protocol]))); protocol {
	case config.Plaintext, config.SSL, config.SASLPlaintext, config.SASLSSL:
		return protocol.UsesTLS(), protocol.UsesSASL(), nil
	case "":
		for name := range properties {
			hasTLS, hasSASL = hasTLS || strings.HasPrefix(name, "ssl."), hasSASL || strings.HasPrefix(name, "sasl.")
		}
		return hasTLS, hasSASL, nil
	}
	return false, false, fmt.Errorf("%s is %.40q, but must be PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", Protocol, properties[Protocol])
}

// Require adds TLS or SASL to the security.protocol in properties.
func Require(properties map[string]string, needsTLS, needsSASL bool) error {
	hasTLS, hasSASL, err := layers(properties)
	protocol := config.Plaintext
	hasTLS, hasSASL = hasTLS || needsTLS, hasSASL || needsSASL
	switch {
	case hasTLS && hasSASL:
		protocol = config.SASLSSL
	case hasTLS:
		protocol = config.SSL
	case hasSASL:
		protocol = config.SASLPlaintext
	}
	properties[Protocol] = string(protocol)
	return err
}

// isHarmless reports whether a property only names a Java class whose behaviour this
// package has built in.
func isHarmless(name, value string) bool {
	return name == "sasl.login.callback.handler.class" && strings.HasSuffix(strings.TrimSpace(value), ".OAuthBearerLoginCallbackHandler")
}
