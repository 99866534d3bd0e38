package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// show prints the named entry as VALUE@SOURCE, its flags and its synonyms. The
// sources are 1 topic, 2 this broker, 3 cluster-wide, 4 static and 5 default.
func show(entries []Entry, name string) string {
	i := slices.IndexFunc(entries, func(entry Entry) bool { return entry.Name == name })
	if i < 0 {
		return "absent"
	}
	text := func(value *string) string {
		if value == nil {
			return "null"
		}
		return *value
	}
	entry := entries[i]
	words := []string{fmt.Sprintf("%s@%d", text(entry.Value), entry.Source)}
	if entry.ReadOnly {
		words = append(words, "read-only")
	}
	if entry.Sensitive {
		words = append(words, "sensitive")
	}
	for _, synonym := range entry.Synonyms {
		words = append(words, fmt.Sprintf("%s=%s@%d", synonym.Name, text(synonym.Value), synonym.Source))
	}
	return strings.Join(words, " ")
}

func TestConfigsAreDescribedAsKafkaDescribesThem(t *testing.T) {
	static := resolve(t, "node.id=3 | log.retention.hours=100 | log.segment.bytes=2000000 | confluent.license=secret")
	dynamic := static.WithDynamic(pairs("log.retention.ms=1 | other=secret"), pairs("log.retention.ms=2 | listener.name.a.max.connections=9"))
	overrides := pairs("cleanup.policy=compact, delete,compact | min.cleanable.dirty.ratio=1e-4")
	for _, test := range []struct {
		entries    []Entry
		name, want string
	}{
		{static.DescribeTopic(nil), "cleanup.policy", "delete@5 log.cleanup.policy=delete@5"},
		{static.DescribeTopic(nil), "segment.bytes", "2000000@4 log.segment.bytes=2000000@4 log.segment.bytes=1073741824@5"},
		{static.DescribeTopic(nil), "retention.ms", "360000000@5"},
		{static.DescribeCreatedTopic(nil), "retention.ms", "360000000@4"},
		{static.DescribeTopic(nil), "internal.segment.bytes", "absent"},
		{static.DescribeTopic(pairs("internal.segment.bytes=9")), "internal.segment.bytes", "9@1 internal.segment.bytes=9@1"},
		{static.DescribeTopic(overrides), "cleanup.policy", "compact,delete@1 cleanup.policy=compact,delete@1 log.cleanup.policy=delete@5"},
		{static.DescribeTopic(overrides), "min.cleanable.dirty.ratio", "1.0E-4@1 min.cleanable.dirty.ratio=1.0E-4@1 log.cleaner.min.cleanable.ratio=0.5@5"},
		{dynamic.DescribeTopic(nil), "retention.ms", "2@2 log.retention.ms=2@2 log.retention.ms=1@3 log.retention.hours=100@4 log.retention.hours=168@5"},

		{static.DescribeBroker(), "node.id", "3@4 read-only node.id=3@4"},
		{static.DescribeBroker(), "broker.id", "3@4 read-only broker.id=3@4 broker.id=-1@5"},
		{static.DescribeBroker(), "delete.topic.enable", "true@5 read-only delete.topic.enable=true@5"},
		{static.DescribeBroker(), "group.initial.rebalance.delay.ms", "0@5 read-only group.initial.rebalance.delay.ms=0@5"},
		{static.DescribeBroker(), "log.retention.ms", "null@5"},
		{static.DescribeBroker(), "ssl.key.password", "null@5 sensitive"},
		{static.DescribeBroker(), "confluent.license", "null@4 read-only sensitive confluent.license=null@4"},
		{static.DescribeBroker(), "inter.broker.protocol.version", "absent"},
		{dynamic.DescribeBroker(), "log.retention.hours", "168@4 read-only log.retention.hours=100@4 log.retention.hours=168@5"},
		{dynamic.DescribeBroker(), "listener.name.a.max.connections", "9@2 read-only listener.name.a.max.connections=9@2 max.connections=2147483647@5"},

		{dynamic.DescribeClusterDefaults(), "log.retention.ms", "1@3 log.retention.ms=1@3"},
		{dynamic.DescribeClusterDefaults(), "other", "null@3 read-only sensitive other=null@3"},
		{dynamic.DescribeClusterDefaults(), "log.segment.bytes", "absent"},

		{static.DescribeGroup(nil), "consumer.session.timeout.ms", "45000@5 group.consumer.session.timeout.ms=45000@5"},
		{static.DescribeGroup(nil), "share.auto.offset.reset", "latest@5 share.auto.offset.reset=latest@5"},
		{DescribeClientMetrics(), "interval.ms", "300000@5"},
	} {
		if got := show(test.entries, test.name); got != test.want {
			t.Errorf("%s:\n got %s\nwant %s", test.name, got, test.want)
		}
	}
}
