package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// Produce returns why the caller may not write to a topic, or nil.
func (c *Caller) Produce(name string) error {
	if c.may(write, topic, name) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// ProduceInTransaction returns why the caller may not write under a transactional id, or nil.
func (c *Caller) ProduceInTransaction(id string) error {
	if c.may(write, transactionalID, id) {
		return nil
	}
	return &errcode.Error{Code: transactionDenied}
}

// Consume returns why the caller may not read a topic, or nil.
func (c *Caller) Consume(name string) error {
	if c.may(read, topic, name) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// Replicate returns why the caller may not fetch as a follower, or nil.
func (c *Caller) Replicate() error {
	if c.mayCluster(clusterAction) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// ListOffsets needs DESCRIBE on each topic.
func ListOffsets(c *Caller, request *kmsg.ListOffsetsRequest, serve func() *kmsg.ListOffsetsResponse) *kmsg.ListOffsetsResponse {
	refused := withdraw(&request.Topics,
		func(t *kmsg.ListOffsetsRequestTopic) int16 {
			return unless(c.may(describe, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.ListOffsetsRequestTopic, code int16) kmsg.ListOffsetsResponseTopic {
			return kmsg.ListOffsetsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) kmsg.ListOffsetsResponseTopicPartition {
				return kmsg.ListOffsetsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, Timestamp: -1, Offset: -1, LeaderEpoch: -1}
			})}
		})
	response := serve()
	response.Topics = append(response.Topics, refused...)
	return response
}

// OffsetForLeaderEpoch needs CLUSTER_ACTION, or DESCRIBE on each topic.
func OffsetForLeaderEpoch(c *Caller, request *kmsg.OffsetForLeaderEpochRequest, serve func() *kmsg.OffsetForLeaderEpochResponse) *kmsg.OffsetForLeaderEpochResponse {
	if c.canCluster(clusterAction) {
		return serve()
	}
	refused := withdraw(&request.Topics,
		func(t *kmsg.OffsetForLeaderEpochRequestTopic) int16 {
			return unless(c.may(describe, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.OffsetForLeaderEpochRequestTopic, code int16) kmsg.OffsetForLeaderEpochResponseTopic {
			return kmsg.OffsetForLeaderEpochResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p kmsg.OffsetForLeaderEpochRequestTopicPartition) kmsg.OffsetForLeaderEpochResponseTopicPartition {
				return kmsg.OffsetForLeaderEpochResponseTopicPartition{Partition: p.Partition, ErrorCode: code, LeaderEpoch: -1, EndOffset: -1}
			})}
		})
	response := serve()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DeleteRecords needs DELETE on each topic.
func DeleteRecords(c *Caller, request *kmsg.DeleteRecordsRequest, serve func() *kmsg.DeleteRecordsResponse) *kmsg.DeleteRecordsResponse {
	refused := withdraw(&request.Topics,
		func(t *kmsg.DeleteRecordsRequestTopic) int16 {
			return unless(c.may(remove, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.DeleteRecordsRequestTopic, code int16) kmsg.DeleteRecordsResponseTopic {
			return kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
				return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, LowWatermark: -1}
			})}
		})
	response := serve()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DescribeProducers needs READ on each topic. The handler refuses what is not a name.
func DescribeProducers(c *Caller, request *kmsg.DescribeProducersRequest, serve func() *kmsg.DescribeProducersResponse) *kmsg.DescribeProducersResponse {
	refused := withdraw(&request.Topics,
		func(t *kmsg.DescribeProducersRequestTopic) int16 {
			return unless(metadata.ValidateTopicName(t.Topic) != nil || c.may(read, topic, t.Topic), topicDenied)
		},
		func(t *kmsg.DescribeProducersRequestTopic, code int16) kmsg.DescribeProducersResponseTopic {
			return kmsg.DescribeProducersResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.DescribeProducersResponseTopicPartition {
				return kmsg.DescribeProducersResponseTopicPartition{Partition: p, ErrorCode: code, ErrorMessage: reason(code)}
			})}
		})
	response := serve()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DescribeLogDirs needs DESCRIBE on the cluster.
func DescribeLogDirs(c *Caller, _ *kmsg.DescribeLogDirsRequest, serve func() *kmsg.DescribeLogDirsResponse) *kmsg.DescribeLogDirsResponse {
	if !c.mayCluster(describe) {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: clusterDenied}
	}
	return serve()
}
