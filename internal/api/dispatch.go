package api

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/api/access"
	"github.com/minnow/minnow/internal/api/witness"
	"github.com/minnow/minnow/internal/auth"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/observe"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// ErrShutdown is the cause with which a broker ends its connections' contexts.
var ErrShutdown = errors.New("the broker is shutting down")

// Client is one connection, as handlers see it.
type Client struct {
	// Connection tells apart the connections of one broker.
	Connection uint64
	Listener   string
	// Principal is who the client is, such as "User:alice".
	Principal string
	// Session is nil until the client has been admitted.
	Session *auth.Session
	// Host is the client's IP address.
	Host string
	// DialledHost, if set, is the address on which the client reached DialledNode,
	// and is given to it in place of the one that the node advertises.
	DialledHost string
	DialledNode int32
	// Seen takes what the client does, and may be nil.
	Seen *observe.Connection
	// Requests is charged for a decoded request that does not overlap, and Responses for a
	// response that is being made. The connection releases them. They may be nil.
	Requests, Responses *budget.Account

	// WokeFetch is set by Begin when a waiting fetch has been given records. Its caller clears it.
	WokeFetch bool

	// throttledUntil is set by a request that went over a quota.
	throttledUntil atomic.Pointer[time.Time]

	// These belong to Begin, which reuses them from one request to the next.
	clientID string
	produce  kmsg.ProduceRequest
}

// Call is what a handler knows of a request, apart from its body.
type Call struct {
	*Client
	ClientID      string
	correlationID int32
	arrived       observe.Moment
	// access is nil if no rule applies to the client.
	access *access.Caller
	// isLate says that the request was not carried out, and its connection must be closed.
	isLate bool
}

// Caller names the client to a coordinator.
func (c *Call) Caller() coord.Caller {
	return coord.Caller{ClientID: c.ClientID, Host: c.Host, Connection: c.Connection, Sight: c.access.Sight()}
}

// Exchange is a request that has yet to be answered.
type Exchange interface {
	// Overlaps reports whether the request has already had its effect, so that
	// the connection's next one may begin before this one has finished.
	Overlaps() bool
	// Finish waits for the response and writes it. It flushes w before it
	// blocks. After an error the connection must be closed.
	Finish(ctx context.Context, w *protocol.Writer) error
}

// api is a row of the table.
type api struct {
	key                    int16
	minVersion, maxVersion int16
	maxFrameBytes          int
	// begin gets what follows the client id in a frame, and must not keep it.
	begin func(s *Server, ctx context.Context, call Call, version int16, rest []byte) (Exchange, error)
}

func indexByKey(rows []*api) []*api {
	apis := make([]*api, kmsg.MaxKey+1)
	for _, row := range rows {
		apis[row.key] = row
	}
	return apis
}

func (s *Server) lookUp(key int16) (*api, error) {
	if key < 0 || int(key) >= len(s.apis) {
		return nil, protocol.Malformed("Kafka has no API with the key %d", key)
	}
	if s.apis[key] == nil {
		return nil, protocol.Malformed("%s is not among the APIs that this broker advertises", kmsg.NameForKey(key))
	}
	return s.apis[key], nil
}

// FrameLimit is the protocol.Limit of this server's connections.
func (s *Server) FrameLimit(key int16) (maxBytes int, err error) {
	row, err := s.lookUp(key)
	if err != nil {
		return 0, err
	}
	settings := s.Settings()
	if maxBytes = min(row.maxFrameBytes, int(config.SocketRequestMaxBytes.Get(settings))); key != kmsg.Produce.Int16() {
		maxBytes = min(maxBytes, int(settings.MemoryShare(16))) // A Produce is trimmed instead.
	}
	return maxBytes, nil
}

// Begin starts on the request in frame, which it may change and does not keep.
// The Exchange is nil if the request has no response. After an error the
// connection must be closed.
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
	call := Call{Client: client, ClientID: client.clientID, correlationID: header.CorrelationID, arrived: s.Recorder.Now()}
	client.Seen.Request(call.arrived, header.Key, call.ClientID, witness.IsRouted(header.Key))
	switch {
	case header.Version >= row.minVersion && header.Version <= row.maxVersion:
		return row.begin(s, ctx, call, header.Version, rest)
	case header.Key == kmsg.ApiVersions.Int16():
		return &plainExchange{call: call, handle: func(context.Context, *Call) kmsg.Response {
			return unsupportedAPIVersions(row)
		}}, nil
	default:
		return nil, protocol.Malformed("%s v%d is not served: use v%d to v%d",
			kmsg.NameForKey(header.Key), header.Version, row.minVersion, row.maxVersion)
	}
}

// requestPointer is a pointer to one of kmsg's request types.
type requestPointer[T any] interface {
	*T
	kmsg.Request
}

// responsePointer is a pointer to one of kmsg's response types.
type responsePointer[T any] interface {
	*T
	kmsg.Response
}

func (s *Server) callerOf(client *Client) *access.Caller {
	return s.guard.Caller(client.Principal, client.Host, client.Listener)
}

// serve returns the row of an API whose handler may block, and may keep its
// request. The handler runs when the connection's earlier requests have been
// answered. It returns nil to have the connection closed, as Kafka does with a
// request that makes no sense. The rule stands around it.
func serve[T, U any, Request requestPointer[T], Response responsePointer[U]](
	minVersion, maxVersion int16, maxFrameBytes int,
	rule func(*access.Caller, Request, func() Response) Response,
	handler func(*Server, context.Context, *Call, Request) kmsg.Response,
) *api {
	row := &api{key: Request(new(T)).Key(), minVersion: minVersion, maxVersion: maxVersion, maxFrameBytes: maxFrameBytes}
	guarded := func(s *Server, ctx context.Context, call *Call, request Request) kmsg.Response {
		if call.access = s.callerOf(call.Client); call.access == nil {
			return handler(s, ctx, call, request)
		}
		nonsense := false
		response := rule(call.access, request, func() Response {
			response, ok := handler(s, ctx, call, request).(Response)
			if nonsense = !ok; nonsense {
				return new(U)
			}
			return response
		})
		if nonsense {
			return nil
		}
		return response
	}
	shape := sync.OnceValue(func() witness.Shape { return witness.ShapeOf(reflect.TypeFor[U]()) })
	row.begin = func(s *Server, ctx context.Context, call Call, version int16, rest []byte) (Exchange, error) {
		request := Request(new(T))
		if err := s.decode(ctx, call.Client, request, version, rest); err != nil {
			return nil, err
		}
		exchange := &plainExchange{call: call, key: row.key, version: version, handle: func(ctx context.Context, call *Call) kmsg.Response {
			if call.isLate = s.isLate(ctx, call, request); call.isLate {
				return nil
			}
			response := guarded(s, ctx, call, request)
			if _, isAnswered := response.(Response); isAnswered {
				s.witness.Exchange(witness.Caller{Seen: call.Seen, ClientID: call.ClientID, ToldHost: call.DialledHost}, request, response)
				s.Recorder.Served(call.Seen, row.key, call.arrived, shape().FirstError(response))
			}
			return response
		}}
		if s.Faults.IsArmed() {
			return &faultyExchange{exchange, s, request}, nil
		}
		return exchange, nil
	}
	return row
}

// decode fills in a request from a copy of rest, once there is memory for it.
func (s *Server) decode(ctx context.Context, client *Client, request kmsg.Request, version int16, rest []byte) error {
	if err := client.Requests.Await(ctx, maxDecodedRatio*int64(len(rest))); err != nil {
		return err
	}
	if err := protocol.Decode(request, version, bytes.Clone(rest)); err != nil {
		return err
	}
	memoryBytes, err := weigh(request, len(rest), s.Settings())
	if err != nil {
		return err
	}
	return client.Requests.Await(ctx, memoryBytes)
}

// plainExchange runs a handler in its turn.
type plainExchange struct {
	call         Call
	key, version int16
	handle       func(context.Context, *Call) kmsg.Response
}

func (*plainExchange) Overlaps() bool { return false }

func (e *plainExchange) Finish(ctx context.Context, w *protocol.Writer) error {
	// The handler runs even if the client has gone: it may have sent a last
	// LeaveGroup or commit without waiting for the answer.
	flushErr := w.Flush()
	if err := awaitRoomForResponse(ctx, e.call.Responses, e.key); err != nil {
		return err
	}
	response := e.handle(ctx, &e.call)
	switch {
	case flushErr != nil:
		return flushErr
	case errors.Is(context.Cause(ctx), ErrShutdown):
		// The handler may have been cut short. Every client retries after a closed
		// connection, which cannot be said of any error code.
		return ErrShutdown
	case e.call.isLate:
		return errLateRequest
	case response == nil:
		return protocol.Malformed("a %s v%d request has a value that the protocol does not allow", kmsg.NameForKey(e.key), e.version)
	}
	response.SetVersion(e.version)
	if err := w.Write(e.call.correlationID, response); err != nil || e.call.Session == nil || e.call.Session.Failure() == nil {
		return err
	}
	return errors.Join(w.Flush(), e.call.Session.Failure())
}
