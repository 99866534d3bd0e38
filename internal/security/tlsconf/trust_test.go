package tlsconf

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/minnow/minnow/internal/security/localca"
)

// The stores in testdata were made with Java and OpenSSL. Each has the key of
// "broker", which "ca" has signed. The expected names are those that Java 17 trusts.
func TestAStoreWithAKeyTrustsWhatJavaDoes(t *testing.T) {
	for name, want := range map[string]string{
		"chain.p12":            "broker",
		"chain.jks":            "broker",
		"chain-and-bundle.p12": "broker",
		"chain-and-ca.p12":     "broker ca",
		"chain-and-ca.jks":     "broker ca",
		"chain-and-other.p12":  "broker other",
		"chain-and-other.jks":  "broker other",
		"leaf-and-ca.p12":      "broker ca",
	} {
		var names []string
		for _, certificate := range must(parseStore(must(os.ReadFile(filepath.Join("testdata", name))), "store-secret", "", false)).certificates {
			names = append(names, certificate.Subject.CommonName)
		}
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("%s trusts %q, want %s", name, names, want)
		}
	}
}

func TestAKeyStoreAsTrustStoreTrustsItsOwnCertificateInBothDirections(t *testing.T) {
	directory := t.TempDir()
	must(localca.Write(directory, localca.Request{Clients: []string{"alice"}, Lifetime: time.Hour}))
	path := func(name string) string { return filepath.Join(directory, name) }
	ca := must(tls.LoadX509KeyPair(path("ca.pem"), path("ca.key")))
	for _, owner := range []string{"broker", "alice"} {
		own := must(tls.LoadX509KeyPair(path(owner+".pem"), path(owner+".pem")))
		entries, jks := keystore.New(), new(bytes.Buffer)
		entry := keystore.PrivateKeyEntry{
			PrivateKey:       must(x509.MarshalPKCS8PrivateKey(own.PrivateKey)),
			CertificateChain: []keystore.Certificate{{Type: "X.509", Content: own.Leaf.Raw}, {Type: "X.509", Content: ca.Leaf.Raw}},
		}
		if entries.SetPrivateKeyEntry(owner, entry, []byte("store-secret")) != nil || entries.Store(jks, []byte("store-secret")) != nil {
			t.Fatal("cannot make a JKS store")
		}
		for extension, data := range map[string][]byte{
			".jks": jks.Bytes(),
			".p12": must(pkcs12.Modern.Encode(own.PrivateKey, own.Leaf, []*x509.Certificate{ca.Leaf}, "store-secret")),
			".crt": append(must(os.ReadFile(path(owner+".pem"))), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw})...),
		} {
			if err := os.WriteFile(path(owner+extension), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	source := func(keys, trust string, more ...string) *Source {
		return must(newSource(directory, append(more,
			"keystore.location", keys, "keystore.password", "store-secret", "truststore.location", trust, "truststore.password", "store-secret")...))
	}
	aliceChain := []*x509.Certificate{must(tls.LoadX509KeyPair(path("alice.pem"), path("alice.pem"))).Leaf, ca.Leaf}

	// Kafka trusts every certificate in a PEM file.
	for extension, trustsIssuer := range map[string]bool{".p12": false, ".jks": false, ".crt": true} {
		broker := source("broker"+extension, "broker"+extension)
		if _, err := shake(t, broker, broker, "localhost"); err != nil {
			t.Errorf("%s: a node with the same store: %v", extension, err)
		}
		if _, err := shake(t, source("alice.pem", "ca.pem"), broker, "localhost"); (err == nil) != trustsIssuer {
			t.Errorf("%s: another client of the authority: %v", extension, err)
		}
		if err := broker.Verify(aliceChain); (err == nil) != trustsIssuer {
			t.Errorf("%s: another client of the authority, over HTTP: %v", extension, err)
		}
		for _, identification := range []string{"https", ""} {
			alice := source("alice"+extension, "alice"+extension, "endpoint.identification.algorithm", identification)
			if _, err := shake(t, alice, source("broker.pem", "ca.pem"), "localhost"); (err == nil) != trustsIssuer {
				t.Errorf("%s: another server of the authority: %v", extension, err)
			}
		}
	}
}
