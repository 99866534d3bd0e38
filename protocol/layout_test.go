package protocol

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// scramble gives every field within value a seeded value.
func scramble(value reflect.Value, random *rand.Rand) {
	switch value.Kind() {
	case reflect.Struct:
		for definition, part := range value.Fields() {
			if definition.IsExported() {
				scramble(part, random)
			}
		}
	case reflect.Pointer:
		if random.IntN(3) > 0 {
			value.Set(reflect.New(value.Type().Elem()))
			scramble(value.Elem(), random)
		}
	case reflect.Slice:
		if count := random.IntN(5) - 1; count >= 0 {
			value.Set(reflect.MakeSlice(value.Type(), count, count))
			for i := range count {
				scramble(value.Index(i), random)
			}
		}
	case reflect.String:
		value.SetString(strings.Repeat("s", random.IntN(200)))
	default:
		if random.IntN(2) == 0 {
			changeValue(value)
		}
	}
}

// untaggedEntries counts the items of the lists within a decoded value.
func untaggedEntries(value reflect.Value) (count int64) {
	switch value = reflect.Indirect(value); {
	case value.Kind() == reflect.Struct:
		for _, part := range value.Fields() {
			count += untaggedEntries(part)
		}
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		for i := range value.Len() {
			count += 1 + untaggedEntries(value.Index(i))
		}
	}
	return count
}

// isFromClient leaves out the requests among Kafka's controllers and brokers that have lists in tagged fields.
func isFromClient(key kmsg.Key) bool {
	return key != kmsg.UpdateMetadata && key != kmsg.BrokerHeartbeat
}

func TestLayoutsCountWhatKmsgDecodesInEveryVersion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for key := range int16(kmsg.MaxKey + 1) {
		if kmsg.RequestForKey(key) == nil || !isFromClient(kmsg.Key(key)) {
			continue
		}
		for version := range kmsg.RequestForKey(key).MaxVersion() + 1 {
			layout := LayoutOf(key, version)
			for range 20 {
				sent, decoded := kmsg.RequestForKey(key), kmsg.RequestForKey(key)
				scramble(reflect.ValueOf(sent).Elem(), random)
				sent.SetVersion(version)
				decoded.SetVersion(version)
				body := sent.AppendTo(nil)
				if decoded.ReadFrom(body) != nil {
					continue // It has a null where the version allows none.
				}
				contents, isWhole := layout.Count(body)
				// Only Fetch and the like have tagged fields of their own, which count too.
				if want := untaggedEntries(reflect.ValueOf(decoded)); !isWhole || contents.Entries < want || !sent.IsFlexible() && contents.Entries != want {
					t.Fatalf("%s v%d has %d entries: counted %+v, %v", kmsg.NameForKey(key), version, want, contents, isWhole)
				}
				if _, isWhole := layout.Count(body[:max(len(body)-1, 0)]); isWhole && len(body) > 0 {
					t.Fatalf("%s v%d is whole without its last byte", kmsg.NameForKey(key), version)
				}
			}
		}
	}
}

func TestContentsCountTagsAndTheNamesThatEntriesShare(t *testing.T) {
	request := &kmsg.OffsetDeleteRequest{Group: "group", Topics: []kmsg.OffsetDeleteRequestTopic{
		{Topic: "abc", Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 10)},
	}}
	if got, _ := LayoutOf(request.Key(), 0).Count(request.AppendTo(nil)); got != (Contents{Entries: 11, TextBytes: 5*12 + 3*11}) {
		t.Errorf("counted %+v", got)
	}
	tagged := &kmsg.ApiVersionsRequest{Version: 3}
	for tag := range uint32(7) {
		tagged.UnknownTags.Set(tag, nil)
	}
	if got, _ := LayoutOf(tagged.Key(), 3).Count(tagged.AppendTo(nil)); got != (Contents{Entries: 7}) {
		t.Errorf("counted %+v", got)
	}
}
