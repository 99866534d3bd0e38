package auth

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	clientsasl "github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/sasl"
	"github.com/minnow/minnow/internal/security/tlsconf"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxAnswerBytes bounds another node's answer during a login.
const maxAnswerBytes = 64 << 10

// Dialer performs TLS and SASL on this node's connections to another node's listener.
type Dialer struct {
	settings *config.Settings
	// tls is nil without TLS, and mechanism without SASL.
	tls       *tlsconf.Source
	mechanism clientsasl.Mechanism
	user      string
}

// NewDialer returns the Dialer for the inter-broker or the controller listener.
func NewDialer(settings *config.Settings, listener config.Listener, logger *slog.Logger) (d *Dialer, err error) {
	d = &Dialer{settings: settings}
	if listener.Protocol.UsesTLS() {
		d.tls, err = tlsconf.New(settings.Scoped(listener, ""), false, logger)
	}
	if listener.Protocol.UsesSASL() && err == nil {
		err = d.chooseLogin(listener)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot connect to other nodes on the listener %s: %w", listener.Name, err)
	}
	return d, nil
}

func (d *Dialer) chooseLogin(listener config.Listener) error {
	key, usable := config.SASLMechanismInterBrokerProtocol, []string{sasl.Plain, sasl.ScramSHA256, sasl.ScramSHA512}
	if listener.Controller {
		key = config.SASLMechanismControllerProtocol
	}
	name, enabled := key.Get(d.settings), config.SASLEnabledMechanisms.Get(d.settings.Scoped(listener, ""))
	if d.settings.WithholdsPlain(listener) && hasPlainModuleUser(d.settings, listener) {
		enabled = []string{sasl.Plain} // With SCRAM the node would log in as a different user, who may lack a node's permissions.
	}
	if i := slices.IndexFunc(enabled, func(name string) bool { return slices.Contains(usable, name) }); i >= 0 && !key.IsSet(d.settings) {
		name = enabled[i]
	}
	if !slices.Contains(usable, name) {
		return fmt.Errorf("%s is %s, but nodes know each other only by PLAIN, SCRAM or certificates", key, name)
	}
	m, err := readMechanism(d.settings, listener, name)
	if err != nil {
		return err
	}
	own, ok := m.nodeUser()
	if !ok {
		return fmt.Errorf("this node has no user of its own: give %s the options username and password, or pass --user", m.jaasKey())
	}
	d.user = own.name
	switch name {
	case sasl.Plain:
		d.mechanism = plain.Auth{User: own.name, Pass: own.password}.AsMechanism()
	case sasl.ScramSHA256:
		d.mechanism = scram.Auth{User: own.name, Pass: own.password}.AsSha256Mechanism()
	default:
		d.mechanism = scram.Auth{User: own.name, Pass: own.password}.AsSha512Mechanism()
	}
	return nil
}

func hasPlainModuleUser(settings *config.Settings, listener config.Listener) bool {
	m, err := readMechanism(settings, listener, sasl.Plain)
	if err != nil {
		return false // A login module that cannot be read gives the node no user.
	}
	_, ok := m.moduleUser()
	return ok
}

// Secure performs the TLS handshake and the SASL login on a socket to the node at address,
// and returns the connection to use from then on. After an error the caller must close the
// socket.
func (d *Dialer) Secure(ctx context.Context, socket net.Conn, address string) (net.Conn, error) {
	if d.tls == nil && d.mechanism == nil {
		return socket, nil
	}
	conn := socket
	err := withinHandshakeTime(ctx, d.settings, socket, func(ctx context.Context) (err error) {
		if d.tls != nil {
			host, _, _ := net.SplitHostPort(address)
			if conn, err = d.tls.Connect(ctx, socket, host); err != nil {
				return fmt.Errorf("the TLS handshake failed: %w", err)
			}
		}
		if d.mechanism == nil {
			return nil
		}
		return d.logIn(ctx, conn, address)
	})
	return conn, err
}

func (d *Dialer) logIn(ctx context.Context, conn net.Conn, address string) error {
	// Neither of these versions is flexible, so their headers have no tags.
	var agreed kmsg.SASLHandshakeResponse
	if err := roundTrip(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: d.mechanism.Name()}, &agreed); err != nil {
		return err
	}
	if agreed.ErrorCode != errcode.None {
		return fmt.Errorf("it does not offer %s: %s", d.mechanism.Name(), errcode.Name(agreed.ErrorCode))
	}
	conversation, token, err := d.mechanism.Authenticate(ctx, address)
	for done := false; err == nil && !done; {
		var answer kmsg.SASLAuthenticateResponse
		if err := roundTrip(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: token}, &answer); err != nil {
			return err
		}
		if answer.ErrorCode != errcode.None {
			return fmt.Errorf("it refuses the login of %q: %s", d.user, errcode.Name(answer.ErrorCode))
		}
		done, token, err = conversation.Challenge(answer.SASLAuthBytes)
	}
	return err
}

func roundTrip(conn net.Conn, request kmsg.Request, response kmsg.Response) error {
	if _, err := conn.Write(kmsg.NewRequestFormatter().AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	frame, err := protocol.ReadFrame(conn, maxAnswerBytes)
	if err != nil {
		return err
	}
	const correlationBytes = 4
	response.SetVersion(request.GetVersion())
	return response.ReadFrom(frame[min(correlationBytes, len(frame)):])
}
