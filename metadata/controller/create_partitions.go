package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

func (c *machine) createPartitions(request *kmsg.CreatePartitionsRequest) outcome {
	counts := countBy(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var requested int64
	for _, wanted := range request.Topics {
		if topic := c.image.Topic(wanted.Topic); topic != nil && counts[wanted.Topic] == 1 {
			requested += max(int64(wanted.Count)-int64(len(topic.Partitions)), 0)
		}
	}
	if requested > maxRequestItems {
		return outcome{err: tooManyItems("new partitions")}
	}

	response := kmsg.NewPtrCreatePartitionsResponse()
	var records []*record.Record
	accepted := 0
	for _, wanted := range request.Topics {
		var added []metadata.Partition
		var err error
		topic := c.image.Topic(wanted.Topic)
		switch counts[wanted.Topic] {
		case 0:
			continue
		case 1:
			added, err = c.newPartitions(topic, wanted)
		default:
			err = namedTwice(wanted.Topic)
		}
		// A repeated name gets only one result.
		delete(counts, wanted.Topic)
		if err == nil {
			err = c.checkPartitionLimit(accepted + len(added))
		}
		if err == nil {
			accepted += len(added)
			records = append(records, metadata.AddedPartitionsRecord(topic.ID, added))
		}
		response.Topics = append(response.Topics,
			kmsg.CreatePartitionsResponseTopic{Topic: wanted.Topic, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
	}
	if request.ValidateOnly {
		records = nil
	}
	return outcome{response: response, records: records}
}

// newPartitions returns the partitions to add to a topic. topic is nil if it does not exist.
func (c *machine) newPartitions(topic *metadata.Topic, wanted kmsg.CreatePartitionsRequestTopic) ([]metadata.Partition, error) {
	if topic == nil {
		return nil, &errcode.Error{Code: errcode.UnknownTopicOrPartition}
	}
	if int(wanted.Count) <= len(topic.Partitions) {
		return nil, errcode.New(errcode.InvalidPartitions,
			"topic %q has %d partitions, and %d is not more", topic.Name, len(topic.Partitions), wanted.Count)
	}
	count, replicationFactor := int(wanted.Count)-len(topic.Partitions), len(topic.Partitions[0].Replicas)
	if wanted.Assignment == nil {
		return place(c.image.Brokers(), topic.Partitions, count, replicationFactor, c.random)
	}
	if len(wanted.Assignment) != count {
		return nil, errcode.New(errcode.InvalidReplicaAssignment,
			"the request adds %d partitions but assigns %d", count, len(wanted.Assignment))
	}
	added := make([]metadata.Partition, count)
	for index, assignment := range wanted.Assignment {
		var err error
		if added[index], err = c.manualAssignment(assignment.Replicas, replicationFactor); err != nil {
			return nil, err
		}
	}
	return added, nil
}
