package metadata

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata/internal/record"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// settingsOf resolves KEY=VALUE pairs.
func settingsOf(t testing.TB, pairs ...string) *config.Settings {
	t.Helper()
	values := make(map[string]string)
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		values[key] = value
	}
	settings, err := config.Resolve(config.Layer{Source: "the test", Values: values})
	noError(t, err)
	return settings
}

// rig runs a controller by hand, and keeps its log.
type rig struct {
	t          testing.TB
	controller *controller
	log        [][]byte
}

func newRig(t testing.TB, seed uint64, settings ...string) *rig {
	r := &rig{t: t, controller: newController(settingsOf(t, settings...), emptyImage, rand.New(rand.NewPCG(seed, 0)))}
	r.step(coord.Loaded{})
	return r
}

func (r *rig) step(message any) coord.Output {
	r.t.Helper()
	output := r.controller.Step(coord.Time{}, coord.Input{Ticket: 1, Message: message})
	for _, proposed := range output.Records {
		r.append(proposed.Value)
	}
	return output
}

func (r *rig) ask(message any) any {
	r.t.Helper()
	return r.step(message).Replies[0].Response
}

// write appends a record that no request leads to.
func (r *rig) write(written *record.Record) {
	r.t.Helper()
	value, err := encode(written)
	noError(r.t, err)
	r.append(value)
}

func (r *rig) append(value []byte) {
	r.t.Helper()
	noError(r.t, r.controller.Apply(coord.Record{Offset: int64(len(r.log)), Value: value}))
	r.log = append(r.log, value)
}

func (r *rig) image() *Image {
	r.step(barrier{})
	return r.controller.image
}

func creating(name string, partitions int32, replicationFactor int16) *kmsg.CreateTopicsRequest {
	return &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{
		{Topic: name, NumPartitions: partitions, ReplicationFactor: replicationFactor},
	}}
}

func deleting(names ...string) *kmsg.DeleteTopicsRequest {
	return &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: names}
}

func growing(name string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: name, Count: count}}}
}

// dump prints every field of an image, without the help of the snapshot code.
func dump(image *Image) string {
	var out strings.Builder
	flat := *image
	flat.brokers, flat.topics, flat.names, flat.deletions.newest = nil, nil, nil, nil
	if len(flat.brokerConfigs) == 0 {
		flat.brokerConfigs = nil
	}
	fmt.Fprintf(&out, "%+v\n%d ids, deleted %x\n", flat, image.names.Len(), image.deletions.oldestFirst())
	for _, broker := range image.Brokers() {
		fmt.Fprintf(&out, "%+v\n", *broker)
	}
	for topic := range image.Topics() {
		fmt.Fprintf(&out, "%+v found by id: %t\n", *topic, image.TopicByID(topic.ID) == topic)
	}
	return out.String()
}
