package differential

import (
	"crypto/sha256"
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// with changes a request: each entry sets every field of that name, at any
// depth. A string fills a *string, and nil stands for null.
type with map[string]any

// edited applies edits now, for a request that is to be merged with others.
func edited[Request kmsg.Request](request Request, edits ...with) Request {
	for _, edit := range edits {
		for name, value := range edit {
			found := false
			eachStruct(reflect.ValueOf(request), func(structure reflect.Value) {
				if field := structure.FieldByName(name); field.IsValid() {
					found = true
					assign(field, value)
				}
			})
			if !found {
				panic("the request has no field " + name)
			}
		}
	}
	return request
}

func assign(field reflect.Value, value any) {
	switch given := reflect.ValueOf(value); {
	case value == nil:
		field.SetZero()
	case field.Kind() == reflect.Pointer && given.Kind() != reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		assign(field.Elem(), value)
	default:
		field.Set(given.Convert(field.Type()))
	}
}

func eachStruct(value reflect.Value, visit func(reflect.Value)) {
	switch value = reflect.Indirect(value); {
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		for i := range value.Len() {
			eachStruct(value.Index(i), visit)
		}
	case value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[kmsg.Tags]():
		visit(value)
		for _, field := range value.Fields() {
			eachStruct(field, visit)
		}
	}
}

// merge joins the lists of several requests into the first. Neighbours that
// name the same topic become one entry with the partitions of both.
func merge[Request kmsg.Request](first Request, others ...Request) Request {
	for _, other := range others {
		for field, list := range reflect.ValueOf(first).Elem().Fields() {
			if list.Kind() != reflect.Slice {
				continue
			}
			for _, entry := range reflect.ValueOf(other).Elem().FieldByIndex(field.Index).Seq2() {
				appendEntry(list, entry)
			}
		}
	}
	return first
}

func appendEntry(list, entry reflect.Value) {
	if list.Len() > 0 && entry.Kind() == reflect.Struct && entry.FieldByName("Partitions").IsValid() {
		if last := list.Index(list.Len() - 1); last.FieldByName("Topic").Equal(entry.FieldByName("Topic")) {
			partitions := last.FieldByName("Partitions")
			partitions.Set(reflect.AppendSlice(partitions, entry.FieldByName("Partitions")))
			return
		}
	}
	list.Set(reflect.Append(list, entry))
}

// prepare gives a request its version, its edits, and beside each topic name
// the id that newer versions send in its place.
func (r *run) prepare(request kmsg.Request, edits []with) {
	request.SetVersion(r.version(kmsg.Key(request.Key())))
	eachStruct(reflect.ValueOf(request), func(structure reflect.Value) {
		name, id := structure.FieldByName("Topic"), structure.FieldByName("TopicID")
		if name.Kind() == reflect.String && id.IsValid() && id.IsZero() {
			id.Set(reflect.ValueOf(r.topicID(name.String())))
		}
	})
	edited(request, edits...)
}

// topicID returns the last id that a topic had, or one that no topic has.
func (r *run) topicID(topic string) [16]byte {
	if id, known := r.topicIDs[topic]; known {
		return id
	}
	digest := sha256.Sum256([]byte(topic))
	return [16]byte(digest[:16])
}

func (r *run) learnTopicIDs(response kmsg.Response) {
	eachStruct(reflect.ValueOf(response), func(structure reflect.Value) {
		name, id := reflect.Indirect(structure.FieldByName("Topic")), structure.FieldByName("TopicID")
		if !name.IsValid() || !id.IsValid() || id.IsZero() {
			return
		}
		if topic := name.String(); strings.HasPrefix(topic, r.prefix) || strings.HasPrefix(topic, "__") {
			r.topicIDs[topic] = id.Interface().([16]byte)
			r.normaliser.NameTopic(r.topicIDs[topic], topic)
		}
	})
}

func errorCodes(response kmsg.Response) []int16 {
	var codes []int16
	eachStruct(reflect.ValueOf(response), func(structure reflect.Value) {
		if code := structure.FieldByName("ErrorCode"); code.IsValid() {
			codes = append(codes, int16(code.Int()))
		}
	})
	return codes
}

// withOneEntry returns a request of zeros in which each list of structures has one entry.
func withOneEntry(key kmsg.Key) kmsg.Request {
	request := key.Request()
	eachStruct(reflect.ValueOf(request), func(structure reflect.Value) {
		for _, field := range structure.Fields() {
			if field.Kind() == reflect.Slice && field.Type().Elem().Kind() == reflect.Struct {
				field.Set(reflect.MakeSlice(field.Type(), 1, 1))
			}
		}
	})
	return request
}
