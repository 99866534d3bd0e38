package peer

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// readStepBytes is how far a response's buffer may grow ahead of the bytes received, so that a
	// wrong size cannot allocate gigabytes.
	readStepBytes = 4 << 20
	// writeStepBytes is how much of a request must be written within one SilenceTimeout.
	writeStepBytes = 64 << 10
)

// Conn is one connection to another broker. It takes one request at a time.
type Conn struct {
	// SilenceTimeout, if not zero, fails a request when no byte has been sent or received for that
	// long.
	SilenceTimeout time.Duration
	deadline       protocol.Deadline

	link      *link
	socket    net.Conn
	formatter *kmsg.RequestFormatter
	// maxVersions has the newest version of each API on the other broker, which may run an older
	// release.
	maxVersions   map[int16]int16
	correlationID int32
	buffer        []byte
	// unlink cancels the closing of socket at the end of link.
	unlink func() bool
}

// negotiate sends ApiVersions to learn the other broker's versions. The request names the cluster and the
// node id, so that a different broker at that address answers with an error.
func (c *Conn) negotiate(ctx context.Context, clusterID string) error {
	request := &kmsg.ApiVersionsRequest{
		Version: 5, ClientSoftwareName: protocol.SoftwareName, ClientSoftwareVersion: protocol.PeerSoftwareVersion,
		ClusterID: &clusterID, NodeID: c.link.nodeID,
	}
	response, err := c.exchange(ctx, request)
	if err != nil {
		return err
	}
	versions, _ := response.(*kmsg.ApiVersionsResponse)
	if versions.ErrorCode != errcode.None {
		return fmt.Errorf("%s is not broker %d of this cluster: %s", c.link.address, c.link.nodeID, errcode.Name(versions.ErrorCode))
	}
	c.maxVersions = make(map[int16]int16, len(versions.ApiKeys))
	for _, served := range versions.ApiKeys {
		c.maxVersions[served.ApiKey] = served.MaxVersion
	}
	return nil
}

// RoundTrip sends a request, at its own version or the newest that the other
// broker serves, whichever is older. The response's byte slices are valid until
// the next call. After an error the Conn must be closed.
func (c *Conn) RoundTrip(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	newest, served := c.maxVersions[request.Key()]
	if !served {
		return nil, fmt.Errorf("broker %d does not serve %s", c.link.nodeID, kmsg.NameForKey(request.Key()))
	}
	request.SetVersion(min(request.GetVersion(), newest))
	return c.exchange(ctx, request)
}

func (c *Conn) exchange(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	stop := context.AfterFunc(ctx, func() { _ = c.socket.Close() })
	c.correlationID++
	c.buffer = c.formatter.AppendRequest(c.buffer[:0], request, c.correlationID)
	err := c.write(c.buffer)
	if err == nil {
		err = c.readFrame()
	}
	if !stop() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	body, response := c.buffer, request.ResponseKind()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		if body, err = protocol.SkipTags(body); err != nil {
			return nil, err
		}
	}
	if err := response.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("decoding a %s response: %w", kmsg.NameForKey(request.Key()), err)
	}
	return response, nil
}

func (c *Conn) write(request []byte) error {
	for part := range slices.Chunk(request, writeStepBytes) {
		if err := c.deadline.Extend(c.SilenceTimeout); err != nil {
			return err
		}
		if _, err := c.socket.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// connReader gives each read of the socket a new SilenceTimeout.
type connReader struct{ *Conn }

func (r connReader) Read(into []byte) (int, error) {
	if err := r.deadline.Extend(r.SilenceTimeout); err != nil {
		return 0, err
	}
	return r.socket.Read(into)
}

// readFrame fills the buffer with what follows a response's correlation id.
func (c *Conn) readFrame() error {
	var start [8]byte
	if _, err := io.ReadFull(connReader{c}, start[:]); err != nil {
		return err
	}
	size := int(int32(binary.BigEndian.Uint32(start[:]))) - 4
	if size < 0 || int32(binary.BigEndian.Uint32(start[4:])) != c.correlationID {
		return fmt.Errorf("%s does not answer as a broker does", c.link.address)
	}
	c.buffer = c.buffer[:0]
	for len(c.buffer) < size {
		received, step := len(c.buffer), min(size-len(c.buffer), max(readStepBytes, len(c.buffer)))
		c.buffer = slices.Grow(c.buffer, step)[:received+step]
		if _, err := io.ReadFull(connReader{c}, c.buffer[received:]); err != nil {
			return err
		}
	}
	return nil
}

// Release drops the connection's buffer, so that the last response stays valid after the next request.
func (c *Conn) Release() { c.buffer = nil }

// Close closes the connection.
func (c *Conn) Close() {
	c.unlink()
	_ = c.socket.Close()
}
