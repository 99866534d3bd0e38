package sasl

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

func TestPlainTakesOnlyTheRightPasswordForOneself(t *testing.T) {
	plain := NewPlain(Users{Passwords: map[string]string{"alice": "secret"}})
	for token, want := range map[string]bool{
		"\x00alice\x00secret": true, "alice\x00alice\x00secret": true,
		"root\x00alice\x00secret": false, "\x00alice\x00secre": false, "\x00bob\x00": false, "\x00alice\x00secret\x00": false, "": false,
	} {
		if step, err := plain("")(t.Context(), []byte(token)); (err == nil && step.User == "alice") != want {
			t.Errorf("%q: got %+v, %v", token, step, err)
		}
	}
}

func testScram() Mechanism {
	return NewScram(ScramSHA256, Users{
		Stored: func(_, _ string) (Credential, bool) { return Credential{}, false }, Passwords: map[string]string{"a,b": "secret"},
		SaltKey: func() string { return "cluster" },
	})
}

// scramWithNonce logs in with the nonce that answer makes of the server's.
func scramWithNonce(t *testing.T, answer func(nonce string) string) (Step, error) {
	t.Helper()
	const first = "n=a=2Cb,r=mine"
	conversation, client := testScram()(""), &scramLogin{newHash: sha256.New}
	challenge, err := conversation(t.Context(), []byte("n,,"+first))
	fields, _ := attributes(string(challenge.Challenge), "rsi")
	if err != nil || len(fields) != 3 {
		t.Fatalf("got %q, %v", challenge.Challenge, err)
	}
	salt, _ := base64.StdEncoding.DecodeString(fields[1])
	salted, _ := pbkdf2.Key(sha256.New, "secret", salt, defaultIterations, sha256.Size)
	final, proof := "c=biws,r="+answer(fields[0]), client.mac(salted, "Client Key")
	subtle.XORBytes(proof, proof, client.mac(client.hash(proof), first+","+string(challenge.Challenge)+","+final))
	return conversation(t.Context(), []byte(final+",p="+base64.StdEncoding.EncodeToString(proof)))
}

func TestScramTakesItsNonceOrOldLibrdkafkasDoubledOne(t *testing.T) {
	for prefix, want := range map[string]bool{"": true, "mine": true, "minemine": false, "other": false} {
		step, err := scramWithNonce(t, func(nonce string) string { return prefix + nonce })
		if (err == nil && step.User == "a,b") != want {
			t.Errorf("with %q before the nonce: %+v, %v", prefix, step, err)
		}
	}
	if _, err := scramWithNonce(t, func(string) string { return "mine" }); err == nil {
		t.Error("a login without the server's nonce succeeded")
	}
}

func TestUnknownScramUserGetsASaltThatDoesNotChange(t *testing.T) {
	saltOf := func(user string) string {
		step, err := testScram()("")(t.Context(), []byte("n,,n="+user+",r=x"))
		if err != nil {
			t.Fatal(err)
		}
		return strings.Split(string(step.Challenge), ",")[1]
	}
	if first := saltOf("nobody"); first != saltOf("nobody") || first == saltOf("somebody") {
		t.Fatal("the salt gives away that the user does not exist")
	}
}

type signer struct {
	id  string
	key ed25519.PrivateKey
}

func newSigner(id string, seed byte) signer {
	return signer{id, ed25519.NewKeyFromSeed(append(make([]byte, ed25519.SeedSize-1), seed))}
}

func (s signer) sign(t *testing.T, claims jwt.Claims) string {
	t.Helper()
	signing, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: jose.JSONWebKey{KeyID: s.id, Key: s.key}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signing).Claims(claims).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestSignedTokenNeedsTheRightKeyIssuerAudienceAndTime(t *testing.T) {
	var published atomic.Pointer[signer]
	published.Store(new(newSigner("first", 1)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		current := published.Load()
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{KeyID: current.id, Key: current.key.Public()}}})
	}))
	defer server.Close()
	keys, err := NewKeySet(t.Context(), server.URL, time.Hour, 0, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	bearer := NewOAuthBearer(TokenRules{Keys: keys, Issuer: "idp", Audiences: []string{"kafka"}, UserClaim: "sub"})
	accepts := func(token string) bool {
		conversation := bearer("")
		step, err := conversation(t.Context(), []byte("n,,\x01auth=Bearer "+token+"\x01cluster=x\x01\x01"))
		if step.User == "" {
			if _, final := conversation(t.Context(), []byte{1}); err != nil || final == nil || !strings.Contains(string(step.Challenge), "invalid_token") {
				t.Errorf("a refusal went %q, %v, %v", step.Challenge, err, final)
			}
		}
		return step.User == "alice" && step.Expiry.After(time.Now())
	}
	good := jwt.Claims{Subject: "alice", Issuer: "idp", Audience: jwt.Audience{"other", "kafka"}, Expiry: jwt.NewNumericDate(time.Now().Add(time.Hour))}
	if !accepts(published.Load().sign(t, good)) {
		t.Fatal("a good token was refused")
	}
	for fault, spoil := range map[string]func(*jwt.Claims){
		"issuer":    func(c *jwt.Claims) { c.Issuer = "another" },
		"audience":  func(c *jwt.Claims) { c.Audience = c.Audience[:1] },
		"expired":   func(c *jwt.Claims) { c.Expiry = jwt.NewNumericDate(time.Now().Add(-time.Hour)) },
		"immortal":  func(c *jwt.Claims) { c.Expiry = nil },
		"too early": func(c *jwt.Claims) { c.NotBefore = c.Expiry },
		"nobody's":  func(c *jwt.Claims) { c.Subject = "" },
	} {
		claims := good
		if spoil(&claims); accepts(published.Load().sign(t, claims)) {
			t.Errorf("a token was taken despite: %s", fault)
		}
	}
	unsigned := base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + strings.Split(published.Load().sign(t, good), ".")[1] + "."
	if accepts(newSigner("first", 2).sign(t, good)) || accepts(unsigned) {
		t.Error("a token was taken without the issuer's signature")
	}
	published.Store(new(newSigner("second", 3)))
	if !accepts(published.Load().sign(t, good)) || accepts(newSigner("first", 1).sign(t, good)) {
		t.Error("the change of keys was not followed")
	}
}

// FuzzTokens gives every mechanism two tokens. Nobody here knows a password or a
// key, so only the mechanism that takes unsigned tokens may ever name a user.
func FuzzTokens(f *testing.F) {
	realm := newRealm(f)
	ticket, _ := realm.request(f, "alice", true)
	f.Add([]byte("\x00alice\x00guess"), []byte{})
	f.Add([]byte("n,a=a=2Cb,n=a=2Cb,r=x,tokenauth=false"), []byte("c=biws,r=x,p="+base64.StdEncoding.EncodeToString(make([]byte, 32))))
	f.Add([]byte("n,,\x01auth=Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJhIiwiZXhwIjo0MDAwMDAwMDAwfQ.\x01\x01"), []byte{1})
	f.Add(ticket, []byte{})
	keys := &KeySet{minAge: time.Hour, reloading: make(chan struct{}, 1)}
	keys.current.Store(&keyList{attempted: time.Now()})
	guarded := []Mechanism{
		NewPlain(Users{Passwords: map[string]string{"alice": "not to be guessed, 4f1d"}}), testScram(), NewOAuthBearer(TokenRules{Keys: keys, UserClaim: "sub"}), realm.service,
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		_, _ = NewOAuthBearer(TokenRules{UserClaim: "sub", Scopes: []string{"s"}})("")(t.Context(), first)
		for i, mechanism := range guarded {
			conversation := mechanism("127.0.0.1")
			for _, token := range [][]byte{first, second, second} {
				if step, err := conversation(t.Context(), token); err != nil {
					break
				} else if step.User != "" {
					t.Fatalf("mechanism %d let in %q", i, step.User)
				}
			}
		}
	})
}

func TestScramKeepsNoHugeNonce(t *testing.T) {
	if _, err := testScram()("")(t.Context(), []byte("n,,n=a,r="+strings.Repeat("x", maxFirstMessageBytes))); err == nil {
		t.Fatal("the nonce was taken")
	}
}

func TestLoginThatEndsEarlyDoesNotSpoilTheReadingOfKeys(t *testing.T) {
	login, endLogin := context.WithCancel(t.Context())
	defer endLogin()
	var hasRotated atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		current := newSigner("revoked", 1)
		if hasRotated.Swap(true) {
			endLogin()
			current = newSigner("new", 2)
		}
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{KeyID: current.id, Key: current.key.Public()}}})
	}))
	defer server.Close()
	keys, err := NewKeySet(t.Context(), server.URL, 0, 0, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	if len(keys.find(login, "revoked")) > 0 {
		t.Fatal("a revoked key stays in use")
	}
}
