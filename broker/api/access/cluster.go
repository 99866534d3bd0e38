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
func UpdateFeatures(c *Checker, request *kmsg.UpdateFeaturesRequest, handle func() *kmsg.UpdateFeaturesResponse) *kmsg.UpdateFeaturesResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// DescribeQuorum needs DESCRIBE on the cluster.
func DescribeQuorum(c *Checker, _ *kmsg.DescribeQuorumRequest, handle func() *kmsg.DescribeQuorumResponse) *kmsg.DescribeQuorumResponse {
	if !c.authorizeCluster(describe) {
		return &kmsg.DescribeQuorumResponse{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	}
	return handle()
}

// AddRaftVoter needs ALTER on the cluster.
func AddRaftVoter(c *Checker, request *kmsg.AddRaftVoterRequest, handle func() *kmsg.AddRaftVoterResponse) *kmsg.AddRaftVoterResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// RemoveRaftVoter needs ALTER on the cluster.
func RemoveRaftVoter(c *Checker, request *kmsg.RemoveRaftVoterRequest, handle func() *kmsg.RemoveRaftVoterResponse) *kmsg.RemoveRaftVoterResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// UnregisterBroker needs ALTER on the cluster.
func UnregisterBroker(c *Checker, request *kmsg.UnregisterBrokerRequest, handle func() *kmsg.UnregisterBrokerResponse) *kmsg.UnregisterBrokerResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// ElectLeaders needs ALTER on the cluster.
func ElectLeaders(c *Checker, request *kmsg.ElectLeadersRequest, handle func() *kmsg.ElectLeadersResponse) *kmsg.ElectLeadersResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// AlterPartitionAssignments needs ALTER on the cluster.
func AlterPartitionAssignments(c *Checker, request *kmsg.AlterPartitionAssignmentsRequest, handle func() *kmsg.AlterPartitionAssignmentsResponse) *kmsg.AlterPartitionAssignmentsResponse {
	return unlessDenied(c.clusterDenial(alter), request, handle)
}

// ListPartitionReassignments needs DESCRIBE on the cluster.
func ListPartitionReassignments(c *Checker, request *kmsg.ListPartitionReassignmentsRequest, handle func() *kmsg.ListPartitionReassignmentsResponse) *kmsg.ListPartitionReassignmentsResponse {
	return unlessDenied(c.clusterDenial(describe), request, handle)
}
