// Package witness tells an monitor.Recorder what requests and their responses show
// of a client, so that handlers need not. It changes neither.
//
// A Witness is safe for concurrent use.
package witness

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// consoleClientID is that of the connections which the HTTP server makes.
const consoleClientID = "minnow-http"

// Witness watches the requests of one broker.
type Witness struct {
	Recorder *monitor.Recorder
	Image    func() *metadata.Image
	Replicas *replica.Set
}

// Caller is the connection on which a request came.
type Caller struct {
	// Seen may be nil.
	Seen     *monitor.Connection
	ClientID string
	// ToldHost, if set, is given to the client in place of this broker's advertised host.
	ToldHost string
}

// IsRouted reports whether clients send an API's requests only to a broker that they
// chose from the metadata, and so to its advertised address.
func IsRouted(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords, kmsg.DescribeProducers,
		kmsg.DescribeLogDirs, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.OffsetCommit, kmsg.OffsetFetch,
		kmsg.OffsetDelete, kmsg.DescribeGroups, kmsg.ListGroups, kmsg.DeleteGroups, kmsg.ConsumerGroupHeartbeat,
		kmsg.ConsumerGroupDescribe, kmsg.ShareGroupHeartbeat, kmsg.ShareGroupDescribe, kmsg.ShareFetch, kmsg.ShareAcknowledge,
		kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.DescribeTransactions,
		kmsg.ListTransactions:
		return true
	default:
		return false
	}
}

// Exchange notes a request other than Produce and Fetch, and its response.
func (w *Witness) Exchange(caller Caller, request kmsg.Request, response kmsg.Response) {
	switch response := response.(type) {
	case *kmsg.ApiVersionsResponse:
		introduction(caller, request.(*kmsg.ApiVersionsRequest), response)
	case *kmsg.MetadataResponse:
		directions(caller, request.(*kmsg.MetadataRequest), response)
	case *kmsg.FindCoordinatorResponse:
		coordinators(caller, request.(*kmsg.FindCoordinatorRequest), response)
	case *kmsg.InitProducerIDResponse:
		if request.(*kmsg.InitProducerIDRequest).TransactionalID == nil {
			caller.Seen.AskedForProducerID()
		} else {
			caller.Seen.UsedAdvertisedAddress()
		}
	case *kmsg.OffsetFetchResponse:
		w.freshStarts(caller, request.(*kmsg.OffsetFetchRequest), response)
	case *kmsg.OffsetCommitResponse:
		w.resets(request.(*kmsg.OffsetCommitRequest), response)
	case *kmsg.ListOffsetsResponse:
		w.seeks(caller, request.(*kmsg.ListOffsetsRequest))
	case *kmsg.ShareFetchResponse:
		w.shares(caller, response)
	default:
		membership(caller, request)
	}
}

func introduction(caller Caller, request *kmsg.ApiVersionsRequest, response *kmsg.ApiVersionsResponse) {
	role := monitor.Application
	if caller.ClientID == consoleClientID {
		role = monitor.Console
	} else if request.ClientSoftwareName == "minnow" && request.ClientSoftwareVersion == "peer" {
		role = monitor.Broker
	}
	caller.Seen.SetSoftware(role, request.ClientSoftwareName, request.ClientSoftwareVersion)
	// A client names the broker that it means to reach only if it has it from the metadata.
	if request.ClusterID != nil && response.ErrorCode == errcode.None {
		caller.Seen.UsedAdvertisedAddress()
	}
}

func directions(caller Caller, request *kmsg.MetadataRequest, response *kmsg.MetadataResponse) {
	if len(request.Topics) == 0 || len(response.Topics) == 0 || response.Topics[0].Topic == nil {
		return
	}
	given := monitor.LeaderLookup{
		Topic: *response.Topics[0].Topic, WouldCreate: request.Version < 4 || request.AllowAutoTopicCreation, AdvertisedHost: caller.ToldHost,
	}
	for i := range response.Topics {
		topic := &response.Topics[i]
		if topic.ErrorCode != errcode.None {
			return // The client has good reason to ask again.
		}
		for j := range topic.Partitions {
			if leader := topic.Partitions[j].Leader; leader < 0 {
				return
			} else if !slices.Contains(given.Leaders, leader) {
				given.Leaders = append(given.Leaders, leader)
			}
		}
	}
	caller.Seen.AskedForLeaders(given)
}

func coordinators(caller Caller, request *kmsg.FindCoordinatorRequest, response *kmsg.FindCoordinatorResponse) {
	const transaction = 1
	if len(response.Coordinators) > 0 && response.Coordinators[0].ErrorCode == errcode.None {
		found := &response.Coordinators[0]
		caller.Seen.AskedForCoordinator(found.Key, request.CoordinatorType == transaction, found.NodeID, caller.ToldHost)
	}
}

func membership(caller Caller, request kmsg.Request) {
	switch request := request.(type) {
	case *kmsg.JoinGroupRequest:
		caller.Seen.Join(request.Group)
	case *kmsg.HeartbeatRequest:
		caller.Seen.Join(request.Group)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		caller.Seen.Join(request.Group)
	case *kmsg.ShareGroupHeartbeatRequest:
		caller.Seen.Join(request.GroupID)
	}
}
