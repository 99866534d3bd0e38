package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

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
)

// findTopic returns the topic that a request names, or nil. Newer versions of an API name topics by
// id (KIP-516).
func findTopic(image *metadata.Image, name string, id protocol.TopicID, byID bool) *metadata.Topic {
	if byID {
		return image.TopicByID(id)
	}
	return image.Topic(name)
}

// unknownTopic returns the error for a topic that findTopic did not find.
func unknownTopic(byID bool) error {
	if byID {
		return errUnknownTopicID
	}
	return errUnknownPartition
}

// replicaOf returns this broker's replica of a partition. The topic may be nil.
func (s *Server) replicaOf(topic *metadata.Topic, index int32) (*replica.Partition, error) {
	return routing.LocalReplica(s.Replicas, topic, index)
}

// leaderOf returns this broker's replica of a partition if it is the leader. The leader epoch must
// equal clientEpoch (KIP-320), unless that is replica.AnyEpoch.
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

// addressOf returns a broker's advertised address for the listener that the client is on, if it has
// one. The broker may be nil.
func (c *Client) addressOf(broker *metadata.Broker) (at kmsg.MetadataResponseBroker, found bool) {
	if broker == nil {
		return at, false
	}
	for _, endpoint := range broker.Endpoints {
		if endpoint.Listener != c.Listener {
			continue
		}
		at = kmsg.MetadataResponseBroker{NodeID: broker.ID, Host: endpoint.Host, Port: endpoint.Port}
		if c.DialledHost != "" && broker.ID == c.DialledNode {
			at.Host = c.DialledHost
		}
		if broker.Rack != "" {
			at.Rack = &broker.Rack
		}
		return at, true
	}
	return at, false
}

// liveAddressOf is addressOf, except that it finds no address for a fenced broker.
func (c *Client) liveAddressOf(broker *metadata.Broker) (at kmsg.MetadataResponseBroker, found bool) {
	if broker == nil || broker.Fenced {
		return at, false
	}
	return c.addressOf(broker)
}

func isWrongLeader(code int16) bool {
	return code == errcode.NotLeaderForPartition || code == errcode.FencedLeaderEpoch
}

// endpoint matches the broker entries of Produce, Fetch, ShareFetch and ShareAcknowledge responses.
type endpoint interface {
	~struct {
		NodeID      int32
		Host        string
		Port        int32
		Rack        *string
		UnknownTags kmsg.Tags
	}
}

// leaderHint returns the current leader of a partition, or -1, for a client that has sent a request
// to the wrong broker. It adds the leader's address to endpoints, which saves the client a Metadata
// request (KIP-951). The topic may be nil.
func leaderHint[E endpoint](client *Client, image *metadata.Image, topic *metadata.Topic, index int32, endpoints *[]E) (leader, epoch int32) {
	if !topic.HasPartition(index) {
		return -1, -1
	}
	state := &topic.Partitions[index]
	at, found := client.liveAddressOf(image.Broker(state.Leader))
	if !found {
		return -1, -1
	}
	if !slices.ContainsFunc(*endpoints, func(listed E) bool { return kmsg.MetadataResponseBroker(listed).NodeID == at.NodeID }) {
		*endpoints = append(*endpoints, E(at))
	}
	return state.Leader, state.LeaderEpoch
}
