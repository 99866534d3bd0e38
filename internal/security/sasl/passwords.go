package sasl

import (
	"bytes"
	"crypto/subtle"
)

// Credential is what a server keeps of a SCRAM password.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// Lookup returns the credential that the cluster stores for a user and a SCRAM mechanism.
type Lookup func(user, mechanism string) (Credential, bool)

// Users is the users who may log in with one password mechanism.
type Users struct {
	// Passwords come from the broker's settings. With SCRAM, a stored credential for the same
	// mechanism overrides the password.
	Passwords map[string]string
	// Replaceable has the users whose password in the settings stops working as soon as
	// a credential is stored for any mechanism.
	Replaceable map[string]bool
	// NodeUser, if set, is the user that nodes log in as. Only its password in the settings counts.
	NodeUser string
	// Stored is nil on a listener that must work before there is any metadata.
	Stored Lookup
	// SaltKey returns a secret that never changes. It is used to derive a salt for users
	// without a stored credential, so that the salt does not reveal whether a user exists.
	SaltKey func() string
}

// Snapshot is a user's stored credentials at the time of a login. A session keeps it to
// detect a later password change. The zero value is for a login that does not depend on
// stored credentials.
type Snapshot struct {
	user string
	// credentials is indexed by mechanism. It has a zero Credential where none was stored.
	credentials map[string]Credential
}

// snapshotFor reads the stored credentials that decide a login with a mechanism.
func (u Users) snapshotFor(user, mechanism string) Snapshot {
	if u.Stored == nil || user == u.NodeUser {
		return Snapshot{}
	}
	if mechanism != Plain {
		if own := readSnapshot(u.Stored, user, mechanism); own.HasCredential() || !u.Replaceable[user] {
			return own
		}
	}
	if u.Replaceable[user] {
		return ReadSnapshot(u.Stored, user)
	}
	return Snapshot{}
}

// ReadSnapshot reads what is stored for a user, for every mechanism.
func ReadSnapshot(stored Lookup, user string) Snapshot {
	return readSnapshot(stored, user, ScramSHA256, ScramSHA512)
}

func readSnapshot(stored Lookup, user string, mechanisms ...string) Snapshot {
	snapshot := Snapshot{user: user, credentials: make(map[string]Credential)}
	for _, mechanism := range mechanisms {
		snapshot.credentials[mechanism], _ = stored(user, mechanism)
	}
	return snapshot
}

// HasCredential reports whether anything was stored for the user.
func (s Snapshot) HasCredential() bool {
	for _, credential := range s.credentials {
		if credential.StoredKey != nil {
			return true
		}
	}
	return false
}

// HasOtherPassword reports whether any stored credential is for a different password. One
// mismatch is enough, because that credential may be the most recent.
func (s Snapshot) HasOtherPassword(password string) bool {
	for mechanism, stored := range s.credentials {
		if stored.StoredKey == nil {
			continue
		}
		login := &scramLogin{newHash: hashOf(mechanism), credential: stored}
		if login.derive(password) != nil || subtle.ConstantTimeCompare(login.credential.StoredKey, stored.StoredKey) != 1 {
			return true
		}
	}
	return false
}

// IsCurrent reports whether the password has been neither changed nor deleted since it was checked.
func (s Snapshot) IsCurrent(stored Lookup) bool {
	for mechanism, then := range s.credentials {
		if now, _ := stored(s.user, mechanism); !bytes.Equal(now.StoredKey, then.StoredKey) {
			return false
		}
	}
	return true
}

// Renewed returns a Snapshot of the current credentials. If the user has been deleted it
// returns s, which stays out of date.
func (s Snapshot) Renewed(stored Lookup) Snapshot {
	if s.credentials == nil {
		return s
	}
	if renewed := ReadSnapshot(stored, s.user); renewed.HasCredential() {
		return renewed
	}
	return s
}
