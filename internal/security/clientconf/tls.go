package clientconf

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
	"github.com/minnow/minnow/internal/security/tlsconf"
)

// storeProperties are the TLS properties that have the same names for clients and brokers.
func storeProperties() []string {
	return []string{
		string(config.SSLKeystoreLocation), string(config.SSLKeystorePassword), string(config.SSLKeystoreType),
		string(config.SSLKeystoreKey), string(config.SSLKeystoreCertificateChain), string(config.SSLKeyPassword),
		string(config.SSLTruststoreLocation), string(config.SSLTruststorePassword), string(config.SSLTruststoreType),
		string(config.SSLTruststoreCertificates), string(config.SSLEnabledProtocols), string(config.SSLProtocol),
		string(config.SSLCipherSuites), string(config.SSLEndpointIdentificationAlgorithm),
	}
}

func tlsConfig(properties map[string]string, logger *slog.Logger) (*tls.Config, error) {
	values := make(map[string]string)
	for _, name := range storeProperties() {
		if value, given := properties[name]; given {
			values[name] = value
		}
	}
	if identification := string(config.SSLEndpointIdentificationAlgorithm); values[identification] == "none" {
		values[identification] = "" // librdkafka's word for Java's empty value
	}
	if path := properties[AuthorityFile]; path != "" {
		values[string(config.SSLTruststoreLocation)] = path
		delete(values, string(config.SSLTruststoreCertificates))
	}
	if path := cmp.Or(properties[CertificateFile], properties[KeyFile]); path != "" {
		// Either file may hold both the key and the certificate.
		delete(values, string(config.SSLKeystoreKey))
		delete(values, string(config.SSLKeystoreCertificateChain))
		values[string(config.SSLKeystoreLocation)] = path
		if keyPath := cmp.Or(properties[KeyFile], path); keyPath != path {
			delete(values, string(config.SSLKeystoreLocation))
			for key, path := range map[config.String]string{config.SSLKeystoreKey: keyPath, config.SSLKeystoreCertificateChain: path} {
				data, err := textfile.Read(path, maxFileBytes)
				if err != nil {
					return nil, fmt.Errorf("cannot read %q: %w", path, err)
				}
				values[string(key)] = string(data)
			}
		}
	}
	settings, err := config.Resolve(config.Layer{Values: values})
	if err != nil {
		return nil, err
	}
	source, err := tlsconf.New(settings, false, logger)
	if err != nil {
		return nil, err
	}
	return source.ClientConfig(), nil
}
