package nodetest

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// MetadataRequest asks for the named topics, or for all if there are none.
func MetadataRequest(version int16, names ...string) *kmsg.MetadataRequest {
	request := &kmsg.MetadataRequest{Version: version}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return request
}

// TopicCreation asks for topics with one replica.
func TopicCreation(version int16, partitions int32, names ...string) *kmsg.CreateTopicsRequest {
	request := &kmsg.CreateTopicsRequest{Version: version, TimeoutMillis: 60_000}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: 1})
	}
	return request
}

// TopicDeletion asks to delete a topic by its name.
func TopicDeletion(version int16, name string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{
		Version: version, TimeoutMillis: 60_000, TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}},
	}
}

// TopicGrowth asks to bring a topic to count partitions.
func TopicGrowth(version int16, name string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{
		Version: version, TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}},
	}
}

// DescribeConfigs returns the configs of one resource: all, or those with the given keys.
func (w *Wire) DescribeConfigs(version int16, kind kmsg.ConfigResourceType, name string, keys ...string) kmsg.DescribeConfigsResponseResource {
	w.T.Helper()
	return Ask[*kmsg.DescribeConfigsResponse](w, &kmsg.DescribeConfigsRequest{
		Version: version, IncludeSynonyms: true, IncludeDocumentation: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: name, ConfigNames: keys}},
	}).Resources[0]
}

// ConfigEdits makes KEY=VALUE a set, KEY+=VALUE an append, KEY-=VALUE a subtraction and KEY a deletion.
func ConfigEdits(kind kmsg.ConfigResourceType, name string, edits ...string) kmsg.IncrementalAlterConfigsRequestResource {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: name}
	for _, edit := range edits {
		key, value, hasValue := strings.Cut(edit, "=")
		entry := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: strings.TrimRight(key, "+-"), Value: &value}
		switch {
		case !hasValue:
			entry.Op, entry.Value = kmsg.IncrementalAlterConfigOpDelete, nil
		case strings.HasSuffix(key, "+"):
			entry.Op = kmsg.IncrementalAlterConfigOpAppend
		case strings.HasSuffix(key, "-"):
			entry.Op = kmsg.IncrementalAlterConfigOpSubtract
		}
		resource.Configs = append(resource.Configs, entry)
	}
	return resource
}

// EditConfigs returns the error code of each resource.
func (w *Wire) EditConfigs(resources ...kmsg.IncrementalAlterConfigsRequestResource) (codes []int16) {
	w.T.Helper()
	for _, result := range Ask[*kmsg.IncrementalAlterConfigsResponse](w, &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: resources}).Resources {
		codes = append(codes, result.ErrorCode)
	}
	return codes
}

// MustEditConfigs applies edits in the form of ConfigEdits to one resource.
func (w *Wire) MustEditConfigs(kind kmsg.ConfigResourceType, name string, edits ...string) {
	w.T.Helper()
	WantCode(w.T, w.EditConfigs(ConfigEdits(kind, name, edits...))[0], errcode.None)
}
