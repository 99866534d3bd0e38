package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
)

// NewPlain returns PLAIN (RFC 4616) for users with the given passwords.
func NewPlain(passwords map[string]string) Mechanism {
	login := func(_ context.Context, token []byte) (Step, error) {
		fields := strings.SplitN(string(token), "\x00", 4)
		if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
			return Step{}, errSyntax
		}
		user := fields[1]
		password, isKnown := passwords[user]
		// Hashes have one length, so the comparison tells nothing of the password's.
		given, wanted := sha256.Sum256([]byte(fields[2])), sha256.Sum256([]byte(password))
		if subtle.ConstantTimeCompare(given[:], wanted[:]) != 1 || !isKnown {
			return Step{}, wrongCredentials(user, isKnown)
		}
		return Step{Challenge: []byte{}, User: user}, checkAuthorizationID(fields[0], user)
	}
	return func(string) Conversation { return login }
}

// ErrNoSuchUser is the failure of a login by a user whom the mechanism does not know.
var ErrNoSuchUser = errors.New("there is no such user")

// wrongCredentials leaves out the name of an unknown user, which may well be a
// password in the wrong field.
func wrongCredentials(user string, isKnown bool) error {
	if !isKnown {
		return ErrNoSuchUser
	}
	return WrongPasswordError{user}
}

// WrongPasswordError is the failure of a login that named a user who exists.
type WrongPasswordError struct{ User string }

func (e WrongPasswordError) Error() string { return fmt.Sprintf("the password of %q is wrong", e.User) }
