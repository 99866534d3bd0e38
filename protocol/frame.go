package protocol

import (
	"bytes"
	"encoding/binary"
	"io"
)

// ReadFrame reads one frame and not a byte more, for the requests that are handled before a connection
// has a Reader. It returns io.EOF if the stream ends before the frame.
func ReadFrame(source io.Reader, maxBytes int) ([]byte, error) {
	var start [sizeBytes]byte
	if count, err := io.ReadFull(source, start[:]); err != nil && count == 0 {
		return nil, err
	} else if err != nil {
		return nil, truncated(err, count, sizeBytes)
	}
	if err := detectOtherProtocol(start[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(start[:]))
	if size > int64(maxBytes) {
		return nil, Malformed("a frame of %d bytes is over the limit of %d that holds before a login", size, maxBytes)
	}
	var frame bytes.Buffer
	if count, err := io.CopyN(&frame, source, size); err != nil {
		return nil, truncated(err, int(count), int(size))
	}
	return frame.Bytes(), nil
}

// WriteFrame writes payload behind its size.
func WriteFrame(sink io.Writer, payload []byte) error {
	_, err := sink.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...))
	return err
}
