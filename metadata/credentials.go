package metadata

import (
	"iter"

	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

// The SCRAM mechanisms, as the protocol numbers them.
const (
	ScramSHA256 int8 = 1
	ScramSHA512 int8 = 2
)

// ScramCredential is what a server stores to verify a SCRAM password (RFC 5802). It is a
// secret.
type ScramCredential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// scramUser holds a user's credentials, indexed by mechanism minus ScramSHA256. Either may be
// nil.
type scramUser [2]*ScramCredential

// IsScramMechanism reports whether a mechanism number is known.
func IsScramMechanism(mechanism int8) bool {
	return mechanism == ScramSHA256 || mechanism == ScramSHA512
}

// ScramCredential returns a user's credential for a mechanism, if it has one.
func (i *Image) ScramCredential(user string, mechanism int8) (ScramCredential, bool) {
	if credentials, _ := i.scramUsers.Get([]byte(user)); IsScramMechanism(mechanism) && credentials[mechanism-ScramSHA256] != nil {
		return *credentials[mechanism-ScramSHA256], true
	}
	return ScramCredential{}, false
}

// ScramUsers yields each user that has a credential, in order of name.
func (i *Image) ScramUsers() iter.Seq[string] {
	return func(yield func(string) bool) {
		i.scramUsers.Root().Walk(func(user []byte, _ scramUser) bool { return !yield(string(user)) })
	}
}

// ScramRecord sets a credential, or deletes it if credential is nil.
func ScramRecord(user string, mechanism int8, credential *ScramCredential) *record.Record {
	set := &record.ScramCredentialSet{User: []byte(user), Mechanism: int32(mechanism)}
	if credential != nil {
		set.Salt, set.StoredKey, set.ServerKey, set.Iterations = credential.Salt, credential.StoredKey, credential.ServerKey, credential.Iterations
	}
	return &record.Record{Kind: &record.Record_ScramCredentialSet{ScramCredentialSet: set}}
}

func (i *Image) scramRecords() (records []*record.Record) {
	for user := range i.ScramUsers() {
		for _, mechanism := range []int8{ScramSHA256, ScramSHA512} {
			if credential, ok := i.ScramCredential(user, mechanism); ok {
				records = append(records, ScramRecord(user, mechanism, &credential))
			}
		}
	}
	return records
}

func (d *Delta) setScramCredential(set *record.ScramCredentialSet) error {
	mechanism := int8(set.GetMechanism())
	if !IsScramMechanism(mechanism) {
		return errcode.New(errcode.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", mechanism)
	}
	credentials, _ := d.image.scramUsers.Get(set.GetUser())
	credentials[mechanism-ScramSHA256] = nil
	if set.GetIterations() > 0 {
		credentials[mechanism-ScramSHA256] = &ScramCredential{set.GetSalt(), set.GetStoredKey(), set.GetServerKey(), set.GetIterations()}
	}
	if credentials == (scramUser{}) {
		d.image.scramUsers, _, _ = d.image.scramUsers.Delete(set.GetUser())
	} else {
		d.image.scramUsers, _, _ = d.image.scramUsers.Insert(set.GetUser(), credentials)
	}
	return nil
}

// ScramUserCount returns the number of users that have a credential.
func (i *Image) ScramUserCount() int { return i.scramUsers.Len() }

// HasScramUser reports whether a user has a credential for any mechanism.
func (i *Image) HasScramUser(user string) bool {
	_, exists := i.scramUsers.Get([]byte(user))
	return exists
}
