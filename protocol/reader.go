package protocol

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/budget"
)

const (
	// readAheadBytes is the size of the only buffer that an idle connection keeps. Frames that fit are
	// decoded in place and not counted against the budget, so heartbeats and metadata requests never
	// wait for memory.
	readAheadBytes = 4096

	sizeBytes      = 4
	minHeaderBytes = 10
)

// Limit returns the largest frame allowed for an API, or a Malformed error if
// the API is not served.
type Limit func(key int16) (maxBytes int, err error)

// Reader cuts a stream into request frames.
type Reader struct {
	source  *bufio.Reader
	buffers *Buffers
	account *budget.Account
	limit   Limit
	// keepBytes is 0 unless larger Produce frames are trimmed.
	keepBytes int

	// The current frame is either the next peekedBytes of source, or in large.
	peekedBytes int
	large       *buffer
	// large is covered by one of these leases. largeFrame explains why there are two.
	partial, whole budget.Lease
	// fastBytes is the largest frame that has arrived quickly since the last slow one.
	fastBytes int
	// largeFrame is a field so that a large frame needs no allocation for it.
	largeFrame largeFrame
}

// NewReader returns a Reader. Release it when done with it.
func NewReader(source io.Reader, buffers *Buffers, account *budget.Account, limit Limit) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, readAheadBytes), buffers: buffers, account: account, limit: limit}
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
		r.buffers.put(r.large)
		r.large = nil
	}
	r.partial.Release()
	r.whole.Release()
}

// readSize consumes a frame's size, once it has checked it against the limit of
// the frame's API.
func (r *Reader) readSize() (int, error) {
	start, err := r.source.Peek(sizeBytes)
	if err != nil {
		return 0, truncated(err, len(start), sizeBytes)
	}
	if err := detectOtherProtocol(start); err != nil {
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

// readLarge reads a frame into a buffer from the budget.
func (r *Reader) readLarge(ctx context.Context, size int) ([]byte, error) {
	start, err := r.source.Peek(readAheadBytes)
	if err != nil {
		return nil, truncated(err, len(start), size)
	}
	frame := &r.largeFrame
	*frame = largeFrame{Reader: r, ctx: ctx, size: size, keptSize: size, began: time.Now()}
	if r.keepBytes > 0 && size > r.keepBytes && int16(binary.BigEndian.Uint16(start)) == kmsg.Produce.Int16() {
		frame.keptSize = r.keepBytes
		err = frame.trim()
	} else {
		err = frame.read(size)
	}
	if err != nil {
		return nil, err
	}
	return frame.finish(), nil
}

func truncated(err error, received, size int) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Malformed("the connection ended after %d of a frame's %d bytes", received, size)
	}
	return err
}

// detectOtherProtocol recognises TLS and HTTP by their first four bytes. Read as a frame size, each
// would be over 350 MB.
func detectOtherProtocol(start []byte) error {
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
