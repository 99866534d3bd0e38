package differential

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func configScenarios() []scenario {
	return []scenario{
		{name: "configs of topics", play: topicConfigs, across: across(kmsg.DescribeConfigs)},
		{name: "configs of the broker", play: brokerConfigs},
		{name: "configs of the wrong resource", play: configsWithErrors, across: across(kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs)},
		{name: "configs replaced", play: configsReplaced, across: across(kmsg.AlterConfigs)},
		{name: "configs altered", play: configsAltered, across: across(kmsg.IncrementalAlterConfigs)},
		{name: "configs of topics validated", play: topicConfigValues},
		{name: "configs of the broker altered", play: brokerConfigsAltered, alone: true},
		{name: "configs of the broker refused", play: brokerConfigsRefused},
		{name: "configs listed", play: configResourcesListed, across: across(kmsg.ListConfigResources)},
	}
}

func topicConfigs(s *session) {
	topic := s.topic("a", 1, "retention.ms=604800000", "cleanup.policy=delete, compact", "min.cleanable.dirty.ratio=.250", "preallocate=TRUE")
	s.send(describeConfigs(topicResource, topic))
	s.send(describeConfigs(topicResource, topic), with{"IncludeSynonyms": false, "IncludeDocumentation": true})
	s.send(describeConfigs(topicResource, topic, "segment.ms", "nonsense", "log.retention.ms", "segment.ms"))
	s.send(describeConfigs(topicResource, topic), with{"ConfigNames": []string{}})
	s.send(merge(describeConfigs(topicResource, topic, "flush.ms"), describeConfigs(topicResource, topic, "retention.ms")))
	s.send(merge(describeConfigs(topicResource, offsetsTopic), describeConfigs(topicResource, transactionsTopic)))
}

func brokerConfigs(s *session) {
	s.send(describeConfigs(brokerResource, "1"))
	s.send(describeConfigs(brokerResource, "1", "num.partitions", "nonsense", "retention.ms"), with{"IncludeDocumentation": true})
	s.send(describeConfigs(brokerResource, ""))
}

func configsWithErrors(s *session) {
	try := func(kind kmsg.ConfigResourceType, resource string) {
		s.send(describeConfigs(kind, resource, "retention.ms"))
		s.send(replaceConfigs(kind, resource, "retention.ms=1"))
		s.send(alterConfigs(kind, resource, set("retention.ms", "1")))
	}
	for _, topic := range append(s.badTopicNames(), s.name("missing")) {
		try(topicResource, topic)
	}
	for _, broker := range []string{"2", "-1", "one"} {
		try(brokerResource, broker)
		try(kmsg.ConfigResourceTypeBrokerLogger, broker)
	}
	try(0, s.name("a"))
	try(99, s.name("a"))
	s.send(&kmsg.DescribeConfigsRequest{})
	s.send(&kmsg.AlterConfigsRequest{})
	s.send(&kmsg.IncrementalAlterConfigsRequest{})
}

func configsReplaced(s *session) {
	a, b := s.topic("a", 1, "cleanup.policy=compact"), s.topic("b", 1)
	for _, request := range []*kmsg.AlterConfigsRequest{
		edited(replaceConfigs(topicResource, a, "retention.ms=-1"), with{"ValidateOnly": true}),
		replaceConfigs(topicResource, a, "retention.ms=-1", "nonsense=1"),
		replaceConfigs(topicResource, a, "retention.ms=soon"),
		replaceConfigs(topicResource, a, "retention.ms"),
		replaceConfigs(topicResource, a, "retention.ms=1", "retention.ms=2"),
		merge(replaceConfigs(topicResource, b, "flush.ms=x"), replaceConfigs(topicResource, a, "retention.ms=-1")),
		replaceConfigs(topicResource, a),
	} {
		s.send(request)
		s.send(describeConfigs(topicResource, a, "retention.ms", "cleanup.policy"))
	}
}

func configsAltered(s *session) {
	const policy, throttled = "cleanup.policy", "leader.replication.throttled.replicas"
	topic := s.topic("a", 1)
	for _, changes := range [][]change{
		{},
		{set("retention.ms", "-1"), appendTo(policy, "compact")},
		{appendTo(policy, "compact,delete")},
		{subtract(policy, "delete")},
		{subtract(policy, "nonsense")},
		{subtract(policy, "compact")},
		{appendTo(policy, "nonsense")},
		{unset(policy), unset("flush.ms")},
		{subtract(policy, "delete")},
		{appendTo(throttled, "0:1, 1:1")},
		{appendTo(throttled, "*")},
		{appendTo("retention.ms", "1")},
		{subtract("retention.ms", "1")},
		{unset("nonsense")},
		{appendTo("nonsense", "1")},
		{set("retention.ms", "5"), set("nonsense", "1")},
		{set("retention.ms", "5"), unset("retention.ms")},
		{{Name: "retention.ms"}},
		{{Name: policy, Op: kmsg.IncrementalAlterConfigOpAppend}},
		{{Name: "retention.ms", Op: 9, Value: new("5")}},
		{set("min.compaction.lag.ms", "10"), set("max.compaction.lag.ms", "5")},
	} {
		s.send(alterTopic(topic, changes...))
		s.send(describeConfigs(topicResource, topic, "retention.ms", policy, throttled))
	}
	s.send(alterTopic(topic, set("max.message.bytes", "0")), with{"ValidateOnly": true})
	s.send(merge(alterTopic(topic, set("max.message.bytes", "0")), alterTopic(topic, set("flush.ms", "1"))))
	s.send(produce(topic, 0, s.sized(100)))
	s.send(alterTopic(topic, set("max.message.bytes", "100")))
	s.send(produce(topic, 0, s.sized(100)))
}

// topicConfigValues offers each of Kafka's topic configs a range of values.
func topicConfigValues(s *session) {
	topic := s.topic("a", 1)
	var names []string
	for _, config := range s.ask(describeConfigs(topicResource, topic)).(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
		names = append(names, config.Name)
	}
	slices.Sort(names)
	const values = "|-3|-2|-1|0|1|+4| 10 |18|23|0.5|1e3|0x10|1048576|2147483648|9223372036854775808|true|False|" +
		"gzip|GZIP|producer|compact|delete,delete|LogAppendTime|*|0:1,1:1|0:"
	for _, name := range names {
		for value := range strings.SplitSeq(values, "|") {
			s.send(alterTopic(topic, set(name, value)), with{"ValidateOnly": true})
		}
	}
}

func brokerConfigsAltered(s *session) {
	topic := s.topic("a", 1)
	look := func() {
		s.send(describeConfigs(brokerResource, ""))
		s.send(describeConfigs(brokerResource, "1", "message.max.bytes", "log.retention.ms", "log.cleanup.policy"))
		s.send(describeConfigs(topicResource, topic, "max.message.bytes", "retention.ms", "cleanup.policy"))
		s.send(produce(topic, 0, s.batch("key="+strings.Repeat("x", 1500))))
	}
	defer look()
	defer s.send(replaceConfigs(brokerResource, "1"))
	defer s.send(alterConfigs(brokerResource, "", unset("message.max.bytes"), unset("log.retention.ms"), unset("log.cleanup.policy")))

	s.send(alterConfigs(brokerResource, "", set("message.max.bytes", "1000"), set("log.retention.ms", "999999999")))
	look()
	s.send(replaceConfigs(brokerResource, "1", "message.max.bytes=2000"))
	s.send(alterConfigs(brokerResource, "", appendTo("log.cleanup.policy", "compact")))
	look()
	s.send(alterTopic(topic, set("max.message.bytes", "500")))
	look()
}

func brokerConfigsRefused(s *session) {
	for _, broker := range []string{"", "1"} {
		for _, config := range []string{
			"node.id=5", "num.partitions=2", "auto.create.topics.enable=false", "log.retention.hours=1", "log.dirs=/nowhere",
			"message.max.bytes=many", "message.max.bytes=-1", "message.max.bytes", "log.segment.bytes=5", "compression.type=zip",
			"min.insync.replicas=1", "min.insync.replicas=0", "log.cleaner.threads=2", "nonsense=1", "retention.ms=1",
		} {
			name, value := splitConfig(config)
			s.send(alterConfigs(brokerResource, broker, change{Name: name, Value: value}), with{"ValidateOnly": true})
		}
		s.send(alterConfigs(brokerResource, broker, unset("min.insync.replicas")), with{"ValidateOnly": true})
		s.send(replaceConfigs(brokerResource, broker, "node.id=5"), with{"ValidateOnly": true})
	}
}

func configResourcesListed(s *session) {
	s.topic("a", 1)
	for _, kinds := range [][]int8{{2}, {4}, {2, 4, 2}, {16}, {0}, {2, 99}, {8}, {32}, nil} {
		s.send(&kmsg.ListConfigResourcesRequest{ResourceTypes: kinds})
	}
}
