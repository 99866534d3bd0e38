package schema

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/registry/schema/protobuf"
)

// A record names its schema in one of two ways. Only Protobuf has message indexes.
//
//	prefix: data   = 0x00 | id (4 bytes, big-endian) | message indexes | encoded value
//	header: header = 0x01 | GUID (16 bytes)          | message indexes;  data = encoded value
//
// Confluent's deserializers take either first byte in either place, and so does Split.
const (
	idMagic   = 0
	guidMagic = 1
)

// The record headers that name the schema of the key and of the value.
const (
	KeyHeader   = "__key_schema_id"
	ValueHeader = "__value_schema_id"
)

// GUID identifies a schema by its content, in any registry.
type GUID [16]byte

// String returns the GUID in groups of 8, 4, 4, 4 and 12 hex digits.
func (g GUID) String() string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// ParseGUID reads what String prints, in either case.
func ParseGUID(text string) (GUID, error) {
	data, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
	if err != nil || len(data) != len(GUID{}) || !strings.EqualFold(GUID(data).String(), text) {
		return GUID{}, fmt.Errorf("%.60q is not a GUID", text)
	}
	return GUID(data), nil
}

// ID is how a record names its schema: by Number or by GUID.
type ID struct {
	Number int32
	GUID   GUID
}

// HasGUID reports whether the record names its schema by GUID.
func (id ID) HasGUID() bool { return id.GUID != GUID{} }

// String returns the number or the GUID.
func (id ID) String() string {
	if id.HasGUID() {
		return id.GUID.String()
	}
	return strconv.Itoa(int(id.Number))
}

// Split returns the schema id and the payload of a key or value. header is the value of its
// KeyHeader or ValueHeader, or nil. ok is false if the record names no schema.
func Split(data, header []byte) (id ID, payload []byte, ok bool) {
	if data == nil {
		return ID{}, nil, false
	}
	id, indexes, ok := cutID(header)
	switch {
	case !ok:
		return cutID(data)
	case len(indexes) == 0:
		return id, data, true
	}
	return id, slices.Concat(indexes, data), true
}

func cutID(data []byte) (id ID, rest []byte, ok bool) {
	switch {
	case len(data) >= 5 && data[0] == idMagic:
		return ID{Number: int32(binary.BigEndian.Uint32(data[1:]))}, data[5:], true
	case len(data) >= 17 && data[0] == guidMagic:
		return ID{GUID: GUID(data[1:17])}, data[17:], true
	}
	return ID{}, nil, false
}

// WithPrefix returns a key or value that starts with the schema's id.
func WithPrefix(id int32, payload []byte) []byte {
	data := append(make([]byte, 0, 5+len(payload)), idMagic)
	return append(binary.BigEndian.AppendUint32(data, uint32(id)), payload...)
}

// WithHeader returns a key or value, and the value of the header that names its schema.
func (s *Schema) WithHeader(guid GUID, payload []byte) (data, header []byte) {
	size := s.indexesSize(payload)
	return payload[size:], slices.Concat([]byte{guidMagic}, guid[:], payload[:size])
}

// indexesSize returns how many bytes at the start of a payload are message indexes.
func (s *Schema) indexesSize(payload []byte) int {
	if s.schemaType != Protobuf {
		return 0
	}
	_, rest, err := protobuf.CutIndexes(payload)
	if err != nil {
		return 0
	}
	return len(payload) - len(rest)
}
