package api

// This file wraps requests in the faults that a test has injected (package fault). Nothing in it
// runs on a broker whose test controls are off.

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

func withFaults(request decodedRequest) decodedRequest {
	switch request := request.(type) {
	case *produce:
		return faultyProduce{request}
	case *fetch:
		return faultyFetch{request}
	default:
		return faultyExchange{request.(*plainExchange)}
	}
}

// matchFaults returns the faults that match a request, or nil, after their delays have passed. It
// returns an error if the connection must be closed without handling the request.
func (s *Server) matchFaults(ctx context.Context, key kmsg.Key, call *Call, targets []protocol.TopicPartition) (*fault.Effects, error) {
	faults := s.Faults.Match(fault.Request{Broker: s.nodeID, Key: key, ClientID: call.ClientID, Targets: targets})
	if faults == nil {
		return nil, nil
	}
	return faults, faults.Delay(ctx)
}

func injectedError(faults *fault.Effects, partition protocol.TopicPartition) error {
	if code := faults.Code(partition); code != errcode.None {
		return errcode.New(code, "a test injected this error")
	}
	return nil
}

// faultyExchange wraps any request but Produce and Fetch.
type faultyExchange struct{ *plainExchange }

func (e faultyExchange) start(context.Context) (Exchange, error) {
	if !e.server.Faults.IsActive() {
		return e.plainExchange, nil
	}
	return e, nil
}

func (e faultyExchange) Finish(ctx context.Context, w *protocol.Writer) error {
	defer e.memory.Release()
	// Earlier responses must not be delayed or lost. If this fails, so does the flush in Finish.
	_ = w.Flush()
	image, place := e.server.Metadata.Image(), e.row.errorPlace
	faults, err := e.server.matchFaults(ctx, kmsg.Key(e.row.key), &e.call, fault.Targets(e.request, place, image))
	if err != nil {
		return err
	}
	if faults == nil {
		return e.plainExchange.Finish(ctx, w)
	}
	// The observer gets the handler's own response, without the injected errors.
	handle, observe := e.handle, e.observe
	e.observe = nil
	e.handle = func(s *Server, ctx context.Context, call *Call, request kmsg.Request) kmsg.Response {
		return faults.Respond(request, place, image, func() kmsg.Response {
			response := handle(s, ctx, call, request)
			observe(s.observer, &call.observed, request, response)
			return response
		})
	}
	if faults.LosesResponse() {
		return lostResponse{e.plainExchange}.Finish(ctx, w)
	}
	return e.plainExchange.Finish(ctx, w)
}

// faultyProduce rejects batches before the produce is handled, and changes its response afterwards.
type faultyProduce struct{ *produce }

func (p faultyProduce) start(ctx context.Context) (Exchange, error) {
	s := p.server
	if !s.Faults.IsActive() {
		return p.produce.start(ctx)
	}
	faults, err := s.matchFaults(ctx, kmsg.Produce, &p.call, fault.Targets(p.request, reject.PerPartition, s.Metadata.Image()))
	if err != nil {
		p.recycle()
		return nil, err
	}
	if faults == nil {
		return p.produce.start(ctx)
	}
	p.listBatches()
	for i := range p.batches {
		if b := &p.batches[i]; b.topic != nil {
			p.reject(b, injectedError(faults, b.name()))
		}
	}
	exchange, err := p.handle(ctx)
	if exchange == nil {
		return nil, err
	}
	if faults.LosesResponse() {
		return lostResponse{exchange}, nil
	}
	for i := range p.batches {
		if b := &p.batches[i]; b.result.ErrorCode == errcode.None {
			b.result.ErrorCode = faults.CodeAfterAppend(b.name())
		}
	}
	return exchange, nil
}

// faultyFetch matches faults before a fetch waits and, if none matched, again after it. A consumer
// nearly always has a fetch waiting, which would otherwise miss a fault that was just injected.
type faultyFetch struct{ *fetch }

func (f faultyFetch) start(context.Context) (Exchange, error) { return f, nil }

func (f faultyFetch) Finish(ctx context.Context, w *protocol.Writer) error {
	return f.handle(ctx, w, func(f *fetch, ctx context.Context) error {
		hasMatched, err := injectIntoFetch(ctx, f)
		if err == nil {
			err = f.readAndWait(ctx)
		}
		if err == nil && !hasMatched && ctx.Err() == nil {
			_, err = injectIntoFetch(ctx, f)
		}
		return err
	})
}

func injectIntoFetch(ctx context.Context, f *fetch) (hasMatched bool, err error) {
	if !f.server.Faults.IsActive() {
		return false, nil
	}
	var targets []protocol.TopicPartition
	for _, part := range f.parts[:f.readableCount] {
		name := part.LastTopicName // The topic is nil if it was deleted and created again during the session.
		if part.topic != nil {
			name = part.topic.Name
		}
		targets = append(targets, protocol.TopicPartition{Topic: name, Partition: part.Partition})
	}
	faults, err := f.server.matchFaults(ctx, kmsg.Fetch, &f.call, slices.Clone(targets))
	switch {
	case faults == nil || err != nil:
		return false, err
	case faults.LosesResponse():
		return true, fault.ErrDisconnect
	}
	for i, target := range targets {
		if injected := injectedError(faults, target); injected != nil {
			part := &f.parts[i]
			part.fetched.Records.Release()
			part.replica, part.err, part.fetched = nil, injected, log.Fetched{}
		}
	}
	return true, nil
}

// lostResponse handles its request, and then closes the connection without sending the response.
type lostResponse struct{ Exchange }

func (lostResponse) Overlaps() bool { return false }

func (r lostResponse) Finish(ctx context.Context, w *protocol.Writer) error {
	_ = w.Flush()
	_ = r.Exchange.Finish(ctx, protocol.NewWriter(discard{io.Discard}, new(protocol.Buffers), nil, 0))
	return fault.ErrDisconnect
}

type discard struct{ io.Writer }

func (discard) SetWriteDeadline(time.Time) error { return nil }
