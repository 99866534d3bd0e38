package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/admin"
)

// Advise gives an error of package admin its exit code, and appends the flag or command that would
// fix it. It returns other errors unchanged.
func Advise(err error) error {
	failure, known := errors.AsType[*admin.Error](err)
	if _, advised := errors.AsType[exitError](err); advised || !known {
		return err
	}
	if advice := adviceFor(failure.Code); advice != "" {
		err = fmt.Errorf("%w: %s", err, advice)
	}
	exitCodes := map[admin.Kind]int{admin.Invalid: ExitUsage, admin.Unavailable: ExitUnavailable, admin.Denied: ExitDenied, admin.NotFound: ExitNotFound}
	return WithExitCode(cmp.Or(exitCodes[failure.Kind], ExitFailure), err)
}

// adviceFor returns what the user can do about an error code, or "".
func adviceFor(code string) string {
	return map[string]string{
		admin.CodeUnreachable:                 "start one with minnow, or give its address with --bootstrap",
		admin.CodeBrokerUnreachable:           "start it, or correct its advertised.listeners",
		admin.CodeNoAnswer:                    "check the address, or allow longer with --timeout",
		admin.CodeTLSRequired:                 "pass --tls, or --tls-ca FILE",
		admin.CodeTLSNotSpoken:                "leave out the TLS flags, or use the port of a TLS listener",
		admin.CodeUntrusted:                   "pass its authority with --tls-ca, and use a host name that the certificate has",
		admin.CodeCertificateRefused:          "pass a certificate that it trusts with --tls-cert",
		admin.CodeLoginRequired:               "pass --user NAME",
		kerr.UnsupportedSaslMechanism.Message: "choose another with --mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
		kerr.RequestTimedOut.Message:          "it may still take effect; see minnow health",
		kerr.IllegalSaslState.Message:         "leave out --user",
		kerr.ReassignmentInProgress.Message:   "wait for that, or end it with minnow cluster cancel",
		admin.CodeDiskFull:                    "delete records or topics, give it more room, or set the topic config minnow.drop",
		admin.CodeNoRegistry:                  "give the address of one with --registry",
		admin.CodeHasReplicas:                 "move them with minnow cluster drain",
		admin.CodeTooFewBrokers:               "add a broker, or pass --shrink to keep fewer replicas",
	}[code]
}
