package quorum

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/minnow/minnow/internal/vfs"
)

// Every value in the bbolt file is in an envelope, big-endian:
//
//	+---------+------------+------------+---------+
//	| CRC (4) | format (1) | key id (4) | payload |
//	+---------+------------+------------+---------+
//
// The CRC-32C covers the value's bbolt key and all that follows the CRC, so a
// sound value under the wrong key is damage too. Key id 0 means that the
// payload is not encrypted.
const (
	envelopeFormat      = 1
	envelopeHeaderBytes = 9
)

func seal(key, payload []byte) []byte {
	value := make([]byte, envelopeHeaderBytes, envelopeHeaderBytes+len(payload))
	value[4] = envelopeFormat
	value = append(value, payload...)
	binary.BigEndian.PutUint32(value, envelopeChecksum(key, value))
	return value
}

func unseal(key, value []byte) ([]byte, error) {
	if len(value) < envelopeHeaderBytes {
		return nil, corrupt("the value of key %q is missing", key)
	}
	if binary.BigEndian.Uint32(value) != envelopeChecksum(key, value) {
		return nil, corrupt("the value of key %q fails its checksum", key)
	}
	if format, keyID := value[4], binary.BigEndian.Uint32(value[5:]); format != envelopeFormat || keyID != 0 {
		return nil, fmt.Errorf("a value has format %d and key id %d, which need a newer Minnow", format, keyID)
	}
	return value[envelopeHeaderBytes:], nil
}

func envelopeChecksum(key, value []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli)
	return crc32.Update(crc32.Checksum(key, table), table, value[4:])
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", vfs.ErrCorrupt, fmt.Sprintf(format, args...))
}
