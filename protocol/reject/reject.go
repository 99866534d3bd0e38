// Package reject builds the error response to a request of any API, as getErrorResponse does on
// Kafka's request classes. The responses of kmsg share no interface, but they keep their error
// codes in only a few kinds of place, under the same field names. So the caller names the Place,
// and this package fills it in by reflection. It is not used for requests that succeed.
//
// The package has no state.
package reject

import (
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Place says where the responses of an API hold their error codes.
type Place int

// The places. The zero value is invalid.
const (
	// Nowhere is for an API whose errors this package cannot set in every version.
	Nowhere Place = iota + 1
	// AtTop is one error code for the whole response.
	AtTop
	// PerTopic is an error code for each topic of the request.
	PerTopic
	// PerPartition is an error code for each partition of the request.
	PerPartition
	// PerGroup is an error code for each group id of the request.
	PerGroup
	// PerResource is an error code for each config resource of the request.
	PerResource
	// PerKey is the layout of FindCoordinator, which takes several keys from version 4 on.
	PerKey
	// PerOffsetGroup is the layout of OffsetFetch, which changed in versions 2 and 8.
	PerOffsetGroup
)

// HasTopics reports whether the topics of a request can be rejected one by one.
func (p Place) HasTopics() bool { return p == PerTopic || p == PerPartition }

// All returns a response in which every part of the request has the error code, or nil if the place
// is Nowhere. It does not change the request.
func All(request kmsg.Request, place Place, code int16) kmsg.Response {
	response := request.ResponseKind()
	top := reflect.ValueOf(response).Elem()
	setDefaults(top)
	switch place {
	case AtTop:
		setCode(top, code)
	case PerTopic, PerPartition:
		// Remove empties its request, and after a timeout the controller may still be reading this one.
		clone := kmsg.RequestForKey(request.Key())
		clone.SetVersion(request.GetVersion())
		_ = clone.ReadFrom(request.AppendTo(nil)) // A request that was just encoded always decodes.
		return Remove(clone, place, func(protocol.TopicID) string { return "" }, func(protocol.TopicPartition) int16 { return code })
	case PerGroup:
		for _, id := range listOf(request, "Groups").Seq2() {
			result := grow(top.FieldByName("Groups"))
			result.FieldByName("Group").Set(id)
			setCode(result, code)
		}
	case PerResource:
		echo(top, reflect.ValueOf(request).Elem(), code, nil)
	case PerKey:
		return findCoordinator(request.(*kmsg.FindCoordinatorRequest), code)
	case PerOffsetGroup:
		return offsetFetch(request.(*kmsg.OffsetFetchRequest), code)
	default:
		return nil
	}
	return response
}

// WithMessage is like All, but takes the code from err, and sets err's message beside each code.
func WithMessage(request kmsg.Request, place Place, err error) kmsg.Response {
	response := All(request, place, errcode.Of(err))
	if response != nil {
		setMessages(reflect.ValueOf(response).Elem(), errcode.MessageOf(err))
	}
	return response
}

func setMessages(value reflect.Value, message *string) {
	for definition, field := range value.Fields() {
		switch {
		case definition.Name == "ErrorMessage" && !value.FieldByName("ErrorCode").IsZero():
			field.Set(reflect.ValueOf(message))
		case field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct:
			for _, item := range field.Seq2() {
				setMessages(item, message)
			}
		}
	}
}

func findCoordinator(request *kmsg.FindCoordinatorRequest, code int16) kmsg.Response {
	response := &kmsg.FindCoordinatorResponse{Version: request.Version, ErrorCode: code, NodeID: -1, Port: -1}
	for _, key := range request.CoordinatorKeys {
		response.Coordinators = append(response.Coordinators, kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorCode: code})
	}
	return response
}

func offsetFetch(request *kmsg.OffsetFetchRequest, code int16) kmsg.Response {
	const firstVersionWithTopCode = 2
	response := &kmsg.OffsetFetchResponse{Version: request.Version, ErrorCode: code}
	for _, group := range request.Groups {
		response.Groups = append(response.Groups, kmsg.OffsetFetchResponseGroup{Group: group.Group, ErrorCode: code})
	}
	if request.Version >= firstVersionWithTopCode {
		return response
	}
	for _, topic := range request.Topics {
		result := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, index := range topic.Partitions {
			result.Partitions = append(result.Partitions,
				kmsg.OffsetFetchResponseTopicPartition{Partition: index, Offset: -1, Metadata: new(""), ErrorCode: code})
		}
		response.Topics = append(response.Topics, result)
	}
	return response
}
