package auth

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/minnow/minnow/internal/security/sasl"
)

// Credentials is what a client presents in a single request, as over HTTP.
type Credentials struct {
	User, Password string
	// Token is a JSON web token. It is looked at only if there is no User.
	Token string
	// Chain is the certificates whose key the client has proved to hold.
	Chain []*x509.Certificate
	// Host is the client's IP address.
	Host string
}

// Identity is the result of a successful authentication.
type Identity struct {
	Principal string
	// Expiry is when the token runs out, or zero.
	Expiry time.Time
	// stored detects a later change of the password, if the client logged in with one.
	stored sasl.Snapshot
}

// IsValid reports whether the identity is still valid: its token has not expired, and its
// password has not been changed or deleted.
func (i Identity) IsValid(directory Directory) bool {
	if !i.Expiry.IsZero() && time.Now().After(i.Expiry) {
		return false
	}
	return i.stored.IsCurrent(func(user, mechanism string) (sasl.Credential, bool) {
		return directory.ScramCredential(user, mechanism)
	})
}

// AcceptsPasswords reports whether the listener has PLAIN or SCRAM.
func (a *Authenticator) AcceptsPasswords() bool {
	return a.has(sasl.Plain) || a.has(sasl.ScramSHA256) || a.has(sasl.ScramSHA512)
}

// AcceptsTokens reports whether the listener has OAUTHBEARER.
func (a *Authenticator) AcceptsTokens() bool { return a.has(sasl.OAuthBearer) }

// AcceptsCertificates reports whether the listener authenticates clients by their certificates.
func (a *Authenticator) AcceptsCertificates() bool {
	return a.logins == nil && a.tls != nil && a.tls.AsksForCertificate()
}

func (a *Authenticator) has(mechanism string) bool {
	return a.logins[mechanism].start != nil && !a.logins[mechanism].isForNodesOnly
}

// ErrNoCredentials means that a client presented no credentials of a kind that the listener
// accepts.
var ErrNoCredentials = errors.New("the listener takes no credentials of this kind")

// Identify authenticates credentials as the listener would. It never returns Anonymous. Its
// error is for the log, not for the client.
func (a *Authenticator) Identify(ctx context.Context, c Credentials) (Identity, error) {
	switch {
	case a.AcceptsCertificates() && len(c.Chain) > 0:
		user, err := a.tls.VerifiedUser(c.Chain)
		return Identity{Principal: userPrefix + user}, err
	case a.logins == nil || (c.User == "" && c.Token == ""):
		return Identity{}, ErrNoCredentials
	case a.tls != nil && a.tls.RequiresCertificate():
		if err := a.tls.Verify(c.Chain); err != nil {
			return Identity{}, err
		}
	}
	if c.User != "" {
		return a.checkPassword(ctx, c)
	}
	if !a.AcceptsTokens() {
		return Identity{}, ErrNoCredentials
	}
	step, err := sasl.CheckToken(ctx, a.logins[sasl.OAuthBearer].start(c.Host), c.Token)
	return Identity{Principal: userPrefix + step.User, Expiry: step.Expiry}, err
}

// checkPassword runs the listener's real SASL conversations, so that a password is valid
// here exactly when it is valid on the listener.
func (a *Authenticator) checkPassword(ctx context.Context, c Credentials) (Identity, error) {
	var failure error
	for _, name := range []string{sasl.Plain, sasl.ScramSHA256, sasl.ScramSHA512} {
		if !a.has(name) {
			continue
		}
		step, err := sasl.CheckPassword(ctx, name, a.logins[name].start(c.Host), c.User, c.Password)
		if err == nil {
			return Identity{Principal: userPrefix + step.User, stored: step.Stored}, nil
		}
		if failure == nil || errors.Is(failure, sasl.ErrNoSuchUser) {
			failure = fmt.Errorf("a login with %s failed: %w", name, err)
		}
	}
	return Identity{}, cmp.Or(failure, ErrNoCredentials)
}

// TrustedConn is an in-process connection for a client that is already authenticated, such as a
// user of the console. Admit accepts it without TLS or SASL.
type TrustedConn struct {
	net.Conn
	Principal string
}
