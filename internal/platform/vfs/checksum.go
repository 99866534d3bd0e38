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

// A checksummed file is laid out as below. The layout never changes, because a
// directory's format version is itself read through it.
//
//	| "MNW1" | CRC-32C of the payload, 4 bytes, big-endian | payload |
const (
	checksumMagic       = "MNW1"
	checksumHeaderBytes = len(checksumMagic) + 4
)

// AddChecksum returns payload with a header that lets VerifyChecksum detect damage.
func AddChecksum(payload []byte) []byte {
	file := append(make([]byte, 0, checksumHeaderBytes+len(payload)), checksumMagic...)
	file = binary.BigEndian.AppendUint32(file, Checksum(payload))
	return append(file, payload...)
}

// VerifyChecksum returns the payload within file. Its errors match ErrCorrupt.
func VerifyChecksum(file []byte) ([]byte, error) {
	if len(file) < checksumHeaderBytes || string(file[:len(checksumMagic)]) != checksumMagic {
		return nil, fmt.Errorf("%w: the header is missing", ErrCorrupt)
	}
	payload := file[checksumHeaderBytes:]
	if binary.BigEndian.Uint32(file[len(checksumMagic):]) != Checksum(payload) {
		return nil, fmt.Errorf("%w: the checksum does not match", ErrCorrupt)
	}
	return payload, nil
}

// Checksum returns the CRC-32C of data.
func Checksum(data []byte) uint32 {
	return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
}

// ReadChecksummed returns the payload of a file that ReplaceChecksummed wrote.
func ReadChecksummed(fs FS, path string) ([]byte, error) {
	file, err := ReadFile(fs, path)
	if err != nil {
		return nil, err
	}
	return VerifyChecksum(file)
}

// ReplaceChecksummed is ReplaceFile for a payload and its checksum.
func ReplaceChecksummed(fs FS, path string, payload []byte) error {
	if err := ReplaceFile(fs, path, AddChecksum(payload)); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}
