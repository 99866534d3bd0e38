package access

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeConfigs needs DESCRIBE_CONFIGS on each resource.
func DescribeConfigs(c *Checker, request *kmsg.DescribeConfigsRequest, handle func() *kmsg.DescribeConfigsResponse) *kmsg.DescribeConfigsResponse {
	refused := removeDenied(&request.Resources,
		func(r *kmsg.DescribeConfigsRequestResource) int16 {
			return c.configDenial(describeConfigs, r.ResourceType, r.ResourceName)
		},
		refusal[kmsg.DescribeConfigsResponseResource])
	response := handle()
	response.Resources = append(response.Resources, refused...)
	return response
}

// AlterConfigs needs ALTER_CONFIGS on each resource.
func AlterConfigs(c *Checker, request *kmsg.AlterConfigsRequest, handle func() *kmsg.AlterConfigsResponse) *kmsg.AlterConfigsResponse {
	refused := removeDenied(&request.Resources,
		func(r *kmsg.AlterConfigsRequestResource) int16 {
			return c.configDenial(alterConfigs, r.ResourceType, r.ResourceName)
		},
		refusal[kmsg.AlterConfigsResponseResource])
	response := handle()
	response.Resources = append(response.Resources, refused...)
	return response
}

// IncrementalAlterConfigs needs ALTER_CONFIGS on each resource.
func IncrementalAlterConfigs(c *Checker, request *kmsg.IncrementalAlterConfigsRequest, handle func() *kmsg.IncrementalAlterConfigsResponse) *kmsg.IncrementalAlterConfigsResponse {
	refused := removeDenied(&request.Resources,
		func(r *kmsg.IncrementalAlterConfigsRequestResource) int16 {
			return c.configDenial(alterConfigs, r.ResourceType, r.ResourceName)
		},
		refusal[kmsg.IncrementalAlterConfigsResponseResource])
	response := handle()
	response.Resources = append(response.Resources, refused...)
	return response
}

// configDenial authorizes a config resource. Every resource but a topic or a group counts as the
// cluster.
func (c *Checker) configDenial(operation kmsg.ACLOperation, kind kmsg.ConfigResourceType, name string) int16 {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		return c.denial(operation, topic, name)
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.denial(operation, group, name)
	default:
		return c.clusterDenial(operation)
	}
}

// ListConfigResources needs DESCRIBE_CONFIGS on the cluster.
func ListConfigResources(c *Checker, request *kmsg.ListConfigResourcesRequest, handle func() *kmsg.ListConfigResourcesResponse) *kmsg.ListConfigResourcesResponse {
	return unlessDenied(c.clusterDenial(describeConfigs), request, handle)
}

// DescribeClientQuotas needs DESCRIBE_CONFIGS on the cluster.
func DescribeClientQuotas(c *Checker, request *kmsg.DescribeClientQuotasRequest, handle func() *kmsg.DescribeClientQuotasResponse) *kmsg.DescribeClientQuotasResponse {
	return unlessDenied(c.clusterDenial(describeConfigs), request, handle)
}

// AlterClientQuotas needs ALTER_CONFIGS on the cluster.
func AlterClientQuotas(c *Checker, request *kmsg.AlterClientQuotasRequest, handle func() *kmsg.AlterClientQuotasResponse) *kmsg.AlterClientQuotasResponse {
	if !c.authorizeCluster(alterConfigs) {
		return &kmsg.AlterClientQuotasResponse{Entries: mapSlice(request.Entries, func(entry kmsg.AlterClientQuotasRequestEntry) kmsg.AlterClientQuotasResponseEntry {
			return kmsg.AlterClientQuotasResponseEntry{ErrorCode: clusterDenied, ErrorMessage: denialMessage(clusterDenied), Entity: mapSlice(entry.Entity, func(e kmsg.AlterClientQuotasRequestEntryEntity) kmsg.AlterClientQuotasResponseEntryEntity {
				return kmsg.AlterClientQuotasResponseEntryEntity{Type: e.Type, Name: e.Name}
			})}
		})}
	}
	return handle()
}
