package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// plainExchange is the Exchange of every API but Produce and Fetch. Its handler runs in Finish, after
// the connection's earlier requests have been answered.
type plainExchange struct {
	server *Server
	row    *row
	call   Call
	// request was decoded from body. memory is the lease on both.
	request kmsg.Request
	body    []byte
	memory  budget.Lease
	// listingBytes is the memory to take before the handler runs. It is 0 unless the API is a listing.
	listingBytes int64

	handle func(*Server, context.Context, *Call, kmsg.Request) kmsg.Response
	// observe is nil if the response is not to be recorded.
	observe observer.Hook
}

func (e *plainExchange) start(context.Context) (Exchange, error) { return e, nil }

func (*plainExchange) Overlaps() bool { return false }

func (e *plainExchange) Finish(ctx context.Context, w *protocol.Writer) error {
	defer e.memory.Release()
	// The handler runs even if the client has gone: it may have sent a last
	// LeaveGroup or commit without waiting for the answer.
	flushErr := w.Flush()
	e.call.response = w
	response, err := e.respond(ctx, w)
	version := e.request.GetVersion()
	switch {
	case flushErr != nil:
		return flushErr
	case errors.Is(context.Cause(ctx), ErrShutdown):
		// The shutdown may have interrupted the handler. Close the connection, because every client
		// retries after that, and there is no error code that all of them retry.
		return ErrShutdown
	case err != nil:
		return err
	case e.call.isLate:
		return errLateRequest
	case response == nil:
		return protocol.Malformed("a %s v%d request has a value that the protocol does not allow", kmsg.NameForKey(e.request.Key()), version)
	}
	response.SetVersion(version)
	e.memory.Release() // The Writer has its own lease, which is all that a slow client may hold.
	e.request, e.body = nil, nil
	if err := w.Write(e.call.correlationID, response); err != nil || e.call.Session == nil || e.call.Session.Failure() == nil {
		return err
	}
	return errors.Join(w.Flush(), e.call.Session.Failure())
}

// respond runs the handler, and returns its response once w has the memory to encode it.
func (e *plainExchange) respond(ctx context.Context, w *protocol.Writer) (kmsg.Response, error) {
	var listing budget.Lease
	defer listing.Release()
	for {
		if err := e.call.Memory.Take(ctx, &listing, budget.Listing, e.listingBytes); err != nil {
			return nil, err
		}
		response := e.handle(e.server, ctx, &e.call, e.request)
		if response == nil {
			return nil, nil
		}
		size := encodedSize(response)
		neededBytes, hasRoom := w.Prepare(size)
		if hasRoom || e.listingBytes == 0 {
			if e.observe != nil {
				e.observe(e.server.observer, &e.call.observed, e.request, response)
			}
			if !hasRoom {
				if err := w.Reserve(ctx, neededBytes); err != nil {
					return nil, err
				}
				w.Prepare(size)
			}
			return response, nil
		}

		// Holding this listing while waiting for memory would block all other listings. So drop it,
		// and build it again afterwards. That needs a fresh copy of the request, because the access
		// rule has removed entries from this one.
		listing.Release()
		if err := w.Reserve(ctx, neededBytes); err != nil {
			return nil, err
		}
		fresh := kmsg.RequestForKey(e.request.Key())
		fresh.SetVersion(e.request.GetVersion())
		if err := fresh.ReadFrom(e.body); err != nil {
			return nil, err
		}
		e.request = fresh
	}
}
