package batch

import (
	"encoding/binary"
	"math/bits"
)

// Record is one record of a batch. It is encoded as below, where every number
// but the attributes is a zigzag varint and a length of -1 means null:
//
//	length | attributes | timestamp delta | offset delta |    the head
//	key length | key | value length | value |
//	header count | { key length | key | value length | value }...
type Record struct {
	Offset    int64
	Timestamp int64
	// Key and Value are nil for null, which is not the same as empty.
	Key, Value []byte
	// Headers is the encoded headers from their count onward, or nil for none. LastHeader decodes them on demand.
	Headers []byte
}

const (
	maxVarintSize  = 5
	maxVarlongSize = 10
	// maxHeadSize is the most that a record can take before its key's length.
	maxHeadSize = maxVarintSize + 1 + maxVarlongSize + maxVarintSize
)

// The decoders below take a position and return the next one. After a failure the position is past the
// end of the data, and all later calls fail too. So a caller can decode a whole record and check once.

// varlongAt decodes a varint of at most maxSize bytes.
func varlongAt(data []byte, at, maxSize int) (value int64, next int) {
	var raw uint64
	for i := 0; i < maxSize && uint(at+i) < uint(len(data)); i++ {
		octet := data[at+i]
		raw |= uint64(octet&0x7f) << (uint(7*i) & 63)
		if octet < 0x80 {
			if maxSize == maxVarintSize {
				raw = uint64(uint32(raw)) // Java's clients drop the excess bits too
			}
			return int64(raw>>1) ^ -int64(raw&1), at + i + 1
		}
	}
	return 0, len(data) + 1
}

// bytesAt decodes a length and that many bytes. Any negative length means null.
func bytesAt(data []byte, at int) (field []byte, next int) {
	length, at := varlongAt(data, at, maxVarintSize)
	if length < 0 {
		return nil, at
	}
	if length > int64(len(data)-at) {
		return nil, len(data) + 1
	}
	end := at + int(length)
	return data[at:end:end], end
}

// decode fills r from a record's bytes after its length, with the offset and
// the timestamp as deltas, and reports whether they are exactly one record.
func (r *Record) decode(body []byte) bool {
	at := 1 // the attributes are unused
	r.Timestamp, at = varlongAt(body, at, maxVarlongSize)
	r.Offset, at = varlongAt(body, at, maxVarintSize)
	r.Key, at = bytesAt(body, at)
	r.Value, at = bytesAt(body, at)
	if at >= len(body) {
		return false
	}
	if body[at] == 0 {
		r.Headers = nil
		return at+1 == len(body)
	}
	r.Headers = body[at:]
	count, at := varlongAt(body, at, maxVarintSize)
	for ; count > 0; count-- {
		var key []byte
		key, at = bytesAt(body, at)
		if key == nil {
			return false
		}
		_, at = bytesAt(body, at)
	}
	return count == 0 && at == len(body)
}

// appendHead encodes a record up to its key's length, given the size of the rest.
func appendHead(dst []byte, timestampDelta, offsetDelta int64, restSize int) []byte {
	dst = binary.AppendVarint(dst, int64(1+varintSize(timestampDelta)+varintSize(offsetDelta)+restSize))
	dst = append(dst, 0)
	dst = binary.AppendVarint(dst, timestampDelta)
	return binary.AppendVarint(dst, offsetDelta)
}

func (r *Record) appendTo(dst []byte, timestampDelta, offsetDelta int64) []byte {
	dst = appendHead(dst, timestampDelta, offsetDelta, bytesSize(r.Key)+bytesSize(r.Value)+max(len(r.Headers), 1))
	dst = appendBytes(appendBytes(dst, r.Key), r.Value)
	if len(r.Headers) == 0 {
		return append(dst, 0)
	}
	return append(dst, r.Headers...)
}

func appendBytes(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, -1)
	}
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func bytesSize(field []byte) int { return varintSize(int64(len(field))) + len(field) }

func varintSize(value int64) int {
	return (bits.Len64(uint64(value<<1^value>>63)|1) + 6) / 7
}
