package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/protocol/errcode"
)

// APIVersions is open to all, as a connection begins with it.
func APIVersions(_ *Caller, _ *kmsg.ApiVersionsRequest, serve func() *kmsg.ApiVersionsResponse) *kmsg.ApiVersionsResponse {
	return serve()
}

// SASLHandshake is open to all, as a connection begins with it.
func SASLHandshake(_ *Caller, _ *kmsg.SASLHandshakeRequest, serve func() *kmsg.SASLHandshakeResponse) *kmsg.SASLHandshakeResponse {
	return serve()
}

// SASLAuthenticate is open to all, as a connection begins with it.
func SASLAuthenticate(_ *Caller, _ *kmsg.SASLAuthenticateRequest, serve func() *kmsg.SASLAuthenticateResponse) *kmsg.SASLAuthenticateResponse {
	return serve()
}

// DescribeCluster is open to all, as Metadata is. A report needs DESCRIBE on the
// cluster, unless a broker asks for it. Without that, the report of losses has those
// of the topics that the caller may describe. Acknowledging one needs ALTER on the cluster.
// The uplink's route needs only WRITE on some topic, which every uplink that asks for it has.
func DescribeCluster(c *Caller, request *kmsg.DescribeClusterRequest, serve func() *kmsg.DescribeClusterResponse) *kmsg.DescribeClusterResponse {
	isLimited := report.IsRequested(request) && !c.canCluster(clusterAction) && !c.canCluster(describe)
	if isLimited && report.AsksForUplinkRoute(request) {
		isLimited = !c.guard.Authorizer.AllowsSome(c.image.ACLs(), c.who, write, topic)
	}
	if isLimited && !report.AsksForLosses(request) && !c.mayCluster(describe) || report.Acknowledges(request) && !c.mayCluster(alter) {
		return &kmsg.DescribeClusterResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	response := serve()
	if isLimited {
		report.FilterLosses(response, c.Sees)
	}
	if request.IncludeClusterAuthorizedOperations && response.ErrorCode == errcode.None {
		response.ClusterAuthorizedOperations = c.operations(cluster, acl.ClusterName)
	}
	return response
}

// UpdateFeatures needs ALTER on the cluster.
func UpdateFeatures(c *Caller, _ *kmsg.UpdateFeaturesRequest, serve func() *kmsg.UpdateFeaturesResponse) *kmsg.UpdateFeaturesResponse {
	if !c.mayCluster(alter) {
		return &kmsg.UpdateFeaturesResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// DescribeQuorum needs DESCRIBE on the cluster.
func DescribeQuorum(c *Caller, _ *kmsg.DescribeQuorumRequest, serve func() *kmsg.DescribeQuorumResponse) *kmsg.DescribeQuorumResponse {
	if !c.mayCluster(describe) {
		return &kmsg.DescribeQuorumResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// AddRaftVoter needs ALTER on the cluster.
func AddRaftVoter(c *Caller, _ *kmsg.AddRaftVoterRequest, serve func() *kmsg.AddRaftVoterResponse) *kmsg.AddRaftVoterResponse {
	if !c.mayCluster(alter) {
		return &kmsg.AddRaftVoterResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// RemoveRaftVoter needs ALTER on the cluster.
func RemoveRaftVoter(c *Caller, _ *kmsg.RemoveRaftVoterRequest, serve func() *kmsg.RemoveRaftVoterResponse) *kmsg.RemoveRaftVoterResponse {
	if !c.mayCluster(alter) {
		return &kmsg.RemoveRaftVoterResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// UnregisterBroker needs ALTER on the cluster.
func UnregisterBroker(c *Caller, _ *kmsg.UnregisterBrokerRequest, serve func() *kmsg.UnregisterBrokerResponse) *kmsg.UnregisterBrokerResponse {
	if !c.mayCluster(alter) {
		return &kmsg.UnregisterBrokerResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// ElectLeaders needs ALTER on the cluster.
func ElectLeaders(c *Caller, request *kmsg.ElectLeadersRequest, serve func() *kmsg.ElectLeadersResponse) *kmsg.ElectLeadersResponse {
	if !c.mayCluster(alter) {
		return &kmsg.ElectLeadersResponse{ErrorCode: clusterDenied, Topics: each(request.Topics, func(t kmsg.ElectLeadersRequestTopic) kmsg.ElectLeadersResponseTopic {
			return kmsg.ElectLeadersResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.ElectLeadersResponseTopicPartition {
				return kmsg.ElectLeadersResponseTopicPartition{Partition: p, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// AlterPartitionAssignments needs ALTER on the cluster.
func AlterPartitionAssignments(c *Caller, request *kmsg.AlterPartitionAssignmentsRequest, serve func() *kmsg.AlterPartitionAssignmentsResponse) *kmsg.AlterPartitionAssignmentsResponse {
	if !c.mayCluster(alter) {
		return &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: true, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied), Topics: each(request.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) kmsg.AlterPartitionAssignmentsResponseTopic {
			return kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p kmsg.AlterPartitionAssignmentsRequestTopicPartition) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
				return kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// ListPartitionReassignments needs DESCRIBE on the cluster.
func ListPartitionReassignments(c *Caller, request *kmsg.ListPartitionReassignmentsRequest, serve func() *kmsg.ListPartitionReassignmentsResponse) *kmsg.ListPartitionReassignmentsResponse {
	if !c.mayCluster(describe) {
		return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied), Topics: each(request.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) kmsg.ListPartitionReassignmentsResponseTopic {
			return kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic, Partitions: each(t.Partitions, func(p int32) kmsg.ListPartitionReassignmentsResponseTopicPartition {
				return kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: p}
			})}
		})}
	}
	return serve()
}
