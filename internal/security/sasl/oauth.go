package sasl

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// ErrInvalidToken is OAuth's status for a token that fails any check. Clients look for its text.
var ErrInvalidToken = errors.New("invalid_token")

// TokenRules says which bearer tokens are valid.
type TokenRules struct {
	// If Keys is nil, only unsigned tokens are accepted.
	Keys *KeySet
	// Issuer and Audiences are checked unless they are empty.
	Issuer    string
	Audiences []string
	// Scopes must all be in the claim named ScopeClaim.
	Scopes                []string
	UserClaim, ScopeClaim string
	ClockSkew             time.Duration
}

// NewOAuthBearer returns OAUTHBEARER (RFC 7628) for JSON web tokens.
func NewOAuthBearer(rules TokenRules) Mechanism {
	return func(string) Conversation {
		var refusal error
		return func(ctx context.Context, message []byte) (Step, error) {
			if refusal != nil {
				return Step{}, fmt.Errorf("%w: %w", ErrInvalidToken, refusal)
			}
			authorizationID, token, err := parseBearer(string(message))
			if err != nil {
				return Step{}, err
			}
			step, err := rules.check(ctx, token)
			if err != nil {
				// RFC 7628 sends the error as a challenge. The login fails when the client replies.
				refusal = err
				return Step{Challenge: []byte(`{"status":"invalid_token"}`)}, nil
			}
			return step, checkAuthorizationID(authorizationID, step.User)
		}
	}
}

func parseBearer(message string) (authorizationID, token string, err error) {
	_, authorizationID, pairs, err := cutHeader(message)
	if err != nil {
		return "", "", err
	}
	for pair := range strings.SplitSeq(pairs, "\x01") {
		if value, isAuth := strings.CutPrefix(pair, "auth="); isAuth {
			if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
				return authorizationID, strings.TrimSpace(token), nil
			}
		}
	}
	return "", "", errSyntax
}

func (r *TokenRules) check(ctx context.Context, token string) (Step, error) {
	payload, err := r.payloadOf(ctx, token)
	if err != nil {
		return Step{}, err
	}
	var standard jwt.Claims
	var all map[string]any
	if json.Unmarshal(payload, &standard) != nil || json.Unmarshal(payload, &all) != nil {
		return Step{}, errors.New("the token's claims are not of their types")
	}
	user, _ := all[r.UserClaim].(string)
	switch {
	case standard.Expiry == nil:
		return Step{}, errors.New("the token never expires")
	case strings.TrimSpace(user) == "":
		return Step{}, fmt.Errorf("the token has no claim %q to name its user", r.UserClaim)
	}
	expected := jwt.Expected{Issuer: r.Issuer, AnyAudience: r.Audiences, Time: time.Now()}
	if err := standard.ValidateWithLeeway(expected, r.ClockSkew); err != nil {
		return Step{}, fmt.Errorf("the token of %.100q: %w", user, err)
	}
	granted := scopesOf(all[r.ScopeClaim])
	if i := slices.IndexFunc(r.Scopes, func(scope string) bool { return !slices.Contains(granted, scope) }); i >= 0 {
		return Step{}, fmt.Errorf("the token of %.100q lacks the scope %q", user, r.Scopes[i])
	}
	return Step{Challenge: []byte{}, User: user, Expiry: standard.Expiry.Time()}, nil
}

func scopesOf(claim any) (scopes []string) {
	if text, ok := claim.(string); ok {
		return strings.Fields(text)
	}
	items, _ := claim.([]any)
	for _, item := range items {
		scopes = append(scopes, fmt.Sprint(item))
	}
	return scopes
}

// payloadOf returns a token's claims, once its signature has been checked.
func (r *TokenRules) payloadOf(ctx context.Context, token string) ([]byte, error) {
	if r.Keys == nil {
		return unsignedPayload(token)
	}
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
	})
	if err != nil {
		return nil, errors.New("the token is not a JWT signed with a public-key algorithm")
	}
	for _, key := range r.Keys.find(ctx, signed.Signatures[0].Header.KeyID) {
		if payload, err := signed.Verify(key); err == nil {
			return payload, nil
		}
	}
	return nil, errors.New("no key of the JWKS has signed the token")
}

func unsignedPayload(token string) ([]byte, error) {
	errNotUnsigned := errors.New("the token is not an unsigned JWT")
	parts := strings.SplitN(token, ".", 4)
	if len(parts) != 3 || parts[2] != "" {
		return nil, errNotUnsigned
	}
	var header struct{ Alg string }
	encodedHeader, headerErr := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[0], "="))
	payload, payloadErr := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if headerErr != nil || payloadErr != nil || json.Unmarshal(encodedHeader, &header) != nil || header.Alg != "none" {
		return nil, errNotUnsigned
	}
	return payload, nil
}
