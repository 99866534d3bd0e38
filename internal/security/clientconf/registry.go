package clientconf

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"log/slog"
	"slices"
	"strings"
)

// Registry is how a client reaches a schema registry.
type Registry struct {
	// URL may be empty, or a comma-separated list.
	URL string
	// Authorization is the HTTP header of that name, or empty.
	Authorization string
	// TLS is nil to trust the system's authorities.
	TLS *tls.Config
}

// ReadRegistry reads a properties file of Confluent's serializers: schema.registry.url,
// basic.auth.user.info, bearer.auth.token and the properties under schema.registry.ssl. It ignores all
// others, since the same file often configures a Kafka client.
func ReadRegistry(path string, logger *slog.Logger) (registry Registry, err error) {
	const prefix = "schema.registry."
	properties, err := ReadProperties(path)
	if err != nil {
		return Registry{}, err
	}
	get := func(name string) string { return strings.TrimSpace(cmp.Or(properties[prefix+name], properties[name])) }
	registry.URL = strings.TrimSpace(properties[prefix+"url"])
	for _, name := range []string{"basic.auth.credentials.source", "bearer.auth.credentials.source"} {
		if source := get(name); !slices.Contains([]string{"", "URL", "USER_INFO", "STATIC_TOKEN"}, source) {
			return Registry{}, fmt.Errorf("%s is %.40q in %q: Minnow takes only basic.auth.user.info, bearer.auth.token or a login in the URL", name, source, path)
		}
	}
	if login := get("basic.auth.user.info"); login != "" {
		registry.Authorization = "Basic " + base64.StdEncoding.EncodeToString([]byte(login))
	} else if token := get("bearer.auth.token"); token != "" {
		registry.Authorization = "Bearer " + token
	}
	forTLS := make(map[string]string)
	for name, value := range properties {
		if strings.HasPrefix(name, prefix+"ssl.") {
			forTLS[strings.TrimPrefix(name, prefix)] = value
		}
	}
	security, err := Parse(forTLS, logger)
	registry.TLS = security.TLS
	return registry, err
}
