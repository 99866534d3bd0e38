package fault

import (
	"iter"
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// A dozen APIs have the same shape in types that share nothing: Topics, each with a
// name or an id and with Partitions, and a response that mirrors them and adds an
// ErrorCode. This file walks that shape by its field names. Only a request that has
// met a fault gets here.

// withdraw takes the parts that meet an error out of a request, and returns a
// response that has only them.
func (v *Verdict) withdraw(request kmsg.Request, image *metadata.Image) kmsg.Response {
	refusals := request.ResponseKind()
	if deletion, ok := request.(*kmsg.DeleteTopicsRequest); ok {
		v.withdrawNames(deletion, refusals.(*kmsg.DeleteTopicsResponse))
	}
	answers := field(reflect.ValueOf(refusals).Elem(), "Topics")
	answer := func(topic reflect.Value) reflect.Value {
		added := grow(answers)
		copyFields(added, topic, "Topic", "TopicID")
		return added
	}
	remove(field(reflect.ValueOf(request).Elem(), "Topics"), func(topic reflect.Value) bool {
		name := nameOf(topic, image)
		if reachOf(kmsg.Key(request.Key())) == topics {
			code := v.Code(Target{name, NoPartition})
			if code != errcode.None {
				field(answer(topic), "ErrorCode").SetInt(int64(code))
			}
			return code != errcode.None
		}
		var answered reflect.Value
		asked := field(topic, "Partitions")
		remove(asked, func(partition reflect.Value) bool {
			code := v.Code(Target{name, indexOf(partition)})
			if code == errcode.None {
				return false
			}
			if !answered.IsValid() {
				answered = answer(topic)
			}
			refused := grow(field(answered, "Partitions"))
			field(refused, "Partition").SetInt(int64(indexOf(partition)))
			field(refused, "ErrorCode").SetInt(int64(code))
			return true
		})
		return answered.IsValid() && asked.Len() == 0
	})
	return refusals
}

// withdrawNames is for the versions of DeleteTopics that have a plain list.
func (v *Verdict) withdrawNames(request *kmsg.DeleteTopicsRequest, refusals *kmsg.DeleteTopicsResponse) {
	request.TopicNames = slices.DeleteFunc(request.TopicNames, func(name string) bool {
		code := v.Code(Target{name, NoPartition})
		if code != errcode.None {
			refusals.Topics = append(refusals.Topics, kmsg.DeleteTopicsResponseTopic{Topic: &name, ErrorCode: code})
		}
		return code != errcode.None
	})
}

// merge adds refusals to a response. Some clients want each topic only once.
func merge(response, refusals kmsg.Response) {
	answers := field(reflect.ValueOf(response).Elem(), "Topics")
	for refused := range elements(field(reflect.ValueOf(refusals).Elem(), "Topics")) {
		merged := false
		for answered := range elements(answers) {
			if list := field(answered, "Partitions"); list.IsValid() && !merged && isSameTopic(answered, refused) {
				list.Set(reflect.AppendSlice(list, field(refused, "Partitions")))
				merged = true
			}
		}
		if !merged {
			grow(answers).Set(refused)
		}
	}
}

func isSameTopic(answered, refused reflect.Value) bool {
	if name := field(refused, "Topic"); !name.IsZero() {
		return name.Equal(field(answered, "Topic"))
	}
	id := field(refused, "TopicID")
	return id.IsValid() && id.Equal(field(answered, "TopicID"))
}

// nameOf returns the name of a topic, which the request may give by its id.
func nameOf(topic reflect.Value, image *metadata.Image) string {
	if name := reflect.Indirect(field(topic, "Topic")); name.IsValid() && name.String() != "" {
		return name.String()
	}
	if id := field(topic, "TopicID"); id.IsValid() {
		if known := image.TopicByID(id.Interface().([16]byte)); known != nil {
			return known.Name
		}
	}
	return ""
}

// indexOf takes a partition that is a struct or a bare number.
func indexOf(partition reflect.Value) int32 {
	if partition.Kind() == reflect.Struct {
		partition = field(partition, "Partition")
	}
	return int32(partition.Int())
}

// field returns the zero Value if there is no such field.
func field(parent reflect.Value, name string) reflect.Value { return parent.FieldByName(name) }

func copyFields(to, from reflect.Value, names ...string) {
	for _, name := range names {
		if source, target := field(from, name), field(to, name); source.IsValid() && target.IsValid() {
			target.Set(source)
		}
	}
}

func elements(list reflect.Value) iter.Seq[reflect.Value] {
	return func(yield func(reflect.Value) bool) {
		for i := 0; i < list.Len() && yield(list.Index(i)); i++ {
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

func remove(list reflect.Value, doomed func(reflect.Value) bool) {
	kept := 0
	for element := range elements(list) {
		if !doomed(element) {
			list.Index(kept).Set(element)
			kept++
		}
	}
	list.SetLen(kept)
}
