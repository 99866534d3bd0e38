package sasl

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"
)

// NewPlain returns PLAIN (RFC 4616) for the users that have a password in the settings.
func NewPlain(users Users) Mechanism {
	login := func(_ context.Context, token []byte) (Step, error) {
		fields := strings.SplitN(string(token), "\x00", 4)
		if len(fields) != 3 || fields[1] == "" || fields[2] == "" {
			return Step{}, errSyntax
		}
		user, given := fields[1], fields[2]
		configured, isKnown := users.Passwords[user]
		stored := users.snapshotFor(user, Plain)
		if !isRightPassword(given, configured, stored) || !isKnown {
			return Step{}, wrongCredentials(user, isKnown)
		}
		return Step{Challenge: []byte{}, User: user, Stored: stored}, checkAuthorizationID(fields[0], user)
	}
	return func(string) Conversation { return login }
}

// isRightPassword checks a password against the stored credentials or, if there are
// none, against the one in the settings.
func isRightPassword(given, configured string, stored Snapshot) bool {
	if stored.HasCredential() {
		return !stored.HasOtherPassword(given)
	}
	// Compare hashes, so that the time taken does not reveal the password's length.
	givenHash, wantedHash := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(configured))
	return subtle.ConstantTimeCompare(givenHash[:], wantedHash[:]) == 1
}

// ErrNoSuchUser is the failure of a login by a user whom the mechanism does not know.
var ErrNoSuchUser = errors.New("there is no such user")

// wrongCredentials returns the error for a failed login. It omits the name of an unknown
// user, which may be a password typed into the wrong field.
func wrongCredentials(user string, isKnown bool) error {
	if !isKnown {
		return ErrNoSuchUser
	}
	return WrongPasswordError{user}
}

// WrongPasswordError is the failure of a login that named a user who exists.
type WrongPasswordError struct{ User string }

func (e WrongPasswordError) Error() string { return fmt.Sprintf("the password of %q is wrong", e.User) }
