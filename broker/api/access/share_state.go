package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// InitializeShareGroupState needs CLUSTER_ACTION.
func InitializeShareGroupState(c *Caller, request *kmsg.InitializeShareGroupStateRequest, serve func() *kmsg.InitializeShareGroupStateResponse) *kmsg.InitializeShareGroupStateResponse {
	if !c.mayCluster(clusterAction) {
		return &kmsg.InitializeShareGroupStateResponse{Topics: each(request.Topics, func(t kmsg.InitializeShareGroupStateRequestTopic) kmsg.InitializeShareGroupStateResponseTopic {
			return kmsg.InitializeShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.InitializeShareGroupStateRequestTopicPartition) kmsg.InitializeShareGroupStateResponseTopicPartition {
				return kmsg.InitializeShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// ReadShareGroupState needs CLUSTER_ACTION.
func ReadShareGroupState(c *Caller, request *kmsg.ReadShareGroupStateRequest, serve func() *kmsg.ReadShareGroupStateResponse) *kmsg.ReadShareGroupStateResponse {
	if !c.mayCluster(clusterAction) {
		return &kmsg.ReadShareGroupStateResponse{Topics: each(request.Topics, func(t kmsg.ReadShareGroupStateRequestTopic) kmsg.ReadShareGroupStateResponseTopic {
			return kmsg.ReadShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.ReadShareGroupStateRequestTopicPartition) kmsg.ReadShareGroupStateResponseTopicPartition {
				return kmsg.ReadShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// WriteShareGroupState needs CLUSTER_ACTION.
func WriteShareGroupState(c *Caller, request *kmsg.WriteShareGroupStateRequest, serve func() *kmsg.WriteShareGroupStateResponse) *kmsg.WriteShareGroupStateResponse {
	if !c.mayCluster(clusterAction) {
		return &kmsg.WriteShareGroupStateResponse{Topics: each(request.Topics, func(t kmsg.WriteShareGroupStateRequestTopic) kmsg.WriteShareGroupStateResponseTopic {
			return kmsg.WriteShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.WriteShareGroupStateRequestTopicPartition) kmsg.WriteShareGroupStateResponseTopicPartition {
				return kmsg.WriteShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// DeleteShareGroupState needs CLUSTER_ACTION.
func DeleteShareGroupState(c *Caller, request *kmsg.DeleteShareGroupStateRequest, serve func() *kmsg.DeleteShareGroupStateResponse) *kmsg.DeleteShareGroupStateResponse {
	if !c.mayCluster(clusterAction) {
		return &kmsg.DeleteShareGroupStateResponse{Topics: each(request.Topics, func(t kmsg.DeleteShareGroupStateRequestTopic) kmsg.DeleteShareGroupStateResponseTopic {
			return kmsg.DeleteShareGroupStateResponseTopic{TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.DeleteShareGroupStateRequestTopicPartition) kmsg.DeleteShareGroupStateResponseTopicPartition {
				return kmsg.DeleteShareGroupStateResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}

// ReadShareGroupStateSummary needs CLUSTER_ACTION.
func ReadShareGroupStateSummary(c *Caller, request *kmsg.ReadShareGroupStateSummaryRequest, serve func() *kmsg.ReadShareGroupStateSummaryResponse) *kmsg.ReadShareGroupStateSummaryResponse {
	if !c.mayCluster(clusterAction) {
		return &kmsg.ReadShareGroupStateSummaryResponse{Topics: each(request.Topics, func(t kmsg.ReadShareGroupStateSummaryRequestTopic) kmsg.ReadShareGroupStateSummaryResponseTopic {
			return kmsg.ReadShareGroupStateSummaryResponseTopic{TopicID: t.TopicID, Partitions: each(t.Partitions, func(p kmsg.ReadShareGroupStateSummaryRequestTopicPartition) kmsg.ReadShareGroupStateSummaryResponseTopicPartition {
				return kmsg.ReadShareGroupStateSummaryResponseTopicPartition{Partition: p.Partition, ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
			})}
		})}
	}
	return serve()
}
