package tlsconf

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// trustedEntryAttribute is how Java marks a certificate that was imported as a trusted entry.
const trustedEntryAttribute = "2.16.840.1.113894.746875.1.1"

func parsePKCS12(data []byte, password string, wantsKey bool) (store, error) {
	if trusted, err := pkcs12.DecodeTrustStore(data, password); err == nil {
		return store{certificates: trusted}, nil
	}
	key, first, others, err := pkcs12.DecodeChain(data, password)
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return store{}, errors.New("its password is wrong")
	} else if err != nil {
		return store{}, fmt.Errorf("it is not PEM, JKS or a PKCS12 store that can be read: %w", err)
	}
	parsed := store{key: key, certificates: append([]*x509.Certificate{first}, others...)}
	if wantsKey {
		return parsed, nil
	}

	// As in Java, a trust store that contains a key trusts that key's own certificate and the
	// trusted entries. It does not trust the issuers in the key's chain.
	identity, err := parsed.identity()
	if err != nil {
		return store{}, err
	}
	trusted := []*x509.Certificate{identity.Leaf}
	if hasTrustedEntry(data, password) {
		trusted = append(trusted, trustedEntries(parsed.certificates, slices.Index(parsed.certificates, identity.Leaf))...)
	}
	return store{certificates: trusted}, nil
}

// hasTrustedEntry reports whether any certificate in a store with a key has
// trustedEntryAttribute. The library reveals the attribute only by failing to convert it.
func hasTrustedEntry(data []byte, password string) bool {
	_, err := pkcs12.ToPEM(data, password) //nolint:staticcheck // Its deprecated output is not used.
	return err != nil && strings.Contains(err.Error(), trustedEntryAttribute)
}

// trustedEntries picks the trusted entries out of the certificates of a store that has at
// least one. Java writes a key's chain in order from the leaf, and writes an issuer a
// second time if it is also a trusted entry. Any certificate that could belong to the chain
// is left out, so a wrong guess trusts too little, never too much.
func trustedEntries(certificates []*x509.Certificate, leaf int) []*x509.Certificate {
	end := leaf + 1
	for end < len(certificates) && isIssuer(certificates[end], certificates[end-1]) {
		end++
	}
	if leaf == 0 && end == len(certificates) {
		return certificates[end-1:] // One of them is a trusted entry, and those follow the chain.
	}
	return slices.Concat(certificates[:leaf], certificates[end:])
}

// isIssuer reports whether issuer can follow issued in a chain.
func isIssuer(issuer, issued *x509.Certificate) bool {
	return !issuer.Equal(issued) && bytes.Equal(issued.RawIssuer, issuer.RawSubject)
}
