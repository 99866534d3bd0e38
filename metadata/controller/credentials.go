package controller

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// The range of iterations is Kafka's.
	minScramIterations = 4096
	maxScramIterations = 16384
	// maxScramTextBytes bounds a user's name and a salt.
	maxScramTextBytes = 4096
	maxScramUsers     = 100_000
)

// alterScramCredentials answers AlterUserScramCredentials (KIP-554), with one result for each
// user. As in Kafka, a request may change only one credential of a user, and the result is the
// user's first error.
func (c *machine) alterScramCredentials(request *kmsg.AlterUserSCRAMCredentialsRequest) outcome {
	if len(request.Deletions)+len(request.Upsertions) > maxRequestItems {
		return outcome{err: tooManyItems("credentials")}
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
		propose(deletion.Name, metadata.ScramRecord(deletion.Name, deletion.Mechanism, nil), err)
	}
	room := maxScramUsers - c.image.ScramUserCount()
	for _, upsertion := range request.Upsertions {
		credential, err := deriveScramCredential(upsertion)
		if err == nil && !c.image.HasScramUser(upsertion.Name) {
			room--
			if room < 0 {
				err = errcode.New(errcode.PolicyViolation, "the cluster can hold the credentials of %d users: delete some first", maxScramUsers)
			}
		}
		propose(upsertion.Name, metadata.ScramRecord(upsertion.Name, upsertion.Mechanism, credential), err)
	}

	response := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	decision := outcome{response: response}
	for _, user := range users {
		err := changes[user].err
		if err == nil {
			decision.records = append(decision.records, changes[user].record)
		}
		response.Results = append(response.Results,
			kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
	}
	return decision
}

func checkScramUser(user string, mechanism int8) error {
	switch {
	case user == "" || len(user) > maxScramTextBytes:
		return errcode.New(errcode.UnacceptableCredential, "a user's name must have from 1 to %d bytes", maxScramTextBytes)
	case !metadata.IsScramMechanism(mechanism):
		return errcode.New(errcode.UnsupportedSaslMechanism, "there is no SCRAM mechanism %d", mechanism)
	}
	return nil
}

// deriveScramCredential derives the keys that RFC 5802 tells a server to store. They are not
// enough to log in with.
func deriveScramCredential(upsertion kmsg.AlterUserSCRAMCredentialsRequestUpsertion) (*metadata.ScramCredential, error) {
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
	if upsertion.Mechanism == metadata.ScramSHA512 {
		newHash = sha512.New
	}
	sum := func(h hash.Hash, data []byte) []byte {
		h.Write(data)
		return h.Sum(nil)
	}
	return &metadata.ScramCredential{
		Salt:       upsertion.Salt,
		StoredKey:  sum(newHash(), sum(hmac.New(newHash, upsertion.SaltedPassword), []byte("Client Key"))),
		ServerKey:  sum(hmac.New(newHash, upsertion.SaltedPassword), []byte("Server Key")),
		Iterations: upsertion.Iterations,
	}, nil
}
