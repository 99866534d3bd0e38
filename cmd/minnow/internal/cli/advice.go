package cli

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/admin"
)

// Advise gives an error of package admin its exit code, and ends it with the flag
// or the command that leads out of it. Other errors stay as they are.
func Advise(err error) error {
	failure, known := errors.AsType[*admin.Error](err)
	if _, advised := errors.AsType[exitError](err); advised || !known {
		return err
	}
	if advice := adviceFor(failure.Code); advice != "" {
		err = fmt.Errorf("%w: %s", err, advice)
	}
	switch failure.Kind {
	case admin.Invalid:
		return WithExitCode(ExitUsage, err)
	case admin.Unavailable:
		return WithExitCode(ExitUnavailable, err)
	case admin.Denied:
		return WithExitCode(ExitDenied, err)
	case admin.NotFound:
		return WithExitCode(ExitNotFound, err)
	}
	return WithExitCode(ExitFailure, err)
}

func adviceFor(code string) string {
	switch code {
	case admin.CodeUnreachable:
		return "start one with minnow, or give its address with --bootstrap"
	case admin.CodeBrokerUnreachable:
		return "start it, or correct its advertised.listeners"
	case admin.CodeNoAnswer:
		return "check the address, or allow longer with --timeout"
	case admin.CodeTLSRequired:
		return "pass --tls, or --tls-ca FILE"
	case admin.CodeTLSNotSpoken:
		return "leave out the TLS flags, or use the port of a TLS listener"
	case admin.CodeUntrusted:
		return "pass its authority with --tls-ca, and use a host name that the certificate has"
	case admin.CodeCertificateRefused:
		return "pass a certificate that it trusts with --tls-cert"
	case admin.CodeLoginRequired:
		return "pass --user NAME"
	case kerr.UnsupportedSaslMechanism.Message:
		return "choose another with --mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512"
	case kerr.RequestTimedOut.Message:
		return "it may still take effect; see minnow health"
	case kerr.IllegalSaslState.Message:
		return "leave out --user"
	case kerr.ReassignmentInProgress.Message:
		return "wait for that, or end it with minnow cluster cancel"
	case admin.CodeDiskFull:
		return "delete records or topics, give it more room, or set the topic config minnow.drop"
	case admin.CodeHasReplicas:
		return "move them with minnow cluster drain"
	case admin.CodeTooFewBrokers:
		return "add a broker, or pass --shrink to keep fewer replicas"
	}
	return ""
}
