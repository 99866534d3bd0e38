package config

// topicKeys are the configs of a topic. A key without help text has no effect.
func topicKeys() []*key {
	return []*key{
		listKey("cleanup.policy", "delete").oneOf("compact", "delete").
			inherits("log.cleanup.policy").
			honoured("What happens to old records: delete drops whole segments by age or size, and compact keeps the last record of each key. Both may be given."),
		intKey("compression.gzip.level", "-1").must(gzipLevel).
			inherits("compression.gzip.level").
			honoured("The level at which batches are recompressed to gzip."),
		intKey("compression.lz4.level", "9").between(1, 17).
			inherits("compression.lz4.level").
			honoured("The level at which batches are recompressed to lz4."),
		stringKey("compression.type", "producer").oneOf("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer").
			inherits("compression.type").
			honoured("The codec in which batches are stored. With producer, each batch keeps the codec that it arrived in."),
		intKey("compression.zstd.level", "3").between(-131072, 22).
			inherits("compression.zstd.level").
			honoured("The level at which batches are recompressed to zstd."),
		longKey("delete.retention.ms", "86400000").atLeast(0).
			inherits("log.cleaner.delete.retention.ms").
			honoured("How long compaction keeps a tombstone, or the marker of a transaction whose records are gone."),
		longKey("flush.messages", maxLong).atLeast(1).
			inherits("log.flush.interval.messages").
			honoured("With minnow.durability=os, how many records a partition takes between syncs."),
		longKey("flush.ms", maxLong).atLeast(0).
			inherits("log.flush.interval.ms", "log.flush.scheduler.interval.ms").
			honoured("With minnow.durability=os, how long a record may stay unsynced."),
		intKey("index.interval.bytes", "4096").atLeast(0).
			inherits("log.index.interval.bytes").
			honoured("How many bytes of batches lie between two index entries."),
		intKey("internal.segment.bytes", null).internal().
			honoured("Replaces segment.bytes, without its lower bound. It is meant for tests."),
		longKey("max.compaction.lag.ms", maxLong).atLeast(1).
			inherits("log.cleaner.max.compaction.lag.ms").
			honoured("How old a record may grow before its partition is compacted whatever the dirty ratio."),
		intKey("max.decompressed.message.bytes", "2147483639").between(1, 2147483639).
			inherits("max.decompressed.message.bytes").
			honoured("The largest record in a compressed batch, once decompressed."),
		intKey("max.message.bytes", "1048588").atLeast(0).
			inherits("message.max.bytes").
			honoured("The largest batch, as it is stored."),
		longKey("message.timestamp.after.max.ms", "3600000").atLeast(0).
			inherits("log.message.timestamp.after.max.ms").
			honoured("How far a record's CreateTime may be ahead of the broker's clock."),
		longKey("message.timestamp.before.max.ms", maxLong).atLeast(0).
			inherits("log.message.timestamp.before.max.ms").
			honoured("How far a record's CreateTime may be behind the broker's clock."),
		stringKey("message.timestamp.type", "CreateTime").oneOf("CreateTime", "LogAppendTime").
			inherits("log.message.timestamp.type").
			honoured("Whose clock stamps a record: the producer's (CreateTime) or the broker's (LogAppendTime)."),
		doubleKey("min.cleanable.dirty.ratio", "0.5").between(0, 1).
			inherits("log.cleaner.min.cleanable.ratio").
			honoured("The share of a partition that must be uncompacted before compaction runs."),
		longKey("min.compaction.lag.ms", "0").atLeast(0).
			inherits("log.cleaner.min.compaction.lag.ms").
			honoured("How old a record must be before compaction may remove it."),
		intKey("min.insync.replicas", "1").atLeast(1).
			inherits("min.insync.replicas").
			honoured("The fewest in-sync replicas with which a write with acks=all is taken."),
		longKey("retention.bytes", "-1").
			inherits("log.retention.bytes").
			honoured("The size down to which old segments of a partition are deleted. -1 is no limit."),
		longKey("retention.ms", "604800000").atLeast(-1).
			inherits("log.retention.ms", "log.retention.minutes", "log.retention.hours").
			honoured("The age at which a segment is deleted, counted from its newest record. -1 is no limit."),
		intKey("segment.bytes", "1073741824").atLeast(1048576).
			inherits("log.segment.bytes").
			honoured("The size at which a new segment is begun."),
		longKey("segment.jitter.ms", "0").atLeast(0).
			inherits("log.roll.jitter.ms", "log.roll.jitter.hours").
			honoured("The most by which segment.ms is shortened at random, so that partitions do not all roll at once."),
		longKey("segment.ms", "604800000").atLeast(1).
			inherits("log.roll.ms", "log.roll.hours").
			honoured("The age at which a new segment is begun."),

		boolKey("errors.deadletterqueue.group.enable", "false"),
		longKey("file.delete.delay.ms", "60000").atLeast(0).
			inherits("log.segment.delete.delay.ms"),
		listKey("follower.replication.throttled.replicas", "").repeating().must(throttledReplicas).
			honoured("The replicas that keep to follower.replication.throttled.rate while they are not in sync."),
		listKey("leader.replication.throttled.replicas", "").repeating().must(throttledReplicas).
			honoured("The replicas that, as leaders, keep to leader.replication.throttled.rate when they feed a replica that is not in sync."),
		longKey("local.retention.bytes", "-2").atLeast(-2).
			inherits("log.local.retention.bytes"),
		longKey("local.retention.ms", "-2").atLeast(-2).
			inherits("log.local.retention.ms"),
		boolKey("preallocate", "false").
			inherits("log.preallocate"),
		longKey("remote.copy.lag.bytes", "-1").atLeast(-1).
			inherits("log.remote.copy.lag.bytes"),
		longKey("remote.copy.lag.ms", "0").atLeast(-1).
			inherits("log.remote.copy.lag.ms"),
		boolKey("remote.log.copy.disable", "false"),
		boolKey("remote.log.delete.on.disable", "false"),
		boolKey("remote.storage.enable", "false").needs("tiered storage"),
		intKey("segment.index.bytes", "10485760").atLeast(4).
			inherits("log.index.size.max.bytes"),
		boolKey("unclean.leader.election.enable", "false").
			inherits("unclean.leader.election.enable").
			honoured("Whether a replica that is not in sync may lead when no other can, at the cost of the records that it lacks."),
	}
}

// timeDefaultKeys are the broker keys that give topics their default for a time. Unlike the
// other defaults, which inheritedKeys derives, they differ from the topic config in type or value.
func timeDefaultKeys() []*key {
	return []*key{
		longKey("log.flush.interval.ms", null).dynamic(),
		longKey("log.flush.scheduler.interval.ms", maxLong),
		intKey("log.retention.hours", "168"),
		intKey("log.retention.minutes", null),
		longKey("log.retention.ms", null).dynamic(),
		intKey("log.roll.hours", "168").atLeast(1),
		intKey("log.roll.jitter.hours", "0").atLeast(0),
		longKey("log.roll.jitter.ms", null).atLeast(0).dynamic(),
		longKey("log.roll.ms", null).atLeast(1).dynamic(),
	}
}

// The values of the topic config minnow.drop.
const (
	DropNever     = "never"
	DropForwarded = "forwarded"
	DropOldest    = "oldest"
)

const (
	dropKey     = "minnow.drop"
	priorityKey = "minnow.priority"
)

// ownTopicKeys are Minnow's own topic configs. They are described only when set, so that
// Kafka's tools list the same configs as on Kafka.
func ownTopicKeys() []*key {
	return []*key{
		stringKey(dropKey, DropNever).oneOf(DropNever, DropForwarded, DropOldest).inherits(dropKey).internal().
			honoured("What may be deleted when the disk is full: nothing, what the uplink has forwarded, or that and then the oldest records. A compacted topic does not inherit it."),
		intKey(priorityKey, "0").internal().
			honoured("How much the topic matters. A higher one is forwarded sooner and dropped later."),
	}
}
