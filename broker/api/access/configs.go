package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeConfigs needs DESCRIBE_CONFIGS on each resource.
func DescribeConfigs(c *Caller, request *kmsg.DescribeConfigsRequest, serve func() *kmsg.DescribeConfigsResponse) *kmsg.DescribeConfigsResponse {
	refused := withdraw(&request.Resources,
		func(r *kmsg.DescribeConfigsRequestResource) int16 {
			return c.configRefusal(describeConfigs, r.ResourceType, r.ResourceName)
		},
		func(r *kmsg.DescribeConfigsRequestResource, code int16) kmsg.DescribeConfigsResponseResource {
			return kmsg.DescribeConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code, ErrorMessage: reason(code)}
		})
	response := serve()
	response.Resources = append(response.Resources, refused...)
	return response
}

// AlterConfigs needs ALTER_CONFIGS on each resource.
func AlterConfigs(c *Caller, request *kmsg.AlterConfigsRequest, serve func() *kmsg.AlterConfigsResponse) *kmsg.AlterConfigsResponse {
	refused := withdraw(&request.Resources,
		func(r *kmsg.AlterConfigsRequestResource) int16 {
			return c.configRefusal(alterConfigs, r.ResourceType, r.ResourceName)
		},
		func(r *kmsg.AlterConfigsRequestResource, code int16) kmsg.AlterConfigsResponseResource {
			return kmsg.AlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code, ErrorMessage: reason(code)}
		})
	response := serve()
	response.Resources = append(response.Resources, refused...)
	return response
}

// IncrementalAlterConfigs needs ALTER_CONFIGS on each resource.
func IncrementalAlterConfigs(c *Caller, request *kmsg.IncrementalAlterConfigsRequest, serve func() *kmsg.IncrementalAlterConfigsResponse) *kmsg.IncrementalAlterConfigsResponse {
	refused := withdraw(&request.Resources,
		func(r *kmsg.IncrementalAlterConfigsRequestResource) int16 {
			return c.configRefusal(alterConfigs, r.ResourceType, r.ResourceName)
		},
		func(r *kmsg.IncrementalAlterConfigsRequestResource, code int16) kmsg.IncrementalAlterConfigsResponseResource {
			return kmsg.IncrementalAlterConfigsResponseResource{ResourceType: r.ResourceType, ResourceName: r.ResourceName, ErrorCode: code, ErrorMessage: reason(code)}
		})
	response := serve()
	response.Resources = append(response.Resources, refused...)
	return response
}

// configRefusal takes every resource but a topic or a group for part of the cluster.
func (c *Caller) configRefusal(operation kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) int16 {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return unless(c.may(operation, topic, name), topicDenied)
	case kmsg.ConfigResourceTypeGroupConfig:
		return unless(c.may(operation, group, name), groupDenied)
	default:
		return unless(c.mayCluster(operation), clusterDenied)
	}
}

// ListConfigResources needs DESCRIBE_CONFIGS on the cluster.
func ListConfigResources(c *Caller, _ *kmsg.ListConfigResourcesRequest, serve func() *kmsg.ListConfigResourcesResponse) *kmsg.ListConfigResourcesResponse {
	if !c.mayCluster(describeConfigs) {
		return &kmsg.ListConfigResourcesResponse{ErrorCode: clusterDenied}
	}
	return serve()
}

// DescribeClientQuotas needs DESCRIBE_CONFIGS on the cluster.
func DescribeClientQuotas(c *Caller, _ *kmsg.DescribeClientQuotasRequest, serve func() *kmsg.DescribeClientQuotasResponse) *kmsg.DescribeClientQuotasResponse {
	if !c.mayCluster(describeConfigs) {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied)}
	}
	return serve()
}

// AlterClientQuotas needs ALTER_CONFIGS on the cluster.
func AlterClientQuotas(c *Caller, request *kmsg.AlterClientQuotasRequest, serve func() *kmsg.AlterClientQuotasResponse) *kmsg.AlterClientQuotasResponse {
	if !c.mayCluster(alterConfigs) {
		return &kmsg.AlterClientQuotasResponse{Entries: each(request.Entries, func(entry kmsg.AlterClientQuotasRequestEntry) kmsg.AlterClientQuotasResponseEntry {
			return kmsg.AlterClientQuotasResponseEntry{ErrorCode: clusterDenied, ErrorMessage: reason(clusterDenied), Entity: each(entry.Entity, func(e kmsg.AlterClientQuotasRequestEntryEntity) kmsg.AlterClientQuotasResponseEntryEntity {
				return kmsg.AlterClientQuotasResponseEntryEntity{Type: e.Type, Name: e.Name}
			})}
		})}
	}
	return serve()
}
