package config

// groupKeys are the configs of a group. They all belong to group protocols that
// Minnow does not serve, so they are described but cannot be set.
func groupKeys() []key {
	keys := []key{
		boolKey("errors.deadletterqueue.copy.record.enable", "false"),
		stringKey("errors.deadletterqueue.topic.name", ""),
		stringKey("share.auto.offset.reset", "latest"),
		stringKey("share.isolation.level", "read_uncommitted"),
		boolKey("share.renew.acknowledge.enable", "true"),
		stringKey("streams.assignor.name", null).inherits("group.streams.assignors"),
		listKey("streams.rack.aware.assignment.tags", null).inherits("group.streams.rack.aware.assignment.tags"),
	}
	for _, name := range []Int32{
		"consumer.assignment.interval.ms",
		"consumer.heartbeat.interval.ms",
		"consumer.session.timeout.ms",
		"share.assignment.interval.ms",
		"share.delivery.count.limit",
		"share.heartbeat.interval.ms",
		"share.partition.max.record.locks",
		"share.record.lock.duration.ms",
		"share.session.timeout.ms",
		"streams.assignment.interval.ms",
		"streams.heartbeat.interval.ms",
		"streams.initial.rebalance.delay.ms",
		"streams.num.standby.replicas",
		"streams.session.timeout.ms",
	} {
		keys = append(keys, intKey(name, null).inherits("group."+string(name)))
	}
	return keys
}

// clientMetricsKeys are the configs of a subscription to clients' metrics.
// Minnow collects none, so they are described but cannot be set.
func clientMetricsKeys() []key {
	return []key{
		intKey("interval.ms", "300000"),
		listKey("match", ""),
		listKey("metrics", ""),
	}
}
