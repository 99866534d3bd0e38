// Package sasl implements the server's side of the SASL mechanisms PLAIN, SCRAM (KIP-84),
// OAUTHBEARER (KIP-255) and GSSAPI. A Mechanism is safe for concurrent use, and starts a
// Conversation for each login.
//
// An error from a Conversation is only for the broker's log. The response to the client
// must not depend on it, so that an unknown user looks the same as a wrong password.
package sasl

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The names of the mechanisms.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
	GSSAPI      = "GSSAPI"
)

// Mechanism starts a login for the client at an IP address.
type Mechanism func(clientHost string) Conversation

// Conversation is called with each token that the client sends, until it returns an error
// or a Step with a User.
type Conversation func(ctx context.Context, token []byte) (Step, error)

// Step is the answer to one token.
type Step struct {
	// Challenge is nil if the mechanism has nothing to send, not even an empty token.
	Challenge []byte
	// User is set when the login has succeeded.
	User string
	// Expiry is when the user's credential runs out, or zero.
	Expiry time.Time
	// Stored lets the session detect a later change of the user's password.
	Stored Snapshot
}

var errSyntax = errors.New("the token does not have the mechanism's form")

// checkAuthorizationID refuses a user who asks to act as another.
func checkAuthorizationID(wanted, user string) error {
	if wanted != "" && wanted != user {
		return fmt.Errorf("%.100q may not act as %.100q", user, wanted)
	}
	return nil
}

// cutHeader splits off the GS2 header that begins a SCRAM or OAUTHBEARER message. The
// header must decline channel binding, and may have an authorization id.
func cutHeader(message string) (header, authorizationID, rest string, err error) {
	fields := strings.SplitN(message, ",", 3)
	if len(fields) != 3 || (fields[0] != "n" && fields[0] != "y") {
		return "", "", "", errSyntax
	}
	name, isNamed := strings.CutPrefix(fields[1], "a=")
	if !isNamed && fields[1] != "" {
		return "", "", "", errSyntax
	}
	return message[:len(message)-len(fields[2])], unescapeName(name), fields[2], nil
}

func unescapeName(name string) string {
	return strings.NewReplacer("=2C", ",", "=3D", "=").Replace(name)
}
