package api

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/reject"
)

// row is everything that the broker knows about one API.
type row struct {
	key                    int16
	minVersion, maxVersion int16
	cost                   cost
	destination            destination
	errorPlace             reject.Place
	// layouts has the wire layout of each version, built when first needed.
	layouts []func() *protocol.Layout
	decode  decoder
}

// decoder decodes rest, which is what follows the client id in a frame. It must not keep rest.
type decoder func(s *Server, ctx context.Context, row *row, call Call, version int16, rest []byte) (decodedRequest, error)

// destination says which broker a client sends an API to. That decides what the request proves
// about the advertised address, and what a broker with a stalled disk does (see disk_stall.go).
type destination int

const (
	// forDiscovery is for the APIs with which a client connects, and learns about the cluster.
	forDiscovery destination = iota + 1
	// toAnyBroker is for the other APIs that every broker answers.
	toAnyBroker
	// toChosenBroker is for the APIs that go to a broker which the client picks from the metadata,
	// such as a partition's leader.
	toChosenBroker
	// toCoordinator is toChosenBroker for the APIs that must get NOT_COORDINATOR from a stalled broker.
	toCoordinator
	// toCoordinatorOrAny is for InitProducerId, which needs a coordinator only with a transactional id.
	toCoordinatorOrAny
)

// isRouted reports whether a client that sends the API must have used the advertised address.
func (d destination) isRouted() bool { return d == toChosenBroker || d == toCoordinator }

func (d destination) isCoordinator() bool { return d == toCoordinator || d == toCoordinatorOrAny }

func (d destination) isAnsweredWhenStalled() bool { return d == forDiscovery || d.isCoordinator() }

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

// handler answers the requests of one API. It runs when the connection's earlier requests have been
// answered. It may block, and may keep the request. It returns nil for a malformed request, which
// closes the connection.
type handler[Request kmsg.Request] = func(*Server, context.Context, *Call, Request) kmsg.Response

// serve returns the row of an ordinary API. Its parameters are the columns of the table, so a row
// that leaves one out, or names a function of another API, does not compile:
//
//   - minVersion and maxVersion are served, and advertised in ApiVersions.
//   - cost is the memory that a request takes. See cost.go.
//   - destination is the broker that clients send the API to.
//   - errorPlace is where the response has its error codes, for errors that no handler sets.
//   - isLate recognizes a request that its client has given up on. See late_requests.go.
//   - inspect records what the request shows about its client. See package observer.
//   - rule authorizes the request, and calls the handler for the parts that are allowed.
//   - handler answers the request.
func serve[T, U any, Request requestPointer[T], Response responsePointer[U]](
	minVersion, maxVersion int16, cost cost, destination destination, errorPlace reject.Place,
	isLate func(context.Context, *Server, *Call, Request) bool,
	inspect func(*observer.Observer, *observer.Request, Request, Response),
	rule func(*access.Checker, Request, func() Response) Response,
	handler handler[Request],
) *row {
	key := kmsg.Key(Request(new(T)).Key())
	if isLate == nil || inspect == nil || rule == nil || handler == nil {
		panic("the API table has a nil column for " + key.Name())
	}
	handle := func(s *Server, ctx context.Context, call *Call, untyped kmsg.Request) kmsg.Response {
		request := untyped.(Request)
		if destination.isCoordinator() && s.Metadata.IsDiskStalled() {
			return notCoordinator(request, errorPlace)
		}
		call.isLate = isLate(ctx, s, call, request)
		if call.isLate {
			return nil
		}
		call.access = s.accessOf(call.Client)
		if call.access == nil {
			return handler(s, ctx, call, request)
		}
		return applyRule(call.access, rule, request, func() kmsg.Response { return handler(s, ctx, call, request) })
	}
	observe := observer.NewHook(inspect)
	decode := func(s *Server, ctx context.Context, row *row, call Call, version int16, rest []byte) (decodedRequest, error) {
		e := &plainExchange{server: s, row: row, call: call, request: Request(new(T)), handle: handle, observe: observe}
		body, contents, err := s.decode(ctx, row, call.Client, &e.memory, e.request, version, rest)
		e.body, e.listingBytes = body, cost.listingBytes(contents)
		return e, err
	}
	return serveWith(key, minVersion, maxVersion, cost, destination, errorPlace, decode)
}

// applyRule runs a handler inside its access rule. A rule always gets a response to work on, even
// from a handler that returns nil.
func applyRule[U any, Request kmsg.Request, Response responsePointer[U]](
	checker *access.Checker, rule func(*access.Checker, Request, func() Response) Response, request Request, handler func() kmsg.Response,
) kmsg.Response {
	isMalformed := false
	response := rule(checker, request, func() Response {
		if response, ok := handler().(Response); ok {
			return response
		}
		isMalformed = true
		return new(U)
	})
	if isMalformed {
		return nil
	}
	return response
}

// serveWith returns the row of an API that has its own Exchange, which takes the place of the last
// four columns of serve.
func serveWith(key kmsg.Key, minVersion, maxVersion int16, cost cost, destination destination, errorPlace reject.Place, decode decoder) *row {
	r := &row{key: key.Int16(), minVersion: minVersion, maxVersion: maxVersion, cost: cost, destination: destination, errorPlace: errorPlace, decode: decode}
	for version := range maxVersion + 1 {
		r.layouts = append(r.layouts, sync.OnceValue(func() *protocol.Layout { return protocol.LayoutOf(r.key, version) }))
	}
	return r
}

func (r *row) advertised() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: r.key, MinVersion: r.minVersion, MaxVersion: r.maxVersion}
}

func indexByKey(rows []*row) []*row {
	byKey := make([]*row, kmsg.MaxKey+1)
	for _, r := range rows {
		byKey[r.key] = r
	}
	return byKey
}

// Serves reports whether the broker serves an API. It builds the table, so it is not for the request path.
func Serves(key kmsg.Key) bool { return key >= 0 && indexByKey(table())[key] != nil }

// ErrorPlace returns where the responses of an API have their error codes. Like Serves, it is slow.
func ErrorPlace(key kmsg.Key) reject.Place {
	if !Serves(key) {
		return reject.Nowhere
	}
	return indexByKey(table())[key].errorPlace
}
