//go:build linux

package edge

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives each list of a request one item, and each name that of something which the target has.
func (g *target) fill(value reflect.Value, name string) {
	switch kind := value.Type(); {
	case kind == reflect.TypeFor[kmsg.Tags]():
	case kind.Kind() == reflect.Struct:
		for field, part := range value.Fields() {
			g.fill(part, field.Name)
		}
	case isList(value):
		value.Set(reflect.MakeSlice(kind, 1, 1))
		if item, hasDefaults := value.Index(0).Addr().Interface().(interface{ Default() }); hasDefaults {
			item.Default()
		}
		g.fill(value.Index(0), name)
	case name == "TopicID":
		value.Set(reflect.ValueOf(g.topicIDs["t"]))
	case name == "TimeoutMillis":
		value.SetInt(10_000)
	case kind == reflect.TypeFor[*string]() && nameFor(name) != "":
		value.Set(reflect.ValueOf(new(nameFor(name))))
	case kind.Kind() == reflect.String:
		value.SetString(nameFor(name))
	}
}

func nameFor(field string) string {
	for prefix, name := range map[string]string{"Topic": "t", "SubscribedTopicNames": "t", "ResourceName": "t", "Group": "g", "TransactionalID": "x"} {
		if strings.HasPrefix(field, prefix) {
			return name
		}
	}
	return ""
}

func isList(value reflect.Value) bool {
	return value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8
}

// inflation makes one part of a request grow with a count.
type inflation func(count int)

// inflationsOf returns the ways in which a value within a request can grow: each list by
// repeated items, by distinct ones, by tagged ones and under a long name, and bytes by length.
// names has the strings of the structs around the value.
func inflationsOf(value reflect.Value, names []reflect.Value) (ways []inflation) {
	switch {
	case value.Kind() == reflect.Struct && value.Type() != reflect.TypeFor[kmsg.Tags]():
		for _, part := range value.Fields() {
			if part.Kind() == reflect.String {
				names = append(names[:len(names):len(names)], part)
				break
			}
		}
		for _, part := range value.Fields() {
			ways = append(ways, inflationsOf(part, names)...)
		}
	case isList(value) && value.Len() > 0:
		ways = append(inflationsOf(value.Index(0), names),
			func(count int) { repeat(value, count, func(reflect.Value, int) {}) },
			func(count int) { repeat(value, count, distinguish) })
		if value.Index(0).Kind() == reflect.Struct {
			ways = append(ways, func(count int) { repeat(value, count, addTag) })
		}
		if len(names) > 0 {
			ways = append(ways, func(count int) {
				names[len(names)-1].SetString(strings.Repeat("n", 32_000))
				repeat(value, max(1, count/64), distinguish)
			})
		}
	case value.Kind() == reflect.Slice && !isList(value):
		ways = append(ways, func(count int) { value.SetBytes(make([]byte, 256*count)) })
	}
	return ways
}

func repeat(list reflect.Value, count int, vary func(item reflect.Value, index int)) {
	items := reflect.MakeSlice(list.Type(), count, count)
	for index := range count {
		items.Index(index).Set(list.Index(0))
		vary(items.Index(index), index)
	}
	list.Set(items)
}

// distinguish changes the first name or number of an item.
func distinguish(item reflect.Value, index int) {
	switch {
	case item.Kind() == reflect.String:
		item.SetString("n" + strconv.Itoa(index))
	case item.Type() == reflect.TypeFor[*string]():
		item.Set(reflect.ValueOf(new("n" + strconv.Itoa(index))))
	case item.Kind() == reflect.Int32:
		item.SetInt(int64(index))
	case item.Kind() == reflect.Struct:
		for _, part := range item.Fields() {
			if part.Kind() == reflect.String || part.Kind() == reflect.Int32 || part.Type() == reflect.TypeFor[*string]() {
				distinguish(part, index)
				return
			}
		}
	}
}

func addTag(item reflect.Value, _ int) {
	if field := item.FieldByName("UnknownTags"); field.IsValid() {
		var tags kmsg.Tags
		tags.Set(100, nil)
		field.Set(reflect.ValueOf(tags))
	}
}

// costliestFrames returns, for each way in which a request can grow, about the largest frame
// that the broker answers, and then one that it refuses, if there is one.
func (g *target) costliestFrames(newRequest func() kmsg.Request) (frames [][]byte) {
	g.t.Helper()
	plain := frameOf(newRequest())
	if _, err := g.exchange(plain, false); err != nil {
		g.t.Fatalf("the plain %s request got no answer: %v\n%s", kmsg.NameForKey(newRequest().Key()), err, g)
	}
	frames = append(frames, plain)
	var refused [][]byte
	for way := range inflationsOf(reflect.ValueOf(newRequest()).Elem(), nil) {
		for count := g.mostEntries; count > 0; count = count * 5 / 8 {
			request := newRequest()
			inflationsOf(reflect.ValueOf(request).Elem(), nil)[way](count)
			frame := frameOf(request)
			if len(frame) == len(plain) {
				break // The version does not have this field.
			}
			if _, err := g.exchange(frame, false); err == nil {
				frames = append(frames, frame)
				break
			}
			if refused == nil {
				refused = [][]byte{frame}
			}
		}
	}
	return append(frames, refused...)
}
