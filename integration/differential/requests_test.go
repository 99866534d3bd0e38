package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// These functions build plain, valid requests for one topic or partition.
// Scenarios combine them with merge, and spoil them with edits.

const (
	longMillis = 600_000 // a timeout that no scenario reaches
	megabyte   = 1 << 20

	latest       = -1
	earliest     = -2
	maxTimestamp = -3

	groupKey       = 0
	transactionKey = 1
	shareKey       = 2

	topicResource  = kmsg.ConfigResourceTypeTopic
	brokerResource = kmsg.ConfigResourceTypeBroker

	offsetsTopic      = "__consumer_offsets"
	transactionsTopic = "__transaction_state"
	sharesTopic       = "__share_group_state"
)

// topic creates a topic, with configs written as name=value, and returns its name.
func (s *session) topic(name string, partitions int32, configs ...string) string {
	created := s.ask(createTopic(s.name(name), partitions, configs...)).(*kmsg.CreateTopicsResponse).Topics[0]
	if created.ErrorCode != 0 {
		s.giveUp("creating topic %s: error code %d", name, created.ErrorCode)
	}
	s.behind = true
	return created.Topic
}

func apiVersions() *kmsg.ApiVersionsRequest {
	return &kmsg.ApiVersionsRequest{ClientSoftwareName: "differential", ClientSoftwareVersion: "1.0", NodeID: -1}
}

// metadata asks for the topics, or for all if there are none.
func metadata(topics ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	return request
}

func describeTopicPartitions(limit int32, topics ...string) *kmsg.DescribeTopicPartitionsRequest {
	request := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: limit}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: topic})
	}
	return request
}

// splitConfig reads name=value; a bare name has a null value.
func splitConfig(config string) (name string, value *string) {
	if name, text, has := strings.Cut(config, "="); has {
		return name, &text
	}
	return config, nil
}

func createTopic(name string, partitions int32, configs ...string) *kmsg.CreateTopicsRequest {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}
	for _, config := range configs {
		name, value := splitConfig(config)
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: value})
	}
	return &kmsg.CreateTopicsRequest{TimeoutMillis: longMillis, Topics: []kmsg.CreateTopicsRequestTopic{topic}}
}

func deleteTopics(topics ...string) *kmsg.DeleteTopicsRequest {
	request := &kmsg.DeleteTopicsRequest{TimeoutMillis: longMillis, TopicNames: topics}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &topic})
	}
	return request
}

func createPartitions(topic string, count int32, assignment ...[]int32) *kmsg.CreatePartitionsRequest {
	entry := kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: count}
	for _, replicas := range assignment {
		entry.Assignment = append(entry.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: replicas})
	}
	return &kmsg.CreatePartitionsRequest{TimeoutMillis: longMillis, Topics: []kmsg.CreatePartitionsRequestTopic{entry}}
}

func produce(topic string, partition int32, records batch) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: longMillis, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records.bytes()}},
	}}}
}

// fetch does not wait, and uses no session.
func fetch(topic string, partition int32, offset int64) *kmsg.FetchRequest {
	entry := kmsg.NewFetchRequestTopicPartition()
	entry.Partition, entry.FetchOffset, entry.PartitionMaxBytes = partition, offset, megabyte
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.MaxBytes = -1, -1, 8*megabyte
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{entry}}}
	return request
}

func fetchCommitted(topic string, partition int32, offset int64) *kmsg.FetchRequest {
	return edited(fetch(topic, partition, offset), with{"IsolationLevel": 1})
}

func listOffsets(topic string, partition int32, timestamp int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: longMillis, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: timestamp, MaxNumOffsets: 1},
		},
	}}}
}

func endOfEpoch(topic string, partition, epoch int32) *kmsg.OffsetForLeaderEpochRequest {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{
			{Partition: partition, CurrentLeaderEpoch: -1, LeaderEpoch: epoch},
		},
	}}}
}

func deleteRecords(topic string, partition int32, offset int64) *kmsg.DeleteRecordsRequest {
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: longMillis, Topics: []kmsg.DeleteRecordsRequestTopic{{
		Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: partition, Offset: offset}},
	}}}
}

func describeLogDirs(topic string, partitions ...int32) *kmsg.DescribeLogDirsRequest {
	return &kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func describeProducers(topic string, partitions ...int32) *kmsg.DescribeProducersRequest {
	return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: partitions}}}
}

func findCoordinator(kind int8, keys ...string) *kmsg.FindCoordinatorRequest {
	return &kmsg.FindCoordinatorRequest{CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys}
}

// describeConfigs asks for the named configs, or for all if there are none.
func describeConfigs(kind kmsg.ConfigResourceType, resource string, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kind, ResourceName: resource, ConfigNames: names},
	}}
}

func replaceConfigs(kind kmsg.ConfigResourceType, resource string, configs ...string) *kmsg.AlterConfigsRequest {
	entry := kmsg.AlterConfigsRequestResource{ResourceType: kind, ResourceName: resource}
	for _, config := range configs {
		name, value := splitConfig(config)
		entry.Configs = append(entry.Configs, kmsg.AlterConfigsRequestResourceConfig{Name: name, Value: value})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{entry}}
}

type change = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) change { return change{Name: name, Value: &value} }
func unset(name string) change      { return change{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete} }

func appendTo(name, value string) change {
	return change{Name: name, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &value}
}

func subtract(name, value string) change {
	return change{Name: name, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: &value}
}

func alterConfigs(kind kmsg.ConfigResourceType, resource string, changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
		{ResourceType: kind, ResourceName: resource, Configs: changes},
	}}
}

func alterTopic(topic string, changes ...change) *kmsg.IncrementalAlterConfigsRequest {
	return alterConfigs(topicResource, topic, changes...)
}
