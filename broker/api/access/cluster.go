package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/protocol/errcode"
)

// APIVersions is open to all, as a connection begins with it.
func APIVersions(_ *Checker, _ *kmsg.ApiVersionsRequest, handle func() *kmsg.ApiVersionsResponse) *kmsg.ApiVersionsResponse {
	return handle()
}

// SASLHandshake is open to all, as a connection begins with it.
func SASLHandshake(_ *Checker, _ *kmsg.SASLHandshakeRequest, handle func() *kmsg.SASLHandshakeResponse) *kmsg.SASLHandshakeResponse {
	return handle()
}

// SASLAuthenticate is open to all, as a connection begins with it.
func SASLAuthenticate(_ *Checker, _ *kmsg.SASLAuthenticateRequest, handle func() *kmsg.SASLAuthenticateResponse) *kmsg.SASLAuthenticateResponse {
	return handle()
}

// DescribeCluster is open to all, like Metadata. Minnow's reports, which travel in this request, have
// rules of their own. A report needs DESCRIBE or CLUSTER_ACTION on the cluster. Without those, a
// client can still get the losses of the topics that it may describe, and the uplink's route if it has
// WRITE on some topic. Acknowledging a loss needs ALTER on the cluster.
func DescribeCluster(c *Checker, request *kmsg.DescribeClusterRequest, handle func() *kmsg.DescribeClusterResponse) *kmsg.DescribeClusterResponse {
	isLimited := report.IsRequested(request) && !c.allowedOnCluster(clusterAction) && !c.allowedOnCluster(describe)
	if isLimited && report.AsksFor(request, report.UplinkRouteName) {
		isLimited = !c.policy.Authorizer.AllowsSome(c.image.ACLs(), c.subject, write, topic)
	}
	if isLimited && !report.AsksFor(request, report.LossesName) && !c.authorizeCluster(describe) || report.Acknowledges(request) && !c.authorizeCluster(alter) {
		return &kmsg.DescribeClusterResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	response := handle()
	if isLimited {
		report.FilterLosses(response, c.CanDescribe)
	}
	if request.IncludeClusterAuthorizedOperations && response.ErrorCode == errcode.None {
		response.ClusterAuthorizedOperations = c.operations(cluster, acl.ClusterName)
	}
	return response
}

// UpdateFeatures needs ALTER on the cluster.
func UpdateFeatures(c *Checker, _ *kmsg.UpdateFeaturesRequest, handle func() *kmsg.UpdateFeaturesResponse) *kmsg.UpdateFeaturesResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.UpdateFeaturesResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// DescribeQuorum needs DESCRIBE on the cluster.
func DescribeQuorum(c *Checker, _ *kmsg.DescribeQuorumRequest, handle func() *kmsg.DescribeQuorumResponse) *kmsg.DescribeQuorumResponse {
	if !c.authorizeCluster(describe) {
		return &kmsg.DescribeQuorumResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// AddRaftVoter needs ALTER on the cluster.
func AddRaftVoter(c *Checker, _ *kmsg.AddRaftVoterRequest, handle func() *kmsg.AddRaftVoterResponse) *kmsg.AddRaftVoterResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.AddRaftVoterResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// RemoveRaftVoter needs ALTER on the cluster.
func RemoveRaftVoter(c *Checker, _ *kmsg.RemoveRaftVoterRequest, handle func() *kmsg.RemoveRaftVoterResponse) *kmsg.RemoveRaftVoterResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.RemoveRaftVoterResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// UnregisterBroker needs ALTER on the cluster.
func UnregisterBroker(c *Checker, _ *kmsg.UnregisterBrokerRequest, handle func() *kmsg.UnregisterBrokerResponse) *kmsg.UnregisterBrokerResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.UnregisterBrokerResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// ElectLeaders needs ALTER on the cluster.
func ElectLeaders(c *Checker, request *kmsg.ElectLeadersRequest, handle func() *kmsg.ElectLeadersResponse) *kmsg.ElectLeadersResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.ElectLeadersResponse{ErrorCode: clusterDenied, Topics: mapSlice(request.Topics, func(t kmsg.ElectLeadersRequestTopic) kmsg.ElectLeadersResponseTopic {
			return kmsg.ElectLeadersResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.ElectLeadersResponseTopicPartition {
				return kmsg.ElectLeadersResponseTopicPartition{Partition: p, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// AlterPartitionAssignments needs ALTER on the cluster.
func AlterPartitionAssignments(c *Checker, request *kmsg.AlterPartitionAssignmentsRequest, handle func() *kmsg.AlterPartitionAssignmentsResponse) *kmsg.AlterPartitionAssignmentsResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.AlterPartitionAssignmentsResponse{AllowReplicationFactorChange: true, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied), Topics: mapSlice(request.Topics, func(t kmsg.AlterPartitionAssignmentsRequestTopic) kmsg.AlterPartitionAssignmentsResponseTopic {
			return kmsg.AlterPartitionAssignmentsResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p kmsg.AlterPartitionAssignmentsRequestTopicPartition) kmsg.AlterPartitionAssignmentsResponseTopicPartition {
				return kmsg.AlterPartitionAssignmentsResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// ListPartitionReassignments needs DESCRIBE on the cluster.
func ListPartitionReassignments(c *Checker, request *kmsg.ListPartitionReassignmentsRequest, handle func() *kmsg.ListPartitionReassignmentsResponse) *kmsg.ListPartitionReassignmentsResponse {
	if !c.authorizeCluster(describe) {
		return &kmsg.ListPartitionReassignmentsResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied), Topics: mapSlice(request.Topics, func(t kmsg.ListPartitionReassignmentsRequestTopic) kmsg.ListPartitionReassignmentsResponseTopic {
			return kmsg.ListPartitionReassignmentsResponseTopic{Topic: t.Topic, Partitions: mapSlice(t.Partitions, func(p int32) kmsg.ListPartitionReassignmentsResponseTopicPartition {
				return kmsg.ListPartitionReassignmentsResponseTopicPartition{Partition: p}
			})}
		})}
	}
	return handle()
}
