package controller

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/metadata/internal/wire"
	"github.com/minnow/minnow/protocol/errcode"
)

// message is an input of the controller's state machine.
type message interface {
	decide(*machine) outcome
}

// request is a message that any node can send to the active controller.
type request interface {
	message
	encode() (*wire.Call, error)
}

// reply is the controller's answer to a request. It has the same fields as wire.Answer.
type reply struct {
	// response answers a kafkaRequest.
	response kmsg.Response
	// number is the broker epoch for a registration, and the first id for allocateProducerIDs.
	number int64
}

// kafkaRequest is an admin request of Kafka's protocol.
type kafkaRequest struct{ kmsg.Request }

// barrier changes nothing. It is answered once every earlier change is committed.
type barrier struct{}

func (barrier) decide(*machine) outcome { return outcome{} }

func (r kafkaRequest) decide(c *machine) outcome {
	switch request := r.Request.(type) {
	case *kmsg.AlterPartitionRequest:
		return c.alterPartition(request)
	case *kmsg.CreateTopicsRequest:
		return c.createTopics(request)
	case *kmsg.DeleteTopicsRequest:
		return c.deleteTopics(request)
	case *kmsg.CreatePartitionsRequest:
		return c.createPartitions(request)
	case *kmsg.AlterConfigsRequest:
		return c.alterConfigs(request)
	case *kmsg.IncrementalAlterConfigsRequest:
		return c.incrementalAlterConfigs(request)
	case *kmsg.ElectLeadersRequest:
		return c.electLeaders(request)
	case *kmsg.AlterPartitionAssignmentsRequest:
		return c.alterReassignments(request)
	case *kmsg.ListPartitionReassignmentsRequest:
		return c.listReassignments(request)
	case *kmsg.UnregisterBrokerRequest:
		return c.unregisterBroker(request)
	case *kmsg.AlterUserSCRAMCredentialsRequest:
		return c.alterScramCredentials(request)
	case *kmsg.AlterClientQuotasRequest:
		return c.alterQuotas(request)
	case *kmsg.CreateACLsRequest:
		return c.createACLs(request)
	case *kmsg.DeleteACLsRequest:
		return c.deleteACLs(request)
	case *kmsg.UpdateFeaturesRequest:
		return c.updateFeatures(request)
	default:
		return refuse(errcode.InvalidRequest, "the controller does not take a %T", request)
	}
}

func (r kafkaRequest) encode() (*wire.Call, error) {
	encoded := &wire.KafkaRequest{Key: int32(r.Key()), Version: int32(r.GetVersion()), Body: r.AppendTo(nil)}
	return &wire.Call{Kind: &wire.Call_Kafka{Kafka: encoded}}, nil
}

func (m registration) encode() (*wire.Call, error) {
	broker, err := record.Encode(metadata.BrokerRecord(&m.broker))
	if err != nil {
		return nil, errcode.New(errcode.InvalidRequest, "the registration cannot be sent: %v", err)
	}
	encoded := &wire.Registration{Broker: broker, MayHaveLostWrites: m.lastRun.MayHaveLostWrites, CleanShutdownEpoch: m.lastRun.CleanShutdownEpoch}
	return &wire.Call{Kind: &wire.Call_Registration{Registration: encoded}}, nil
}

func (m heartbeat) encode() (*wire.Call, error) {
	return &wire.Call{Kind: &wire.Call_Heartbeat{Heartbeat: &wire.Heartbeat{Sender: m.sender(), KnowsFenced: m.knowsFenced}}}, nil
}

func (m shutdown) encode() (*wire.Call, error) {
	return &wire.Call{Kind: &wire.Call_Shutdown{Shutdown: m.sender()}}, nil
}

func (m damageReport) encode() (*wire.Call, error) {
	return &wire.Call{Kind: &wire.Call_Damage{Damage: &wire.Damage{Sender: m.sender(), TopicId: m.topicID[:], Partition: m.partition}}}, nil
}

func (allocateProducerIDs) encode() (*wire.Call, error) {
	return &wire.Call{Kind: &wire.Call_ProducerIds{ProducerIds: &wire.Empty{}}}, nil
}

func (barrier) encode() (*wire.Call, error) {
	return &wire.Call{Kind: &wire.Call_Barrier{Barrier: &wire.Empty{}}}, nil
}

func (m logReports) encode() (*wire.Call, error) {
	encoded := &wire.LogReports{Sender: m.sender()}
	for _, r := range m.reports {
		encoded.Reports = append(encoded.Reports, &wire.LogReport{
			TopicId: r.TopicID[:], Partition: r.Partition, LeaderEpoch: r.LeaderEpoch, Reason: int32(r.Reason),
			LastEpoch: r.LastEpoch, End: r.End, HighWatermark: r.HighWatermark, MayHaveLostWrites: r.MayHaveLostWrites,
		})
	}
	return &wire.Call{Kind: &wire.Call_LogReports{LogReports: encoded}}, nil
}

func (i incarnation) sender() *wire.Incarnation { return &wire.Incarnation{Id: i.id, Epoch: i.epoch} }

func decodeCall(call *wire.Call) (request, error) {
	switch kind := call.GetKind().(type) {
	case *wire.Call_Kafka:
		request := kmsg.RequestForKey(int16(kind.Kafka.GetKey()))
		if version := kind.Kafka.GetVersion(); request == nil || version < 0 || version > int32(request.MaxVersion()) {
			return nil, errors.New("its API or version is unknown")
		}
		request.SetVersion(int16(kind.Kafka.GetVersion()))
		return kafkaRequest{request}, request.ReadFrom(kind.Kafka.GetBody())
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
		report := damageReport{incarnation: decodeIncarnation(kind.Damage.GetSender()), partition: kind.Damage.GetPartition()}
		copy(report.topicID[:], kind.Damage.GetTopicId())
		return report, nil
	case *wire.Call_ProducerIds:
		return allocateProducerIDs{}, nil
	case *wire.Call_Barrier:
		return barrier{}, nil
	}
	return nil, errors.New("its kind is unknown")
}

func decodeIncarnation(encoded *wire.Incarnation) incarnation {
	return incarnation{id: encoded.GetId(), epoch: encoded.GetEpoch()}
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

func returnsNumber(m message) bool {
	switch m.(type) {
	case registration, allocateProducerIDs:
		return true
	}
	return false
}
