package fault

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

// PlaceOf is api.ErrorPlace. TestMain sets it, because package api imports this one.
var PlaceOf func(kmsg.Key) reject.Place

// imageOfTwoTopics has the topics "a" and "b", with two partitions each.
func imageOfTwoTopics(t *testing.T) *metadata.Image {
	settings, err := config.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	node, err := controller.Start(t.Context(), controller.Options{Settings: settings, RaftID: 1, Store: quorum.NewMemory()})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	if _, err := node.Register(t.Context(), metadata.Broker{ID: 1}, controller.LastRun{}); err != nil {
		t.Fatal(err)
	}
	topics := []kmsg.CreateTopicsRequestTopic{{Topic: "a", NumPartitions: 2, ReplicationFactor: 1}, {Topic: "b", NumPartitions: 2, ReplicationFactor: 1}}
	if _, err := node.Do(t.Context(), &kmsg.CreateTopicsRequest{Version: 7, Topics: topics}); err != nil {
		t.Fatal(err)
	}
	return node.Image()
}

// populate gives each list two items, which stand for the topics "a" and "b" and the
// partitions 0 and 1.
func populate(value reflect.Value, position int, image *metadata.Image) {
	topic := image.Topic([]string{"a", "b"}[position])
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			switch name := value.Type().Field(i).Name; {
			case name == "TopicID":
				value.Field(i).Set(reflect.ValueOf(topic.ID).Convert(value.Field(i).Type()))
			case name != "Version" && name != "UnknownTags":
				populate(value.Field(i), position, image)
			}
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 2, 2))
		for i := range 2 {
			populate(value.Index(i), i, image)
		}
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		populate(value.Elem(), position, image)
	case reflect.String:
		value.SetString(topic.Name)
	case reflect.Int32:
		value.SetInt(int64(position))
	}
}

// received returns a full request as it is after the wire, with only its version's fields.
func received(t *testing.T, key kmsg.Key, version int16, image *metadata.Image) kmsg.Request {
	sent, request := key.Request(), key.Request()
	populate(reflect.ValueOf(sent).Elem(), 0, image)
	sent.SetVersion(version)
	request.SetVersion(version)
	if err := request.ReadFrom(sent.AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	return request
}

// errorsIn returns how often a code is in a response after the wire.
func errorsIn(t *testing.T, response kmsg.Response, request kmsg.Request, code int16) (count int) {
	response.SetVersion(request.GetVersion())
	decoded := request.ResponseKind()
	if err := decoded.ReadFrom(response.AppendTo(nil)); err != nil {
		t.Fatal(err)
	}
	var walk func(reflect.Value)
	walk = func(value reflect.Value) {
		switch value.Kind() {
		case reflect.Struct:
			if found := value.FieldByName("ErrorCode"); found.IsValid() && found.Int() == int64(code) {
				count++
			}
			for _, part := range value.Fields() {
				walk(part)
			}
		case reflect.Slice:
			for _, element := range value.Seq2() {
				walk(element)
			}
		}
	}
	walk(reflect.ValueOf(decoded).Elem())
	return count
}

func meet(t *testing.T, spec Spec, request kmsg.Request, image *metadata.Image) *Effects {
	set := NewSet(PlaceOf)
	spec.API, spec.Error = kmsg.NameForKey(request.Key()), "POLICY_VIOLATION"
	if _, err := set.Add(spec); err != nil {
		t.Fatal(err)
	}
	effects := set.Match(Request{Key: kmsg.Key(request.Key()), Targets: Targets(request, PlaceOf(kmsg.Key(request.Key())), image)})
	if effects == nil {
		t.Fatalf("%+v does not match v%d", spec, request.GetVersion())
	}
	return effects
}

// eachRefusable visits the versions that clients send of the APIs that Respond refuses by itself.
func eachRefusable(t *testing.T, image *metadata.Image, visit func(*testing.T, kmsg.Key, kmsg.Request)) {
	for number := range int16(kmsg.MaxKey + 1) {
		key := kmsg.Key(number)
		if key.Request() == nil || PlaceOf(key) == reject.Nowhere || key == kmsg.Produce || key == kmsg.Fetch || key == kmsg.Metadata {
			continue
		}
		newest := key.Request().MaxVersion()
		if key == kmsg.AddPartitionsToTxn {
			newest = 3
		}
		for version := range newest + 1 {
			t.Run(fmt.Sprint(key.Name(), version), func(t *testing.T) { visit(t, key, received(t, key, version, image)) })
		}
	}
}

func TestAnErrorReachesTheClientInEveryVersionAndNothingIsCarriedOut(t *testing.T) {
	image := imageOfTwoTopics(t)
	eachRefusable(t, image, func(t *testing.T, key kmsg.Key, request kmsg.Request) {
		response := meet(t, Spec{}, request, image).Respond(request, PlaceOf(key), image, func() kmsg.Response {
			t.Error("the request was carried out")
			return request.ResponseKind()
		})
		want := max(1, map[reject.Place]int{reject.PerTopic: 2, reject.PerPartition: 4}[PlaceOf(key)])
		if got := errorsIn(t, response, request, errcode.PolicyViolation); got < want {
			t.Errorf("the error is there %d times, want %d", got, want)
		}
	})
}

func TestAnErrorForOnePartLeavesTheRestToBeCarriedOut(t *testing.T) {
	image := imageOfTwoTopics(t)
	eachRefusable(t, image, func(t *testing.T, key kmsg.Key, request kmsg.Request) {
		spec, want := Spec{Topic: "b"}, []protocol.TopicPartition{{Topic: "a", Partition: reject.NoPartition}}
		switch place := PlaceOf(key); {
		case !place.HasTopics():
			return
		case place == reject.PerPartition:
			spec.Partitions, want = []int32{0}, []protocol.TopicPartition{{Topic: "a", Partition: 0}, {Topic: "a", Partition: 1}, {Topic: "b", Partition: 1}}
		}
		response := meet(t, spec, request, image).Respond(request, PlaceOf(key), image, func() kmsg.Response {
			if left := Targets(request, PlaceOf(kmsg.Key(request.Key())), image); !slices.Equal(left, want) {
				t.Errorf("the handler got %v", left)
			}
			// Refusing the rest with another code yields a response of the right shape.
			return reject.All(request, PlaceOf(key), errcode.NotController)
		})
		injected, handled := errorsIn(t, response, request, errcode.PolicyViolation), errorsIn(t, response, request, errcode.NotController)
		if listed := reflect.ValueOf(response).Elem().FieldByName("Topics").Len(); injected != 1 || handled != len(want) || listed != 2 {
			t.Errorf("got %+v", response)
		}
	})
}

func TestMetadataIsSpoiledByTopicOrByPartition(t *testing.T) {
	image := imageOfTwoTopics(t)
	for want, spec := range map[string]Spec{"a 0 [1 1] b 44 [] ": {Topic: "b"}, "a 0 [1 1] b 0 [1 -1] ": {Topic: "b", Partitions: []int32{1}}} {
		everything := &kmsg.MetadataRequest{Version: 12}
		response := meet(t, spec, everything, image).Respond(everything, reject.PerPartition, image, func() kmsg.Response {
			led := []kmsg.MetadataResponseTopicPartition{{Partition: 0, Leader: 1}, {Partition: 1, Leader: 1}}
			return &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new("a"), Partitions: slices.Clone(led)}, {Topic: new("b"), Partitions: led}}}
		})
		var got strings.Builder
		for _, topic := range response.(*kmsg.MetadataResponse).Topics {
			var leaders []int32
			for _, partition := range topic.Partitions {
				leaders = append(leaders, partition.Leader)
			}
			fmt.Fprintf(&got, "%s %d %v ", *topic.Topic, topic.ErrorCode, leaders)
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}
