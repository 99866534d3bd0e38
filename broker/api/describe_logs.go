package api

import (
	"context"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxDescribedProducers bounds a DescribeProducers response, at 37 bytes each. A
// small request could otherwise name a busy partition over and over.
const maxDescribedProducers = 1_000_000

// logOf returns the log of this broker's replica, be it leader or follower.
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
	// The registry lets this key name nothing but the data directory.
	dir.IsCordoned = len(config.List("cordoned.log.dirs").Get(s.Settings())) > 0
	if space, err := s.Replicas.FS.Space(s.Replicas.Dir.Path()); err != nil {
		dir.ErrorCode = errcode.KafkaStorageError
	} else {
		dir.TotalBytes, dir.UsableBytes, dir.Topics = space.TotalBytes, space.UsableBytes, s.logSizes(request.Topics)
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}

// logSizes takes a nil list for every partition.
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
