package access

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeACLs needs DESCRIBE on the cluster.
func DescribeACLs(c *Checker, request *kmsg.DescribeACLsRequest, handle func() *kmsg.DescribeACLsResponse) *kmsg.DescribeACLsResponse {
	return unlessDenied(c.clusterDenial(describe), request, handle)
}

// CreateACLs needs ALTER on the cluster.
func CreateACLs(c *Checker, request *kmsg.CreateACLsRequest, handle func() *kmsg.CreateACLsResponse) *kmsg.CreateACLsResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.CreateACLsResponse{Results: slices.Repeat([]kmsg.CreateACLsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}}, len(request.Creations))}
	}
	return handle()
}

// DeleteACLs needs ALTER on the cluster.
func DeleteACLs(c *Checker, request *kmsg.DeleteACLsRequest, handle func() *kmsg.DeleteACLsResponse) *kmsg.DeleteACLsResponse {
	if !c.authorizeCluster(alter) {
		return &kmsg.DeleteACLsResponse{Results: slices.Repeat([]kmsg.DeleteACLsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}}, len(request.Filters))}
	}
	return handle()
}

// DescribeUserSCRAMCredentials needs DESCRIBE on the cluster.
func DescribeUserSCRAMCredentials(c *Checker, request *kmsg.DescribeUserSCRAMCredentialsRequest, handle func() *kmsg.DescribeUserSCRAMCredentialsResponse) *kmsg.DescribeUserSCRAMCredentialsResponse {
	if !c.authorizeCluster(describe) {
		return &kmsg.DescribeUserSCRAMCredentialsResponse{
			ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied),
			Results: slices.Repeat([]kmsg.DescribeUserSCRAMCredentialsResponseResult{{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}}, len(request.Users)),
		}
	}
	return handle()
}

// AlterUserSCRAMCredentials needs ALTER on the cluster.
func AlterUserSCRAMCredentials(c *Checker, request *kmsg.AlterUserSCRAMCredentialsRequest, handle func() *kmsg.AlterUserSCRAMCredentialsResponse) *kmsg.AlterUserSCRAMCredentialsResponse {
	if c.authorizeCluster(alter) {
		return handle()
	}
	users := slices.Concat(
		mapSlice(request.Deletions, func(d kmsg.AlterUserSCRAMCredentialsRequestDeletion) string { return d.Name }),
		mapSlice(request.Upsertions, func(u kmsg.AlterUserSCRAMCredentialsRequestUpsertion) string { return u.Name }))
	slices.Sort(users)
	return &kmsg.AlterUserSCRAMCredentialsResponse{Results: mapSlice(slices.Compact(users), func(user string) kmsg.AlterUserSCRAMCredentialsResponseResult {
		return kmsg.AlterUserSCRAMCredentialsResponseResult{User: user, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
	})}
}
