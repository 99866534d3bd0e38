package clientconf

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"

	"github.com/minnow/minnow/internal/platform/textfile"
)

const (
	oauthPrefix  = "sasl.oauthbearer."
	tokenTimeout = 10 * time.Second
)

func oauthProperties() []string {
	return []string{
		TokenEndpoint, oauthPrefix + "scope", oauthPrefix + "method",
		oauthPrefix + "client.credentials.client.id", oauthPrefix + "client.credentials.client.secret",
		oauthPrefix + "client.id", oauthPrefix + "client.secret",
	}
}

// tokenSource gets a token for each login, so none is used after its expiry.
type tokenSource struct {
	endpoint          *url.URL
	id, secret, scope string
	client            *http.Client
}

func oauthBearer(properties, options map[string]string) (sasl.Mechanism, error) {
	endpoint, err := url.Parse(properties[TokenEndpoint])
	if err != nil || endpoint.Scheme != "file" && endpoint.Scheme != "https" && endpoint.Scheme != "http" {
		return nil, fmt.Errorf("OAUTHBEARER needs %s: file:PATH for a file with a token, or the URL that issues them", TokenEndpoint)
	}
	source := &tokenSource{
		endpoint: endpoint,
		id:       cmp.Or(properties[oauthPrefix+"client.credentials.client.id"], properties[oauthPrefix+"client.id"], options["clientId"]),
		secret:   cmp.Or(properties[oauthPrefix+"client.credentials.client.secret"], properties[oauthPrefix+"client.secret"], options["clientSecret"]),
		scope:    cmp.Or(properties[oauthPrefix+"scope"], options["scope"]),
		client:   &http.Client{Timeout: tokenTimeout, Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}},
	}
	if endpoint.Scheme != "file" && (source.id == "" || source.secret == "") {
		return nil, fmt.Errorf("%s needs %sclient.id and %[2]sclient.secret", TokenEndpoint, oauthPrefix)
	}
	extensions := make(map[string]string)
	for name, value := range options {
		if extension, is := strings.CutPrefix(name, "extension_"); is {
			extensions[extension] = value
		}
	}
	return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := source.token(ctx)
		if err != nil {
			// Do not wrap err, or an unreachable issuer would be reported as an unreachable broker.
			return oauth.Auth{}, fmt.Errorf("cannot get a token from %s: %s", endpoint.Redacted(), err.Error())
		}
		return oauth.Auth{Token: token, Extensions: extensions}, nil
	}), nil
}

func (s *tokenSource) token(ctx context.Context) (string, error) {
	if s.endpoint.Scheme == "file" {
		data, err := textfile.Read(cmp.Or(s.endpoint.Opaque, s.endpoint.Path), maxFileBytes)
		return strings.TrimSpace(string(data)), err
	}
	form := url.Values{"grant_type": {"client_credentials"}}
	if s.scope != "" {
		form.Set("scope", s.scope)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.endpoint.String(), strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.SetBasicAuth(url.QueryEscape(s.id), url.QueryEscape(s.secret))
	response, err := s.client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		AccessToken string `json:"access_token"`
		Error       string `json:"error"`
	}
	if json.NewDecoder(io.LimitReader(response.Body, maxFileBytes)).Decode(&answer) != nil || answer.AccessToken == "" {
		return "", fmt.Errorf("it answers %s with no token %.80s", response.Status, answer.Error)
	}
	return answer.AccessToken, nil
}
