package differential

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errClosed = errors.New("the broker closed the connection")

// connection is a raw socket to a broker. It negotiates and retries nothing,
// and dials again only after the broker has closed it.
type connection struct {
	address       string
	from          net.Addr // nil for any
	clientID      string
	socket        net.Conn
	written, read int32 // correlation ids
}

func (c *connection) close() {
	if c.socket != nil {
		_ = c.socket.Close()
		c.socket, c.read = nil, c.written
	}
}

// frame encodes a request for this connection, which then expects its reply.
func (c *connection) frame(request kmsg.Request) []byte {
	c.written++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(c.clientID)).AppendRequest(nil, request, c.written)
}

func (c *connection) write(frame []byte) error {
	if c.socket == nil {
		socket, err := (&net.Dialer{Timeout: *replyTimeout, LocalAddr: c.from}).Dial("tcp", c.address)
		if err != nil {
			return err
		}
		c.socket = socket
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(*replyTimeout))
	_, _ = c.socket.Write(frame) // If the broker has hung up, the next read says so.
	return nil
}

// receive reads the reply to the oldest unanswered request, which is request.
func (c *connection) receive(request kmsg.Request) (response kmsg.Response, body []byte, err error) {
	frame, err := c.readFrame()
	if err != nil {
		return nil, nil, err
	}
	c.read++
	reader := kbin.Reader{Src: frame}
	if id := reader.Int32(); id != c.read {
		return nil, nil, fmt.Errorf("the reply has correlation id %d, not %d", id, c.read)
	}
	response = request.ResponseKind()
	if request.Key() == kmsg.ApiVersions.Int16() {
		// This header never has tags, and the refusal of a version comes as version 0.
		if len(reader.Src) > 1 && binary.BigEndian.Uint16(reader.Src) == unsupportedVersion {
			response.SetVersion(0)
		}
	} else if response.IsFlexible() && reader.Uvarint() != 0 {
		return nil, nil, errors.New("the reply's header has tags")
	}
	if err := response.ReadFrom(reader.Src); err != nil {
		return nil, nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return response, reader.Src, nil
}

func (c *connection) readFrame() ([]byte, error) {
	if c.socket == nil {
		return nil, errClosed
	}
	_ = c.socket.SetReadDeadline(time.Now().Add(*replyTimeout))
	var frame []byte
	var size uint32
	err := binary.Read(c.socket, binary.BigEndian, &size)
	if err == nil {
		frame, err = io.ReadAll(io.LimitReader(c.socket, int64(size)))
	}
	if err == nil && len(frame) == int(size) {
		return frame, nil
	}
	c.close()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("no reply in %v", *replyTimeout)
	}
	return nil, errClosed
}
