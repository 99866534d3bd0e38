package api

import (
	"context"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxDescribedProducers limits a DescribeProducers response, at 37 bytes for each producer. Otherwise
// a small request could get a huge response by repeating a busy partition.
const maxDescribedProducers = 1_000_000

// logOf returns the log of this broker's replica, whether it is the leader or a follower.
func (s *Server) logOf(topic *metadata.Topic, index int32) (*log.Log, error) {
	partition, err := s.replicaOf(topic, index)
	if err != nil {
		return nil, err
	}
	if opened := partition.Log(); opened != nil && !s.Replicas.IsOffline(topic.ID, index) {
		return opened, nil
	}
	return nil, &errcode.Error{Code: errcode.KafkaStorageError}
}

// describeLogDirs describes the one data directory. Partitions that are unknown,
// elsewhere or offline are left out.
func (s *Server) describeLogDirs(_ context.Context, _ *Call, request *kmsg.DescribeLogDirsRequest) kmsg.Response {
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = s.Replicas.Dir.Path()
	if absolute, err := filepath.Abs(dir.Dir); err == nil {
		dir.Dir = absolute
	}
	// Validation of the settings lets this key name only the data directory.
	dir.IsCordoned = len(config.List("cordoned.log.dirs").Get(s.Settings())) > 0
	if space, err := s.Replicas.FS.Space(s.Replicas.Dir.Path()); err != nil {
		dir.ErrorCode = errcode.KafkaStorageError
	} else {
		dir.TotalBytes, dir.UsableBytes, dir.Topics = space.TotalBytes, space.UsableBytes, s.logSizes(request.Topics)
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}

// logSizes returns the sizes of the requested partitions, or of all partitions if requested is nil.
func (s *Server) logSizes(requested []kmsg.DescribeLogDirsRequestTopic) []kmsg.DescribeLogDirsResponseDirTopic {
	wanted := make(map[string]map[int32]bool)
	for _, topic := range requested {
		if wanted[topic.Topic] == nil {
			wanted[topic.Topic] = make(map[int32]bool)
		}
		for _, index := range topic.Partitions {
			wanted[topic.Topic][index] = true
		}
	}
	var topics []kmsg.DescribeLogDirsResponseDirTopic
	for topic := range s.Metadata.Image().Topics() {
		sizes, indexes := kmsg.DescribeLogDirsResponseDirTopic{Topic: topic.Name}, wanted[topic.Name]
		for index := range int32(len(topic.Partitions)) {
			if requested != nil && !indexes[index] {
				continue
			}
			if opened, err := s.logOf(topic, index); err == nil {
				sizes.Partitions = append(sizes.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: index, Size: opened.SizeBytes()})
			}
		}
		if len(sizes.Partitions) > 0 {
			topics = append(topics, sizes)
		}
	}
	return topics
}

func (s *Server) describeProducers(_ context.Context, _ *Call, request *kmsg.DescribeProducersRequest) kmsg.Response {
	response, image, described := kmsg.NewPtrDescribeProducersResponse(), s.Metadata.Image(), 0
	for _, wanted := range request.Topics {
		topic, results := image.Topic(wanted.Topic), kmsg.DescribeProducersResponseTopic{Topic: wanted.Topic}
		var topicErr error
		if metadata.ValidateTopicName(wanted.Topic) != nil {
			topicErr = errcode.New(errcode.InvalidTopicException, "not a valid topic name")
		} else if topic == nil {
			topicErr = errcode.New(errcode.UnknownTopicOrPartition, "no such topic")
		}
		for _, index := range wanted.Partitions {
			result, err := kmsg.DescribeProducersResponseTopicPartition{Partition: index}, topicErr
			if err == nil && described >= maxDescribedProducers {
				err = errcode.New(errcode.InvalidRequest, "over %d producers: ask for fewer partitions", maxDescribedProducers)
			}
			if err == nil {
				result.ActiveProducers, err = s.activeProducers(topic, index)
			}
			result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
			described += len(result.ActiveProducers)
			results.Partitions = append(results.Partitions, result)
		}
		response.Topics = append(response.Topics, results)
	}
	return response
}

func (s *Server) activeProducers(topic *metadata.Topic, index int32) (active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer, err error) {
	opened, err := s.logOf(topic, index)
	if err != nil {
		return nil, err
	}
	for _, producer := range opened.Producers() {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID:            producer.ID,
			ProducerEpoch:         int32(producer.Epoch),
			LastSequence:          producer.LastSequence,
			LastTimestamp:         producer.LastTimestamp,
			CoordinatorEpoch:      producer.CoordinatorEpoch,
			CurrentTxnStartOffset: producer.TransactionStart,
		})
	}
	return active, nil
}

func producerMentions(request *kmsg.DescribeProducersRequest) int {
	var partitions tally[protocol.TopicPartition]
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			partitions.add(protocol.TopicPartition{Topic: topic.Topic, Partition: index})
		}
	}
	return partitions.highest
}

// upToHighWatermark is the offset with which DeleteRecords asks for all that is committed.
const upToHighWatermark = -1

// deletion is one partition of a DeleteRecords request.
type deletion struct {
	// topic and place are the indexes of the partition's result in the response.
	topic, place int
	offset       int64
	// partition is set once the leader has deleted its records.
	partition *replica.Partition
}

// deleteRecords raises the log start offset of every partition on this broker first, and only then
// waits for the followers, so that they all work in parallel (KIP-107).
func (s *Server) deleteRecords(ctx context.Context, _ *Call, request *kmsg.DeleteRecordsRequest) kmsg.Response {
	response, deletions := planDeletions(request)
	image := s.Metadata.Image()
	for _, d := range deletions {
		topic := &response.Topics[d.topic]
		result := &topic.Partitions[d.place]
		result.ErrorCode = errcode.Of(s.deleteOnLeader(image.Topic(topic.Topic), result.Partition, d))
	}

	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutMillis)*time.Millisecond)
	defer cancel()
	for _, d := range deletions {
		if d.partition != nil {
			result := &response.Topics[d.topic].Partitions[d.place]
			lowWatermark, err := d.partition.AwaitLogStart(ctx, d.offset)
			result.LowWatermark, result.ErrorCode = lowWatermark, errcode.Of(err)
		}
	}
	return response
}

// planDeletions builds the response with an empty result for each partition. As in Kafka, a repeated
// partition has one result, for its last offset.
func planDeletions(request *kmsg.DeleteRecordsRequest) (*kmsg.DeleteRecordsResponse, []*deletion) {
	response := kmsg.NewPtrDeleteRecordsResponse()
	var deletions []*deletion
	topics, planned := make(map[string]int), make(map[protocol.TopicPartition]*deletion)
	for _, topic := range request.Topics {
		for _, wanted := range topic.Partitions {
			if _, known := topics[topic.Topic]; !known {
				topics[topic.Topic] = len(response.Topics)
				response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic})
			}
			key := protocol.TopicPartition{Topic: topic.Topic, Partition: wanted.Partition}
			d := planned[key]
			if d == nil {
				results := &response.Topics[topics[topic.Topic]].Partitions
				d = &deletion{topic: topics[topic.Topic], place: len(*results)}
				*results = append(*results, kmsg.DeleteRecordsResponseTopicPartition{Partition: wanted.Partition, LowWatermark: -1})
				planned[key] = d
				deletions = append(deletions, d)
			}
			d.offset = wanted.Offset
		}
	}
	return response, deletions
}

func (s *Server) deleteOnLeader(topic *metadata.Topic, index int32, d *deletion) error {
	if topic.HasPartition(index) && metadata.IsInternal(topic.Name) {
		return &errcode.Error{Code: errcode.InvalidTopicException}
	}
	partition, err := s.leaderOf(topic, index, replica.AnyEpoch)
	if err != nil {
		return err
	}
	if policy := partition.Config(); policy.Compact && !policy.Delete {
		return &errcode.Error{Code: errcode.PolicyViolation}
	}
	if d.offset == upToHighWatermark {
		d.offset = partition.Log().Offsets().HighWatermark
	}
	if err := partition.OfflineOnStorageError(partition.Log().DeleteBefore(d.offset)); err != nil {
		return err
	}
	d.partition = partition
	return nil
}

func isLateDeleteRecords(ctx context.Context, s *Server, call *Call, r *kmsg.DeleteRecordsRequest) bool {
	names := namesOf(r.Topics, func(item kmsg.DeleteRecordsRequestTopic) string { return item.Topic })
	return s.isAbandoned(ctx, call, kmsg.DeleteRecords, names...)
}
