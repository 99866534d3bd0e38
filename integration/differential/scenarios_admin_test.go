package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func adminScenarios() []scenario {
	return []scenario{
		{name: "admin deletes records", play: recordsDeleted, across: across(kmsg.DeleteRecords)},
		{name: "admin describes log directories", play: logDirectories, across: across(kmsg.DescribeLogDirs)},
		{name: "admin describes producers", play: producersDescribed, across: across(kmsg.DescribeProducers)},
		{name: "admin describes the quorum", play: quorumDescribed, across: across(kmsg.DescribeQuorum)},
		{name: "admin sets quotas", play: quotasSet, across: across(kmsg.AlterClientQuotas, kmsg.DescribeClientQuotas)},
		{name: "admin sets other quotas", play: otherQuotas},
		{name: "admin cannot update features", play: featuresRefused, across: across(kmsg.UpdateFeatures)},
		{name: "admin updates features", play: featuresUpdated, across: across(kmsg.UpdateFeatures), alone: true},
	}
}

func recordsDeleted(s *session) {
	topic := s.topic("a", 2)
	s.send(deleteRecords(topic, 0, 0))
	s.send(deleteRecords(topic, 0, 1))
	s.send(produce(topic, 0, s.batch("a", "b", "c", "d")))
	for _, offset := range []int64{5, -2, 2, 2, 1, 0, 3, latest} {
		s.send(deleteRecords(topic, 0, offset))
		s.send(listOffsets(topic, 0, earliest))
	}
	s.send(produce(topic, 0, s.batch("e")))
	s.send(merge(deleteRecords(topic, 1, 0), deleteRecords(topic, 2, 0), deleteRecords(s.name("missing"), 0, 0), deleteRecords(".", 0, 0)))
	s.send(merge(deleteRecords(topic, 0, 9), deleteRecords(topic, 0, 4)))
	s.send(deleteRecords(topic, 0, 0), with{"Topics": nil})
	s.send(deleteRecords(offsetsTopic, 0, 0))
	s.send(deleteRecords(s.topic("compacted", 1, "cleanup.policy=compact"), 0, 0))
	s.send(deleteRecords(s.topic("both", 1, "cleanup.policy=compact,delete"), 0, 0))
	s.send(deleteRecords(s.topic("neither", 1, "cleanup.policy="), 0, 0))

	p := s.producer("p")
	p.write(topic, 1, "open", "open")
	s.send(deleteRecords(topic, 1, 1))
	s.send(fetchCommitted(topic, 1, 1))
	s.send(describeProducers(topic, 1))
	p.abort()
	s.send(fetchCommitted(topic, 1, 1))
}

func logDirectories(s *session) {
	a, b := s.topic("a", 3), s.topic("b", 1)
	s.send(merge(produce(a, 0, s.sized(100)), produce(a, 2, s.batch("a", "b"))))
	s.send(&kmsg.DescribeLogDirsRequest{})
	s.send(&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{}})
	s.send(merge(describeLogDirs(b, 0), describeLogDirs(a, 2, 2, 7), describeLogDirs(s.name("missing"), 0)))
	s.send(describeLogDirs(a))
}

func producersDescribed(s *session) {
	topic, p := s.topic("a", 2), s.producer("p")
	s.send(merge(describeProducers(topic, 1, 0, 0, 2, -1), describeProducers(s.name("missing"), 0), describeProducers(".", 0)))
	s.send(describeProducers(topic))
	s.send(&kmsg.DescribeProducersRequest{})
	s.send(produce(topic, 0, s.batch("a", "b").by(s.producerID(), 2, 0)))
	p.write(topic, 0, "c", "d")
	s.send(describeProducers(topic, 0))
	p.commit()
	s.send(describeProducers(topic, 0))
	p.write(topic, 0, "e")
	s.send(describeProducers(topic, 0))
}

func quorumDescribed(s *session) {
	const log = "__cluster_metadata"
	describe := func(topic string, partition int32) *kmsg.DescribeQuorumRequest {
		return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{
			Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: partition}},
		}}}
	}
	s.send(describe(log, 0))
	s.send(describe(log, 1))
	s.send(describe(s.name("a"), 0))
	s.send(merge(describe(log, 0), describe(log, 1)))
	s.send(&kmsg.DescribeQuorumRequest{})
}

const (
	upgrade         = 1
	safeDowngrade   = 2
	unsafeDowngrade = 3
)

func updateFeature(feature string, level int16, how int8) *kmsg.UpdateFeaturesRequest {
	return &kmsg.UpdateFeaturesRequest{TimeoutMillis: longMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{
		{Feature: feature, MaxVersionLevel: level, UpgradeType: how, AllowDowngrade: how > upgrade},
	}}
}

func featuresRefused(s *session) {
	const transactions = "transaction.version"
	for _, request := range []*kmsg.UpdateFeaturesRequest{
		updateFeature(transactions, 2, upgrade),
		updateFeature(transactions, 2, safeDowngrade),
		updateFeature(transactions, 1, upgrade),
		updateFeature(transactions, 0, upgrade),
		updateFeature(transactions, 99, upgrade),
		updateFeature(transactions, -1, unsafeDowngrade),
		updateFeature(transactions, 2, 0),
		updateFeature("nonsense", 1, upgrade),
		updateFeature("nonsense", 0, safeDowngrade),
		updateFeature("", 1, upgrade),
		updateFeature("metadata.version", 999, upgrade),
		updateFeature("metadata.version", 1, safeDowngrade),
		merge(updateFeature(transactions, 2, upgrade), updateFeature("nonsense", 1, upgrade)),
		merge(updateFeature(transactions, 2, upgrade), updateFeature(transactions, 2, upgrade)),
		{TimeoutMillis: longMillis},
	} {
		s.send(request)
	}
}

func featuresUpdated(s *session) {
	const transactions = "transaction.version"
	defer s.send(apiVersions())
	defer s.send(updateFeature(transactions, 2, upgrade))
	s.send(updateFeature(transactions, 1, safeDowngrade), with{"ValidateOnly": true})
	s.send(apiVersions())
	s.send(updateFeature(transactions, 0, unsafeDowngrade))
	s.send(apiVersions())
	s.send(updateFeature(transactions, 1, upgrade))
	s.send(apiVersions())
}

// alterQuota sets one quota of an entity, whose parts are written as type=name, or as a bare type for the default.
func alterQuota(key string, value float64, entity ...string) *kmsg.AlterClientQuotasRequest {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}}}
	for _, part := range entity {
		kind, name := splitConfig(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}
}

func describeQuotas(entity ...string) *kmsg.DescribeClientQuotasRequest {
	request := &kmsg.DescribeClientQuotasRequest{}
	for _, part := range entity {
		component := kmsg.DescribeClientQuotasRequestComponent{MatchType: kmsg.QuotasMatchTypeExact}
		if component.EntityType, component.Match = splitConfig(part); component.Match == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		}
		request.Components = append(request.Components, component)
	}
	return request
}

func quotasSet(s *session) {
	const rate = "producer_byte_rate"
	user, client := "user="+s.name("u"), "client-id="+s.name("c")
	look := func() {
		for _, entity := range [][]string{{user}, {client}, {user, client}, {user, "client-id"}} {
			s.send(describeQuotas(entity...))
			s.send(describeQuotas(entity...), with{"Strict": true})
		}
	}
	all := merge(alterQuota(rate, 1000, user), alterQuota("consumer_byte_rate", 2000, client, user), alterQuota(rate, 3000, user, "client-id"))
	s.send(all, with{"ValidateOnly": true})
	look()
	s.send(all, with{"ValidateOnly": false})
	look()
	for _, request := range []kmsg.Request{
		alterQuota("nonsense", 1, user), alterQuota(rate, 0, user), alterQuota(rate, -1, user), alterQuota(rate, 1.5, user),
		alterQuota(rate, 1), alterQuota(rate, 1, "group=g"), alterQuota(rate, 1, user, user), alterQuota(rate, 1, "user="),
		alterQuota(rate, 1, "ip=127.0.0.2"), merge(alterQuota(rate, 1, client), alterQuota(rate, 2, client)),
		describeQuotas("group=g"), describeQuotas(user, user), describeQuotas(user, "ip"),
		edited(describeQuotas(user), with{"MatchType": 2}), edited(describeQuotas(user), with{"MatchType": 9}),
		edited(describeQuotas(user), with{"Match": nil}),
	} {
		s.send(request)
	}
	s.send(merge(all, alterQuota(rate, 0, client)), with{"Remove": true})
	look()
}

func otherQuotas(s *session) {
	s.send(merge(
		alterQuota("request_percentage", 50, "user="+s.name("a")), alterQuota("controller_mutation_rate", 50, "user="+s.name("b")),
		alterQuota("connection_creation_rate", 50, "ip=127.0.0.2"),
	), with{"ValidateOnly": true})
}
