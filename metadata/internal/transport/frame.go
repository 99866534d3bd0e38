package transport

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// Each end of a connection sends the magic, a hello frame, and then any others:
//
//	+------------------+----------+-------------+---------+
//	| payload size (4) | kind (1) | call id (8) | payload |
//	+------------------+----------+-------------+---------+
const (
	magic       = "MNWQ"
	headerBytes = 13

	maxHelloBytes = 16 << 10
	// maxPayloadBytes has room for the snapshot of the largest cluster.
	maxPayloadBytes = 1 << 30
)

const (
	helloFrame byte = iota + 1
	pingFrame
	messageFrame
	callFrame
	answerFrame
)

// errProtocol reports bytes that a Minnow node would never send.
var errProtocol = errors.New("the peer does not speak Minnow's quorum protocol")

type frame struct {
	kind    byte
	callID  uint64
	payload []byte
}

func (f frame) writeTo(w io.Writer) error {
	var header [headerBytes]byte
	binary.BigEndian.PutUint32(header[:], uint32(len(f.payload)))
	header[4] = f.kind
	binary.BigEndian.PutUint64(header[5:], f.callID)
	if _, err := w.Write(header[:]); err != nil {
		return err
	}
	_, err := w.Write(f.payload)
	return err
}

func readFrame(r io.Reader, maxBytes int64) (frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return frame{}, err
	}
	size := int64(binary.BigEndian.Uint32(header[:]))
	if size > maxBytes {
		return frame{}, fmt.Errorf("%w: a frame of %d bytes is over the limit of %d", errProtocol, size, maxBytes)
	}
	// The buffer grows as bytes arrive, so a false size cannot cause a large allocation.
	var payload bytes.Buffer
	if _, err := io.CopyN(&payload, r, size); err != nil {
		return frame{}, err
	}
	return frame{kind: header[4], callID: binary.BigEndian.Uint64(header[5:]), payload: payload.Bytes()}, nil
}
