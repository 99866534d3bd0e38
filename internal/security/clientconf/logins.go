package clientconf

import (
	"cmp"
	"fmt"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/minnow/minnow/internal/security/jaas"
)

// logins returns the mechanisms to try.
func logins(mechanism string, properties map[string]string, hasTLS bool) ([]sasl.Mechanism, error) {
	var module jaas.Module
	if text := properties[JAASConfig]; text != "" {
		modules, err := jaas.ParseModules(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", JAASConfig, err)
		}
		if len(modules) != 1 {
			return nil, fmt.Errorf("%s has %d login modules, but a client takes one", JAASConfig, len(modules))
		}
		module = modules[0]
	}
	if mechanism == "" && properties[TokenEndpoint] != "" {
		mechanism = "OAUTHBEARER"
	}
	implied := map[string]string{"PlainLoginModule": "PLAIN", "OAuthBearerLoginModule": "OAUTHBEARER", "Krb5LoginModule": "GSSAPI"}
	user, password := cmp.Or(properties[Username], module.Options["username"]), cmp.Or(properties[Password], module.Options["password"])
	asPlain := plain.Auth{User: user, Pass: password}.AsMechanism()
	asScram := scram.Auth{User: user, Pass: password, IsToken: module.Options["tokenauth"] == "true"}

	var chosen []sasl.Mechanism
	mechanism = cmp.Or(mechanism, implied[module.Class])
	switch mechanism {
	case "OAUTHBEARER":
		bearer, err := oauthBearer(properties, module.Options)
		return []sasl.Mechanism{bearer}, err
	case "PLAIN":
		chosen = append(chosen, asPlain)
	case "SCRAM-SHA-256":
		chosen = append(chosen, asScram.AsSha256Mechanism())
	case "SCRAM-SHA-512":
		chosen = append(chosen, asScram.AsSha512Mechanism())
	case "":
		// PLAIN sends the password itself, so by default it is tried only over TLS.
		chosen = append(chosen, asScram.AsSha256Mechanism(), asScram.AsSha512Mechanism())
		if hasTLS {
			chosen = append(chosen, asPlain)
		}
	default:
		return nil, fmt.Errorf("the SASL mechanism is %.40q, but Minnow as a client has PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER", mechanism)
	}
	if user == "" || password == "" {
		return nil, fmt.Errorf("the login needs a user and a password: set %s and %s, or %s", Username, Password, JAASConfig)
	}
	return chosen, nil
}
