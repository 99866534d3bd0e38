package clients

import (
	"fmt"
	"slices"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// allCodecs lists the codecs in the order of their numbers on the wire.
func allCodecs() []string { return []string{"none", "gzip", "snappy", "lz4", "zstd"} }

type client struct {
	driver

	name             string
	codecs           []string
	consumerProtocol bool
	// emptyReadsAsNull is set for a client that returns the same for both, from any broker.
	emptyReadsAsNull bool
}

func allClients() []client {
	return []client{
		{name: "kafka-go", driver: segmentio{}, codecs: allCodecs(), emptyReadsAsNull: true},
		{name: "kafkajs", driver: program(kafkajs), codecs: []string{"none", "gzip"}},
		{name: "java", driver: program(java), codecs: allCodecs()},
		{name: "confluent-kafka", driver: python("confluent"), codecs: allCodecs()},
		{name: "kcat", driver: kcat{}, codecs: allCodecs()},
		{name: "kafka-python", driver: python("kafka_python"), codecs: allCodecs()},
		{name: "aiokafka", driver: python("aiokafka"), codecs: allCodecs()},
		{name: "franz-go", driver: franz{}, codecs: allCodecs()},
		{name: "sarama", driver: ibm{}, codecs: allCodecs()},
		{name: "java-kip848", driver: program(java), codecs: []string{"lz4"}, consumerProtocol: true},
		{name: "confluent-kafka-kip848", driver: python("confluent"), codecs: []string{"lz4"}, consumerProtocol: true},
		{name: "franz-go-kip848", driver: franz{}, codecs: []string{"lz4"}, consumerProtocol: true},
	}
}

// Each client produces with each of its codecs, and consumes that as a group member. After a kill -9 of the broker, a
// new member resumes from the commits. What it then reads was compressed by the broker, with each codec again.
func TestProduceConsumeCommitAndResume(t *testing.T) {
	for _, client := range allClients() {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			broker := harness.StartBroker(t, nil)
			group := client.name + "-group"

			var topics []string
			var first []record
			for _, codec := range client.codecs {
				topic := client.name + "-" + codec
				topics = append(topics, topic)
				broker.CreateTopic(t, topic, 3, nil)
				first = append(first, produceAndCheck(t, broker, client, topic, codec, codec)...)
			}
			consumeAndCheck(t, broker, client, subscription{topics: topics, group: group}, first)

			broker.Restart()

			var second []record
			for _, codec := range client.codecs {
				topic := client.name + "-" + codec
				second = append(second, produceAndCheck(t, broker, franz{}, topic, codec, codec)...)
				if codec != "none" {
					topic += "-by-broker"
					topics = append(topics, topic)
					broker.CreateTopic(t, topic, 1, harness.Properties{"compression.type": codec})
					second = append(second, produceAndCheck(t, broker, franz{}, topic, "none", codec)...)
				}
			}
			consumeAndCheck(t, broker, client, subscription{topics: topics, group: group}, second)
		})
	}
}

// produceAndCheck has producer send sample records, and returns them as they are stored.
func produceAndCheck(t *testing.T, broker *harness.Broker, producer driver, topic, sentCodec, storedCodec string) []record {
	t.Helper()
	before := franz{}.records(broker.ReadCommitted(t, topic))
	sent := sampleRecords(topic, fmt.Sprint("after ", len(before)), 295)
	producer.produce(t, broker.Address, topic, sentCodec, sent)

	stored := awaitRecords(t, broker, topic, len(before)+len(sent))
	requireCodec(t, stored, storedCodec)
	added := slices.DeleteFunc(franz{}.records(stored), func(r record) bool {
		return slices.ContainsFunc(before, func(old record) bool { return old.position == r.position })
	})
	requireContents(t, "stored", added, sent)
	requireSendOrder(t, added)
	return added
}

// consumeAndCheck demands that a member of the group reads want and nothing else, and commits that it has.
func consumeAndCheck(t *testing.T, broker *harness.Broker, consumer client, member subscription, want []record) {
	t.Helper()
	want = slices.Clone(want)
	for i, r := range want {
		if consumer.emptyReadsAsNull && r.Value != nil && *r.Value == "" {
			want[i].Value = nil
		}
	}
	member.count, member.consumerProtocol = len(want), consumer.consumerProtocol
	requireSequences(t, "consumed", consumer.consume(t, broker.Address, member), want)

	groupType := "classic"
	if consumer.consumerProtocol {
		groupType = "consumer"
	}
	groups, err := broker.Admin(t).ListGroupsByType(harness.Context(t), []string{groupType})
	if _, listed := groups[member.group]; err != nil || !listed {
		t.Fatalf("the groups of type %s are %v (%v), want %s among them", groupType, groups.Groups(), err, member.group)
	}

	commits, err := broker.Admin(t).FetchOffsets(harness.Context(t), member.group)
	harness.Must(t, err)
	for _, r := range want {
		if commit, exists := commits.Lookup(r.Topic, r.Partition); !exists || commit.At <= r.Offset {
			t.Fatalf("the group read %v, and committed %+v", r.position, commit)
		}
	}
}
