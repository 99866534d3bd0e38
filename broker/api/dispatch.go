package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ErrShutdown is the cause with which a broker cancels the contexts of its connections.
var ErrShutdown = errors.New("the broker is shutting down")

// Exchange is a request that has not been answered yet.
type Exchange interface {
	// Overlaps reports whether the request has already taken effect, so that the connection's next
	// request may begin before this one has finished. Only a Produce overlaps.
	Overlaps() bool
	// Finish waits for the response, writes it, and releases the request's memory. It flushes w
	// before it blocks. After an error the connection must be closed.
	Finish(ctx context.Context, w *protocol.Writer) error
}

// decodedRequest is a *plainExchange, a *produce or a *fetch.
type decodedRequest interface {
	// start does the work that cannot wait for the connection's earlier requests to finish.
	start(ctx context.Context) (Exchange, error)
}

// Begin starts the request in frame, which it may change and does not keep. The Exchange is nil if
// the request has no response. After an error the connection must be closed.
func (s *Server) Begin(ctx context.Context, client *Client, frame []byte) (Exchange, error) {
	header, rest, err := protocol.ParseHeader(frame)
	if err != nil {
		return nil, err
	}
	row, err := s.lookUp(header.Key)
	if err != nil {
		return nil, err
	}
	if client.Session != nil {
		if err := client.Session.Allow(header.Key); err != nil {
			return nil, err
		}
	}
	if client.clientID != string(header.ClientID) {
		client.clientID = string(header.ClientID)
	}
	call := Call{Client: client, ClientID: client.clientID, correlationID: header.CorrelationID, observed: observer.Request{
		Connection: client.Activity, Key: header.Key, Version: header.Version, ClientID: client.clientID, AdvertisedHost: client.DialledHost,
	}}
	s.observer.Arrived(&call.observed, row.destination.isRouted())
	if header.Version < row.minVersion || header.Version > row.maxVersion {
		return s.rejectVersion(row, call, header.Version)
	}

	request, err := row.decode(s, ctx, row, call, header.Version, rest)
	if err != nil {
		return nil, err
	}
	if s.Faults != nil {
		request = withFaults(request)
	}
	return request.start(ctx)
}

// rejectVersion closes the connection, unless the request is ApiVersions. That is answered in
// version 0, which every client can read, with the range of versions to choose from (KIP-511).
func (s *Server) rejectVersion(row *row, call Call, version int16) (Exchange, error) {
	if row.key != kmsg.ApiVersions.Int16() {
		err := protocol.Malformed("%s v%d is not served: use v%d to v%d", kmsg.NameForKey(row.key), version, row.minVersion, row.maxVersion)
		observer.Unsupported(call.Activity, row.key, err)
		return nil, err
	}
	handle := func(*Server, context.Context, *Call, kmsg.Request) kmsg.Response {
		return &kmsg.ApiVersionsResponse{ErrorCode: errcode.UnsupportedVersion, ApiKeys: []kmsg.ApiVersionsResponseApiKey{row.advertised()}}
	}
	return &plainExchange{server: s, row: row, call: call, request: new(kmsg.ApiVersionsRequest), handle: handle}, nil
}

func (s *Server) lookUp(key int16) (*row, error) {
	if key < 0 || int(key) >= len(s.rows) {
		return nil, protocol.Malformed("Kafka has no API with the key %d", key)
	}
	if s.rows[key] == nil {
		return nil, protocol.Malformed("%s is not among the APIs that this broker advertises", kmsg.NameForKey(key))
	}
	return s.rows[key], nil
}

// FrameLimit returns the largest frame that an API may have, or why the connection must be closed
// without reading the frame.
func (s *Server) FrameLimit(client *Client, key int16) (maxBytes int, err error) {
	row, err := s.lookUp(key)
	if err != nil {
		observer.Unsupported(client.Activity, key, err)
		return 0, err
	}
	if s.Metadata.IsDiskStalled() && !row.destination.isAnsweredWhenStalled() {
		return 0, errDiskStalled
	}
	settings := s.Settings()
	maxBytes = min(row.cost.maxFrameBytes, int(config.SocketRequestMaxBytes.Get(settings)))
	if row.cost.maxFrameBytes == unlimited {
		return maxBytes, nil // The connection's reader trims a Produce that does not fit in memory.
	}
	return min(maxBytes, int(maxRequestBytes(settings)/bodyCopies)), nil
}
