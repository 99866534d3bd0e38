package api

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/api/witness"
	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/security/auth"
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
	Seen *monitor.Connection
	// Memory is charged for all that the client's requests allocate.
	Memory *budget.Account

	// WokeFetch is set by Begin when a waiting fetch has been given records. Its caller clears it.
	WokeFetch bool

	// hasAwaitedClose belongs to isAbandoned.
	hasAwaitedClose bool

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
	arrived       monitor.Uptime
	// access is nil if no rule applies to the client.
	access *access.Caller
	// isLate says that the request was not carried out, and its connection must be closed.
	isLate bool
	// batchMemory is held while a batch is decompressed.
	batchMemory budget.Lease
	// response is for a handler that must reserve memory before it makes its response.
	response *protocol.Writer
}

// Caller names the client to a coordinator.
func (c *Call) Caller() coord.Client {
	return coord.Client{ClientID: c.ClientID, Host: c.Host, Connection: c.Connection, Authorizer: c.access.Sight()}
}

// Exchange is a request that has yet to be answered.
type Exchange interface {
	// Overlaps reports whether the request has already had its effect, so that
	// the connection's next one may begin before this one has finished.
	Overlaps() bool
	// Finish waits for the response, writes it, and releases the request's memory. It
	// flushes w before it blocks. After an error the connection must be closed.
	Finish(ctx context.Context, w *protocol.Writer) error
}

// api is a row of the table.
type api struct {
	key                    int16
	minVersion, maxVersion int16
	cost                   cost
	// layouts has the layout of each version, made when first needed.
	layouts []func() *protocol.Layout
	// begin gets what follows the client id in a frame, and must not keep it.
	begin func(s *Server, ctx context.Context, call Call, version int16, rest []byte) (Exchange, error)
}

func newAPI(key, minVersion, maxVersion int16, cost cost) *api {
	row := &api{key: key, minVersion: minVersion, maxVersion: maxVersion, cost: cost}
	for version := range maxVersion + 1 {
		row.layouts = append(row.layouts, sync.OnceValue(func() *protocol.Layout { return protocol.LayoutOf(key, version) }))
	}
	return row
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
	if maxBytes = min(row.cost.maxFrameBytes, int(config.SocketRequestMaxBytes.Get(settings))); key != kmsg.Produce.Int16() {
		maxBytes = min(maxBytes, int(maxRequestBytes(settings)/bodyCopies)) // A Produce is trimmed instead.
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
		refuse := func(context.Context, *Call, kmsg.Request) kmsg.Response { return unsupportedAPIVersions(row) }
		return &plainExchange{server: s, call: call, request: new(kmsg.ApiVersionsRequest), handle: refuse}, nil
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
	minVersion, maxVersion int16, cost cost,
	rule func(*access.Caller, Request, func() Response) Response,
	handler func(*Server, context.Context, *Call, Request) kmsg.Response,
) *api {
	row := newAPI(Request(new(T)).Key(), minVersion, maxVersion, cost)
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
		e := &plainExchange{server: s, call: call, request: Request(new(T))}
		var contents protocol.Contents
		var err error
		if e.body, contents, err = s.decode(ctx, row, call.Client, &e.memory, e.request, version, rest); err != nil {
			return nil, err
		}
		e.listingBytes = cost.listingBytes(contents)
		e.handle = func(ctx context.Context, call *Call, request kmsg.Request) kmsg.Response {
			if refusal := s.resignedResponse(request); refusal != nil {
				return refusal
			}
			if call.isLate = s.isLate(ctx, call, request); call.isLate {
				return nil
			}
			return guarded(s, ctx, call, request.(Request)) // It is the request above, or a copy.
		}
		e.note = func(response kmsg.Response) {
			if _, isAnswered := response.(Response); isAnswered {
				s.witness.Exchange(witness.Caller{Seen: call.Seen, ClientID: call.ClientID, ToldHost: call.DialledHost}, e.request, response)
				s.Recorder.Served(call.Seen, row.key, call.arrived, shape().FirstError(response))
			}
		}
		if s.Faults.IsArmed() {
			return faultyExchange{e}, nil
		}
		return e, nil
	}
	return row
}
