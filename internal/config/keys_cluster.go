package config

// Kafka's keys for the quorum and the lives of brokers.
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

func clusterKeys() []key {
	return []key{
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

func replicaSelector() rule {
	return rule{func(v value) bool { return v.text == "" || v.text == rackAwareSelector }, "empty or " + rackAwareSelector}
}
