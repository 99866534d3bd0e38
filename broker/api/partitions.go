package api

import (
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/routing"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

var (
	errUnknownPartition = routing.ErrUnknownPartition
	errUnknownTopicID   = &errcode.Error{Code: errcode.UnknownTopicID}
	errRecreated        = &errcode.Error{Code: errcode.InconsistentTopicID}
	// errNonsense is Kafka's answer to a field whose value has no meaning.
	errNonsense = &errcode.Error{Code: errcode.UnknownServerError}
)

// topicKey is how a request names a topic: by name or, in an API's newer
// versions, by id.
type topicKey struct {
	name string
	id   protocol.TopicID
}

// find returns the topic, or the error for one that does not exist.
func (k topicKey) find(image *metadata.Image, byID bool) (*metadata.Topic, error) {
	if !byID {
		if topic := image.Topic(k.name); topic != nil {
			return topic, nil
		}
		return nil, errUnknownPartition
	}
	if topic := image.TopicByID(k.id); topic != nil {
		return topic, nil
	}
	return nil, errUnknownTopicID
}

// replicaOf returns this broker's replica of a partition. The topic may be nil.
func (s *Server) replicaOf(topic *metadata.Topic, index int32) (*replica.Partition, error) {
	return routing.LocalReplica(s.Replicas, topic, index)
}

// leaderOf is replicaOf for a partition that this broker must lead, in the
// client's epoch unless that is replica.AnyEpoch.
func (s *Server) leaderOf(topic *metadata.Topic, index, clientEpoch int32) (*replica.Partition, error) {
	partition, err := s.replicaOf(topic, index)
	if err != nil {
		return nil, err
	}
	if _, err := partition.LeaderEpoch(clientEpoch); err != nil {
		return nil, err
	}
	return partition, nil
}

// leaderAddress returns where a client finds a partition's leader, and its epoch.
func (s *Server) leaderAddress(client *Client, key topicKey, byID bool, index int32) (at address, epoch int32, found bool) {
	image := s.Metadata.Image()
	topic, err := key.find(image, byID)
	if err != nil || int(index) >= len(topic.Partitions) {
		return address{}, 0, false
	}
	at, found = client.liveAddressOf(image.Broker(topic.Partitions[index].Leader))
	return at, topic.Partitions[index].LeaderEpoch, found
}
