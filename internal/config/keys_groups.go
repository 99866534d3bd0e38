package config

// Kafka's keys for the group protocols that assign on the broker.
const (
	GroupCoordinatorRebalanceProtocols List   = "group.coordinator.rebalance.protocols"
	GroupConsumerAssignors             List   = "group.consumer.assignors"
	GroupConsumerMaxSize               Int32  = "group.consumer.max.size"
	GroupConsumerMigrationPolicy       String = "group.consumer.migration.policy"
	GroupShareMaxSize                  Int32  = "group.share.max.size"
)

// groupProtocolKeys are the broker's keys for consumer and share groups.
func groupProtocolKeys() []*key {
	keys := []*key{
		listKey(GroupCoordinatorRebalanceProtocols, "classic,consumer,streams").oneOf("consumer", "classic", "share", "streams").notEmpty().
			honoured("Consumer groups with assignment on the broker are served only if this lists consumer."),
		listKey(GroupConsumerAssignors, "uniform,range").oneOf("uniform", "range",
			"org.apache.kafka.coordinator.group.assignor.UniformAssignor", "org.apache.kafka.coordinator.group.assignor.RangeAssignor").notEmpty().
			honoured("The assignors that members of a consumer group may ask for. The first is the default."),
		intKey(GroupConsumerMaxSize, maxInt).atLeast(1).
			honoured("The most members in one consumer group."),
		stringKey(GroupConsumerMigrationPolicy, "bidirectional").oneOfAnyCase("disabled", "downgrade", "upgrade", "bidirectional").
			honoured("In which directions a group with members may change between the classic and the consumer protocol."),
		intKey(GroupShareMaxSize, "200").between(1, 1000).
			honoured("The most members in one share group."),
	}
	for _, protocol := range []string{"consumer", "share"} {
		for _, timing := range []struct {
			name, fallback, lowest, highest string
			least                           int64
		}{
			{"session.timeout.ms", "45000", "45000", "60000", 1},
			{"heartbeat.interval.ms", "5000", "5000", "15000", 1},
			{"assignment.interval.ms", "1000", "0", "15000", 0},
		} {
			name := protocol + "." + timing.name
			lowest, highest := boundsOf(name)
			inherited := intKey(Int32("group."+name), timing.fallback).atLeast(timing.least).honoured("The default of the group config " + name + ".")
			if timing.name == "assignment.interval.ms" {
				inherited = inherited.dynamic()
			}
			keys = append(keys, inherited,
				intKey(Int32(lowest), timing.lowest).atLeast(timing.least).honoured("The least "+name+" of any group."),
				intKey(Int32(highest), timing.highest).atLeast(timing.least).honoured("The greatest "+name+" of any group."))
		}
	}
	return append(keys, shareDeliveryKeys()...)
}

// groupKeys are the configs of a group.
func groupKeys() []*key {
	inherited := func(name Int32) *key { return intKey(name, null).inherits("group." + string(name)) }
	const (
		sessionHelp    = "How long a member may go without a heartbeat."
		heartbeatHelp  = "How often members are told to send a heartbeat."
		assignmentHelp = "The least time between two computations of the group's assignment."
	)
	return []*key{
		inherited("consumer.session.timeout.ms").honoured(sessionHelp),
		inherited("consumer.heartbeat.interval.ms").honoured(heartbeatHelp),
		inherited("consumer.assignment.interval.ms").honoured(assignmentHelp),

		inherited("share.session.timeout.ms").honoured(sessionHelp),
		inherited("share.heartbeat.interval.ms").honoured(heartbeatHelp),
		inherited("share.assignment.interval.ms").honoured(assignmentHelp),

		inherited("share.delivery.count.limit").
			honoured("How often a record is delivered before the group gives it up."),
		inherited("share.partition.max.record.locks").
			honoured("How far delivery may run ahead of a partition's oldest unfinished record."),
		inherited("share.record.lock.duration.ms").
			honoured("How long a member may hold a record before it is delivered again."),
		stringKey("share.auto.offset.reset", "latest").must(offsetReset).
			honoured("Where the group begins a partition that it has never fetched from."),
		stringKey("share.isolation.level", "read_uncommitted").oneOf("read_committed", "read_uncommitted").
			honoured("Whether the records of open and aborted transactions are delivered."),
		boolKey("share.renew.acknowledge.enable", "true").
			honoured("Whether members may extend their locks."),

		boolKey("errors.deadletterqueue.copy.record.enable", "false").needs("dead-letter queues"),
		stringKey("errors.deadletterqueue.topic.name", "").needs("dead-letter queues"),

		inherited("streams.assignment.interval.ms"),
		inherited("streams.heartbeat.interval.ms"),
		inherited("streams.initial.rebalance.delay.ms").atLeast(0),
		inherited("streams.num.standby.replicas").atLeast(0),
		inherited("streams.session.timeout.ms"),
		stringKey("streams.assignor.name", null).inherits("group.streams.assignors").oneOf("sticky"),
		listKey("streams.rack.aware.assignment.tags", null).inherits("group.streams.rack.aware.assignment.tags"),
	}
}

// Kafka's keys for the delivery of records to share groups.
const (
	GroupShareMaxShareSessions       Int32 = "group.share.max.share.sessions"
	ShareStateTopicNumPartitions     Int32 = "share.coordinator.state.topic.num.partitions"
	ShareStateTopicReplicationFactor Int16 = "share.coordinator.state.topic.replication.factor"
	ShareStateTopicMinISR            Int16 = "share.coordinator.state.topic.min.isr"
	ShareStateTopicSegmentBytes      Int32 = "share.coordinator.state.topic.segment.bytes"
	ShareCoordinatorWriteTimeoutMs   Int32 = "share.coordinator.write.timeout.ms"
)

func shareDeliveryKeys() []*key {
	return []*key{
		intKey("group.share.delivery.count.limit", "5").between(2, 10).
			honoured("The default of the group config share.delivery.count.limit."),
		intKey("group.share.min.delivery.count.limit", "2").between(2, 5).
			honoured("The least share.delivery.count.limit of any group."),
		intKey("group.share.max.delivery.count.limit", "10").between(5, 25).
			honoured("The greatest share.delivery.count.limit of any group."),
		intKey("group.share.partition.max.record.locks", "2000").between(100, 10000).
			honoured("The default of the group config share.partition.max.record.locks."),
		intKey("group.share.min.partition.max.record.locks", "100").between(100, 2000).
			honoured("The least share.partition.max.record.locks of any group."),
		intKey("group.share.max.partition.max.record.locks", "4000").between(2000, 10000).
			honoured("The greatest share.partition.max.record.locks of any group."),
		intKey("group.share.record.lock.duration.ms", "30000").between(1000, 3600000).
			honoured("The default of the group config share.record.lock.duration.ms."),
		intKey("group.share.min.record.lock.duration.ms", "15000").between(1000, 30000).
			honoured("The least share.record.lock.duration.ms of any group."),
		intKey("group.share.max.record.lock.duration.ms", "60000").between(30000, 3600000).
			honoured("The greatest share.record.lock.duration.ms of any group."),
		intKey(GroupShareMaxShareSessions, "2000").atLeast(1).
			honoured("The most members of share groups that may fetch from one broker."),
		intKey(ShareStateTopicNumPartitions, "50").atLeast(1).
			honoured("The partition count with which __share_group_state is created."),
		shortKey(ShareStateTopicReplicationFactor, "3").atLeast(1).
			honoured("The replication factor with which __share_group_state is created."),
		shortKey(ShareStateTopicMinISR, "2").atLeast(1).
			honoured("The min.insync.replicas with which __share_group_state is created."),
		intKey(ShareStateTopicSegmentBytes, "104857600").atLeast(1).
			honoured("The segment size with which __share_group_state is created."),
		intKey(ShareCoordinatorWriteTimeoutMs, "5000").atLeast(1).
			honoured("How long an acknowledgement waits to be stored before it fails."),
	}
}
