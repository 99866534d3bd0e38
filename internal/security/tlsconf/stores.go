package tlsconf

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
)

const (
	jksMagic  = "\xfe\xed\xfe\xed"
	pemMarker = "-----BEGIN "
)

// store is the content of a key store or a trust store.
type store struct {
	// key is nil if there is none, or it was not asked for.
	key          any
	certificates []*x509.Certificate
}

// parseStore reads a store in any of the three formats, and ignores the configured type.
// Java tolerates a wrong ssl.keystore.type, so working configurations often have one.
func parseStore(data []byte, storePassword, keyPassword string, wantsKey bool) (store, error) {
	switch {
	case bytes.HasPrefix(data, []byte(jksMagic)):
		return parseJKS(data, storePassword, cmp.Or(keyPassword, storePassword), wantsKey)
	case bytes.Contains(data, []byte(pemMarker)):
		return parsePEM(string(data), keyPassword, wantsKey)
	default:
		return parsePKCS12(data, storePassword, wantsKey)
	}
}

func parseJKS(data []byte, storePassword, keyPassword string, wantsKey bool) (parsed store, err error) {
	entries := keystore.New(keystore.WithOrderedAliases())
	// The password only protects the file's integrity, so Java reads a trust store without it.
	if err := entries.Load(bytes.NewReader(data), []byte(storePassword)); err != nil && (storePassword != "" || wantsKey || len(entries.Aliases()) == 0) {
		return parsed, errors.New("its password is wrong, or it is damaged")
	}
	var encoded []keystore.Certificate
	for _, alias := range entries.Aliases() {
		if trusted, err := entries.GetTrustedCertificateEntry(alias); err == nil && !wantsKey {
			encoded = append(encoded, trusted.Certificate)
		}
		if !entries.IsPrivateKeyEntry(alias) || parsed.key != nil {
			continue
		}
		chain, _ := entries.GetPrivateKeyEntryCertificateChain(alias) // It fails only for another kind of entry.
		if !wantsKey {
			// As in Java, a key entry in a trust store trusts its own certificate, but not its issuers.
			encoded = append(encoded, chain[:min(len(chain), 1)]...)
			continue
		}
		encoded = append(encoded, chain...)
		entry, err := entries.GetPrivateKeyEntry(alias, []byte(keyPassword))
		if err != nil {
			return parsed, errors.New("ssl.key.password does not open its key")
		}
		if parsed.key, err = x509.ParsePKCS8PrivateKey(entry.PrivateKey); err != nil {
			return parsed, err
		}
	}
	for _, certificate := range encoded {
		if err := parsed.add(certificate.Content); err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

// parsePEM also accepts text whose line breaks were lost in a properties file.
func parsePEM(text, keyPassword string, wantsKey bool) (parsed store, err error) {
	for _, match := range regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END`).FindAllStringSubmatch(text, -1) {
		kind, body := match[1], strings.Join(strings.Fields(match[2]), "\n")
		block, _ := pem.Decode(fmt.Appendf(nil, "-----BEGIN %s-----\n%s\n-----END %[1]s-----\n", kind, body))
		switch isKey := strings.HasSuffix(kind, "PRIVATE KEY"); {
		case isKey && !wantsKey:
		case block == nil || len(block.Headers) > 0:
			return parsed, fmt.Errorf("its %s is not plain base64: an encrypted key must be PKCS#8", kind)
		case isKey:
			parsed.key, err = parseKey(block, keyPassword)
		case kind == "CERTIFICATE":
			err = parsed.add(block.Bytes)
		}
		if err != nil {
			return parsed, err
		}
	}
	return parsed, nil
}

func parseKey(block *pem.Block, password string) (any, error) {
	switch block.Type {
	case "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	case "ENCRYPTED PRIVATE KEY":
		if password == "" {
			return nil, errors.New("its key is encrypted: set ssl.key.password")
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil {
			return nil, fmt.Errorf("ssl.key.password does not open its key, which must use PBES2: %w", err)
		}
		return key, nil
	default:
		return x509.ParsePKCS8PrivateKey(block.Bytes)
	}
}

func (s *store) add(der []byte) error {
	certificate, err := x509.ParseCertificate(der)
	if err == nil {
		s.certificates = append(s.certificates, certificate)
	}
	return err
}

// identity returns the key with its own certificate first, and the others after it.
func (s *store) identity() (tls.Certificate, error) {
	signer, hasKey := s.key.(crypto.Signer)
	if !hasKey {
		return tls.Certificate{}, errors.New("it has no private key")
	}
	public, _ := signer.Public().(interface{ Equal(crypto.PublicKey) bool })
	leaf := slices.IndexFunc(s.certificates, func(c *x509.Certificate) bool { return public != nil && public.Equal(c.PublicKey) })
	if leaf < 0 {
		return tls.Certificate{}, errors.New("it has no certificate for its key")
	}
	identity := tls.Certificate{PrivateKey: signer, Leaf: s.certificates[leaf], Certificate: [][]byte{s.certificates[leaf].Raw}}
	for i, certificate := range s.certificates {
		if i != leaf {
			identity.Certificate = append(identity.Certificate, certificate.Raw)
		}
	}
	return identity, nil
}

func (s *store) pool() (*x509.CertPool, error) {
	if len(s.certificates) == 0 {
		return nil, errors.New("it has no certificate")
	}
	pool := x509.NewCertPool()
	for _, certificate := range s.certificates {
		pool.AddCert(certificate)
	}
	return pool, nil
}
