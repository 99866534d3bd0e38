package controller

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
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
	controller *machine
	log        [][]byte
	now        time.Time
}

func newRig(t testing.TB, seed uint64, settings ...string) *rig {
	r := &rig{t: t, now: time.Unix(1, 0), controller: newMachine(settingsOf(t, settings...), metadata.EmptyImage, rand.New(rand.NewPCG(seed, 0)))}
	r.take(r.controller.Loaded(coord.Time{Monotonic: r.now}, 0))
	return r
}

// step runs a message, or a request of Kafka's protocol.
func (r *rig) step(input any) output {
	r.t.Helper()
	if request, isKafka := input.(kmsg.Request); isKafka {
		input = kafkaRequest{request}
	}
	return r.take(r.controller.step(coord.Time{Monotonic: r.now}, 1, input.(message)))
}

// resultOf returns the error, Kafka response or number with which a step replied, or nil.
func resultOf(input any, output output) any {
	_, response, err := output.Replies[0].Unpack()
	if err != nil {
		return err
	}
	if m, ok := input.(message); ok && returnsNumber(m) {
		return response.(reply).number
	}
	return response.(reply).response
}

func (r *rig) take(output output) output {
	r.t.Helper()
	for _, proposed := range output.Records {
		r.append(proposed.Value)
	}
	return output
}

func (r *rig) ask(message any) any {
	r.t.Helper()
	return resultOf(message, r.step(message))
}

// write appends a record that no request leads to.
func (r *rig) write(written *record.Record) {
	r.t.Helper()
	value, err := record.Encode(written)
	noError(r.t, err)
	r.append(value)
}

func (r *rig) append(value []byte) {
	r.t.Helper()
	noError(r.t, r.controller.Apply(coord.Record{Offset: int64(len(r.log)), Value: value}))
	r.log = append(r.log, value)
}

func (r *rig) image() *metadata.Image {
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

// dump prints the contents of an image without using the snapshot code.
func dump(image *metadata.Image) string {
	var out strings.Builder
	for entity, rates := range image.Quotas().All() {
		fmt.Fprintln(&out, entity, rates)
	}
	features, featuresEpoch := image.Features()
	fmt.Fprintln(&out, image.Offset(), image.FormatLevel(), image.ClusterID(), image.Secret(), features, featuresEpoch,
		image.PartitionCount(), image.NextProducerID(), slices.Collect(image.ACLs().All()), dumpBrokerConfigs(image))
	fmt.Fprintf(&out, "deleted %x\n", image.DeletedTopics())
	for _, broker := range image.Brokers() {
		fmt.Fprintf(&out, "%+v\n", *broker)
	}
	for topic := range image.Topics() {
		fmt.Fprintf(&out, "%s %x %v found by id: %t\n", topic.Name, topic.ID, topic.Configs, image.TopicByID(topic.ID) == topic)
		for _, partition := range topic.Partitions {
			fmt.Fprintln(&out, dumpPartition(partition))
		}
	}
	for group := range image.ConfiguredGroups() {
		fmt.Fprintf(&out, "group %q %q\n", group, image.GroupConfigs(group))
	}
	return out.String()
}

// dumpBrokerConfigs prints the cluster-wide configs and those of every broker id that the tests use.
func dumpBrokerConfigs(image *metadata.Image) string {
	var out strings.Builder
	for id := metadata.ClusterWide; id < 10; id++ {
		fmt.Fprintln(&out, id, image.BrokerConfigs(id))
	}
	return out.String()
}

func dumpPartition(p metadata.Partition) string {
	text := fmt.Appendf(nil, "leader %d, epochs %d/%d, replicas %v, ISR %v", p.Leader, p.LeaderEpoch, p.PartitionEpoch, p.Replicas, p.ISR)
	for position, brokers := range [][]int32{p.Eligible(), p.LastKnownEligible(), p.Unverified(), p.Adding(), p.Removing()} {
		if len(brokers) > 0 {
			text = fmt.Appendf(text, ", %s %v", []string{"eligible", "last known", "unverified", "adding", "removing"}[position], brokers)
		}
	}
	if p.UncleanEpoch() > 0 {
		text = fmt.Appendf(text, ", unclean epoch %d", p.UncleanEpoch())
	}
	return string(text)
}
