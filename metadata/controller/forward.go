package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/wire"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxWait bounds the wait for the controller. It equals the default timeout of Kafka's
	// admin client.
	maxWait = time.Minute
	// propagationTimeout is how long a response waits for a lagging broker to apply the change.
	propagationTimeout = time.Second
	retryDelay         = time.Second
)

// call sends a request to the active controller, on this node or on another. It returns
// once this node's image includes every record that the reply depends on.
func (s *Service) call(ctx context.Context, r request) (result reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	var offset int64
	err = s.quorum.WithLeader(ctx, func(ctx context.Context, leader uint64) (err error) {
		if leader == s.options.RaftID {
			result, err = s.handleLocally(ctx, r)
			offset = s.Image().Offset()
		} else {
			result, offset, err = s.forward(ctx, leader, r)
		}
		return err
	})
	if err == nil {
		err = s.awaitOffset(ctx, offset)
	}
	if errors.Is(err, quorum.ErrStopped) {
		err = errNotController
	}
	return result, err
}

// callWithRetry repeats call after each timeout, until ctx ends.
func (s *Service) callWithRetry(ctx context.Context, r request) (reply, error) {
	for {
		result, err := s.call(ctx, r)
		if errcode.Of(err) != errcode.RequestTimedOut || backoff.Sleep(ctx, retryDelay) != nil {
			return result, err
		}
	}
}

func (s *Service) awaitOffset(ctx context.Context, offset int64) error {
	_, err := s.quorum.Await(ctx, func(quorum.Status) bool { return s.Image().Offset() >= offset })
	return err
}

// forward sends a request to the controller on another node. The reply reflects the
// records before offset.
func (s *Service) forward(ctx context.Context, leader uint64, r request) (result reply, offset int64, err error) {
	call, err := r.encode()
	if err != nil {
		return reply{}, 0, err
	}
	answer, err := s.quorum.Call(ctx, leader, call)
	if err != nil {
		return reply{}, 0, err
	}
	result.number = answer.GetNumber()
	if kafka, isKafka := r.(kafkaRequest); isKafka {
		result.response = kafka.ResponseKind()
		err = result.response.ReadFrom(answer.GetKafka())
	} else if returnsNumber(r) && answer.GetResult() == nil {
		err = fmt.Errorf("the controller's answer to a %T has no result", r)
	}
	return result, answer.GetOffset(), err
}

// serve answers a call that another node has forwarded.
func (s *Service) serve(ctx context.Context, call *wire.Call) *wire.Answer {
	if awaited, isAwait := call.GetKind().(*wire.Call_AwaitOffset); isAwait {
		return quorum.ErrorAnswer(s.awaitOffset(ctx, awaited.AwaitOffset))
	}
	r, err := decodeCall(call)
	if err != nil {
		return quorum.ErrorAnswer(errcode.New(errcode.InvalidRequest, "the controller cannot read the request: %v", err))
	}
	result, err := s.handleLocally(ctx, r)
	answer := quorum.ErrorAnswer(err)
	answer.Offset = s.Image().Offset()
	if result.response != nil {
		answer.Result = &wire.Answer_Kafka{Kafka: result.response.AppendTo(nil)}
	} else if err == nil && returnsNumber(r) {
		answer.Result = &wire.Answer_Number{Number: result.number}
	}
	return answer
}

// handleLocally answers a request on the node that leads the quorum.
func (s *Service) handleLocally(ctx context.Context, r request) (result reply, err error) {
	status, err := s.quorum.Await(ctx, func(status quorum.Status) bool { return status.Leading || status.Leader != s.options.RaftID })
	if err != nil {
		return reply{}, err
	}
	if !status.Leading {
		return reply{}, errNotController
	}
	before := s.Image().Offset()
	kafka, isKafka := r.(kafkaRequest)
	result.response, err = s.handleQuorumRequest(ctx, kafka.Request)
	if result.response == nil && err == nil {
		result, err = s.callMachine(ctx, status.Term, r)
	}
	if err != nil {
		return reply{}, err
	}
	if isKafka {
		result.response.SetVersion(kafka.GetVersion())
	}
	if image := s.Image(); image.Offset() > before && isVisibleToClients(r) {
		s.awaitBrokers(ctx, image, status.Members)
	}
	return result, nil
}

func (s *Service) callMachine(ctx context.Context, term uint64, m message) (reply, error) {
	current := s.openTerm(term)
	if current == nil {
		return reply{}, errNotController
	}
	result, err := coord.Call(ctx, current.runtime, func(c *machine, now coord.Time, ticket coord.Ticket[reply]) output {
		return c.step(now, ticket, m)
	})
	if code := errcode.Of(err); code == errcode.NotCoordinator || code == errcode.CoordinatorLoadInProgress {
		return reply{}, errNotController
	}
	return result, err
}

// isVisibleToClients reports whether a client may expect to see a request's result at once, on
// any broker.
func isVisibleToClients(r request) bool {
	switch r := r.(type) {
	case kafkaRequest:
		return r.Key() != kmsg.AlterPartition.Int16() && r.Key() != kmsg.DescribeQuorum.Int16()
	case shutdown, registration:
		return true
	}
	return false
}

// awaitBrokers waits, for at most propagationTimeout, until every unfenced broker has applied
// the image.
func (s *Service) awaitBrokers(ctx context.Context, image *metadata.Image, members []quorum.Member) {
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout)
	defer cancel()
	var waits sync.WaitGroup
	for _, member := range members {
		if broker := image.Broker(member.NodeID); broker != nil && !broker.Fenced && member.RaftID != s.options.RaftID {
			waits.Go(func() {
				// The change is committed whether or not this broker has seen it.
				_, _ = s.quorum.Call(ctx, member.RaftID, &wire.Call{Kind: &wire.Call_AwaitOffset{AwaitOffset: image.Offset()}})
			})
		}
	}
	waits.Wait()
}
