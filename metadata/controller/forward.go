package controller

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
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
)

// ask gives the controller, wherever it is, a message that it answers with a T.
// It returns when this node's Image is as new as the answer.
func ask[T any](ctx context.Context, n *Service, message any) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	response, offset, err := n.send(ctx, message)
	if err == nil {
		err = n.awaitOffset(ctx, offset)
	}
	if errors.Is(err, quorum.ErrStopped) {
		err = errNotController
	}
	result, isT := response.(T)
	if err == nil && !isT {
		err = fmt.Errorf("the controller answered a %T with a %T", message, response)
	}
	return result, err
}

// insist is ask with no limit on the wait but that of ctx.
func insist[T any](ctx context.Context, n *Service, message any) (T, error) {
	for {
		result, err := ask[T](ctx, n, message)
		if errcode.Of(err) != errcode.RequestTimedOut || ctx.Err() != nil {
			return result, err
		}
		select {
		case <-time.After(spreadTimeout):
		case <-ctx.Done():
		}
	}
}

func (n *Service) awaitOffset(ctx context.Context, offset int64) error {
	_, err := n.quorum.Await(ctx, func(quorum.Status) bool { return n.Image().Offset() >= offset })
	return err
}

// send returns the controller's response, which accounts for the records before offset.
func (n *Service) send(ctx context.Context, message any) (response any, offset int64, err error) {
	err = n.quorum.WithLeader(ctx, func(ctx context.Context, leader uint64) (err error) {
		if leader == n.options.RaftID {
			response, err = n.decide(ctx, message)
			offset = n.Image().Offset()
			return err
		}
		call, err := encodeCall(message)
		if err != nil {
			return err
		}
		answer, err := n.quorum.Call(ctx, leader, call)
		if err != nil {
			return err
		}
		offset = answer.GetOffset()
		response, err = decodeAnswer(message, answer)
		return err
	})
	return response, offset, err
}

// serve is the other end of send.
func (n *Service) serve(ctx context.Context, call *wire.Call) *wire.Answer {
	if awaited, isAwait := call.GetKind().(*wire.Call_AwaitOffset); isAwait {
		return quorum.Refusal(n.awaitOffset(ctx, awaited.AwaitOffset))
	}
	message, err := decodeCall(call)
	if err != nil {
		return quorum.Refusal(errcode.New(errcode.InvalidRequest, "the controller cannot read the request: %v", err))
	}
	response, err := n.decide(ctx, message)
	answer := quorum.Refusal(err)
	answer.Offset = n.Image().Offset()
	switch response := response.(type) {
	case kmsg.Response:
		answer.Result = &wire.Answer_Kafka{Kafka: response.AppendTo(nil)}
	case int64:
		answer.Result = &wire.Answer_Number{Number: response}
	}
	return answer
}

// decide answers a message on the leader.
func (n *Service) decide(ctx context.Context, message any) (any, error) {
	status, err := n.quorum.Await(ctx, func(s quorum.Status) bool { return s.Leading || s.Leader != n.options.RaftID })
	if err != nil {
		return nil, err
	}
	if !status.Leading {
		return nil, errNotController
	}
	before := n.Image().Offset()
	response, err := n.decideOnVoters(ctx, message)
	if response == nil && err == nil {
		response, err = n.callController(ctx, status.Term, message)
	}
	if err != nil {
		return nil, err
	}
	if request, isKafka := message.(kmsg.Request); isKafka {
		response.(kmsg.Response).SetVersion(request.GetVersion())
	}
	if image := n.Image(); image.Offset() > before && concernsClients(message) {
		n.spread(ctx, image, status.Members)
	}
	return response, nil
}

func (n *Service) callController(ctx context.Context, term uint64, message any) (any, error) {
	held := n.officeFor(term)
	if held == nil {
		return nil, errNotController
	}
	response, err := held.controller.Call(ctx, coord.Client{}, message)
	if code := errcode.Of(err); code == errcode.NotCoordinator || code == errcode.CoordinatorLoadInProgress {
		return nil, errNotController
	}
	if refusal, refused := response.(error); refused {
		return nil, refusal
	}
	return response, err
}

// concernsClients reports whether a client may act on the answer to a message
// at once, and through any broker.
func concernsClients(message any) bool {
	switch message.(type) {
	case *kmsg.AlterPartitionRequest, *kmsg.DescribeQuorumRequest:
		return false
	case kmsg.Request, shutdown, registration:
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

func encodeCall(message any) (*wire.Call, error) {
	call := &wire.Call{}
	switch m := message.(type) {
	case kmsg.Request:
		call.Kind = &wire.Call_Kafka{Kafka: &wire.KafkaRequest{Key: int32(m.Key()), Version: int32(m.GetVersion()), Body: m.AppendTo(nil)}}
	case registration:
		broker, err := record.Encode(metadata.BrokerRecord(&m.broker))
		if err != nil {
			return nil, errcode.New(errcode.InvalidRequest, "the registration cannot be sent: %v", err)
		}
		call.Kind = &wire.Call_Registration{Registration: &wire.Registration{
			Broker: broker, MayHaveLostWrites: m.lastRun.MayHaveLostWrites, CleanShutdownEpoch: m.lastRun.CleanShutdownEpoch,
		}}
	case logReports:
		call.Kind = &wire.Call_LogReports{LogReports: m.encode()}
	case heartbeat:
		call.Kind = &wire.Call_Heartbeat{Heartbeat: &wire.Heartbeat{Sender: m.encode(), KnowsFenced: m.knowsFenced}}
	case shutdown:
		call.Kind = &wire.Call_Shutdown{Shutdown: m.encode()}
	case damage:
		call.Kind = &wire.Call_Damage{Damage: &wire.Damage{Sender: m.encode(), TopicId: m.topicID[:], Partition: m.partition}}
	case producerIDsWanted:
		call.Kind = &wire.Call_ProducerIds{ProducerIds: &wire.Empty{}}
	case barrier:
		call.Kind = &wire.Call_Barrier{Barrier: &wire.Empty{}}
	}
	return call, nil
}

func decodeCall(call *wire.Call) (any, error) {
	switch kind := call.GetKind().(type) {
	case *wire.Call_Kafka:
		request := kmsg.RequestForKey(int16(kind.Kafka.GetKey()))
		if version := kind.Kafka.GetVersion(); request == nil || version < 0 || version > int32(request.MaxVersion()) {
			return nil, errors.New("its API or version is unknown")
		}
		request.SetVersion(int16(kind.Kafka.GetVersion()))
		return request, request.ReadFrom(kind.Kafka.GetBody())
	case *wire.Call_Registration:
		var registered record.Record
		if proto.Unmarshal(kind.Registration.GetBroker(), &registered) != nil || registered.GetBrokerRegistered() == nil {
			return nil, errors.New("it has no broker")
		}
		lastRun := LastRun{CleanShutdownEpoch: kind.Registration.GetCleanShutdownEpoch(), MayHaveLostWrites: kind.Registration.GetMayHaveLostWrites()}
		return registration{broker: *metadata.DecodeBroker(registered.GetBrokerRegistered()), lastRun: lastRun}, nil
	case *wire.Call_LogReports:
		return decodeLogReports(kind.LogReports), nil
	case *wire.Call_Heartbeat:
		return heartbeat{decodeIncarnation(kind.Heartbeat.GetSender()), kind.Heartbeat.GetKnowsFenced()}, nil
	case *wire.Call_Shutdown:
		return shutdown{decodeIncarnation(kind.Shutdown)}, nil
	case *wire.Call_Damage:
		report := damage{incarnation: decodeIncarnation(kind.Damage.GetSender()), partition: kind.Damage.GetPartition()}
		copy(report.topicID[:], kind.Damage.GetTopicId())
		return report, nil
	case *wire.Call_ProducerIds:
		return producerIDsWanted{}, nil
	case *wire.Call_Barrier:
		return barrier{}, nil
	}
	return nil, errors.New("its kind is unknown")
}

func decodeAnswer(message any, answer *wire.Answer) (any, error) {
	if request, isKafka := message.(kmsg.Request); isKafka {
		response := request.ResponseKind()
		return response, response.ReadFrom(answer.GetKafka())
	}
	if number, isNumber := answer.GetResult().(*wire.Answer_Number); isNumber {
		return number.Number, nil
	}
	return done{}, nil
}

func (i incarnation) encode() *wire.Incarnation { return &wire.Incarnation{Id: i.id, Epoch: i.epoch} }

func decodeIncarnation(encoded *wire.Incarnation) incarnation {
	return incarnation{id: encoded.GetId(), epoch: encoded.GetEpoch()}
}

func (m logReports) encode() *wire.LogReports {
	encoded := &wire.LogReports{Sender: m.incarnation.encode()}
	for _, r := range m.reports {
		encoded.Reports = append(encoded.Reports, &wire.LogReport{
			TopicId: r.TopicID[:], Partition: r.Partition, LeaderEpoch: r.LeaderEpoch, Reason: int32(r.Reason),
			LastEpoch: r.LastEpoch, End: r.End, HighWatermark: r.HighWatermark, MayHaveLostWrites: r.MayHaveLostWrites,
		})
	}
	return encoded
}

func decodeLogReports(encoded *wire.LogReports) logReports {
	message := logReports{incarnation: decodeIncarnation(encoded.GetSender())}
	for _, r := range encoded.GetReports() {
		report := metadata.LogReport{
			Partition: r.GetPartition(), LeaderEpoch: r.GetLeaderEpoch(), Reason: metadata.ReportReason(r.GetReason()),
			LastEpoch: r.GetLastEpoch(), End: r.GetEnd(), HighWatermark: r.GetHighWatermark(), MayHaveLostWrites: r.GetMayHaveLostWrites(),
		}
		copy(report.TopicID[:], r.GetTopicId())
		message.reports = append(message.reports, report)
	}
	return message
}
