package quorum

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/minnow/minnow/internal/platform/textfile"
)

const (
	keyBytes        = 32
	maxKeyFileBytes = 64 << 10
	// noKey is the key id of a value that is not encrypted. noKeyWord selects it in a key file.
	noKey     = 0
	noKeyWord = "none"
)

// ErrWrongKey reports metadata that none of the given keys can decrypt.
var ErrWrongKey = errors.New("it is encrypted")

// Keys encrypt the values of a bbolt file with AES-256-GCM. The zero Keys encrypt nothing.
type Keys struct {
	path string
	// active is the id of the key to write with.
	active  uint32
	ciphers map[uint32]cipher.AEAD
}

// ReadKeys reads a key file. Each line is a 32-byte key in base64, a comment, or empty. The
// first key is used to encrypt, and all keys to decrypt. If the first key is the word "none",
// new values are not encrypted. Errors never quote the file's contents.
func ReadKeys(path string) (Keys, error) {
	keys, err := readKeys(path)
	if err != nil {
		return Keys{}, fmt.Errorf("cannot use the encryption key file %s: %w", path, err)
	}
	return keys, nil
}

func readKeys(path string) (Keys, error) {
	text, err := textfile.Read(path, maxKeyFileBytes)
	if err != nil {
		return Keys{}, err
	}
	keys, isFirst := Keys{path: path, ciphers: make(map[uint32]cipher.AEAD)}, true
	for number, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		var id uint32
		if !isFirst || line != noKeyWord {
			if id, err = keys.add(line); err != nil {
				return Keys{}, fmt.Errorf("line %d %w", number+1, err)
			}
		}
		if isFirst {
			keys.active, isFirst = id, false
		}
	}
	if isFirst {
		return Keys{}, errors.New("it has no key: make one with openssl rand -base64 32")
	}
	return keys, nil
}

func (k Keys) add(line string) (id uint32, err error) {
	secret, err := base64.StdEncoding.DecodeString(line)
	if err != nil || len(secret) != keyBytes {
		return 0, fmt.Errorf("is not %d bytes in base64: make a key with openssl rand -base64 32", keyBytes)
	}
	// The key id is stored unencrypted, so it is derived separately from the cipher's key.
	derived, err := hkdf.Key(sha256.New, secret, nil, "minnow metadata", keyBytes+4)
	if err != nil {
		return 0, err
	}
	block, err := aes.NewCipher(derived[:keyBytes])
	if err != nil {
		return 0, err
	}
	id = max(binary.BigEndian.Uint32(derived[keyBytes:]), noKey+1)
	if k.ciphers[id] != nil {
		return 0, errors.New("repeats an earlier key")
	}
	k.ciphers[id], err = cipher.NewGCMWithRandomNonce(block)
	return id, err
}

func (k Keys) missing(id uint32) error {
	if k.path == "" {
		return fmt.Errorf("%w, and no key file is given: set minnow.encryption.key.file", ErrWrongKey)
	}
	return fmt.Errorf("%w with a key (id %08x) that the key file %s does not have: add that key to the file", ErrWrongKey, id, k.path)
}

// Encrypts reports whether new values are encrypted.
func (k Keys) Encrypts() bool { return k.active != noKey }
