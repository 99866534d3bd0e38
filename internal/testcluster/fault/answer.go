package fault

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// reach is the finest part of a request that a fault can match and refuse.
type reach int

const (
	wholeRequests reach = iota
	topics
	partitions
)

func reachOf(key kmsg.Key) reach {
	switch key {
	case kmsg.Produce, kmsg.Fetch, kmsg.Metadata, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords, kmsg.DescribeProducers,
		kmsg.OffsetCommit, kmsg.OffsetDelete, kmsg.TxnOffsetCommit, kmsg.AddPartitionsToTxn:
		return partitions
	case kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions:
		return topics
	}
	return wholeRequests
}

// canRefuse reports whether Answer knows where an API's response has its errors.
func canRefuse(key kmsg.Key) bool {
	if key == kmsg.DescribeLogDirs || key == kmsg.ElectLeaders {
		return false // Their older versions have no place for it.
	}
	return reachOf(key) != wholeRequests || refuseWhole(key.Request(), errcode.UnknownServerError) != nil
}

// Targets returns what a request names. A Fetch is left to its handler, since a
// session names partitions that the request does not.
func Targets(request kmsg.Request, image *metadata.Image) (targets []Target) {
	if reachOf(kmsg.Key(request.Key())) == wholeRequests {
		return nil
	}
	switch request := request.(type) {
	case *kmsg.MetadataRequest:
		return metadataTargets(request, image)
	case *kmsg.DeleteTopicsRequest:
		for _, name := range request.TopicNames {
			targets = append(targets, Target{name, NoPartition})
		}
	}
	for topic := range elements(field(reflect.ValueOf(request).Elem(), "Topics")) {
		name := nameOf(topic, image)
		if reachOf(kmsg.Key(request.Key())) == topics {
			targets = append(targets, Target{name, NoPartition})
			continue
		}
		for partition := range elements(field(topic, "Partitions")) {
			targets = append(targets, Target{name, indexOf(partition)})
		}
	}
	return targets
}

func metadataTargets(request *kmsg.MetadataRequest, image *metadata.Image) (targets []Target) {
	var names []string
	for topic := range elements(reflect.ValueOf(request.Topics)) {
		names = append(names, nameOf(topic, image))
	}
	if request.Topics == nil || request.Version == 0 && len(request.Topics) == 0 {
		for topic := range image.Topics() {
			names = append(names, topic.Name)
		}
	}
	for _, name := range names {
		targets = append(targets, Target{name, NoPartition})
		if topic := image.Topic(name); topic != nil {
			for index := range topic.Partitions {
				targets = append(targets, Target{name, int32(index)})
			}
		}
	}
	return targets
}

// Answer returns the response to a request, in which the parts that met an error
// have that. It takes those out of the request, and has handle carry out the rest.
func (v *Verdict) Answer(request kmsg.Request, image *metadata.Image, handle func() kmsg.Response) kmsg.Response {
	if !slices.ContainsFunc(v.faults, func(f *Fault) bool { return f.code != errcode.None }) {
		return handle()
	}
	key := kmsg.Key(request.Key())
	if reachOf(key) == wholeRequests {
		return refuseWhole(request, v.Code(Target{Partition: NoPartition}))
	}
	if key == kmsg.Metadata {
		response := handle()
		if described, ok := response.(*kmsg.MetadataResponse); ok {
			v.spoilMetadata(described)
		}
		return response
	}
	refusals := v.withdraw(request, image)
	if len(Targets(request, image)) == 0 {
		return refusals
	}
	response := handle()
	if response != nil {
		merge(response, refusals)
	}
	return response
}

func (v *Verdict) spoilMetadata(response *kmsg.MetadataResponse) {
	for i := range response.Topics {
		topic := &response.Topics[i]
		if topic.Topic == nil {
			continue
		}
		if code := v.Code(Target{*topic.Topic, NoPartition}); code != errcode.None {
			topic.ErrorCode, topic.Partitions = code, nil
		}
		for j := range topic.Partitions {
			partition := &topic.Partitions[j]
			if code := v.Code(Target{*topic.Topic, partition.Partition}); code != errcode.None {
				partition.ErrorCode, partition.Leader = code, metadata.NoLeader
			}
		}
	}
}

// refuseWhole returns nil for an API whose response has no place for one error.
func refuseWhole(request kmsg.Request, code int16) kmsg.Response {
	response := request.ResponseKind()
	setDefaults(reflect.ValueOf(response).Elem())
	if refuseItems(request, response, code) {
		return response
	}
	top := field(reflect.ValueOf(response).Elem(), "ErrorCode")
	if !top.IsValid() {
		return nil
	}
	top.SetInt(int64(code))
	return response
}

// refuseItems is for the APIs that have an error for each group, key or resource.
func refuseItems(request kmsg.Request, response kmsg.Response, code int16) (known bool) {
	switch request := request.(type) {
	case *kmsg.FindCoordinatorRequest:
		r := response.(*kmsg.FindCoordinatorResponse)
		r.ErrorCode, r.NodeID, r.Port = code, -1, -1
		for _, key := range request.CoordinatorKeys {
			r.Coordinators = append(r.Coordinators, kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: code})
		}
	case *kmsg.OffsetFetchRequest:
		refuseOffsetFetch(request, response.(*kmsg.OffsetFetchResponse), code)
	case *kmsg.DescribeGroupsRequest:
		r := response.(*kmsg.DescribeGroupsResponse)
		for _, group := range request.Groups {
			r.Groups = append(r.Groups, kmsg.DescribeGroupsResponseGroup{Group: group, ErrorCode: code})
		}
	case *kmsg.DeleteGroupsRequest:
		r := response.(*kmsg.DeleteGroupsResponse)
		for _, group := range request.Groups {
			r.Groups = append(r.Groups, kmsg.DeleteGroupsResponseGroup{Group: group, ErrorCode: code})
		}
	case *kmsg.DescribeConfigsRequest, *kmsg.AlterConfigsRequest, *kmsg.IncrementalAlterConfigsRequest:
		for asked := range elements(field(reflect.ValueOf(request).Elem(), "Resources")) {
			refused := grow(field(reflect.ValueOf(response).Elem(), "Resources"))
			copyFields(refused, asked, "ResourceType", "ResourceName")
			field(refused, "ErrorCode").SetInt(int64(code))
		}
	default:
		return false
	}
	return true
}

func refuseOffsetFetch(request *kmsg.OffsetFetchRequest, response *kmsg.OffsetFetchResponse, code int16) {
	const firstWithOwnCode = 2
	response.ErrorCode = code
	for _, group := range request.Groups {
		response.Groups = append(response.Groups, kmsg.OffsetFetchResponseGroup{Group: group.Group, ErrorCode: code})
	}
	if request.Version >= firstWithOwnCode {
		return
	}
	for _, topic := range request.Topics {
		refused := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			refused.Partitions = append(refused.Partitions,
				kmsg.OffsetFetchResponseTopicPartition{Partition: index, Offset: -1, Metadata: new(""), ErrorCode: code})
		}
		response.Topics = append(response.Topics, refused)
	}
}
