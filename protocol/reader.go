package protocol

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// readAheadBytes is all that an idle connection keeps. Frames that fit are
	// used where they lie, outside the budget, so that heartbeats and metadata
	// requests never wait for memory.
	readAheadBytes = 4096

	sizeBytes      = 4
	minHeaderBytes = 10
	// growthFactor bounds a frame's buffer by a multiple of what has arrived.
	growthFactor = 4
)

// Limit returns the largest frame allowed for an API, or a Malformed error if
// the API is not served.
type Limit func(key int16) (maxBytes int, err error)

// Reader cuts a stream into request frames.
type Reader struct {
	source *bufio.Reader
	memory *Memory
	limit  Limit
	// keepBytes is 0 unless larger Produce frames are trimmed.
	keepBytes int

	// The current frame is either the next peekedBytes of source, or in large.
	peekedBytes int
	large       *buffer
	lease       lease
}

// NewReader returns a Reader. Release it when done with it.
func NewReader(source io.Reader, memory *Memory, limit Limit) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, readAheadBytes), memory: memory, limit: limit}
}

// Wait releases the current frame and blocks until the next has begun to
// arrive. It returns io.EOF if the stream ends between frames, and may be called
// again after a timeout.
func (r *Reader) Wait() error {
	r.Release()
	_, err := r.source.Peek(1)
	return err
}

// Next releases the current frame and returns the next, without its size. The
// caller may change the bytes, but not keep them.
func (r *Reader) Next(ctx context.Context) ([]byte, error) {
	if err := r.Wait(); err != nil {
		return nil, err
	}
	size, err := r.readSize()
	if err != nil {
		return nil, err
	}
	if key, _ := r.source.Peek(2); r.keepBytes > 0 && size > r.keepBytes && int16(binary.BigEndian.Uint16(key)) == kmsg.Produce.Int16() {
		return r.readTrimmed(ctx, size)
	}
	if size > readAheadBytes {
		return r.readLarge(ctx, size)
	}
	frame, err := r.source.Peek(size)
	if err != nil {
		return nil, truncated(err, len(frame), size)
	}
	r.peekedBytes = size
	return frame[:size:size], nil
}

// Release gives back the memory of the current frame.
func (r *Reader) Release() {
	_, _ = r.source.Discard(r.peekedBytes) // Buffered bytes cannot fail.
	r.peekedBytes = 0
	if r.large != nil {
		r.memory.put(r.large)
		r.large = nil
	}
	r.memory.release(&r.lease)
}

// readSize consumes a frame's size, once it has checked it against the limit of
// the frame's API.
func (r *Reader) readSize() (int, error) {
	start, err := r.source.Peek(sizeBytes)
	if err != nil {
		return 0, truncated(err, len(start), sizeBytes)
	}
	if err := recogniseStranger(start); err != nil {
		return 0, err
	}
	size := int(int32(binary.BigEndian.Uint32(start)))
	if size < minHeaderBytes {
		return 0, Malformed("a frame of %d bytes cannot hold a request", size)
	}
	if start, err = r.source.Peek(sizeBytes + 2); err != nil {
		return 0, truncated(err, len(start)-sizeBytes, size)
	}
	key := int16(binary.BigEndian.Uint16(start[sizeBytes:]))
	maxBytes, err := r.limit(key)
	if err != nil {
		return 0, err
	}
	if size > maxBytes {
		return 0, Malformed("a %s request of %d bytes is over the limit of %d", kmsg.NameForKey(key), size, maxBytes)
	}
	_, err = r.source.Discard(sizeBytes)
	return size, err
}

// readLarge reads a frame into pooled memory. Unless a buffer of the full size
// is lying about, it allocates only in step with the bytes that arrive.
func (r *Reader) readLarge(ctx context.Context, size int) ([]byte, error) {
	if start, err := r.source.Peek(readAheadBytes); err != nil {
		return nil, truncated(err, len(start), size)
	}
	if spare := r.memory.reuse(capacityFor(size)); spare != nil {
		if r.memory.tryReserve(&r.lease, cap(spare.bytes)) {
			r.large = spare
		} else {
			r.memory.put(spare)
		}
	}
	for received := 0; received < size; received = len(r.large.bytes) {
		if r.large == nil || received == cap(r.large.bytes) {
			wanted := int(min(int64(size), growthFactor*int64(max(received, readAheadBytes))))
			if err := r.memory.reserve(ctx, &r.lease, capacityFor(wanted)); err != nil {
				return nil, err
			}
			r.large = r.memory.grow(r.large, wanted)
		}
		r.large.bytes = r.large.bytes[:min(size, cap(r.large.bytes))]
		if count, err := io.ReadFull(r.source, r.large.bytes[received:]); err != nil {
			return nil, truncated(err, received+count, size)
		}
	}
	return r.large.bytes[:size:size], nil
}

func truncated(err error, received, size int) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Malformed("the connection ended after %d of a frame's %d bytes", received, size)
	}
	return err
}

// recogniseStranger names other protocols by their first four bytes. Read as a
// size, each would be over 350 MB.
func recogniseStranger(start []byte) error {
	const tlsHandshake, tlsMajorVersion = 0x16, 0x03
	if start[0] == tlsHandshake && start[1] == tlsMajorVersion {
		return Malformed("this is a TLS handshake, but the listener is plaintext: turn TLS off in the client")
	}
	switch string(start[:sizeBytes]) {
	case "GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "TRAC", "PRI ":
		return Malformed("this is an HTTP request, but the port speaks the Kafka protocol")
	}
	return nil
}
