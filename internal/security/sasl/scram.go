package sasl

import (
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"math/big"
	"strings"
)

// defaultIterations is the count that Kafka's tools give a credential.
const defaultIterations = 4096

// maxFirstMessageBytes has room for the longest user name, escaped and given twice.
// A login keeps several copies of that message, and sends its nonce back.
const maxFirstMessageBytes = 32 << 10

func hashOf(mechanism string) func() hash.Hash {
	if mechanism == ScramSHA512 {
		return sha512.New
	}
	return sha256.New
}

// NewScram returns ScramSHA256 or ScramSHA512 (RFC 5802).
//
// No library is used, because librdkafka before 2.6.1 sends its nonce twice in the final
// message. The client's proof covers that message, and no library accepts it.
func NewScram(name string, users Users) Mechanism {
	return func(string) Conversation {
		login := &scramLogin{mechanism: name, newHash: hashOf(name), users: users}
		return func(_ context.Context, token []byte) (Step, error) {
			if login.nonce == "" {
				return login.challenge(string(token))
			}
			return login.verify(string(token))
		}
	}
}

type scramLogin struct {
	mechanism string
	newHash   func() hash.Hash
	users     Users

	header, user       string
	clientNonce, nonce string
	// transcript is the messages so far, which both proofs sign.
	transcript string
	credential Credential
	stored     Snapshot
}

// attributes returns the values of a message's first attributes, which must have
// the given one-letter names.
func attributes(message, names string) ([]string, error) {
	fields := strings.SplitN(message, ",", len(names)+1)
	if len(fields) < len(names) {
		return nil, errSyntax
	}
	for i := range names {
		value, ok := strings.CutPrefix(fields[i], names[i:i+1]+"=")
		if !ok || value == "" {
			return nil, errSyntax
		}
		fields[i] = value
	}
	return fields, nil
}

func (l *scramLogin) challenge(message string) (Step, error) {
	if len(message) > maxFirstMessageBytes {
		return Step{}, fmt.Errorf("its first message has more than %d bytes", maxFirstMessageBytes)
	}
	header, authorizationID, first, err := cutHeader(message)
	if err != nil {
		return Step{}, err
	}
	fields, err := attributes(first, "nr")
	if err != nil {
		return Step{}, err
	}
	if len(fields) > 2 && strings.Contains(fields[2], "tokenauth=true") {
		return Step{}, errors.New("there are no delegation tokens")
	}
	l.header, l.user, l.clientNonce = header, unescapeName(fields[0]), fields[1]
	l.nonce = l.clientNonce + rand.Text()
	l.stored = l.users.snapshotFor(l.user, l.mechanism)
	l.credential = l.stored.credentials[l.mechanism]
	if l.credential.StoredKey == nil {
		// Derive a salt that looks like the ones that Kafka's tools generate.
		salt := new(big.Int).SetBytes(l.mac([]byte(l.users.SaltKey()), l.user)[:16]).Text(36)
		l.credential = Credential{Salt: []byte(salt), Iterations: defaultIterations}
	}
	challenge := fmt.Sprintf("r=%s,s=%s,i=%d", l.nonce, base64.StdEncoding.EncodeToString(l.credential.Salt), l.credential.Iterations)
	l.transcript = first + "," + challenge + ","
	return Step{Challenge: []byte(challenge)}, checkAuthorizationID(authorizationID, l.user)
}

func (l *scramLogin) verify(message string) (Step, error) {
	final, encodedProof, _ := strings.Cut(message, ",p=")
	fields, err := attributes(final, "cr")
	proof, proofErr := base64.StdEncoding.DecodeString(encodedProof)
	if err != nil || proofErr != nil || len(proof) != l.newHash().Size() || fields[0] != base64.StdEncoding.EncodeToString([]byte(l.header)) {
		return Step{}, errSyntax
	}
	if fields[1] != l.nonce && fields[1] != l.clientNonce+l.nonce {
		return Step{}, errors.New("the client's nonce is not the one that it was given")
	}
	if password, isKnown := l.users.Passwords[l.user]; isKnown && !l.stored.HasCredential() {
		if err := l.derive(password); err != nil {
			return Step{}, err
		}
	}
	subtle.XORBytes(proof, proof, l.mac(l.credential.StoredKey, l.transcript+final))
	if !hmac.Equal(l.hash(proof), l.credential.StoredKey) {
		return Step{}, wrongCredentials(l.user, l.credential.StoredKey != nil)
	}
	// The password may have changed while the client held back its second message.
	if !l.stored.IsCurrent(l.users.Stored) {
		return Step{}, WrongPasswordError{l.user}
	}
	signature := l.mac(l.credential.ServerKey, l.transcript+final)
	return Step{Challenge: []byte("v=" + base64.StdEncoding.EncodeToString(signature)), User: l.user, Stored: l.stored}, nil
}

func (l *scramLogin) derive(password string) error {
	salted, err := pbkdf2.Key(l.newHash, password, l.credential.Salt, int(l.credential.Iterations), l.newHash().Size())
	l.credential.StoredKey, l.credential.ServerKey = l.hash(l.mac(salted, "Client Key")), l.mac(salted, "Server Key")
	return err
}

func (l *scramLogin) mac(key []byte, message string) []byte {
	mac := hmac.New(l.newHash, key)
	mac.Write([]byte(message))
	return mac.Sum(nil)
}

func (l *scramLogin) hash(data []byte) []byte {
	digest := l.newHash()
	digest.Write(data)
	return digest.Sum(nil)
}
