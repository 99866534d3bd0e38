package security

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// issuer is an OAuth provider that publishes its key on loopback.
type issuer struct {
	t       *testing.T
	key     *rsa.PrivateKey
	keysURL string
}

func newIssuer(t *testing.T) *issuer {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	harness.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"keys":[{"kty":"RSA","kid":"1","use":"sig","alg":"RS256","e":"AQAB","n":%q}]}`, encode(key.N.Bytes()))
	}))
	t.Cleanup(server.Close)
	return &issuer{t, key, server.URL}
}

// token returns a signed JWT. Those of any two issuers differ only in their signatures.
func (i *issuer) token(subject string) string {
	i.t.Helper()
	now := time.Now().Unix()
	claims := fmt.Appendf(nil, `{"iss":"test issuer","aud":"brokers","sub":%q,"iat":%d,"exp":%d}`, subject, now, now+3600)
	signed := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(claims)
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, i.key, crypto.SHA256, digest[:])
	harness.Must(i.t, err)
	return signed + "." + encode(signature)
}

func (i *issuer) brokerSettings() harness.Properties {
	return harness.Properties{
		"sasl.oauthbearer.jwks.endpoint.url": i.keysURL,
		"sasl.oauthbearer.expected.issuer":   "test issuer",
		"sasl.oauthbearer.expected.audience": "brokers",
	}
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }
