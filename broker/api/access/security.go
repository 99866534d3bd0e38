package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeACLs needs DESCRIBE on the cluster.
func DescribeACLs(c *Caller, _ *kmsg.DescribeACLsRequest, serve func() *kmsg.DescribeACLsResponse) *kmsg.DescribeACLsResponse {
	if !c.mayCluster(describe) {
		return &kmsg.DescribeACLsResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// CreateACLs needs ALTER on the cluster.
func CreateACLs(c *Caller, request *kmsg.CreateACLsRequest, serve func() *kmsg.CreateACLsResponse) *kmsg.CreateACLsResponse {
	if !c.mayCluster(alter) {
		return &kmsg.CreateACLsResponse{Results: slices.Repeat([]kmsg.CreateACLsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}}, len(request.Creations))}
	}
	return serve()
}

// DeleteACLs needs ALTER on the cluster.
func DeleteACLs(c *Caller, request *kmsg.DeleteACLsRequest, serve func() *kmsg.DeleteACLsResponse) *kmsg.DeleteACLsResponse {
	if !c.mayCluster(alter) {
		return &kmsg.DeleteACLsResponse{Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}}, len(request.Filters))}
	}
	return serve()
}

// DescribeUserSCRAMCredentials needs DESCRIBE on the cluster.
func DescribeUserSCRAMCredentials(c *Caller, request *kmsg.DescribeUserSCRAMCredentialsRequest, serve func() *kmsg.DescribeUserSCRAMCredentialsResponse) *kmsg.DescribeUserSCRAMCredentialsResponse {
	if !c.mayCluster(describe) {
		return &kmsg.DescribeUserSCRAMCredentialsResponse{
			ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied),
			Results: slices.Repeat([]kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}}, len(request.Users)),
		}
	}
	return serve()
}

// AlterUserSCRAMCredentials needs ALTER on the cluster.
func AlterUserSCRAMCredentials(c *Caller, request *kmsg.AlterUserSCRAMCredentialsRequest, serve func() *kmsg.AlterUserSCRAMCredentialsResponse) *kmsg.AlterUserSCRAMCredentialsResponse {
	if c.mayCluster(alter) {
		return serve()
	}
	users := slices.Concat(
		each(request.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return d.Name }),
		each(request.Upsertions, func(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) string { return u.Name }))
	slices.Sort(users)
	return &kmsg.AlterUserSCRAMCredentialsResponse{Results: each(slices.Compact(users), func(user string) kmsg.AlterUserSCRAMCredentialsResponseResult {
		return kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	})}
}
