package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// InitializeShareGroupState needs CLUSTER_ACTION.
func InitializeShareGroupState(c *Checker, request *kmsg.InitializeShareGroupStateRequest, handle func() *kmsg.InitializeShareGroupStateResponse) *kmsg.InitializeShareGroupStateResponse {
	if !c.authorizeCluster(clusterAction) {
		return &kmsg.InitializeShareGroupStateResponse{Topics: mapSlice(request.Topics, func(t kmsg.InitializeShareGroupStateRequestTopic) kmsg.InitializeShareGroupStateResponseTopic {
			return kmsg.InitializeShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p kmsg.InitializeShareGroupStateRequestTopicPartition) kmsg.InitializeShareGroupStateResponseTopicPartition {
				return kmsg.InitializeShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// ReadShareGroupState needs CLUSTER_ACTION.
func ReadShareGroupState(c *Checker, request *kmsg.ReadShareGroupStateRequest, handle func() *kmsg.ReadShareGroupStateResponse) *kmsg.ReadShareGroupStateResponse {
	if !c.authorizeCluster(clusterAction) {
		return &kmsg.ReadShareGroupStateResponse{Topics: mapSlice(request.Topics, func(t kmsg.ReadShareGroupStateRequestTopic) kmsg.ReadShareGroupStateResponseTopic {
			return kmsg.ReadShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p kmsg.ReadShareGroupStateRequestTopicPartition) kmsg.ReadShareGroupStateResponseTopicPartition {
				return kmsg.ReadShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// WriteShareGroupState needs CLUSTER_ACTION.
func WriteShareGroupState(c *Checker, request *kmsg.WriteShareGroupStateRequest, handle func() *kmsg.WriteShareGroupStateResponse) *kmsg.WriteShareGroupStateResponse {
	if !c.authorizeCluster(clusterAction) {
		return &kmsg.WriteShareGroupStateResponse{Topics: mapSlice(request.Topics, func(t kmsg.WriteShareGroupStateRequestTopic) kmsg.WriteShareGroupStateResponseTopic {
			return kmsg.WriteShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p kmsg.WriteShareGroupStateRequestTopicPartition) kmsg.WriteShareGroupStateResponseTopicPartition {
				return kmsg.WriteShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// DeleteShareGroupState needs CLUSTER_ACTION.
func DeleteShareGroupState(c *Checker, request *kmsg.DeleteShareGroupStateRequest, handle func() *kmsg.DeleteShareGroupStateResponse) *kmsg.DeleteShareGroupStateResponse {
	if !c.authorizeCluster(clusterAction) {
		return &kmsg.DeleteShareGroupStateResponse{Topics: mapSlice(request.Topics, func(t kmsg.DeleteShareGroupStateRequestTopic) kmsg.DeleteShareGroupStateResponseTopic {
			return kmsg.DeleteShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: mapSlice(t.Partitions, func(p kmsg.DeleteShareGroupStateRequestTopicPartition) kmsg.DeleteShareGroupStateResponseTopicPartition {
				return kmsg.DeleteShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied)}
			})}
		})}
	}
	return handle()
}

// ReadShareGroupStateSummary needs CLUSTER_ACTION.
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
