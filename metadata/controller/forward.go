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
	// maxWait is the longest wait for the controller, for a caller that sets no
	// shorter one. It is what admin clients allow by default.
	maxWait = time.Minute
	// spreadTimeout is how long a client's answer waits for a broker that lags.
	spreadTimeout = time.Second
	retryDelay    = time.Second
)

// call sends a request to the active controller, on this node or on another. It returns
// once this node's image includes every record that the reply depends on.
func (n *Service) call(ctx context.Context, r request) (result reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	var offset int64
	err = n.quorum.WithLeader(ctx, func(ctx context.Context, leader uint64) (err error) {
		if leader == n.options.RaftID {
			result, err = n.handleLocally(ctx, r)
			offset = n.Image().Offset()
		} else {
			result, offset, err = n.forward(ctx, leader, r)
		}
		return err
	})
	if err == nil {
		err = n.awaitOffset(ctx, offset)
	}
	if errors.Is(err, quorum.ErrStopped) {
		err = errNotController
	}
	return result, err
}

// callWithRetry repeats call after each timeout, until ctx ends.
func (n *Service) callWithRetry(ctx context.Context, r request) (reply, error) {
	for {
		result, err := n.call(ctx, r)
		if errcode.Of(err) != errcode.RequestTimedOut || backoff.Sleep(ctx, retryDelay) != nil {
			return result, err
		}
	}
}

func (n *Service) awaitOffset(ctx context.Context, offset int64) error {
	_, err := n.quorum.Await(ctx, func(quorum.Status) bool { return n.Image().Offset() >= offset })
	return err
}

// forward sends a request to the controller on another node. The reply reflects the
// records before offset.
func (n *Service) forward(ctx context.Context, leader uint64, r request) (result reply, offset int64, err error) {
	call, err := r.encode()
	if err != nil {
		return reply{}, 0, err
	}
	answer, err := n.quorum.Call(ctx, leader, call)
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

func returnsNumber(m message) bool {
	switch m.(type) {
	case registration, producerIDsWanted:
		return true
	}
	return false
}

// serve is the other end of send.
func (n *Service) serve(ctx context.Context, call *wire.Call) *wire.Answer {
	if awaited, isAwait := call.GetKind().(*wire.Call_AwaitOffset); isAwait {
		return quorum.Refusal(n.awaitOffset(ctx, awaited.AwaitOffset))
	}
	r, err := decodeCall(call)
	if err != nil {
		return quorum.Refusal(errcode.New(errcode.InvalidRequest, "the controller cannot read the request: %v", err))
	}
	result, err := n.handleLocally(ctx, r)
	answer := quorum.Refusal(err)
	answer.Offset = n.Image().Offset()
	if result.response != nil {
		answer.Result = &wire.Answer_Kafka{Kafka: result.response.AppendTo(nil)}
	} else if err == nil && returnsNumber(r) {
		answer.Result = &wire.Answer_Number{Number: result.number}
	}
	return answer
}

// handleLocally answers a request on the node that leads the quorum.
func (n *Service) handleLocally(ctx context.Context, r request) (result reply, err error) {
	status, err := n.quorum.Await(ctx, func(s quorum.Status) bool { return s.Leading || s.Leader != n.options.RaftID })
	if err != nil {
		return reply{}, err
	}
	if !status.Leading {
		return reply{}, errNotController
	}
	before := n.Image().Offset()
	kafka, isKafka := r.(kafkaRequest)
	result.response, err = n.handleQuorumRequest(ctx, kafka.Request)
	if result.response == nil && err == nil {
		result, err = n.callMachine(ctx, status.Term, r)
	}
	if err != nil {
		return reply{}, err
	}
	if isKafka {
		result.response.SetVersion(kafka.GetVersion())
	}
	if image := n.Image(); image.Offset() > before && concernsClients(r) {
		n.spread(ctx, image, status.Members)
	}
	return result, nil
}

func (n *Service) callMachine(ctx context.Context, term uint64, m message) (reply, error) {
	held := n.officeFor(term)
	if held == nil {
		return reply{}, errNotController
	}
	result, err := coord.Call(ctx, held.controller, func(c *machine, now coord.Time, ticket coord.Ticket[reply]) output {
		return c.step(now, ticket, m)
	})
	if code := errcode.Of(err); code == errcode.NotCoordinator || code == errcode.CoordinatorLoadInProgress {
		return reply{}, errNotController
	}
	return result, err
}

// concernsClients reports whether a client may act on the answer to a message
// at once, and through any broker.
func concernsClients(r request) bool {
	switch r := r.(type) {
	case kafkaRequest:
		return r.Key() != kmsg.AlterPartition.Int16() && r.Key() != kmsg.DescribeQuorum.Int16()
	case shutdown, registration:
		return true
	}
	return false
}

// spread waits a while for the live brokers to have an image.
func (n *Service) spread(ctx context.Context, image *metadata.Image, members []quorum.Member) {
	ctx, cancel := context.WithTimeout(ctx, spreadTimeout)
	defer cancel()
	var waits sync.WaitGroup
	for _, member := range members {
		if broker := image.Broker(member.NodeID); broker != nil && !broker.Fenced && member.RaftID != n.options.RaftID {
			waits.Go(func() {
				// The change is committed whether or not this broker has seen it.
				_, _ = n.quorum.Call(ctx, member.RaftID, &wire.Call{Kind: &wire.Call_AwaitOffset{AwaitOffset: image.Offset()}})
			})
		}
	}
	waits.Wait()
}
