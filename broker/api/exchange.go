package api

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// plainExchange runs a handler in its turn.
type plainExchange struct {
	server *Server
	row    *row
	call   Call
	// request was decoded from body. memory is the lease on both.
	request kmsg.Request
	body    []byte
	memory  budget.Lease
	// listingBytes is 0 unless the API's cost says that it lists the broker's state.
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
		// The handler may have been cut short. Every client retries after a closed
		// connection, which cannot be said of any error code.
		return ErrShutdown
	case err != nil:
		return err
	case e.call.isLate:
		return errLateRequest
	case response == nil:
		return protocol.Malformed("a %s v%d request has a value that the protocol does not allow", kmsg.NameForKey(e.request.Key()), version)
	}
	response.SetVersion(version)
	e.memory.Release() // The Writer has its own lease, and a slow reader must hold no more than that.
	e.request, e.body = nil, nil
	if err := w.Write(e.call.correlationID, response); err != nil || e.call.Session == nil || e.call.Session.Failure() == nil {
		return err
	}
	return errors.Join(w.Flush(), e.call.Session.Failure())
}

// respond returns the handler's response, once w has room for it.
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

		// A listing that was kept during the wait would hold up all other listings. So it is dropped,
		// and made again from a new copy of the request, since access rules take entries out.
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
