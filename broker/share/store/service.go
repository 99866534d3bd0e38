package store

import (
	"context"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxGroupIDBytes is the longest group id that fits in a record's key.
const maxGroupIDBytes = 1<<15 - 1

// Options describe a Service.
type Options struct {
	Topics        Topics
	DataClock     *dataclock.Clock
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Service answers the share state requests for the partitions of the state topic that this
// broker leads.
type Service struct {
	*coord.Shards[*machine, coord.NoEffect]
	topics Topics
}

// NewService returns a Service that leads nothing yet.
func NewService(options Options) *Service {
	return &Service{topics: options.Topics, Shards: coord.NewShards(coord.Config[*machine, coord.NoEffect]{
		NewMachine: func() *machine { return newMachine(options.Topics) },
		DataClock:  options.DataClock, CommitTimeout: options.CommitTimeout, Logger: options.Logger,
	})}
}

// Serve answers one of the five requests for share state.
func (s *Service) Serve(ctx context.Context, request kmsg.Request) kmsg.Response {
	var refusal error
	switch group, count := groupOf(request), s.topics.StatePartitions(); {
	case group == "" || hasTopicWithoutPartitions(request):
		return request.ResponseKind() // Kafka also answers this with an empty response.
	case len(group) > maxGroupIDBytes:
		refusal = errcode.New(errcode.InvalidGroupID, "a group id may have at most %d bytes", maxGroupIDBytes)
	case count == 0:
		refusal = &errcode.Error{Code: errcode.NotCoordinator}
	default:
		runtime := s.Runtime(coord.PartitionFor(group, count))
		response, err := coord.Call(ctx, runtime, func(m *machine, now coord.Time, ticket coord.Ticket[kmsg.Response]) output {
			response, records := m.serve(now, request)
			return output{Records: records, Replies: []coord.Reply{ticket.With(response)}}
		})
		if err == nil {
			return response
		}
		refusal = err
	}
	return (&step{refusal: refusal}).answer(request)
}

// hasTopicWithoutPartitions reports whether a request names a topic and none of its partitions.
func hasTopicWithoutPartitions(request kmsg.Request) bool {
	for _, topic := range reflect.ValueOf(request).Elem().FieldByName("Topics").Seq2() {
		if topic.FieldByName("Partitions").Len() == 0 {
			return true
		}
	}
	return false
}

func groupOf(request kmsg.Request) string {
	switch r := request.(type) {
	case *kmsg.InitializeShareGroupStateRequest:
		return r.GroupID
	case *kmsg.ReadShareGroupStateRequest:
		return r.GroupID
	case *kmsg.WriteShareGroupStateRequest:
		return r.GroupID
	case *kmsg.DeleteShareGroupStateRequest:
		return r.GroupID
	case *kmsg.ReadShareGroupStateSummaryRequest:
		return r.GroupID
	}
	return ""
}

func (s *step) answer(request kmsg.Request) kmsg.Response {
	switch r := request.(type) {
	case *kmsg.InitializeShareGroupStateRequest:
		return s.answerInitialize(r)
	case *kmsg.ReadShareGroupStateRequest:
		return s.answerRead(r)
	case *kmsg.WriteShareGroupStateRequest:
		return s.answerWrite(r)
	case *kmsg.DeleteShareGroupStateRequest:
		return s.answerDelete(r)
	case *kmsg.ReadShareGroupStateSummaryRequest:
		return s.answerSummary(r)
	}
	panic("store: " + kmsg.NameForKey(request.Key()) + " is not a request for share state")
}

func (s *step) answerInitialize(request *kmsg.InitializeShareGroupStateRequest) kmsg.Response {
	response := kmsg.NewPtrInitializeShareGroupStateResponse()
	_, keep := protocol.Tag(&request.UnknownTags, protocol.ShareKeepTag)
	for _, topic := range request.Topics {
		results := kmsg.InitializeShareGroupStateResponseTopic{TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			partition := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}
			err := s.checkExpected(partition, &p.UnknownTags)
			if err == nil {
				err = s.initialize(partition, p.StateEpoch, p.StartOffset, keep)
			}
			results.Partitions = append(results.Partitions, kmsg.InitializeShareGroupStateResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
			})
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (s *step) answerRead(request *kmsg.ReadShareGroupStateRequest) kmsg.Response {
	response := kmsg.NewPtrReadShareGroupStateResponse()
	answered := make(map[protocol.TopicIDPartition]bool)
	for _, topic := range request.Topics {
		results := kmsg.ReadShareGroupStateResponseTopic{TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			partition := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}
			if answered[partition] { // Repeats would let a small request cause a huge response.
				continue
			}
			answered[partition] = true
			progress, err := s.read(partition, p.LeaderEpoch)
			result := kmsg.ReadShareGroupStateResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
				StateEpoch: progress.StateEpoch, StartOffset: progress.Start,
			}
			for _, r := range progress.Ranges {
				result.StateBatches = append(result.StateBatches, kmsg.ReadShareGroupStateResponseTopicPartitionStateBatch{
					FirstOffset: r.First, LastOffset: r.Last, DeliveryState: int8(r.State), DeliveryCount: r.Count,
				})
			}
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (s *step) answerWrite(request *kmsg.WriteShareGroupStateRequest) kmsg.Response {
	response := kmsg.NewPtrWriteShareGroupStateResponse()
	for _, topic := range request.Topics {
		results := kmsg.WriteShareGroupStateResponseTopic{TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			written := Progress{StateEpoch: p.StateEpoch, LeaderEpoch: p.LeaderEpoch, Start: p.StartOffset}
			for _, b := range p.StateBatches {
				written.Ranges = append(written.Ranges, Range{b.FirstOffset, b.LastOffset, State(b.DeliveryState), b.DeliveryCount})
			}
			err := s.write(protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}, written)
			results.Partitions = append(results.Partitions, kmsg.WriteShareGroupStateResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
			})
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (s *step) answerDelete(request *kmsg.DeleteShareGroupStateRequest) kmsg.Response {
	response := kmsg.NewPtrDeleteShareGroupStateResponse()
	for _, topic := range request.Topics {
		results := kmsg.DeleteShareGroupStateResponseTopic{TopicID: topic.TopicID}
		for _, p := range topic.Partitions {
			partition := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}
			err := s.checkExpected(partition, &p.UnknownTags)
			if err == nil {
				err = s.remove(partition)
			}
			results.Partitions = append(results.Partitions, kmsg.DeleteShareGroupStateResponseTopicPartition{
				Partition: p.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err),
			})
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (s *step) answerSummary(request *kmsg.ReadShareGroupStateSummaryRequest) kmsg.Response {
	var partitions []protocol.TopicIDPartition
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			partitions = append(partitions, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition})
		}
	}
	if _, wantsAll := protocol.Tag(&request.UnknownTags, protocol.ShareListTag); wantsAll {
		partitions = []protocol.TopicIDPartition{{}} // The response has no top-level error code, so one empty entry carries the error.
		if s.refusal == nil {
			partitions = slices.SortedFunc(maps.Keys(s.groups[s.group]), protocol.TopicIDPartition.Compare)
		}
	}
	response := kmsg.NewPtrReadShareGroupStateSummaryResponse()
	for _, partition := range partitions {
		found, err := s.findKnown(partition)
		result := kmsg.ReadShareGroupStateSummaryResponseTopicPartition{
			Partition: partition.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err), DeliveryCompleteCount: -1,
		}
		if err == nil {
			result.StartOffset = NoOffset
		}
		if found != nil {
			result.StateEpoch, result.LeaderEpoch, result.StartOffset, result.DeliveryCompleteCount = found.StateEpoch, found.LeaderEpoch, found.Start, found.done()
		}
		if n := len(response.Topics); n == 0 || response.Topics[n-1].TopicID != partition.TopicID {
			response.Topics = append(response.Topics, kmsg.ReadShareGroupStateSummaryResponseTopic{TopicID: partition.TopicID})
		}
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, result)
	}
	return response
}
