package tlsconf

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/localca"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeStores returns a directory with a broker's key and its authority in every format.
func writeStores(t *testing.T) string {
	t.Helper()
	directory := t.TempDir()
	must(localca.Write(directory, localca.Request{Lifetime: time.Hour}))
	path := func(name string) string { return filepath.Join(directory, name) }
	broker, ca := must(tls.LoadX509KeyPair(path("broker.pem"), path("broker.pem"))), must(tls.LoadX509KeyPair(path("ca.pem"), path("ca.key")))

	jks := func(add func(keystore.KeyStore) error) []byte {
		entries, encoded := keystore.New(), new(bytes.Buffer)
		if add(entries) != nil || entries.Store(encoded, []byte("store-secret")) != nil {
			t.Fatal("cannot make a JKS store")
		}
		return encoded.Bytes()
	}
	encryptedKey := &pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(broker.PrivateKey, []byte("key-secret"), nil))}
	for name, data := range map[string][]byte{
		"broker.p12": must(pkcs12.Modern.Encode(broker.PrivateKey, broker.Leaf, []*x509.Certificate{ca.Leaf}, "store-secret")),
		"ca.p12":     must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Leaf}, "store-secret")),
		"broker.jks": jks(func(entries keystore.KeyStore) error {
			return entries.SetPrivateKeyEntry("broker", keystore.PrivateKeyEntry{
				PrivateKey: must(x509.MarshalPKCS8PrivateKey(broker.PrivateKey)), CertificateChain: []keystore.Certificate{{Type: "X.509", Content: broker.Leaf.Raw}},
			}, []byte("key-secret"))
		}),
		"ca.jks": jks(func(entries keystore.KeyStore) error {
			return entries.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: keystore.Certificate{Type: "X.509", Content: ca.Leaf.Raw}})
		}),
		"encrypted.pem": append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: broker.Leaf.Raw}), pem.EncodeToMemory(encryptedKey)...),
	} {
		if err := os.WriteFile(path(name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return directory
}

// newSource takes settings without their "ssl.", and locations within directory.
func newSource(directory string, pairs ...string) (*Source, error) {
	values := map[string]string{"ssl.client.auth": "required"}
	for i := 0; i < len(pairs); i += 2 {
		if values["ssl."+pairs[i]] = pairs[i+1]; strings.HasSuffix(pairs[i], "location") {
			values["ssl."+pairs[i]] = filepath.Join(directory, pairs[i+1])
		}
	}
	return New(must(config.Resolve(config.Layer{Values: values})), true, slog.New(slog.DiscardHandler))
}

// shake has a client connect to a server as host, and returns the server's side.
func shake(t *testing.T, client, server *Source, host string) (*tls.Conn, error) {
	t.Helper()
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	near, far := must(new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())), must(listener.Accept())
	defer near.Close()
	defer far.Close()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = client.Connect(t.Context(), near, host)
	}()
	conn, err := server.Accept(t.Context(), far)
	<-done
	return conn, err
}

func TestStoresOfEveryFormatServeMutualTLS(t *testing.T) {
	directory := writeStores(t)
	oneLine := func(name string) string {
		return strings.ReplaceAll(string(must(os.ReadFile(filepath.Join(directory, name)))), "\n", " ")
	}
	for name, settings := range map[string][]string{
		"PEM":           {"keystore.location", "broker.pem", "truststore.location", "ca.pem"},
		"encrypted PEM": {"keystore.location", "encrypted.pem", "key.password", "key-secret", "truststore.location", "ca.pem"},
		"inline PEM":    {"keystore.key", oneLine("broker.pem"), "truststore.certificates", oneLine("ca.pem")},
		"PKCS12":        {"keystore.location", "broker.p12", "keystore.password", "store-secret", "truststore.location", "ca.p12", "truststore.password", "store-secret"},
		"JKS":           {"keystore.location", "broker.jks", "keystore.password", "store-secret", "key.password", "key-secret", "truststore.location", "ca.jks"},
	} {
		t.Run(name, func(t *testing.T) {
			source := must(newSource(directory, settings...))
			if user := must(source.User(must(shake(t, source, source, "localhost")))); user != "CN=broker" {
				t.Fatalf("the client is %q", user)
			}
		})
	}
}

func TestWrongPasswordIsNamedAsSuch(t *testing.T) {
	directory := writeStores(t)
	for cause, settings := range map[string][]string{
		"password is wrong, or": {"keystore.location", "broker.jks", "keystore.password", "guess"},
		"does not open its key": {"keystore.location", "broker.jks", "keystore.password", "store-secret"},
		"its password is wrong": {"keystore.location", "broker.p12", "keystore.password", "guess"},
		"set ssl.key.password":  {"keystore.location", "encrypted.pem"},
		"ca.jks":                {"truststore.location", "ca.jks", "truststore.password", "guess"},
	} {
		if _, err := newSource(directory, settings...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want %q, got %v", cause, err)
		}
	}
}

func TestPeerIsCheckedByNameUnlessThatIsTurnedOffButAlwaysByAuthority(t *testing.T) {
	ours, theirs := writeStores(t), writeStores(t)
	stores := []string{"keystore.location", "broker.pem", "truststore.location", "ca.pem"}
	strict, lax := must(newSource(ours, stores...)), must(newSource(ours, append(stores, "endpoint.identification.algorithm", "")...))
	stranger := must(newSource(theirs, append(stores, "client.auth", "none")...))
	if _, err := shake(t, strict, strict, "elsewhere"); err == nil {
		t.Error("a certificate for another host was taken")
	}
	if _, err := shake(t, lax, strict, "elsewhere"); err != nil {
		t.Error(err)
	}
	if _, err := shake(t, lax, stranger, "localhost"); err == nil {
		t.Error("a certificate from another authority was taken")
	}
}

func TestCipherSuitesDecideTheVersion(t *testing.T) {
	directory := writeStores(t)
	stores := []string{"keystore.location", "broker.pem", "truststore.location", "ca.pem"}
	server := must(newSource(directory, append(stores, "cipher.suites", "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384")...))
	state := must(shake(t, must(newSource(directory, stores...)), server, "localhost")).ConnectionState()
	if state.CipherSuite != tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 {
		t.Fatal("agreed on", tls.CipherSuiteName(state.CipherSuite))
	}
}
