package quorum

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/raft/v3"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/metadata/internal/transport"
	"github.com/minnow/minnow/metadata/internal/wire"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxCallTime bounds the work on a call whose caller set no deadline.
	maxCallTime = time.Minute
	retryDelay  = 20 * time.Millisecond
)

func notLeader() error {
	return errcode.New(errcode.NotController, "this node does not lead the quorum")
}

// WithLeader calls try with the leader's Raft id. It retries, with the current leader, for as
// long as try fails with NOT_CONTROLLER, cannot reach the leader, or is interrupted by an
// election. So try may take effect more than once.
func (n *Raft) WithLeader(ctx context.Context, try func(ctx context.Context, leader uint64) error) error {
	for {
		status, err := n.Await(ctx, func(s Status) bool { return s.Leader != raft.None })
		if err != nil {
			return err
		}
		attempt, cancel := context.WithCancel(ctx)
		unlink := context.AfterFunc(status.leaderContext, cancel)
		err = try(attempt, status.Leader)
		unlink()
		cancel()
		deposed := errors.Is(err, context.Canceled) && ctx.Err() == nil
		if !deposed && !errors.Is(err, transport.ErrUnreachable) && errcode.Of(err) != errcode.NotController {
			return err
		}
		_ = backoff.Sleep(status.leaderContext, retryDelay) // A new leader ends the wait early.
		if n.ctx.Err() != nil {
			return ErrStopped
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// Call sends a call to another node's Application. An error that the other node returned is an
// *errcode.Error.
func (n *Raft) Call(ctx context.Context, to uint64, call *wire.Call) (*wire.Answer, error) {
	call.TimeoutMillis = maxCallTime.Milliseconds()
	if deadline, bounded := ctx.Deadline(); bounded {
		call.TimeoutMillis = time.Until(deadline).Milliseconds() + 1
	}
	payload, err := proto.Marshal(call)
	if err == nil {
		payload, err = n.transport.Call(ctx, to, payload)
	}
	if err != nil {
		return nil, err
	}
	answer := &wire.Answer{}
	if err := proto.Unmarshal(payload[1:], answer); err != nil {
		return nil, fmt.Errorf("decoding a peer's answer: %w", err)
	}
	if code := int16(answer.GetErrorCode()); code != errcode.None {
		return nil, &errcode.Error{Code: code, Message: answer.GetErrorMessage()}
	}
	return answer, nil
}

// ErrorAnswer returns an answer that carries err, or an empty answer if err is nil.
func ErrorAnswer(err error) *wire.Answer {
	if errors.Is(err, ErrStopped) || errors.Is(err, context.Canceled) {
		err = notLeader()
	}
	answer := &wire.Answer{ErrorCode: int32(errcode.Of(err))}
	if message := errcode.MessageOf(err); message != nil {
		answer.ErrorMessage = strings.ToValidUTF8(*message, "?")
	}
	return answer
}

func (n *Raft) serve(ctx context.Context, from uint64, payload []byte) []byte {
	call := &wire.Call{}
	var answer *wire.Answer
	err := proto.Unmarshal(payload, call)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(min(call.GetTimeoutMillis(), maxCallTime.Milliseconds()))*time.Millisecond)
	defer cancel()
	switch {
	case err != nil || call.GetJoin() != nil && call.GetJoin().GetRaftId() != from:
		answer = ErrorAnswer(errcode.New(errcode.InvalidRequest, "the call is malformed"))
	case call.GetJoin() != nil:
		answer = ErrorAnswer(n.admit(ctx, decodeMember(call.GetJoin())))
	default:
		answer = n.options.Application.Serve(ctx, call)
	}
	// The transport treats an empty answer as a refusal, so every answer starts with a zero
	// byte. Marshalling cannot fail, because ErrorAnswer makes the text valid UTF-8.
	encoded, _ := proto.MarshalOptions{}.MarshalAppend([]byte{0}, answer)
	return encoded
}
