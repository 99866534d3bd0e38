package protocol

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/budget"
)

const (
	// A Writer buffers up to minFlushBytes for one write, or maxFlushBytes if the budget has memory to spare.
	minFlushBytes, maxFlushBytes = 16 << 10, 128 << 10
	// minSendBytes is the size from which sending records by sendfile is faster than copying them into the response.
	minSendBytes = 32 << 10
	// stepBytes is how much of a long response a client must read for that to count as progress.
	stepBytes = 256 << 10
)

// Socket is where a Writer writes. Pass the connection itself: behind a wrapper,
// records cannot be sent from their files by the kernel.
type Socket interface {
	io.Writer
	SetWriteDeadline(time.Time) error
}

// Writer frames responses, and combines small ones into one write. It holds memory only between a
// response and the next Flush.
type Writer struct {
	socket   Socket
	buffers  *Buffers
	account  *budget.Account
	timeout  time.Duration
	deadline Deadline
	pending  *buffer
	// reserved is for one large response, and buffering for many small ones. Flush releases both.
	reserved, buffering budget.Lease
	// fetch is empty between responses. It is a field so that a Fetch response needs no allocation.
	fetch fetchEncoder
}

// NewWriter returns a Writer that gives up on a write after timeout, unless
// that is zero.
func NewWriter(socket Socket, buffers *Buffers, account *budget.Account, timeout time.Duration) *Writer {
	return &Writer{socket: socket, buffers: buffers, account: account, timeout: timeout, deadline: NewDeadline(socket.SetWriteDeadline)}
}

// Reserve waits until it has memory for a response of the given size, and replaces any earlier
// reservation. The Writer's buffer must be empty.
func (w *Writer) Reserve(ctx context.Context, bytes int64) error {
	return w.account.Take(ctx, &w.reserved, budget.Response, bytes)
}

// TryReserve is Reserve without the wait. It keeps a reservation that is larger.
func (w *Writer) TryReserve(bytes int64) bool {
	return w.reserved.Bytes() >= bytes || w.account.TryTake(&w.reserved, budget.Response, bytes)
}

// Release frees the Writer's reserved memory. Call it if the response will not be written after all.
func (w *Writer) Release() {
	w.reserved.Release()
	w.buffering.Release()
}

// Prepare makes room for the next Write, whose response is at most size bytes long. If that much
// memory is neither reserved nor available at once, it fails and returns how much to pass to Reserve.
func (w *Writer) Prepare(size int) (neededBytes int64, ok bool) {
	size += minHeaderBytes
	neededBytes = int64(capacityFor(size))
	if !w.TryReserve(neededBytes) {
		return neededBytes, false
	}
	w.reserved.Shrink(neededBytes)
	w.reserve(size)
	return neededBytes, true
}

// Write buffers a response, at the version that it has been given.
func (w *Writer) Write(correlationID int32, response kmsg.Response) error {
	w.reserve(minHeaderBytes)
	start := len(w.pending.bytes)
	hasTags := response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16()
	frame := response.AppendTo(appendResponseHeader(w.pending.bytes, correlationID, hasTags))
	if frame == nil {
		return fmt.Errorf("a field of a %s response is too long to encode", kmsg.NameForKey(response.Key()))
	}
	if err := setSize(frame[start:], 0); err != nil {
		return err
	}
	w.pending.bytes = frame
	return w.flushIfFull()
}

// Flush sends what is buffered.
func (w *Writer) Flush() error {
	defer w.Release()
	if w.pending == nil {
		return nil
	}
	err := w.deadline.Extend(w.timeout)
	for rest := w.pending.bytes; len(rest) > 0 && err == nil; {
		var sent int
		sent, err = w.socket.Write(rest[:min(len(rest), stepBytes)])
		rest = rest[sent:]
		w.reserved.Progress()
	}
	w.buffers.put(w.pending)
	w.pending = nil
	return err
}

func (w *Writer) flushIfFull() error {
	if w.mayBuffer(len(w.pending.bytes)) {
		return nil
	}
	return w.Flush()
}

// mayBuffer reports whether the Writer may buffer size bytes.
func (w *Writer) mayBuffer(size int) bool {
	return size <= minFlushBytes || size <= maxFlushBytes && w.reserved.Bytes() == 0 &&
		(w.buffering.Bytes() > 0 || w.account.TryTake(&w.buffering, budget.Response, maxFlushBytes))
}

// reserve makes room for size more bytes.
func (w *Writer) reserve(size int) {
	if w.pending != nil {
		size += len(w.pending.bytes)
	}
	w.pending = w.buffers.grow(w.pending, size)
}

func (w *Writer) writeBytes(data []byte) {
	w.reserve(len(data))
	w.pending.bytes = append(w.pending.bytes, data...)
}

func (w *Writer) writeRecords(records Records) error {
	if records.Len() >= minSendBytes || !w.mayBuffer(len(w.pending.bytes)+records.Len()) {
		if err := w.Flush(); err != nil {
			return err
		}
	}
	if records.Len() >= minSendBytes {
		return records.SendTo(w.socket)
	}
	w.reserve(records.Len())
	filled, err := records.AppendTo(w.pending.bytes)
	if err != nil {
		return err
	}
	w.pending.bytes = filled
	return w.flushIfFull()
}

// appendResponseHeader starts a frame, leaving its size for setSize.
func appendResponseHeader(dst []byte, correlationID int32, hasTags bool) []byte {
	dst = append(dst, 0, 0, 0, 0)
	dst = binary.BigEndian.AppendUint32(dst, uint32(correlationID))
	if hasTags {
		dst = append(dst, 0)
	}
	return dst
}

// setSize writes a frame's size. extraBytes is the size of the records that are sent from files as
// part of the frame.
func setSize(frame []byte, extraBytes int64) error {
	size := int64(len(frame)-sizeBytes) + extraBytes
	if size > math.MaxInt32 {
		return fmt.Errorf("a response of %d bytes does not fit a frame", size)
	}
	binary.BigEndian.PutUint32(frame, uint32(size))
	return nil
}
