package log

import (
	"io"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Slice is a run of whole batches in a segment file, like Kafka's FileRecords. It stays readable until
// it is released, even if its segment is deleted or compacted, but not if the log is truncated or
// reset. The zero Slice is empty.
type Slice struct {
	log         *Log
	segment     *segment
	file        vfs.File
	position    int64
	length      int64
	truncations uint32
	// uncommitted says that the slice reaches above the high watermark, where a
	// new leader's batches may come to replace it.
	uncommitted bool
}

// newSlice returns a Slice of a pinned segment. The Slice takes over the pin, and Release ends it. The
// caller holds mu.
func (l *Log) newSlice(s *segment, from, to boundary) Slice {
	l.slices++
	if l.held&truncationLock != 0 {
		l.released.Broadcast()
	}
	return Slice{
		log:         l,
		segment:     s,
		file:        s.file,
		position:    from.position,
		length:      to.position - from.position,
		truncations: l.truncations.Load(),
		uncommitted: to.offset > l.offsets.HighWatermark,
	}
}

// Len returns the size in bytes.
func (s Slice) Len() int { return int(s.length) }

// AppendTo reads the batches onto the end of buffer.
func (s Slice) AppendTo(buffer []byte) ([]byte, error) {
	if s.length == 0 {
		return buffer, nil
	}
	start := len(buffer)
	buffer = slices.Grow(buffer, s.Len())[:start+s.Len()]
	if _, err := sliceReader(s).ReadAt(buffer[start:], s.position); err != nil {
		return buffer[:start], err
	}
	return buffer, nil
}

// SendTo writes the batches to w. Committed batches are sent with sendfile if w is a socket.
// Uncommitted ones are copied through a buffer. With sendfile the kernel reads the file only as the
// socket drains, so after a truncation it could send a follower a mixture of two leaders' batches.
func (s Slice) SendTo(w io.Writer) error {
	switch {
	case s.length == 0:
		return nil
	case s.uncommitted:
		return vfs.CopyRange(w, sliceReader(s), s.position, s.length)
	case s.isTruncated():
		return errTruncated
	}
	if err := s.file.SendTo(w, s.position, s.length); !s.isTruncated() {
		return err
	}
	return errTruncated
}

// Release unpins the slice's segment. It must be called exactly once for a slice and all its copies.
// For an empty slice the call is optional.
func (s Slice) Release() {
	if s.length == 0 {
		return
	}
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	s.log.slices--
	s.log.unpinLocked(s.segment)
}

func (s Slice) isTruncated() bool { return s.log.truncations.Load() != s.truncations }

// sliceReader reads a slice's file, and fails if the log was truncated before the read ended.
type sliceReader Slice

func (r sliceReader) ReadAt(data []byte, position int64) (int, error) {
	n, err := r.file.ReadAt(data, position)
	switch {
	case Slice(r).isTruncated():
		return 0, errTruncated
	case n < len(data):
		return 0, r.log.readError(r.segment, err)
	}
	return n, nil
}
