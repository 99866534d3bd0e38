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

func minnowKeys() []key {
	return []key{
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

// profileDefaults returns the defaults that a profile puts in place of the
// registry's, which are those of the kafka profile.
func profileDefaults(profile string) map[string]string {
	switch profile {
	case "dev":
		return map[string]string{
			string(CapReplicationFactor):         "true",
			string(GroupInitialRebalanceDelayMs): "0",
		}
	case "edge":
		return map[string]string{
			string(CapReplicationFactor):             "true",
			string(RequestMemoryBytes):               "16777216",
			string(UplinkBufferBytes):                "4194304",
			string(QuarantineEnable):                 "true",
			string(FetchMaxBytes):                    "4194304",
			string(ReplicaFetchResponseMaxBytes):     "2097152",
			string(LogCleanerDedupeBufferSize):       "4194304",
			"log.segment.bytes":                      "16777216",
			string(OffsetsTopicNumPartitions):        "1",
			string(OffsetsTopicSegmentBytes):         "1048576",
			string(TransactionStateLogNumPartitions): "1",
			string(TransactionStateLogSegmentBytes):  "1048576",
			string(ShareStateTopicNumPartitions):     "1",
			string(ShareStateTopicSegmentBytes):      "1048576",
		}
	}
	return nil
}

// HasTestControls reports whether the broker has opted in to the controls for tests.
func (s *Settings) HasTestControls() bool {
	if s.isStatic(string(TestControls)) {
		return TestControls.Get(s)
	}
	return Ephemeral.Get(s) && s.IsBroker() && !s.HasPeers()
}
