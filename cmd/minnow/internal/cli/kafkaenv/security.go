package kafkaenv

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/textfile"
)

// maxCredentialsBytes is far above any password.
const maxCredentialsBytes = 64 << 10

// stores converts the variables that name key stores and password files in the secrets directory.
func (t *translator) stores() error {
	for _, store := range [][2]string{
		{"KAFKA_SSL_KEYSTORE_FILENAME", string(config.SSLKeystoreLocation)},
		{"KAFKA_SSL_TRUSTSTORE_FILENAME", string(config.SSLTruststoreLocation)},
	} {
		if file := t.take(store[0]); file != "" {
			t.set(store[0], store[1], filepath.Join(t.SecretsDir, file))
		}
	}
	for _, credentials := range [][2]string{
		{"KAFKA_SSL_KEY_CREDENTIALS", "ssl.key.password"},
		{"KAFKA_SSL_KEYSTORE_CREDENTIALS", "ssl.keystore.password"},
		{"KAFKA_SSL_TRUSTSTORE_CREDENTIALS", "ssl.truststore.password"},
	} {
		variable := credentials[0]
		if file := t.take(variable); file != "" {
			// The error must not show the path, because people put the password itself in the variable.
			password, err := textfile.Read(filepath.Join(t.SecretsDir, file), maxCredentialsBytes)
			if err != nil {
				return fmt.Errorf("%s must name a file in %s that holds a password: %w", variable, t.SecretsDir, err)
			}
			t.set(variable, credentials[1], strings.TrimRight(string(password), "\r\n"))
		}
	}
	return nil
}

// clientCertificates converts Bitnami's variable, since ignoring it would let in clients without a certificate.
func (t *translator) clientCertificates() {
	const variable = "KAFKA_TLS_CLIENT_AUTH"
	if mode := t.take(variable); mode != "" {
		t.set(variable, string(config.SSLClientAuth), mode)
	}
}

// javaOptions takes the path of the JAAS file from KAFKA_OPTS. If that has other options
// too, it is left for a warning.
func (t *translator) javaOptions() {
	const variable = "KAFKA_OPTS"
	hasOthers := false
	for option := range strings.FieldsSeq(t.variables[variable]) {
		if path, ok := strings.CutPrefix(strings.Trim(option, `"'`), "-Djava.security.auth.login.config="); ok {
			// Java allows a second = (meaning "only this file"), and a file: URL.
			t.set(variable, string(config.JAASFile), strings.TrimPrefix(strings.Trim(path, `="'`), "file:"))
		} else {
			hasOthers = true
		}
	}
	if !hasOthers {
		t.take(variable)
	}
}
