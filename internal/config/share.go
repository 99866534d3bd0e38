package config

import "time"

// Kafka's keys for the delivery of records to share groups.
const (
	GroupShareMaxShareSessions       Int32 = "group.share.max.share.sessions"
	ShareStateTopicNumPartitions     Int32 = "share.coordinator.state.topic.num.partitions"
	ShareStateTopicReplicationFactor Int16 = "share.coordinator.state.topic.replication.factor"
	ShareStateTopicMinISR            Int16 = "share.coordinator.state.topic.min.isr"
	ShareStateTopicSegmentBytes      Int32 = "share.coordinator.state.topic.segment.bytes"
	ShareCoordinatorWriteTimeoutMs   Int32 = "share.coordinator.write.timeout.ms"
)

func shareDeliveryKeys() []key {
	return []key{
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

// ShareDelivery says how records are delivered to a share group.
type ShareDelivery struct {
	DeliveryLimit int16
	MaxLocks      int64
	LockDuration  time.Duration
	Renewable     bool
	ReadCommitted bool
	// StartAge says where the group begins a partition that it has never fetched
	// from: at the first record no older than this, or StartLatest or StartEarliest.
	StartAge time.Duration
}

// The values of ShareDelivery.StartAge that are not ages.
const (
	StartLatest   time.Duration = -1
	StartEarliest time.Duration = -2
)

// ShareDelivery returns what applies if it is a share group.
func (g Group) ShareDelivery() ShareDelivery {
	delivery := ShareDelivery{
		DeliveryLimit: int16(g.value("share.delivery.count.limit").integer),
		MaxLocks:      g.value("share.partition.max.record.locks").integer,
		LockDuration:  g.duration("share.record.lock.duration.ms"),
		Renewable:     g.value("share.renew.acknowledge.enable").text == "true",
		ReadCommitted: g.value("share.isolation.level").text == "read_committed",
	}
	switch reset := g.value("share.auto.offset.reset").text; reset {
	case "latest":
		delivery.StartAge = StartLatest
	case "earliest":
		delivery.StartAge = StartEarliest
	default:
		delivery.StartAge, _ = resetAge(reset)
	}
	return delivery
}
