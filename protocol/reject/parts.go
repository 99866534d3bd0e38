package reject

// This file rejects single topics or partitions of a request whose Place has topics. Such a request
// has a list Topics, each with a name or an id and perhaps with Partitions. Its response has the
// same lists, with an ErrorCode added.

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// NoPartition is the partition of a part that is a whole topic.
const NoPartition = -1

// TopicNames returns the name of the topic with an id, or "" if there is none.
type TopicNames func(protocol.TopicID) string

// Parts returns the topics or partitions of a request that can be rejected one by one.
func Parts(request kmsg.Request, place Place, names TopicNames) (parts []protocol.TopicPartition) {
	if !place.HasTopics() {
		return nil
	}
	if deletion, ok := request.(*kmsg.DeleteTopicsRequest); ok {
		for _, name := range deletion.TopicNames {
			parts = append(parts, protocol.TopicPartition{Topic: name, Partition: NoPartition})
		}
	}
	for _, topic := range listOf(request, "Topics").Seq2() {
		name, partitions := nameOf(topic, names), topic.FieldByName("Partitions")
		if place == PerTopic || !partitions.IsValid() {
			parts = append(parts, protocol.TopicPartition{Topic: name, Partition: NoPartition})
			continue
		}
		for _, partition := range partitions.Seq2() {
			parts = append(parts, protocol.TopicPartition{Topic: name, Partition: indexOf(partition)})
		}
	}
	return parts
}

// Remove deletes from a request the topics or partitions for which codeOf returns an error code. It
// returns a response that has only those, with their codes.
func Remove(request kmsg.Request, place Place, names TopicNames, codeOf func(protocol.TopicPartition) int16) kmsg.Response {
	response := request.ResponseKind()
	if deletion, ok := request.(*kmsg.DeleteTopicsRequest); ok {
		removeNames(deletion, response.(*kmsg.DeleteTopicsResponse), codeOf)
	}
	addTopic := func(topic reflect.Value) reflect.Value {
		added := grow(listOf(response, "Topics"))
		copyFields(added, topic, "Topic", "TopicID")
		return added
	}
	deleteFunc(listOf(request, "Topics"), func(topic reflect.Value) bool {
		name := nameOf(topic, names)
		if place == PerTopic {
			code := codeOf(protocol.TopicPartition{Topic: name, Partition: NoPartition})
			if code != errcode.None {
				setCode(addTopic(topic), code)
			}
			return code != errcode.None
		}
		var topicResult reflect.Value
		partitions := topic.FieldByName("Partitions")
		deleteFunc(partitions, func(partition reflect.Value) bool {
			code := codeOf(protocol.TopicPartition{Topic: name, Partition: indexOf(partition)})
			if code == errcode.None {
				return false
			}
			if !topicResult.IsValid() {
				topicResult = addTopic(topic)
			}
			result := grow(topicResult.FieldByName("Partitions"))
			result.FieldByName("Partition").SetInt(int64(indexOf(partition)))
			setCode(result, code)
			return true
		})
		return topicResult.IsValid() && partitions.Len() == 0
	})
	return response
}

// removeNames handles the versions of DeleteTopics that have a plain list of names.
func removeNames(request *kmsg.DeleteTopicsRequest, response *kmsg.DeleteTopicsResponse, codeOf func(protocol.TopicPartition) int16) {
	request.TopicNames = slices.DeleteFunc(request.TopicNames, func(name string) bool {
		code := codeOf(protocol.TopicPartition{Topic: name, Partition: NoPartition})
		if code != errcode.None {
			response.Topics = append(response.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: code})
		}
		return code != errcode.None
	})
}

// Merge combines the result of Remove with the response for the rest of the request. It lists each
// topic only once, since some clients rely on that.
func Merge(response, rejected kmsg.Response) {
	topics := listOf(response, "Topics")
next:
	for _, topic := range listOf(rejected, "Topics").Seq2() {
		for _, listed := range topics.Seq2() {
			if partitions := listed.FieldByName("Partitions"); partitions.IsValid() && isSameTopic(listed, topic) {
				partitions.Set(reflect.AppendSlice(partitions, topic.FieldByName("Partitions")))
				continue next
			}
		}
		grow(topics).Set(topic)
	}
}

func isSameTopic(a, b reflect.Value) bool {
	if name := b.FieldByName("Topic"); !name.IsZero() {
		return name.Equal(a.FieldByName("Topic"))
	}
	id := b.FieldByName("TopicID")
	return id.IsValid() && id.Equal(a.FieldByName("TopicID"))
}

// nameOf returns the name of a topic that a request gives by name or by id.
func nameOf(topic reflect.Value, names TopicNames) string {
	if name := reflect.Indirect(topic.FieldByName("Topic")); name.IsValid() && name.String() != "" {
		return name.String()
	}
	if id := topic.FieldByName("TopicID"); id.IsValid() {
		return names(id.Interface().([16]byte))
	}
	return ""
}

// indexOf returns the index of a partition that is a struct or a bare number.
func indexOf(partition reflect.Value) int32 {
	if partition.Kind() == reflect.Struct {
		partition = partition.FieldByName("Partition")
	}
	return int32(partition.Int())
}

// listOf returns a slice field of a request or a response.
func listOf(message any, name string) reflect.Value {
	return reflect.ValueOf(message).Elem().FieldByName(name)
}

func setCode(result reflect.Value, code int16) { result.FieldByName("ErrorCode").SetInt(int64(code)) }

// copyFields copies the named fields that both structs have.
func copyFields(to, from reflect.Value, names ...string) {
	for _, name := range names {
		if source, target := from.FieldByName(name), to.FieldByName(name); source.IsValid() && target.IsValid() {
			target.Set(source)
		}
	}
}

// grow appends an element that has the protocol's defaults, and returns it.
func grow(list reflect.Value) reflect.Value {
	list.Set(reflect.Append(list, reflect.Zero(list.Type().Elem())))
	added := list.Index(list.Len() - 1)
	setDefaults(added)
	return added
}

func setDefaults(value reflect.Value) { value.Addr().Interface().(interface{ Default() }).Default() }

// deleteFunc is slices.DeleteFunc for a slice of any type.
func deleteFunc(list reflect.Value, shouldDelete func(reflect.Value) bool) {
	kept := 0
	for _, element := range list.Seq2() {
		if !shouldDelete(element) {
			list.Index(kept).Set(element)
			kept++
		}
	}
	list.SetLen(kept)
}
