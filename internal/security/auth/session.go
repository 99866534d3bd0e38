package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The newest versions of the two SASL APIs.
const (
	MaxHandshakeVersion    = 1
	MaxAuthenticateVersion = 2
)

// Session is the authentication state of one connection.
type Session struct {
	authenticator *Authenticator
	clientHost    string
	principal     string
	// mechanism is empty until a login has succeeded.
	mechanism string
	// expiry is when the client must have re-authenticated (KIP-368), or zero for never.
	expiry time.Time
	// stored detects a change of the password that the client logged in with.
	stored sasl.Snapshot
	// looksLikeNode means that the first request was a SaslHandshake without a client id, as
	// nodes send. It grants no rights. It only keeps ordinary clients from choosing the PLAIN
	// of plainForNodes, and so from sending a password in the clear.
	looksLikeNode bool

	// conversation is the login in progress, if any, and requestedMechanism is its mechanism.
	conversation       sasl.Conversation
	requestedMechanism string
	failure            error
}

// Principal returns the client's name as ACLs have it, such as "User:alice".
func (s *Session) Principal() string { return s.principal }

// Failure returns why the connection must be closed once its last response has
// been sent, or nil.
func (s *Session) Failure() error { return s.failure }

// Allow returns nil if the client may now send a request of an API.
func (s *Session) Allow(key int16) error {
	switch {
	case s.failure != nil:
		return s.failure
	case s.conversation != nil && key != kmsg.SASLAuthenticate.Int16():
		return protocol.Malformed("%s came in the middle of a SASL login", kmsg.NameForKey(key))
	case s.conversation != nil || key == kmsg.SASLHandshake.Int16():
		return nil
	case !s.expiry.IsZero() && time.Now().After(s.expiry):
		return fmt.Errorf("the SASL session of %q has expired", s.principal)
	case !s.stored.IsCurrent(s.authenticator.lookUp):
		return fmt.Errorf("the password of %q has been changed or deleted since it logged in", s.principal)
	}
	return nil
}

// KeepAfterPasswordChange keeps the session valid after the client has changed its own
// password. A full change takes one request for each mechanism.
func (s *Session) KeepAfterPasswordChange() { s.stored = s.stored.Renewed(s.authenticator.lookUp) }

// UsedTokenOrTicket reports whether the login was by OAUTHBEARER or GSSAPI, which no node uses.
func (s *Session) UsedTokenOrTicket() bool {
	return s.mechanism == sasl.OAuthBearer || s.mechanism == sasl.GSSAPI
}

func (s *Session) setUser(user string, err error) error {
	if user != "" {
		s.principal = userPrefix + user
	}
	return err
}

// Handshake handles SaslHandshake, which begins the first login or a re-authentication.
func (s *Session) Handshake(request *kmsg.SASLHandshakeRequest) *kmsg.SASLHandshakeResponse {
	response := &kmsg.SASLHandshakeResponse{Version: request.Version}
	if s.authenticator.logins == nil || (s.mechanism != "" && (s.expiry.IsZero() || request.Version == 0)) {
		response.ErrorCode = errcode.IllegalSaslState
		return response
	}
	response.SupportedMechanisms = config.SASLEnabledMechanisms.Get(s.authenticator.settings)
	switch chosen, isEnabled := s.authenticator.logins[request.Mechanism]; {
	case !isEnabled || (chosen.isForNodesOnly && !s.looksLikeNode):
		s.failure = fmt.Errorf("the client asked for the SASL mechanism %.40q, which is %w", request.Mechanism, ErrMechanismDisabled)
	case s.mechanism != "" && s.mechanism != request.Mechanism:
		s.failure = fmt.Errorf("%q logged in with %s, and may not change to %s", s.principal, s.mechanism, request.Mechanism)
	default:
		s.conversation, s.requestedMechanism = chosen.start(s.clientHost), request.Mechanism
		return response
	}
	response.ErrorCode = errcode.UnsupportedSaslMechanism
	return response
}

// Authenticate handles SaslAuthenticate (KIP-152), which carries the next token of a login.
func (s *Session) Authenticate(ctx context.Context, request *kmsg.SASLAuthenticateRequest) *kmsg.SASLAuthenticateResponse {
	response := &kmsg.SASLAuthenticateResponse{Version: request.Version, ErrorMessage: new("")}
	if s.conversation == nil {
		response.ErrorCode, response.ErrorMessage = errcode.IllegalSaslState, new("no SASL login is in progress on this connection")
		return response
	}
	response.SASLAuthBytes = s.step(ctx, request.SASLAuthBytes)
	if s.failure != nil {
		response.ErrorCode = errcode.SaslAuthenticationFailed
		response.ErrorMessage = new("Authentication failed: the credentials are not valid for " + s.requestedMechanism)
		if errors.Is(s.failure, sasl.ErrInvalidToken) {
			*response.ErrorMessage += ": " + sasl.ErrInvalidToken.Error()
		}
	} else if s.conversation == nil && !s.expiry.IsZero() {
		response.SessionLifetimeMillis = max(time.Until(s.expiry).Milliseconds(), 1)
	}
	return response
}

// step returns the challenge for a token. A failure takes a fixed time, which slows
// down guessing and hides which check failed.
func (s *Session) step(ctx context.Context, token []byte) []byte {
	answerAt := time.Now().Add(config.ConnectionFailedAuthenticationDelayMs.Duration(s.authenticator.settings))
	step, err := s.conversation(ctx, token)
	if err == nil && step.User != "" {
		err = s.finishLogin(step)
	}
	if err == nil {
		return step.Challenge
	}
	s.failure = fmt.Errorf("a login with %s failed: %w", s.requestedMechanism, err)
	_ = backoff.Sleep(ctx, time.Until(answerAt)) // The login has failed either way.
	return nil
}

func (s *Session) finishLogin(step sasl.Step) error {
	if s.mechanism != "" && s.principal != userPrefix+step.User {
		return fmt.Errorf("%q may not become %q on the same connection", s.principal, step.User)
	}
	s.principal, s.mechanism, s.conversation = userPrefix+step.User, s.requestedMechanism, nil
	// As in Kafka, a session ends with its token whatever connections.max.reauth.ms is (KIP-368).
	s.stored, s.expiry = step.Stored, step.Expiry
	if lifetime := s.authenticator.logins[s.mechanism].lifetime; lifetime > 0 && (s.expiry.IsZero() || time.Until(s.expiry) > lifetime) {
		s.expiry = time.Now().Add(lifetime)
	}
	return nil
}

// logIn serves a connection until its first login succeeds. The other APIs cannot be
// reached from here, so their handlers need not check for a login.
func (s *Session) logIn(ctx context.Context, conn net.Conn, versions AnswerVersions) error {
	maxBytes := int(config.SASLServerMaxReceiveSize.Get(s.authenticator.settings))
	writer := protocol.NewWriter(conn, &s.authenticator.buffers, nil, 0)
	for tokensAreBare, isFirst := false, true; s.mechanism == ""; isFirst = false {
		frame, err := protocol.ReadFrame(conn, maxBytes)
		if err != nil {
			return err
		}
		if isFirst {
			header, _, err := protocol.ParseHeader(frame)
			s.looksLikeNode = err == nil && header.Key == kmsg.SASLHandshake.Int16() && header.Version == 1 && len(header.ClientID) == 0
		}
		if !tokensAreBare {
			tokensAreBare, err = s.answer(ctx, frame, writer, versions)
		} else if challenge := s.step(ctx, frame); challenge != nil {
			err = protocol.WriteFrame(conn, challenge)
		}
		if err := cmp.Or(err, writer.Flush(), s.failure); err != nil {
			return err
		}
	}
	return nil
}

// answer serves one request from a client that has not logged in. tokensAreBare is true
// after SaslHandshake version 0, whose tokens follow as frames without a request header.
func (s *Session) answer(ctx context.Context, frame []byte, w *protocol.Writer, versions AnswerVersions) (tokensAreBare bool, err error) {
	header, rest, err := protocol.ParseHeader(frame)
	if err := cmp.Or(err, s.Allow(header.Key)); err != nil {
		return false, err
	}
	switch key := kmsg.Key(header.Key); {
	case key == kmsg.ApiVersions && versions != nil:
		return false, versions(ctx, frame, w)
	case key == kmsg.SASLHandshake && header.Version >= 0 && header.Version <= MaxHandshakeVersion:
		var request kmsg.SASLHandshakeRequest
		if err := protocol.Decode(&request, header.Version, rest); err != nil {
			return false, err
		}
		return request.Version == 0, w.Write(header.CorrelationID, s.Handshake(&request))
	case key == kmsg.SASLAuthenticate && s.conversation != nil && header.Version >= 0 && header.Version <= MaxAuthenticateVersion:
		var request kmsg.SASLAuthenticateRequest
		if err := protocol.Decode(&request, header.Version, rest); err != nil {
			return false, err
		}
		return false, w.Write(header.CorrelationID, s.Authenticate(ctx, &request))
	default:
		return false, errors.New("the client sent " + key.Name() + " without logging in, but the listener needs SASL")
	}
}
