package config

// Minnow's own keys.
const (
	Profile              String = "minnow.profile"
	Listen               String = "minnow.listen"
	Advertise            String = "minnow.advertise"
	HTTP                 String = "minnow.http"
	HTTPTLS              String = "minnow.http.tls"
	HTTPHosts            List   = "minnow.http.hosts"
	Ephemeral            Bool   = "minnow.ephemeral"
	Durability           String = "minnow.durability"
	Topics               List   = "minnow.topics"
	Seed                 String = "minnow.seed"
	ClusterID            String = "minnow.cluster.id"
	CapReplicationFactor Bool   = "minnow.cap.replication.factor.enable"
	RequestMemoryBytes   Int64  = "minnow.request.memory.bytes"
	EncryptionKeyFile    String = "minnow.encryption.key.file"
	TestControls         Bool   = "minnow.test.controls"
	QuarantineEnable     Bool   = "minnow.quarantine.enable"
	ScrubIntervalMs      Int64  = "minnow.scrub.interval.ms"

	ReplaceDisconnectedMembers Bool = "minnow.replace.disconnected.members.enable"
)

// HTTPOff is the value of HTTP or HTTPTLS that turns it off.
const HTTPOff = "off"

// The values of Durability.
const (
	DurabilitySync = "sync"
	DurabilityOS   = "os"
)

func minnowKeys() []*key {
	return []*key{
		stringKey(Profile, "dev").oneOf("dev", "kafka", "edge").
			honoured("The named set of defaults to start from. A node with peers starts from kafka."),
		stringKey(Listen, null).
			honoured("Replaces the address of the first client listener, as HOST:PORT."),
		stringKey(Advertise, null).
			honoured("Replaces the advertised address of the first client listener, as HOST:PORT."),
		stringKey(HTTP, "localhost:8092").must(addressOrOff).
			honoured("The address of the console, the JSON API, metrics and health. If the default port is taken, a free one is used."),
		stringKey(HTTPTLS, "auto").oneOf("auto", "on", HTTPOff).
			honoured("Whether HTTP is served over TLS. With auto it is if a client listener is, and with that listener's key."),
		listKey(HTTPHosts, "").must(hostNames).
			honoured("Names by which HTTP may be reached, beside localhost, IP addresses, the machine's name and the listeners' hosts. * allows any."),
		stringKey(SchemaRegistry, HTTPOff).must(addressOrOff).
			honoured("The address of a port that serves only the schema registry, which is also served at the address of minnow.http."),
		stringKey(HTTPRegistryURL, null).must(urlsWithoutLogin).
			honoured("Another schema registry, with which the console and the JSON API decode and encode records."),
		stringKey(HTTPRegistryClientConfig, null).must(nonEmptyPath).
			honoured("A properties file with that registry's login and TLS, as Confluent's serializers take them."),
		boolKey(Ephemeral, "false").
			honoured("Whether data is thrown away: nothing is synced, and everything is removed on exit."),
		boolKey(TestControls, "false").
			honoured("Whether tests may inject faults, stop brokers and age data over HTTP. If it is not set, an ephemeral broker without peers allows it."),
		stringKey(Durability, DurabilitySync).oneOf(DurabilitySync, DurabilityOS).
			honoured("What an acknowledgement means: on the disk (sync), or in the page cache, as in Kafka (os)."),
		listKey(Topics, "").
			honoured("Topics to create at start-up if they are missing, as NAME[:PARTITIONS[:REPLICAS[:compact]]]."),
		stringKey(Seed, null).must(nonEmptyPath).
			honoured("A YAML or JSON file of topics, configs and records to put in place at start-up."),
		stringKey(ClusterID, null).must(clusterID).
			honoured("The cluster id. A new data directory takes it and a used one must have it. By default it is random."),
		boolKey(CapReplicationFactor, "false").
			honoured("Whether a replication factor above the number of brokers is lowered to it instead of refused."),
		boolKey(ReplaceDisconnectedMembers, "false").
			honoured("Whether a group member whose connection has closed, unless static, is removed once others wait for its partitions."),
		stringKey(EncryptionKeyFile, null).must(nonEmptyPath).
			honoured("A file of keys that encrypt this node's metadata, credentials included, but not its records."),
		boolKey(QuarantineEnable, "false").
			honoured("Whether damaged records in a partition's only replica are set aside, so that it serves again without them."),
		longKey(ScrubIntervalMs, "604800000").atLeast(1).
			honoured("How often every stored batch is read again, to find damage while another replica can still repair it."),
		sizeKey(RequestMemoryBytes, "268435456").atLeast(1 << 20).
			honoured("Sizes the memory budget for frames, requests, decompression and responses, which is eight times this in all. Past it, connections wait."),
	}
}

// The keys that fit a broker to a small machine.
const (
	DiskBudget  Int64 = "minnow.disk.budget"
	MemoryLimit Int64 = "minnow.memory.limit"
)

const (
	minDiskBudget = 16 << 20
	// MinMemoryLimit is the smallest memory limit under which a broker works.
	MinMemoryLimit = 48 << 20
)

func capacityKeys() []*key {
	return []*key{
		sizeKey(DiskBudget, "0").zeroOrAtLeast(minDiskBudget).
			honoured("The most that the data directory may take. 0 leaves that to the volume."),
		sizeKey(MemoryLimit, "0").zeroOrAtLeast(MinMemoryLimit).
			honoured("The memory that the broker is sized for. 0 is no limit. The command's default is its cgroup's limit."),
	}
}

// UplinkPrefix begins every key of the uplink.
const UplinkPrefix = "minnow.uplink."

// The uplink's keys.
const (
	UplinkBootstrapServers      List   = "minnow.uplink.bootstrap.servers"
	UplinkClientConfig          String = "minnow.uplink.client.config"
	UplinkTopics                List   = "minnow.uplink.topics"
	UplinkTopicsExclude         List   = "minnow.uplink.topics.exclude"
	UplinkTopicPrefix           String = "minnow.uplink.topic.prefix"
	UplinkCreateTopics          Bool   = "minnow.uplink.create.topics.enable"
	UplinkDelivery              String = "minnow.uplink.delivery"
	UplinkPositionsTopic        String = "minnow.uplink.positions.topic"
	UplinkTransactionalIDPrefix String = "minnow.uplink.transactional.id.prefix"
	UplinkDeadLetterTopic       String = "minnow.uplink.dead.letter.topic"
	UplinkCompressionType       String = "minnow.uplink.compression.type"
	UplinkBytesPerSecond        Int64  = "minnow.uplink.bytes.per.second"
	UplinkLingerMs              Int32  = "minnow.uplink.linger.ms"
	UplinkBufferBytes           Int64  = "minnow.uplink.buffer.bytes"
)

// The values of UplinkDelivery.
const (
	ExactlyOnce = "exactly-once"
	AtLeastOnce = "at-least-once"
)

func uplinkKeys() []*key {
	return []*key{
		listKey(UplinkBootstrapServers, "").must(hostsAndPorts).
			honoured("The Kafka or Minnow to which records are forwarded. Empty turns the uplink off."),
		stringKey(UplinkClientConfig, null).must(nonEmptyPath).
			honoured("A Kafka client's properties file with the upstream's security.protocol, sasl.* and ssl.* keys. It is read for each connection."),
		listKey(UplinkTopics, ".*").must(regularExpressions).notEmpty().
			honoured("The topics to forward. An expression must match the whole name. Names that begin with two underscores are never forwarded."),
		listKey(UplinkTopicsExclude, "").must(regularExpressions).
			honoured("Topics not to forward, although minnow.uplink.topics matches them."),
		stringKey(UplinkTopicPrefix, "").must(namePrefix).
			honoured("What is put before a topic's name upstream, such as the name of the site and a dot."),
		boolKey(UplinkCreateTopics, "true").
			honoured("Whether the uplink creates the topics that it misses upstream."),
		stringKey(UplinkDelivery, ExactlyOnce).oneOf(ExactlyOnce, AtLeastOnce).
			honoured("How often a record may arrive. Exactly once needs transactions and a compacted topic upstream."),
		stringKey(UplinkPositionsTopic, "minnow-uplink-positions").must(topicNameOrEmpty).notEmpty().
			honoured("The compacted upstream topic that holds how far each partition has been forwarded. Sites may share it."),
		stringKey(UplinkTransactionalIDPrefix, "minnow-uplink-").must(namePrefix).
			honoured("The start of the uplink's transactional id, which goes on with the cluster id and the node id."),
		stringKey(UplinkDeadLetterTopic, "").must(topicNameOrEmpty).dynamic().
			honoured("The upstream topic for records that the upstream refuses. Without one, such a record stops its partition."),
		stringKey(UplinkCompressionType, "zstd").oneOf("none", "gzip", "snappy", "lz4", "zstd").
			honoured("How records are compressed on their way upstream. If the upstream refuses the codec, the uplink tries gzip and then none."),
		sizeKey(UplinkBytesPerSecond, "0").must(uplinkRate).dynamic().
			honoured("The most that this broker's uplink sends and receives, counted after compression and TLS."),
		intKey(UplinkLingerMs, "1000").between(0, 3_600_000).
			honoured("How long the uplink gathers new records once it has caught up. Longer costs less traffic."),
		sizeKey(UplinkBufferBytes, "16777216").atLeast(2 << 20).
			honoured("The memory of the uplink, compression included. Only a batch or a record above an eighth of it takes more."),
	}
}
