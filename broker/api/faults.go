package api

import (
	"context"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Nothing here runs on a broker without Faults.

// draw returns the faults that a request meets, or nil, once their delays are over.
func (s *Server) draw(ctx context.Context, key kmsg.Key, clientID string, targets []fault.Target) (*fault.Verdict, error) {
	verdict := s.Faults.Draw(fault.Request{Broker: s.nodeID, Key: key, ClientID: clientID, Targets: targets})
	if verdict == nil {
		return nil, nil
	}
	return verdict, verdict.Admit(ctx)
}

func injectedError(faults *fault.Verdict, topic string, partition int32) error {
	if code := faults.Code(fault.Target{Topic: topic, Partition: partition}); code != errcode.None {
		return errcode.New(code, "a test injected this error")
	}
	return nil
}

// faultyExchange is a request that arrived while there were faults to meet.
type faultyExchange struct{ *plainExchange }

func (e faultyExchange) Finish(ctx context.Context, w *protocol.Writer) error {
	defer e.memory.Release()
	// The responses before this one are not to be delayed or lost. Finish meets any error again.
	_ = w.Flush()
	image := e.server.Metadata.Image()
	faults, err := e.server.draw(ctx, kmsg.Key(e.request.Key()), e.call.ClientID, fault.Targets(e.request, image))
	if err != nil {
		return err
	}
	if faults != nil {
		// Observers are told what the handler answered, and not what a fault made of it.
		handle, note := e.handle, e.note
		e.note = nil
		e.handle = func(ctx context.Context, call *Call, request kmsg.Request) kmsg.Response {
			return faults.Answer(request, image, func() kmsg.Response {
				response := handle(ctx, call, request)
				note(response)
				return response
			})
		}
		if faults.LosesResponse() {
			return unanswered{e.plainExchange}.Finish(ctx, w)
		}
	}
	return e.plainExchange.Finish(ctx, w)
}

// unanswered is an exchange whose response is lost with its connection.
type unanswered struct{ Exchange }

func (unanswered) Overlaps() bool { return false }

func (e unanswered) Finish(ctx context.Context, w *protocol.Writer) error {
	_ = w.Flush()
	_ = e.Exchange.Finish(ctx, protocol.NewWriter(nowhere{io.Discard}, new(protocol.Buffers), nil, 0))
	return fault.ErrDisconnect
}

type nowhere struct{ io.Writer }

func (nowhere) SetWriteDeadline(time.Time) error { return nil }

func (s *Server) drawForProduce(ctx context.Context, clientID string, request *kmsg.ProduceRequest) (*fault.Verdict, error) {
	return s.draw(ctx, kmsg.Produce, clientID, fault.Targets(request, s.Metadata.Image()))
}

// afterFaults spoils the response to records that have been appended.
func (e *produceExchange) afterFaults(faults *fault.Verdict) Exchange {
	if faults.LosesResponse() {
		return unanswered{e}
	}
	for _, topic := range e.response.Topics {
		for i := range topic.Partitions {
			if result := &topic.Partitions[i]; result.ErrorCode == errcode.None {
				result.ErrorCode = faults.LateCode(fault.Target{Topic: e.nameOf(topic), Partition: result.Partition})
			}
		}
	}
	return e
}

// awaitUnderFaults is await for a broker that has Faults. A consumer nearly always
// has a fetch waiting, so one that met no fault when it came may meet one as it leaves.
func (f *fetch) awaitUnderFaults(ctx context.Context) error {
	met, err := f.meetFaults(ctx)
	if err != nil {
		return err
	}
	if f.await(ctx); !met && ctx.Err() == nil {
		_, err = f.meetFaults(ctx)
	}
	return err
}

func (f *fetch) meetFaults(ctx context.Context) (met bool, err error) {
	if !f.server.Faults.IsArmed() {
		return false, nil
	}
	var targets []fault.Target
	for _, part := range f.parts[:f.known] {
		targets = append(targets, fault.Target{Topic: part.topic.Name, Partition: part.key.index})
	}
	faults, err := f.server.draw(ctx, kmsg.Fetch, f.call.ClientID, targets)
	switch {
	case faults == nil || err != nil:
		return false, err
	case faults.LosesResponse():
		return true, fault.ErrDisconnect
	}
	for i := range f.known {
		part := &f.parts[i]
		if injected := injectedError(faults, part.topic.Name, part.key.index); injected != nil {
			part.fetched.Records.Release()
			part.replica, part.err, part.fetched = nil, injected, log.Fetched{}
		}
	}
	return true, nil
}
