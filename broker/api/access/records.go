package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// Produce returns an authorization error unless the client may write to a topic.
func (c *Checker) Produce(name string) error {
	if c.authorize(write, topic, name) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// ProduceInTransaction returns an authorization error unless the client may use a transactional id.
func (c *Checker) ProduceInTransaction(id string) error {
	if c.authorize(write, transactionalID, id) {
		return nil
	}
	return &errcode.Error{Code: transactionDenied}
}

// Consume returns an authorization error unless the client may read a topic.
func (c *Checker) Consume(name string) error {
	if c.authorize(read, topic, name) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// Replicate returns an authorization error unless the client may fetch as a follower.
func (c *Checker) Replicate() error {
	if c.authorizeCluster(clusterAction) {
		return nil
	}
	return &errcode.Error{Code: topicDenied}
}

// ListOffsets needs DESCRIBE on each topic.
func ListOffsets(c *Checker, request *kmsg.ListOffsetsRequest, handle func() *kmsg.ListOffsetsResponse) *kmsg.ListOffsetsResponse {
	refused := removeDenied(&request.Topics,
		func(t *kmsg.ListOffsetsRequestTopic) int16 { return c.denial(describe, topic, t.Topic) },
		refusal[kmsg.ListOffsetsResponseTopic])
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}

// OffsetForLeaderEpoch needs CLUSTER_ACTION, or DESCRIBE on each topic.
func OffsetForLeaderEpoch(c *Checker, request *kmsg.OffsetForLeaderEpochRequest, handle func() *kmsg.OffsetForLeaderEpochResponse) *kmsg.OffsetForLeaderEpochResponse {
	if c.allowedOnCluster(clusterAction) {
		return handle()
	}
	refused := removeDenied(&request.Topics,
		func(t *kmsg.OffsetForLeaderEpochRequestTopic) int16 { return c.denial(describe, topic, t.Topic) },
		refusal[kmsg.OffsetForLeaderEpochResponseTopic])
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DeleteRecords needs DELETE on each topic.
func DeleteRecords(c *Checker, request *kmsg.DeleteRecordsRequest, handle func() *kmsg.DeleteRecordsResponse) *kmsg.DeleteRecordsResponse {
	refused := removeDenied(&request.Topics,
		func(t *kmsg.DeleteRecordsRequestTopic) int16 { return c.denial(remove, topic, t.Topic) },
		func(t *kmsg.DeleteRecordsRequestTopic, code int16) kmsg.DeleteRecordsResponseTopic {
			return kmsg.DeleteRecordsResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p kmsg.DeleteRecordsRequestTopicPartition) kmsg.DeleteRecordsResponseTopicPartition {
				return kmsg.DeleteRecordsResponseTopicPartition{Partition: p.Partition, ErrorCode: code, LowWatermark: -1}
			})}
		})
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DescribeProducers needs READ on each topic. An invalid topic name is left for the handler to reject.
func DescribeProducers(c *Checker, request *kmsg.DescribeProducersRequest, handle func() *kmsg.DescribeProducersResponse) *kmsg.DescribeProducersResponse {
	refused := removeDenied(&request.Topics,
		func(t *kmsg.DescribeProducersRequestTopic) int16 {
			return denyUnless(metadata.ValidateTopicName(t.Topic) != nil || c.authorize(read, topic, t.Topic), topicDenied)
		},
		refusal[kmsg.DescribeProducersResponseTopic])
	response := handle()
	response.Topics = append(response.Topics, refused...)
	return response
}

// DescribeLogDirs needs DESCRIBE on the cluster.
func DescribeLogDirs(c *Checker, request *kmsg.DescribeLogDirsRequest, handle func() *kmsg.DescribeLogDirsResponse) *kmsg.DescribeLogDirsResponse {
	return unlessDenied(c.clusterDenial(describe), request, handle)
}
