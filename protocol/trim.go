package protocol

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"github.com/minnow/minnow/protocol/errcode"
)

// Some clients put all that they have buffered into one Produce request, and send
// it again for ever if it is refused whole. So a frame that is too large for a
// broker's memory is read as a stream, and keeps the batches that fit. The others
// are replaced by these marks, which no batch can be mistaken for.
const (
	deferredMark = "deferred"
	oversizeMark = "oversize"
)

var (
	// This is the one code that every producer retries and takes for "not written".
	errDeferred = errcode.New(errcode.NotEnoughReplicas, "the request is larger than the broker's request memory allows: send this batch again")
	errOversize = errcode.New(errcode.MessageTooLarge, "the batch is too large for the broker's minnow.request.memory.bytes")
)

// Trimmed returns the refusal for records that a Reader has left out of their
// request, and nil for any others.
func Trimmed(records []byte) error {
	switch {
	case bytes.Equal(records, []byte(deferredMark)):
		return errDeferred
	case bytes.Equal(records, []byte(oversizeMark)):
		return errOversize
	}
	return nil
}

// TrimProduces has the Reader cut Produce frames down to keepBytes.
func (r *Reader) TrimProduces(keepBytes int) { r.keepBytes = keepBytes }

func (r *Reader) readTrimmed(ctx context.Context, size int) ([]byte, error) {
	if start, err := r.source.Peek(readAheadBytes); err != nil {
		return nil, truncated(err, len(start), size)
	}
	if err := r.memory.reserve(ctx, &r.lease, capacityFor(r.keepBytes)); err != nil {
		return nil, err
	}
	r.large = r.memory.take(r.keepBytes)
	t := trimmer{source: r.source, remaining: size, kept: r.large.bytes[:0:r.keepBytes]}
	t.produce()
	t.skip(t.remaining)
	return t.kept, truncated(t.err, size-t.remaining, size)
}

// trimmer copies a frame field by field. After an error it does nothing, and reads zeros.
type trimmer struct {
	source     *bufio.Reader
	remaining  int
	kept       []byte
	isFlexible bool
	err        error
}

func (t *trimmer) produce() {
	const firstFlexible, firstWithTopicIDs = 9, 13
	t.copy(2) // the key
	version := t.fixed(2)
	t.copy(4) // the correlation id
	t.copy(t.fixed(2))
	t.isFlexible = version >= firstFlexible
	t.tags()
	t.copy(t.length(2)) // the transactional id
	t.copy(2 + 4)       // acks and timeout
	for topics := t.length(4); topics > 0 && t.err == nil; topics-- {
		if version >= firstWithTopicIDs {
			t.copy(16)
		} else {
			t.copy(t.length(2))
		}
		for partitions := t.length(4); partitions > 0 && t.err == nil; partitions-- {
			t.copy(4)
			t.records()
			t.tags()
		}
		t.tags()
	}
	t.tags()
}

func (t *trimmer) records() {
	start := len(t.kept)
	size := t.length(4)
	// An eighth is left for the fields of the partitions that follow.
	room, mark := cap(t.kept)-cap(t.kept)/8, deferredMark
	if size <= max(room-start, len(mark)) {
		t.copy(size)
		return
	}
	if size > room-cap(t.kept)/8 {
		mark = oversizeMark
	}
	if t.skip(size); t.isFlexible {
		t.kept = append(t.kept[:start], byte(len(mark)+1))
	} else {
		t.kept = binary.BigEndian.AppendUint32(t.kept[:start], uint32(len(mark)))
	}
	copy(t.extend(len(mark)), mark)
}

func (t *trimmer) tags() {
	if !t.isFlexible {
		return
	}
	for count := t.varint(); count > 0 && t.err == nil; count-- {
		t.varint()
		t.copy(t.varint())
	}
}

// length copies a length, which has so many bytes unless the version is flexible.
func (t *trimmer) length(width int) int {
	if t.isFlexible {
		return t.varint() - 1
	}
	return t.fixed(width)
}

func (t *trimmer) fixed(width int) int {
	switch field := t.copy(width); len(field) {
	case 2:
		return int(int16(binary.BigEndian.Uint16(field)))
	case 4:
		return int(int32(binary.BigEndian.Uint32(field)))
	}
	return 0
}

func (t *trimmer) varint() int {
	var value uint32
	for shift := 0; shift < 32; shift += 7 {
		field := t.copy(1)
		if len(field) == 0 {
			return 0
		}
		if value |= uint32(field[0]&0x7f) << shift; field[0] < 0x80 {
			break
		}
	}
	return int(int32(value))
}

func (t *trimmer) copy(size int) []byte {
	if !t.take(size) {
		return nil
	}
	field := t.extend(size)
	if t.err == nil {
		_, t.err = io.ReadFull(t.source, field)
	}
	return field
}

func (t *trimmer) skip(size int) {
	if t.take(size) {
		_, t.err = t.source.Discard(size)
	}
}

// take accounts for the frame's next bytes, and reports whether there are any to read.
func (t *trimmer) take(size int) bool {
	if t.err == nil && size > t.remaining {
		t.err = Malformed("a Produce request is cut short")
	}
	if t.err != nil || size <= 0 {
		return false
	}
	t.remaining -= size
	return true
}

func (t *trimmer) extend(size int) []byte {
	if t.err == nil && size > cap(t.kept)-len(t.kept) {
		t.err = Malformed("a Produce request names more partitions than the broker's request memory allows")
	}
	if t.err != nil {
		return nil
	}
	t.kept = t.kept[:len(t.kept)+size]
	return t.kept[len(t.kept)-size:]
}
