package clientconf

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func parse(t *testing.T, text string) (Security, error) {
	t.Helper()
	properties, err := ReadProperties(writeFile(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return Parse(properties, slog.New(slog.DiscardHandler))
}

func TestPropertiesChooseTLSAndMechanisms(t *testing.T) {
	const login = "sasl.username=a\nsasl.password=b\n"
	for text, want := range map[string]string{
		"acks=all":                                "false",
		"security.protocol=ssl":                   "true",
		"security.protocol=PLAINTEXT\n" + login:   "false",
		login:                                     "false SCRAM-SHA-256 SCRAM-SHA-512",
		login + "security.protocol=SASL_SSL":      "true SCRAM-SHA-256 SCRAM-SHA-512 PLAIN",
		login + "sasl.mechanisms=scram-sha-512  ": "false SCRAM-SHA-512",
		`sasl.jaas.config=x.PlainLoginModule required username="a" password="b";`: "false PLAIN",
	} {
		security, err := parse(t, text)
		got := fmt.Sprint(security.TLS != nil)
		for _, mechanism := range security.SASL {
			got += " " + mechanism.Name()
		}
		if err != nil || got != want {
			t.Errorf("%q: got %s, %v", text, got, err)
		}
	}
}

func TestWhatCannotBeHonouredIsRefusedWithoutQuotingASecret(t *testing.T) {
	for text, want := range map[string]string{
		"security.protocol=TLS":                         "must be PLAINTEXT, SSL",
		"ssl.keystore.pasword=hunter2":                  `"ssl.keystore.pasword" is not one`,
		"sasl.mechanism=GSSAPI":                         "Minnow as a client has",
		"sasl.password=hunter2":                         "needs a user and a password",
		`sasl.jaas.config=x required password="hunter2`: "sasl.jaas.config",
		"ssl.ca.location=absent.pem":                    `"absent.pem"`,
		"sasl.mechanism=OAUTHBEARER":                    "needs sasl.oauthbearer.token.endpoint.url",
	} {
		if _, err := parse(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestATokenComesFromAFileOrAnIssuer(t *testing.T) {
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "app" || secret != "right" || r.FormValue("grant_type") != "client_credentials" {
			http.Error(w, `{"error":"invalid_client"}`, http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"for-%s"}`, r.FormValue("scope"))
	}))
	defer issuer.Close()
	module := issuer.URL + "\nsasl.jaas.config=x.OAuthBearerLoginModule required clientId=app scope=kafka clientSecret="
	for text, want := range map[string]string{
		"file:" + strings.ReplaceAll(writeFile(t, "stored\n"), `\`, "/"): "auth=Bearer stored\x01",
		module + "right;": "auth=Bearer for-kafka\x01",
		module + "wrong;": "401 Unauthorized with no token invalid_client",
	} {
		security, err := parse(t, TokenEndpoint+"="+text)
		if err != nil {
			t.Fatal(err)
		}
		if _, message, err := security.SASL[0].Authenticate(t.Context(), ""); !strings.Contains(fmt.Sprint(string(message), err), want) {
			t.Errorf("%q: got %q, %v", text, message, err)
		}
	}
}
