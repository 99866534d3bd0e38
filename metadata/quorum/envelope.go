package quorum

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Every value in the bbolt file is in an envelope, big-endian:
//
//	+---------+------------+------------+---------+
//	| CRC (4) | format (1) | key id (4) | payload |
//	+---------+------------+------------+---------+
//
// The CRC-32C covers the value's bbolt key and all that follows the CRC, so a
// valid value under the wrong key is detected too. Key id 0 means that the
// payload is not encrypted. Otherwise it is a random nonce, the ciphertext and
// GCM's tag, which also covers the bbolt key.
const (
	envelopeFormat      = 1
	envelopeHeaderBytes = 9
)

// EncodeEnvelope checksums a payload, and encrypts it if there is an active key. key is the
// name under which the value will be stored. It is not included, and DecodeEnvelope needs it again.
func (k Keys) EncodeEnvelope(key, payload []byte) []byte {
	value := make([]byte, envelopeHeaderBytes, envelopeHeaderBytes+len(payload))
	value[4] = envelopeFormat
	binary.BigEndian.PutUint32(value[5:], k.active)
	if k.active == noKey {
		value = append(value, payload...)
	} else {
		value = k.ciphers[k.active].Seal(value, nil, payload, key)
	}
	binary.BigEndian.PutUint32(value, envelopeChecksum(key, value))
	return value
}

// DecodeEnvelope reverses EncodeEnvelope. It checks the CRC before it decrypts, so that
// corruption (vfs.ErrCorrupt) and a missing key (ErrWrongKey) give different errors.
func (k Keys) DecodeEnvelope(key, value []byte) ([]byte, error) {
	if len(value) < envelopeHeaderBytes {
		return nil, corrupt("the value of key %q is missing", key)
	}
	if binary.BigEndian.Uint32(value) != envelopeChecksum(key, value) {
		return nil, corrupt("the value of key %q fails its checksum", key)
	}
	id, payload := keyIDOf(value), value[envelopeHeaderBytes:]
	switch {
	case value[4] != envelopeFormat:
		return nil, fmt.Errorf("a value has format %d, which needs a newer Minnow", value[4])
	case id == noKey:
		return payload, nil
	case k.ciphers[id] == nil:
		return nil, k.missing(id)
	}
	payload, err := k.ciphers[id].Open(nil, nil, payload, key)
	if err != nil {
		return nil, corrupt("the value of key %q was altered after it was encrypted", key)
	}
	return payload, nil
}

func keyIDOf(value []byte) uint32 { return binary.BigEndian.Uint32(value[5:]) }

func envelopeChecksum(key, value []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum(key, table), table, value[4:])
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", vfs.ErrCorrupt, fmt.Sprintf(format, args...))
}
