// Package auth authenticates a connection, by TLS and SASL, before any of its requests is
// served. It also logs this node in to other nodes.
//
// An Authenticator serves one listener, like Kafka's ChannelBuilder and
// SaslServerAuthenticator together, and a Dialer is the connecting side. Both are safe for
// concurrent use. A Session belongs to one connection, whose requests use it one at a time.
package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/internal/security/tlsconf"
	"github.com/minnow/minnow/protocol"
)

// Anonymous is the principal of a client that has not authenticated.
const Anonymous = userPrefix + "ANONYMOUS"

const userPrefix = "User:"

// ErrIncomplete means that a client did not finish authenticating in time.
var ErrIncomplete = errors.New("TLS and SASL were not complete")

// ErrMechanismDisabled means that a client asked for a SASL mechanism that the listener
// lacks. The response lists the enabled ones, so the client may reconnect with one of
// those.
var ErrMechanismDisabled = errors.New("not enabled")

// WrongPasswordPrincipal returns the principal whose password was wrong, if that is why a login failed.
func WrongPasswordPrincipal(err error) string {
	if wrong, isWrong := errors.AsType[sasl.WrongPasswordError](err); isWrong {
		return userPrefix + wrong.User
	}
	return ""
}

// Directory gives access to the SCRAM users in the cluster's metadata.
type Directory interface {
	ScramCredential(user, mechanism string) (sasl.Credential, bool)
	// Secret returns a value that is the same on every node and after every restart.
	Secret() string
}

// Authenticator authenticates the clients of one listener.
type Authenticator struct {
	// settings are scoped to the listener.
	settings *config.Settings
	// tls is nil without TLS, and logins without SASL.
	tls     *tlsconf.Source
	logins  map[string]login
	buffers protocol.Buffers
	// lookUp is nil on the controller listener, which must work before there is any metadata.
	lookUp   sasl.Lookup
	accounts Accounts
}

// login is one enabled mechanism.
type login struct {
	start sasl.Mechanism
	// lifetime is how long a session lasts, or zero for as long as its connection.
	lifetime time.Duration
	// origins has the users whose password is in the settings. firstUser is the first of minnow.users.
	origins   map[string]Origin
	firstUser string
	// isForNodesOnly means that the mechanism is not offered to clients.
	isForNodesOnly bool
}

// NewAuthenticator checks a listener's security settings and reads the files that they name.
// The directory is nil for a listener that must work before there is any metadata.
func NewAuthenticator(ctx context.Context, settings *config.Settings, listener config.Listener, directory Directory, logger *slog.Logger) (g *Authenticator, err error) {
	g = &Authenticator{settings: settings}
	if directory != nil {
		g.lookUp = directory.ScramCredential
	}
	if listener.Protocol == config.Plaintext {
		return g, nil
	}
	g.settings, logger = settings.Scoped(listener, ""), logger.With("listener", listener.Name)
	if listener.Protocol.UsesTLS() {
		g.tls, err = tlsconf.New(g.settings, true, logger)
	}
	if listener.Protocol.UsesSASL() && err == nil {
		g.logins, err = newLogins(ctx, settings, listener, directory, logger)
	}
	if err != nil {
		return nil, fmt.Errorf("the listener %s: %w", listener.Name, err)
	}
	return g, nil
}

// Authenticates reports whether every client must prove who it is.
func (a *Authenticator) Authenticates() bool {
	return a.logins != nil || (a.tls != nil && a.tls.RequiresCertificate())
}

// AnswerVersions answers ApiVersions, the only request other than SASL's that is allowed
// before a login.
type AnswerVersions func(ctx context.Context, frame []byte, w *protocol.Writer) error

// Admit performs the TLS handshake and the SASL login on a new socket, and returns the
// connection to use from then on. After an error the caller must close the socket. versions
// may be nil.
func (a *Authenticator) Admit(ctx context.Context, socket net.Conn, versions AnswerVersions) (net.Conn, *Session, error) {
	session := &Session{authenticator: a, principal: Anonymous}
	if trusted, ok := socket.(TrustedConn); ok {
		session.principal = trusted.Principal
		return socket, session, nil
	}
	if a.tls == nil && a.logins == nil {
		return socket, session, nil
	}
	session.clientHost, _, _ = net.SplitHostPort(socket.RemoteAddr().String())
	conn := socket
	err := withinHandshakeTime(ctx, a.settings, socket, func(ctx context.Context) error {
		if a.tls != nil {
			secured, err := a.tls.Accept(ctx, socket)
			if err != nil {
				return fmt.Errorf("the TLS handshake failed: %w", err)
			}
			conn = secured
			if a.logins == nil {
				return session.setUser(a.tls.User(secured))
			}
		}
		return session.logIn(ctx, conn, versions)
	})
	return conn, session, err
}

// withinHandshakeTime runs handshake, and closes the socket if that takes too long. It does
// not use the socket's deadlines, which belong to the caller.
func withinHandshakeTime(ctx context.Context, settings *config.Settings, socket net.Conn, handshake func(context.Context) error) error {
	timeout := config.HandshakeTimeoutMs.Duration(settings)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	err := handshake(ctx)
	switch {
	case stop():
		return err
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%w within %v", ErrIncomplete, timeout)
	default:
		return ctx.Err()
	}
}
