package metadata

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"hash"
	"iter"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

// The SCRAM mechanisms, as the protocol numbers them.
const (
	ScramSHA256 int8 = 1
	ScramSHA512 int8 = 2
)

const (
	// The range of iterations is Kafka's.
	minScramIterations = 4096
	maxScramIterations = 16384
	// maxScramTextBytes bounds a user's name and a salt.
	maxScramTextBytes = 4096
	maxScramUsers     = 100_000
)

// ScramCredential is what a server keeps to check a password by SCRAM. It is a secret.
type ScramCredential struct {
	Salt, StoredKey, ServerKey []byte
	Iterations                 int32
}

// scramUser has a user's credential, or nil, for each mechanism from ScramSHA256 on.
type scramUser [2]*ScramCredential

func isScramMechanism(mechanism int8) bool {
	return mechanism == ScramSHA256 || mechanism == ScramSHA512
}

// ScramCredential returns a user's credential for a mechanism, if it has one.
func (i *Image) ScramCredential(user string, mechanism int8) (ScramCredential, bool) {
	if credentials, _ := i.scramUsers.Get([]byte(user)); isScramMechanism(mechanism) && credentials[mechanism-ScramSHA256] != nil {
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

// scramRecord sets a credential, or with nil deletes it.
func scramRecord(user string, mechanism int8, credential *ScramCredential) *record.Record {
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
				records = append(records, scramRecord(user, mechanism, &credential))
			}
		}
	}
	return records
}

func (d *draft) setScramCredential(set *record.ScramCredentialSet) error {
	mechanism := int8(set.GetMechanism())
	if !isScramMechanism(mechanism) {
		return errcode.New(errcode.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", mechanism)
	}
	credentials, _ := d.image.scramUsers.Get(set.GetUser())
	if credentials[mechanism-ScramSHA256] = nil; set.GetIterations() > 0 {
		credentials[mechanism-ScramSHA256] = &ScramCredential{set.GetSalt(), set.GetStoredKey(), set.GetServerKey(), set.GetIterations()}
	}
	if credentials == (scramUser{}) {
		d.image.scramUsers, _, _ = d.image.scramUsers.Delete(set.GetUser())
	} else {
		d.image.scramUsers, _, _ = d.image.scramUsers.Insert(set.GetUser(), credentials)
	}
	return nil
}

// alterScramCredentials answers once for each user. As in Kafka, a request may
// change only one credential of a user, and the user's first fault is the answer.
func (c *controller) alterScramCredentials(request *kmsg.AlterUserSCRAMCredentialsRequest) outcome {
	if len(request.Deletions)+len(request.Upsertions) > maxRequestItems {
		return outcome{response: tooManyItems("credentials")}
	}
	type change struct {
		record *record.Record
		err    error
	}
	var users []string
	changes := make(map[string]change)
	propose := func(user string, proposed *record.Record, err error) {
		if earlier, seen := changes[user]; !seen {
			users, changes[user] = append(users, user), change{proposed, err}
		} else if earlier.err == nil {
			changes[user] = change{err: errcode.New(errcode.DuplicateResource, "the request changes this user more than once")}
		}
	}
	for _, deletion := range request.Deletions {
		err := checkScramUser(deletion.Name, deletion.Mechanism)
		if _, exists := c.image.ScramCredential(deletion.Name, deletion.Mechanism); err == nil && !exists {
			err = errcode.New(errcode.ResourceNotFound, "the user has no credential for this mechanism")
		}
		propose(deletion.Name, scramRecord(deletion.Name, deletion.Mechanism, nil), err)
	}
	room := maxScramUsers - c.image.scramUsers.Len()
	for _, upsertion := range request.Upsertions {
		credential, err := deriveScramCredential(upsertion)
		if _, exists := c.image.scramUsers.Get([]byte(upsertion.Name)); err == nil && !exists {
			if room--; room < 0 {
				err = errcode.New(errcode.PolicyViolation, "the cluster can hold the credentials of %d users: delete some first", maxScramUsers)
			}
		}
		propose(upsertion.Name, scramRecord(upsertion.Name, upsertion.Mechanism, credential), err)
	}

	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	decided := outcome{response: response}
	for _, user := range users {
		err := changes[user].err
		if err == nil {
			decided.records = append(decided.records, changes[user].record)
		}
		response.Results = append(response.Results,
			kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
	}
	return decided
}

func checkScramUser(user string, mechanism int8) error {
	switch {
	case user == "" || len(user) > maxScramTextBytes:
		return errcode.New(errcode.UnacceptableCredential, "a user's name must have from 1 to %d bytes", maxScramTextBytes)
	case !isScramMechanism(mechanism):
		return errcode.New(errcode.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", mechanism)
	}
	return nil
}

// deriveScramCredential keeps only what RFC 5802 has a server keep, which is not
// enough to log in with.
func deriveScramCredential(upsertion kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*ScramCredential, error) {
	if err := checkScramUser(upsertion.Name, upsertion.Mechanism); err != nil {
		return nil, err
	}
	switch {
	case upsertion.Iterations < minScramIterations || upsertion.Iterations > maxScramIterations:
		return nil, errcode.New(errcode.UnacceptableCredential, "the iterations must be from %d to %d", minScramIterations, maxScramIterations)
	case len(upsertion.SaltedPassword) == 0 || len(upsertion.Salt) > maxScramTextBytes:
		return nil, errcode.New(errcode.UnacceptableCredential, "the salted password is empty, or the salt has more than %d bytes", maxScramTextBytes)
	}
	newHash := sha256.New
	if upsertion.Mechanism == ScramSHA512 {
		newHash = sha512.New
	}
	sum := func(h hash.Hash, data []byte) []byte {
		h.Write(data)
		return h.Sum(nil)
	}
	return &ScramCredential{
		Salt:       upsertion.Salt,
		StoredKey:  sum(newHash(), sum(hmac.New(newHash, upsertion.SaltedPassword), []byte("Client Key"))),
		ServerKey:  sum(hmac.New(newHash, upsertion.SaltedPassword), []byte("Server Key")),
		Iterations: upsertion.Iterations,
	}, nil
}
