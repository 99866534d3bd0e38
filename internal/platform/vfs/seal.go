package vfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrCorrupt is the class of errors that report damage to stored data, as
// opposed to a failure to reach it.
var ErrCorrupt = errors.New("stored data is damaged")

// A sealed file is laid out as below. The layout never changes, because a
// directory's format version is itself read through it.
//
//	| "MNW1" | CRC-32C of the payload, 4 bytes, big-endian | payload |
const (
	sealMagic = "MNW1"
	sealBytes = len(sealMagic) + 4
)

// AddChecksum returns payload in an envelope that lets Unseal notice damage.
func AddChecksum(payload []byte) []byte {
	sealed := append(make([]byte, 0, sealBytes+len(payload)), sealMagic...)
	sealed = binary.BigEndian.AppendUint32(sealed, Checksum(payload))
	return append(sealed, payload...)
}

// VerifyChecksum returns the payload within file. Its errors match ErrCorrupt.
func VerifyChecksum(file []byte) ([]byte, error) {
	if len(file) < sealBytes || string(file[:len(sealMagic)]) != sealMagic {
		return nil, fmt.Errorf("%w: the header is missing", ErrCorrupt)
	}
	payload := file[sealBytes:]
	if binary.BigEndian.Uint32(file[len(sealMagic):]) != Checksum(payload) {
		return nil, fmt.Errorf("%w: the checksum does not match", ErrCorrupt)
	}
	return payload, nil
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 {
	return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
}
