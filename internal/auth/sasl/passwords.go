package sasl

import "bytes"

// Credential is what a server keeps of a SCRAM password.
type Credential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// Lookup returns the credential that the cluster stores for a user and a SCRAM mechanism.
type Lookup func(user, mechanism string) (Credential, bool)

// Users is who may log in with one mechanism that takes passwords.
type Users struct {
	// Passwords are those in the broker's settings. With SCRAM, a stored credential for
	// that same mechanism takes the place of one.
	Passwords map[string]string
	// Replaceable has the users whose password in the settings stops working as soon as
	// a credential is stored for any mechanism.
	Replaceable map[string]bool
	// NeverStored, if set, is a user for whom only the password in the settings counts.
	NeverStored string
	Stored      Lookup
	// SaltKey returns a value that strangers do not know, and that stays the same.
	// Users without a stored credential get their salt from it, unknown ones too.
	SaltKey func() string
}

// Proof is what was stored for a user when its password was checked. The zero
// value depends on nothing that is stored.
type Proof struct {
	user    string
	entries []proofEntry
}

// proofEntry has a zero Credential if none was stored for the mechanism.
type proofEntry struct {
	mechanism string
	Credential
}

// proofFor reads the stored credentials that decide a login with a mechanism.
func (u Users) proofFor(user, mechanism string) Proof {
	if user == u.NeverStored {
		return Proof{}
	}
	if mechanism != Plain {
		if own := readProof(u.Stored, user, mechanism); own.hasCredential() || !u.Replaceable[user] {
			return own
		}
	}
	if u.Replaceable[user] {
		return readProof(u.Stored, user, ScramSHA256, ScramSHA512)
	}
	return Proof{}
}

func readProof(stored Lookup, user string, mechanisms ...string) Proof {
	proof := Proof{user: user}
	for _, mechanism := range mechanisms {
		credential, _ := stored(user, mechanism)
		proof.entries = append(proof.entries, proofEntry{mechanism, credential})
	}
	return proof
}

func (p Proof) hasCredential() bool {
	for _, entry := range p.entries {
		if entry.StoredKey != nil {
			return true
		}
	}
	return false
}

func (p Proof) credentialFor(mechanism string) Credential {
	for _, entry := range p.entries {
		if entry.mechanism == mechanism {
			return entry.Credential
		}
	}
	return Credential{}
}

// Holds reports whether the password has been neither changed nor deleted since it was checked.
func (p Proof) Holds(stored Lookup) bool {
	for _, entry := range p.entries {
		if now, _ := stored(p.user, entry.mechanism); !bytes.Equal(now.StoredKey, entry.StoredKey) {
			return false
		}
	}
	return true
}

// Renewed returns a Proof of what is stored now, unless the user has been deleted.
func (p Proof) Renewed(stored Lookup) Proof {
	if renewed := readProof(stored, p.user, ScramSHA256, ScramSHA512); len(p.entries) > 0 && renewed.hasCredential() {
		return renewed
	}
	return p
}
