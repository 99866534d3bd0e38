package log

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

	"github.com/minnow/minnow/protocol/batch"
)

const (
	// headerWindowBytes is enough to read, at once, every batch header between two index entries at the
	// default interval.
	headerWindowBytes = 4096 + batch.HeaderSize
	// scanWindowBytes suits a pass over a whole segment.
	scanWindowBytes = 256 << 10
)

// cursor walks the batches of a pinned segment without the log's mutex. What it
// returns is valid until its next call.
type cursor struct {
	log     *Log
	segment *segment
	at      boundary
	// limit is the position at which the walk ends.
	limit int64

	readAheadBytes int64
	window         []byte
	windowPosition int64
}

// scan returns a cursor for a long walk from a boundary to the position limit.
func (l *Log) scan(s *segment, from boundary, limit int64) *cursor {
	return &cursor{log: l, segment: s, at: from, limit: limit, readAheadBytes: scanWindowBytes}
}

func (c *cursor) more() bool { return c.at.position < c.limit }

// header returns the header of the batch at the cursor, having checked what the
// batch's CRC does not cover: its length and its offset.
func (c *cursor) header() (batch.Batch, error) {
	data, err := c.read(batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	header := batch.Batch(data)
	switch size := int64(header.Size()); {
	case header.Magic() != batch.Magic || size < batch.HeaderSize:
		return nil, c.damage("no batch begins here")
	case size > c.limit-c.at.position:
		return nil, c.damage("the batch is cut short")
	case !follows(header, c.at.offset):
		return nil, c.damage("the batch's offsets are out of order")
	}
	return header, nil
}

// follows reports whether a batch's offsets can come after the offset end.
func follows(header batch.Batch, end int64) bool {
	return end <= header.BaseOffset() && header.BaseOffset() <= header.LastOffset() && header.LastOffset() < math.MaxInt64
}

// batch returns the whole batch at the cursor, having checked its CRC.
func (c *cursor) batch() (batch.Batch, error) {
	header, err := c.header()
	if err != nil {
		return nil, err
	}
	data, err := c.read(int64(header.Size()))
	if err != nil {
		return nil, err
	}
	if batch.Batch(data).Verify() != nil {
		return nil, c.damage("the batch fails its checksum")
	}
	return data, nil
}

// unchecked returns as many bytes as the batch at the cursor says it has.
func (c *cursor) unchecked() (batch.Batch, error) {
	header, err := c.read(batch.HeaderSize)
	if err != nil {
		return nil, err
	}
	return c.read(int64(max(batch.Batch(header).Size(), batch.HeaderSize)))
}

// headerOrMarker returns what producer state needs of the batch at the cursor: its header, and its
// marker if it is a control batch.
func (c *cursor) headerOrMarker() (b batch.Batch, marker batch.Marker, err error) {
	b, err = c.header()
	if err == nil && b.IsControl() {
		if b, err = c.batch(); err == nil {
			marker, err = c.marker(b)
		}
	}
	return b, marker, err
}

func (c *cursor) marker(b batch.Batch) (batch.Marker, error) {
	marker, err := markerOf(b)
	if err != nil {
		return marker, c.damage("the control batch holds no transaction marker")
	}
	return marker, nil
}

// markerOf returns the zero Marker for a data batch, or an empty control batch.
func markerOf(b batch.Batch) (batch.Marker, error) {
	if !b.IsControl() || b.Count() == 0 {
		return batch.Marker{}, nil
	}
	return b.Marker()
}

// after returns the boundary that follows the batch at the cursor.
func (c *cursor) after(header batch.Batch) boundary {
	return boundary{offset: header.LastOffset() + 1, position: c.at.position + int64(header.Size())}
}

// advance moves past the batch at the cursor.
func (c *cursor) advance(header batch.Batch) { c.at = c.after(header) }

func (c *cursor) read(length int64) ([]byte, error) { return c.readAt(c.at.position, length) }

func (c *cursor) readAt(position, length int64) ([]byte, error) {
	remaining := c.limit - position
	if length > remaining {
		return nil, c.damage("the batch is cut short")
	}
	if skip := position - c.windowPosition; skip >= 0 && skip+length <= int64(len(c.window)) {
		return c.window[skip : skip+length], nil
	}
	size := min(max(length, c.readAheadBytes), remaining)
	if int64(cap(c.window)) < size {
		c.window = make([]byte, size)
	}
	n, err := c.segment.file.ReadAt(c.window[:size], position)
	c.window, c.windowPosition = c.window[:n], position
	if int64(n) < length {
		return nil, c.log.readError(c.segment, err)
	}
	return c.window[:length], nil
}

func (c *cursor) damage(what string) error {
	return damage("segment %s, byte %d, offset %d: %s",
		c.log.path(c.segment.fileName(segmentSuffix)), c.at.position, c.at.offset, what)
}

// readError explains a failed read of bytes that the segment is known to hold.
func (l *Log) readError(s *segment, err error) error {
	path := l.path(s.fileName(segmentSuffix))
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return damage("segment %s has been shortened", path)
	case errors.Is(err, fs.ErrNotExist):
		return damage("segment %s is missing", path)
	}
	return fmt.Errorf("read segment %s: %w", path, err)
}
