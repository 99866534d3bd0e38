package observer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// APIVersions records the client's software (KIP-511), and whether the connection is one of Minnow's
// own.
func APIVersions(_ *Observer, r *Request, request *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) {
	role := monitor.Application
	if r.ClientID == protocol.HTTPClientID {
		role = monitor.Console
	} else if request.ClientSoftwareName == protocol.SoftwareName && request.ClientSoftwareVersion == protocol.PeerSoftwareVersion {
		role = monitor.Broker
	}
	r.Connection.SetSoftware(role, request.ClientSoftwareName, request.ClientSoftwareVersion)
	// A client sends a cluster id only to a broker whose address it took from the metadata.
	if request.ClusterID != nil && response.ErrorCode == errcode.None {
		r.Connection.UsedAdvertisedAddress()
	}
}

// Metadata records the topics that the request created, and the leaders that the client was sent to.
// The doctor uses the leaders to find clients that cannot reach an advertised address.
func Metadata(o *Observer, r *Request, request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	for _, name := range r.AutoCreated {
		if topic := o.Image().Topic(name); topic != nil && !metadata.IsInternal(name) {
			r.Connection.Created(topic.Name, topic.ID)
		}
	}
	if len(request.Topics) == 0 || len(response.Topics) == 0 || response.Topics[0].Topic == nil {
		return
	}
	lookup := monitor.LeaderLookup{
		Topic: *response.Topics[0].Topic, WouldCreate: request.Version < 4 || request.AllowAutoTopicCreation, AdvertisedHost: r.AdvertisedHost,
	}
	for i := range response.Topics {
		topic := &response.Topics[i]
		if topic.ErrorCode != errcode.None {
			return // Asking again is the right reaction to an error.
		}
		for j := range topic.Partitions {
			if leader := topic.Partitions[j].Leader; leader < 0 {
				return
			} else if !slices.Contains(lookup.Leaders, leader) {
				lookup.Leaders = append(lookup.Leaders, leader)
			}
		}
	}
	r.Connection.AskedForLeaders(lookup)
}

// FindCoordinator records the coordinator that the client was sent to.
func FindCoordinator(_ *Observer, r *Request, request *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	const transaction = 1
	if len(response.Coordinators) > 0 && response.Coordinators[0].ErrorCode == errcode.None {
		found := &response.Coordinators[0]
		r.Connection.AskedForCoordinator(found.Key, request.CoordinatorType == transaction, found.NodeID, r.AdvertisedHost)
	}
}

// InitProducerID records that a client is a producer. A transactional one has come to its
// coordinator, so it has used the advertised address.
func InitProducerID(_ *Observer, r *Request, request *kmsg.InitProducerIDRequest, _ *kmsg.InitProducerIDResponse) {
	if request.TransactionalID == nil {
		r.Connection.AskedForProducerID()
	} else {
		r.Connection.UsedAdvertisedAddress()
	}
}

// JoinGroup records the group that the client is a member of.
func JoinGroup(_ *Observer, r *Request, request *kmsg.JoinGroupRequest, _ *kmsg.JoinGroupResponse) {
	r.Connection.Join(request.Group)
}

// Heartbeat records the group that the client is a member of.
func Heartbeat(_ *Observer, r *Request, request *kmsg.HeartbeatRequest, _ *kmsg.HeartbeatResponse) {
	r.Connection.Join(request.Group)
}

// ConsumerGroupHeartbeat records the group that the client is a member of.
func ConsumerGroupHeartbeat(_ *Observer, r *Request, request *kmsg.ConsumerGroupHeartbeatRequest, _ *kmsg.ConsumerGroupHeartbeatResponse) {
	r.Connection.Join(request.Group)
}

// ShareGroupHeartbeat records the group that the client is a member of.
func ShareGroupHeartbeat(_ *Observer, r *Request, request *kmsg.ShareGroupHeartbeatRequest, _ *kmsg.ShareGroupHeartbeatResponse) {
	r.Connection.Join(request.GroupID)
}

// Unsupported records a request that was refused because Minnow lacks its API or its version.
// A key far beyond Kafka's comes from a program that speaks another protocol, and is ignored.
func Unsupported(connection *monitor.Connection, key int16, refusal error) {
	if key >= 0 && key < 2*kmsg.MaxKey {
		connection.SentUnsupported(kmsg.NameForKey(key), refusal.Error())
	}
}
