package config

// Kafka's keys for the node's identity and its data directory.
const (
	NodeID     Int32  = "node.id"
	BrokerID   Int32  = "broker.id"
	BrokerRack String = "broker.rack"
	LogDirs    List   = "log.dirs"
	LogDir     List   = "log.dir"
)

// Kafka's keys for listeners, connections and requests.
const (
	Listeners                            List   = "listeners"
	AdvertisedListeners                  List   = "advertised.listeners"
	ListenerSecurityProtocolMap          String = "listener.security.protocol.map"
	ControllerListenerNames              List   = "controller.listener.names"
	SocketRequestMaxBytes                Int32  = "socket.request.max.bytes"
	ConnectionsMaxIdleMs                 Int64  = "connections.max.idle.ms"
	MaxConnections                       Int32  = "max.connections"
	MaxConnectionsPerIP                  Int32  = "max.connections.per.ip"
	MaxConnectionsPerIPOverrides         String = "max.connections.per.ip.overrides"
	FetchMaxBytes                        Int32  = "fetch.max.bytes"
	MaxIncrementalFetchSessionCacheSlots Int32  = "max.incremental.fetch.session.cache.slots"
	MaxRequestPartitionSizeLimit         Int32  = "max.request.partition.size.limit"
)

// Kafka's keys for topics, retention and compaction.
const (
	AutoCreateTopicsEnable              Bool  = "auto.create.topics.enable"
	DeleteTopicEnable                   Bool  = "delete.topic.enable"
	NumPartitions                       Int32 = "num.partitions"
	DefaultReplicationFactor            Int32 = "default.replication.factor"
	LogInitialTaskDelayMs               Int64 = "log.initial.task.delay.ms"
	LogRetentionCheckIntervalMs         Int64 = "log.retention.check.interval.ms"
	LogFlushOffsetCheckpointIntervalMs  Int32 = "log.flush.offset.checkpoint.interval.ms"
	LogCleanerEnable                    Bool  = "log.cleaner.enable"
	LogCleanerBackoffMs                 Int64 = "log.cleaner.backoff.ms"
	LogCleanerDedupeBufferSize          Int64 = "log.cleaner.dedupe.buffer.size"
	ProducerIDExpirationMs              Int32 = "producer.id.expiration.ms"
	ProducerIDExpirationCheckIntervalMs Int32 = "producer.id.expiration.check.interval.ms"
)

// Kafka's keys for groups and their offsets.
const (
	GroupInitialRebalanceDelayMs    Int32 = "group.initial.rebalance.delay.ms"
	GroupMinSessionTimeoutMs        Int32 = "group.min.session.timeout.ms"
	GroupMaxSessionTimeoutMs        Int32 = "group.max.session.timeout.ms"
	GroupMaxSize                    Int32 = "group.max.size"
	OffsetMetadataMaxBytes          Int32 = "offset.metadata.max.bytes"
	OffsetsCommitTimeoutMs          Int32 = "offsets.commit.timeout.ms"
	OffsetsRetentionMinutes         Int32 = "offsets.retention.minutes"
	OffsetsRetentionCheckIntervalMs Int64 = "offsets.retention.check.interval.ms"
	OffsetsTopicNumPartitions       Int32 = "offsets.topic.num.partitions"
	OffsetsTopicReplicationFactor   Int16 = "offsets.topic.replication.factor"
	OffsetsTopicSegmentBytes        Int32 = "offsets.topic.segment.bytes"
)

// Kafka's keys for transactions.
const (
	TransactionMaxTimeoutMs                              Int32 = "transaction.max.timeout.ms"
	TransactionAbortTimedOutTransactionCleanupIntervalMs Int32 = "transaction.abort.timed.out.transaction.cleanup.interval.ms"
	TransactionRemoveExpiredTransactionCleanupIntervalMs Int32 = "transaction.remove.expired.transaction.cleanup.interval.ms"
	TransactionalIDExpirationMs                          Int32 = "transactional.id.expiration.ms"
	TransactionPartitionVerificationEnable               Bool  = "transaction.partition.verification.enable"
	TransactionStateLogNumPartitions                     Int32 = "transaction.state.log.num.partitions"
	TransactionStateLogReplicationFactor                 Int16 = "transaction.state.log.replication.factor"
	TransactionStateLogMinISR                            Int32 = "transaction.state.log.min.isr"
	TransactionStateLogSegmentBytes                      Int32 = "transaction.state.log.segment.bytes"
)

// brokerKeys are the broker keys of Kafka that Minnow acts on, apart from
// those that only give topics their defaults.
func brokerKeys() []*key {
	return []*key{
		intKey(NodeID, "1").atLeast(0).ownDefault().
			honoured("This broker's id. A data directory keeps the id that it was made with."),
		intKey(BrokerID, "-1").
			honoured("The older name of node.id."),
		stringKey(BrokerRack, null).
			honoured("The rack that Metadata replies give for this broker."),
		listKey(LogDirs, null).notEmpty().
			honoured("The data directory. Minnow takes exactly one."),
		listKey(LogDir, "minnow-data").notEmpty().
			honoured("The data directory, if log.dirs is not set."),

		listKey(Listeners, "PLAINTEXT://localhost:9092").notEmpty().perBroker().
			honoured("The addresses to listen on, as NAME://HOST:PORT. An empty host is every interface, and port 0 is any free port."),
		listKey(AdvertisedListeners, null).notEmpty().
			honoured("The address that the clients of each listener are told to use, as NAME://HOST:PORT. By default it is the listener's own."),
		stringKey(ListenerSecurityProtocolMap, "SASL_SSL:SASL_SSL,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT").perBroker().
			honoured("The protocol of each named listener, as NAME:PROTOCOL."),
		listKey(ControllerListenerNames, "CONTROLLER").notEmpty().ownDefault().
			honoured("The listener that carries the quorum's traffic and no client's."),
		intKey(SocketRequestMaxBytes, "104857600").atLeast(1).
			honoured("The largest request. A connection that announces a larger one is closed."),
		longKey(ConnectionsMaxIdleMs, "600000").
			honoured("How long a connection may stay silent before it is closed."),
		intKey(MaxConnections, maxInt).atLeast(0).dynamic().
			honoured("The most client connections that are open at once."),
		intKey(MaxConnectionsPerIP, maxInt).atLeast(0).dynamic().
			honoured("The most client connections that one address has open at once."),
		stringKey(MaxConnectionsPerIPOverrides, "").must(addressCounts).dynamic().
			honoured("Other limits for some addresses or host names, as a list of HOST:COUNT."),
		intKey(FetchMaxBytes, "57671680").atLeast(1024).
			honoured("The most record bytes in one Fetch reply. The first batch is sent whole even if it is larger."),
		intKey(MaxIncrementalFetchSessionCacheSlots, "1000").atLeast(0).
			honoured("The most fetch sessions that the broker remembers."),
		intKey(MaxRequestPartitionSizeLimit, "2000").atLeast(1).
			honoured("The most partitions in one page of a DescribeTopicPartitions reply."),

		boolKey(AutoCreateTopicsEnable, "true").
			honoured("Whether asking for the metadata of a missing topic creates it."),
		boolKey(DeleteTopicEnable, "true").
			honoured("Whether topics can be deleted."),
		intKey(NumPartitions, "1").atLeast(1).
			honoured("The partition count of a topic that is created without one."),
		intKey(DefaultReplicationFactor, "1").
			honoured("The replication factor of a topic that is created without one. If you do not set it, a cluster uses one replica for each broker, up to three."),
		longKey(LogInitialTaskDelayMs, "30000").atLeast(0).internal().
			honoured("How soon after start-up retention, compaction and the expiry of offsets and producers first run, at the latest."),
		longKey(LogRetentionCheckIntervalMs, "300000").atLeast(1).
			honoured("How often retention looks for segments to delete."),
		intKey(LogFlushOffsetCheckpointIntervalMs, "60000").atLeast(0).
			honoured("How often partitions save the state that keeps recovery short."),
		boolKey(LogCleanerEnable, "true").
			honoured("Whether compacted topics are compacted."),
		longKey(LogCleanerBackoffMs, "15000").atLeast(0).dynamic().
			honoured("How long compaction rests between rounds over the partitions."),
		longKey(LogCleanerDedupeBufferSize, "134217728").atLeast(1 << 20).dynamic().
			honoured("The most memory, in bytes, in which compaction remembers keys."),
		intKey(ProducerIDExpirationMs, "86400000").atLeast(1).dynamic().
			honoured("How long a partition remembers a producer that has stopped writing to it."),
		intKey(ProducerIDExpirationCheckIntervalMs, "600000").atLeast(1).internal().
			honoured("How often partitions look for producers to forget."),

		intKey(GroupInitialRebalanceDelayMs, "3000").
			honoured("How long an empty group waits for more members after one joins."),
		intKey(GroupMinSessionTimeoutMs, "6000").
			honoured("The shortest session timeout that a member may ask for."),
		intKey(GroupMaxSessionTimeoutMs, "1800000").
			honoured("The longest session timeout that a member may ask for."),
		intKey(GroupMaxSize, maxInt).atLeast(1).
			honoured("The most members in one group."),
		intKey(OffsetMetadataMaxBytes, "4096").
			honoured("The longest metadata string in an offset commit."),
		intKey(OffsetsCommitTimeoutMs, "5000").atLeast(1).
			honoured("How long a group request waits for its records to be committed."),
		intKey(OffsetsRetentionMinutes, "10080").atLeast(1).
			honoured("How long committed offsets are kept once nothing uses them."),
		longKey(OffsetsRetentionCheckIntervalMs, "600000").atLeast(1).
			honoured("How often expired offsets and empty groups are removed."),
		intKey(OffsetsTopicNumPartitions, "50").atLeast(1).
			honoured("The partition count with which __consumer_offsets is created."),
		shortKey(OffsetsTopicReplicationFactor, "3").atLeast(1).
			honoured("The replication factor with which __consumer_offsets is created."),
		intKey(OffsetsTopicSegmentBytes, "104857600").atLeast(1).
			honoured("The segment size with which __consumer_offsets is created."),

		intKey(TransactionMaxTimeoutMs, "900000").atLeast(1).
			honoured("The longest transaction timeout that a producer may ask for."),
		intKey(TransactionAbortTimedOutTransactionCleanupIntervalMs, "10000").atLeast(1).
			honoured("How often transactions that have timed out are aborted."),
		intKey(TransactionRemoveExpiredTransactionCleanupIntervalMs, "3600000").atLeast(1).
			honoured("How often expired transactional ids are removed."),
		intKey(TransactionalIDExpirationMs, "604800000").atLeast(1).
			honoured("How long an unused transactional id is kept."),
		boolKey(TransactionPartitionVerificationEnable, "true").dynamic().
			honoured("Whether a transaction's first write to a partition is checked with its coordinator."),
		intKey(TransactionStateLogNumPartitions, "50").atLeast(1).
			honoured("The partition count with which __transaction_state is created."),
		shortKey(TransactionStateLogReplicationFactor, "3").atLeast(1).
			honoured("The replication factor with which __transaction_state is created."),
		intKey(TransactionStateLogMinISR, "2").atLeast(1).
			honoured("The min.insync.replicas with which __transaction_state is created."),
		intKey(TransactionStateLogSegmentBytes, "104857600").atLeast(1).
			honoured("The segment size with which __transaction_state is created."),
	}
}

// Kafka's keys for the controller quorum, broker heartbeats and leader balancing.
const (
	ProcessRoles                        List  = "process.roles"
	ControllerQuorumVoters              List  = "controller.quorum.voters"
	ControllerQuorumBootstrapServers    List  = "controller.quorum.bootstrap.servers"
	ControllerQuorumAutoJoinEnable      Bool  = "controller.quorum.auto.join.enable"
	ControllerQuorumElectionTimeoutMs   Int32 = "controller.quorum.election.timeout.ms"
	BrokerHeartbeatIntervalMs           Int32 = "broker.heartbeat.interval.ms"
	BrokerSessionTimeoutMs              Int32 = "broker.session.timeout.ms"
	DiskTimeoutMs                       Int32 = "minnow.disk.timeout.ms"
	ControlledShutdownEnable            Bool  = "controlled.shutdown.enable"
	AutoLeaderRebalanceEnable           Bool  = "auto.leader.rebalance.enable"
	LeaderImbalanceCheckIntervalSeconds Int64 = "leader.imbalance.check.interval.seconds"
)

// Kafka's keys for replication.
const (
	InterBrokerListenerName          String = "inter.broker.listener.name"
	ReplicaLagTimeMaxMs              Int64  = "replica.lag.time.max.ms"
	ReplicaFetchWaitMaxMs            Int32  = "replica.fetch.wait.max.ms"
	ReplicaFetchMaxBytes             Int32  = "replica.fetch.max.bytes"
	ReplicaFetchResponseMaxBytes     Int32  = "replica.fetch.response.max.bytes"
	ReplicaFetchBackoffMs            Int32  = "replica.fetch.backoff.ms"
	ReplicaSelectorClass             String = "replica.selector.class"
	LeaderReplicationThrottledRate   Int64  = "leader.replication.throttled.rate"
	FollowerReplicationThrottledRate Int64  = "follower.replication.throttled.rate"
)

const rackAwareSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"

func clusterKeys() []*key {
	return []*key{
		listKey(ProcessRoles, "broker,controller").oneOf("broker", "controller").notEmpty().ownDefault().
			honoured("What this node does: serve clients (broker), vote on metadata (controller), or both."),
		listKey(ControllerQuorumVoters, "").
			honoured("The controllers that found the cluster, as ID@HOST:PORT of their controller listeners."),
		listKey(ControllerQuorumBootstrapServers, "").
			honoured("Controllers through which a new node joins a running cluster, as HOST:PORT."),
		boolKey(ControllerQuorumAutoJoinEnable, "false").
			honoured("Whether a controller that joins a running cluster makes itself a voter once it has caught up."),
		intKey(ControllerQuorumElectionTimeoutMs, "1000").atLeast(10).
			honoured("How long the active controller may stay silent before the others elect a new one."),
		intKey(BrokerHeartbeatIntervalMs, "500").atLeast(1).
			honoured("How often a broker tells the controller that it is alive. Kafka's default is 2000."),
		intKey(BrokerSessionTimeoutMs, "3000").atLeast(1).
			honoured("How long a broker may stay silent before its partitions get other leaders. Kafka's default is 9000."),
		intKey(DiskTimeoutMs, "8000").atLeast(100).
			honoured("How long the disk may leave a file operation unanswered before the node reports it and lets other brokers take over."),
		boolKey(ControlledShutdownEnable, "true").
			honoured("Whether a broker hands its partitions to others before it shuts down."),
		boolKey(AutoLeaderRebalanceEnable, "true").
			honoured("Whether each partition's first replica takes back the lead when it can."),
		longKey(LeaderImbalanceCheckIntervalSeconds, "300").atLeast(1).
			honoured("How often the controller looks for partitions whose first replica can take back the lead."),

		stringKey(InterBrokerListenerName, null).
			honoured("The listener on which brokers reach each other. By default it is PLAINTEXT, or else the first one."),
		longKey(ReplicaLagTimeMaxMs, "30000").atLeast(1).
			honoured("How long a follower may lag behind its leader and still count as in sync."),
		intKey(ReplicaFetchWaitMaxMs, "500").
			honoured("How long a follower's fetch waits at the leader for new records."),
		intKey(ReplicaFetchMaxBytes, "1048576").atLeast(0).
			honoured("The most bytes of one partition that a follower asks for at once."),
		intKey(ReplicaFetchResponseMaxBytes, "10485760").atLeast(0).
			honoured("The most bytes that a follower asks one leader for at once."),
		intKey(ReplicaFetchBackoffMs, "1000").atLeast(0).
			honoured("The longest that a follower waits before it tries a failed fetch again."),
		stringKey(ReplicaSelectorClass, null).must(replicaSelector).
			honoured("If set, a consumer with a client.rack is sent to an in-sync replica in that rack."),
		longKey(LeaderReplicationThrottledRate, maxLong).atLeast(0).ownDefault().internal().dynamic().
			honoured("The bytes a second that this broker sends for the replicas in leader.replication.throttled.replicas."),
		longKey(FollowerReplicationThrottledRate, maxLong).atLeast(0).ownDefault().internal().dynamic().
			honoured("The bytes a second that this broker fetches for the replicas in follower.replication.throttled.replicas."),
	}
}
