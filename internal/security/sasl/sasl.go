// Package sasl has the server's side of the SASL mechanisms. A Mechanism is safe
// for concurrent use, and gives each login a Conversation of its own.
//
// An error from a conversation is for the broker's log. What the client is told
// must not depend on it, so that a wrong user looks like a wrong password.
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

// Conversation takes each of a client's tokens in turn, until it returns an error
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
	// Stored tells later whether the user's password is still the same.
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

// cutHeader splits off the header with which SCRAM and OAUTHBEARER begin, which
// declines channel binding and may name somebody to act as.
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
