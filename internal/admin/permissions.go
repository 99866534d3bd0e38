package admin

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A broker logs and counts every request that it denies. So before a look-up that only adds to a
// result, a Client asks what the user may do (KIP-430), which is never denied.

// allows reports whether an authorized-operations field has an operation. A negative field means
// that the broker did not say, and the look-up is then worth trying.
func allows(operations int32, operation kmsg.ACLOperation) bool {
	return operations < 0 || operations&(1<<operation) != 0
}

// mayDescribeCluster returns false if the user is known to lack DESCRIBE on the cluster.
func (c *Client) mayDescribeCluster(ctx context.Context) bool {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	request := kmsg.NewDescribeClusterRequest()
	request.IncludeClusterAuthorizedOperations = true
	response, err := askAnyBroker(ctx, c, request, (*kmsg.DescribeClusterRequest).RequestWith)
	return err != nil || response.ErrorCode != 0 || allows(response.ClusterAuthorizedOperations, kmsg.ACLOperationDescribe)
}
