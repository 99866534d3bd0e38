package protocol

import (
	"encoding/binary"

	"github.com/minnow/minnow/protocol/errcode"
)

// franz-go and sarama put all their buffered batches into one Produce request of up to 100 MiB, and
// retry it for ever if it is refused as a whole. Such a frame may never fit a small broker's memory
// budget. So a frame that could never fit is read as a stream, and only the batches that fit are kept.
// Each other batch is replaced by one of these placeholders, which cannot be mistaken for a batch. A
// frame that can fit is never trimmed: it waits for memory.
const (
	deferredPlaceholder = "deferred"
	oversizePlaceholder = "oversize"
)

var (
	// NOT_ENOUGH_REPLICAS is the only code that every producer both retries and takes to mean that
	// nothing was written.
	errDeferred = errcode.New(errcode.NotEnoughReplicas, "the request is larger than the broker's request memory allows: send this batch again")
	errOversize = errcode.New(errcode.MessageTooLarge, "the batch is too large for the broker's minnow.request.memory.bytes")
)

// Trimmed returns the error for a batch that a Reader has replaced by a placeholder, and nil for any
// other records.
func Trimmed(records []byte) error {
	switch string(records) {
	case deferredPlaceholder:
		return errDeferred
	case oversizePlaceholder:
		return errOversize
	}
	return nil
}

// TrimProduces makes the Reader trim Produce frames to at most keepBytes.
func (r *Reader) TrimProduces(keepBytes int) { r.keepBytes = keepBytes }

// trim reads a Produce frame, and keeps at most keptSize bytes of it.
func (f *largeFrame) trim() error {
	t := trimmer{largeFrame: f}
	t.produce()
	t.drop(f.size - f.received)
	return t.err
}

// trimmer copies a frame field by field. After an error it does nothing, and reads zeros.
type trimmer struct {
	*largeFrame
	// keptBytes is the length of the buffer.
	keptBytes  int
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
	start := t.keptBytes
	size := t.length(4)
	// An eighth is left for the fields of the partitions that follow.
	room, mark := t.keptSize-t.keptSize/8, deferredPlaceholder
	if size <= max(room-start, len(mark)) {
		t.copy(size)
		return
	}
	if size > room-t.keptSize/8 {
		mark = oversizePlaceholder
	}
	t.drop(size)
	if t.keep(len(mark)) {
		t.err = t.makeRoom(len(mark))
	}
	if t.err != nil {
		return
	}
	kept := t.large.bytes[:start]
	if t.isFlexible {
		kept = append(kept, byte(len(mark)+1))
	} else {
		kept = binary.BigEndian.AppendUint32(kept, uint32(len(mark)))
	}
	kept = append(kept, mark...)
	t.large.bytes = kept
	t.keptBytes = len(t.large.bytes)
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

// length copies a length field and returns its value. The field is width bytes, or a varint in a flexible version.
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
		value |= uint32(field[0]&0x7f) << shift
		if field[0] < 0x80 {
			break
		}
	}
	return int(int32(value))
}

// copy keeps the frame's next bytes, and returns them.
func (t *trimmer) copy(size int) []byte {
	if t.has(size) && t.keep(size) {
		t.err = t.read(size)
		if t.err == nil {
			return t.large.bytes[t.keptBytes-size:]
		}
	}
	return nil
}

func (t *trimmer) drop(size int) {
	if t.has(size) {
		t.err = t.skip(size)
	}
}

// has reports whether size is positive, and the frame has that much left.
func (t *trimmer) has(size int) bool {
	if t.err == nil && size > t.size-t.received {
		t.err = Malformed("a Produce request is cut short")
	}
	return t.err == nil && size > 0
}

// keep counts bytes that are about to be kept, and reports whether they fit.
func (t *trimmer) keep(size int) bool {
	if t.err == nil && size > t.keptSize-t.keptBytes {
		t.err = Malformed("a Produce request names more partitions than the broker's request memory allows")
	}
	t.keptBytes += size
	return t.err == nil
}
