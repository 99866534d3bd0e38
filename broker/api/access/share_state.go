package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// InitializeShareGroupState needs CLUSTER_ACTION.
func InitializeShareGroupState(c *Checker, request *kmsg.InitializeShareGroupStateRequest, handle func() *kmsg.InitializeShareGroupStateResponse) *kmsg.InitializeShareGroupStateResponse {
	return unlessDenied(c.clusterDenial(clusterAction), request, handle)
}

// ReadShareGroupState needs CLUSTER_ACTION.
func ReadShareGroupState(c *Checker, request *kmsg.ReadShareGroupStateRequest, handle func() *kmsg.ReadShareGroupStateResponse) *kmsg.ReadShareGroupStateResponse {
	return unlessDenied(c.clusterDenial(clusterAction), request, handle)
}

// WriteShareGroupState needs CLUSTER_ACTION.
func WriteShareGroupState(c *Checker, request *kmsg.WriteShareGroupStateRequest, handle func() *kmsg.WriteShareGroupStateResponse) *kmsg.WriteShareGroupStateResponse {
	return unlessDenied(c.clusterDenial(clusterAction), request, handle)
}

// DeleteShareGroupState needs CLUSTER_ACTION.
func DeleteShareGroupState(c *Checker, request *kmsg.DeleteShareGroupStateRequest, handle func() *kmsg.DeleteShareGroupStateResponse) *kmsg.DeleteShareGroupStateResponse {
	return unlessDenied(c.clusterDenial(clusterAction), request, handle)
}

// ReadShareGroupStateSummary needs CLUSTER_ACTION. Its refusal has a DeliveryCompleteCount of 0, not the default.
func ReadShareGroupStateSummary(c *Checker, request *kmsg.ReadShareGroupStateSummaryRequest, handle func() *kmsg.ReadShareGroupStateSummaryResponse) *kmsg.ReadShareGroupStateSummaryResponse {
	if !c.authorizeCluster(clusterAction) {
		return &kmsg.ReadShareGroupStateSummaryResponse{Topics: mapSlice(request.Topics, func(t kmsg.ReadShareGroupStateSummaryRequestTopic) kmsg.ReadShareGroupStateSummaryResponseTopic {
			return kmsg.ReadShareGroupStateSummaryResponseTopic{TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p kmsg.ReadShareGroupStateSummaryRequestTopicPartition) kmsg.ReadShareGroupStateSummaryResponseTopicPartition {
				return kmsg.ReadShareGroupStateSummaryResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}
