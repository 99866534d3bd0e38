package differential

import "strings"

// Deliberate returns every way in which Minnow answers unlike Kafka on purpose.
// docs/compatibility.md is generated from it.
func Deliberate() []Departure {
	return append([]Departure{
		{
			Kafka:  "has dropped the oldest versions of some APIs, and closes the connection",
			Minnow: "serves every API that carries no records from version 0",
			Reason: "Older releases of sarama and kafka-go send those versions whatever the broker advertises.",
			Signs: []Sign{
				{Scenario: "versions that Kafka removed", Path: `\w+`, Kafka: "connection closed", Minnow: "answered"},
				{Path: `ApiVersions\.ApiKeys\[\w+\]\.MinVersion`, Kafka: "1|2", Minnow: "0"},
				{Path: `kafka-broker-api-versions\.Output\[(` + servedFromZero + `)\(\d+\): [012] to \d+ .*\]`},
			},
		},
		{
			Kafka:  "answers the Metadata request that creates a topic with UNKNOWN_TOPIC_OR_PARTITION",
			Minnow: "creates the topic first, and describes it",
			Reason: "kafkajs gives up on that error, and other clients lose time.",
			Signs: []Sign{
				{Scenario: "metadata creates topics", Path: `Metadata\.Topics\[new\]\.ErrorCode`, Kafka: "UNKNOWN_TOPIC_OR_PARTITION", Minnow: "NONE"},
				{Scenario: "metadata creates topics", Path: `Metadata\.Topics\[new\]\.(TopicID|Partitions)`, Kafka: "no id|null"},
			},
		},
		{
			Kafka:  "lets the very first batch of a partition start at any sequence",
			Minnow: "refuses any but 0 with OUT_OF_ORDER_SEQUENCE_NUMBER",
			Reason: "If a pipelined second batch is taken after the first was refused, the first can never be written.",
			Signs: []Sign{
				{Scenario: "produce first from the middle of a sequence", Path: `.*\.ErrorCode`, Kafka: "NONE", Minnow: "OUT_OF_ORDER_SEQUENCE_NUMBER"},
				{Scenario: "produce first from the middle of a sequence", Path: `.*\.(BaseOffset|ErrorMessage)`},
			},
		},
		{
			Kafka:  "drops all but the last batch when a Produce request names a partition twice, and reports success",
			Minnow: "appends and answers each",
			Reason: "No acknowledged record is lost.",
			Signs:  []Sign{{Scenario: "produce to one partition twice", Path: `Produce\..*\.Partitions\[0#2\]`, Kafka: "absent"}},
		},
		{
			Kafka:  "stores an uncompressed batch whose records are misnumbered as it came",
			Minnow: "numbers the records in order",
			Reason: "The offsets of a batch must match its range, or consumers skip and repeat records.",
			Signs:  []Sign{{Scenario: "produce misnumbered records", Path: `Fetch\..*\.Records\[\d\]\.OffsetDelta`}},
		},
		{
			Kafka:  "fills a Fetch reply up to its size limit with the start of the next batch",
			Minnow: "sends whole batches only",
			Reason: "Every client throws the fragment away, and fetches those bytes again.",
			Signs:  []Sign{{Scenario: "fetch with a limit inside a batch", Path: `Fetch\..*\.RecordBatches\.fragment`, Minnow: "absent"}},
		},
		{
			Kafka:  "lists a Fetch reply's aborted transactions in the order of their markers",
			Minnow: "lists them by first offset",
			Reason: "kafkajs and older franz-go walk the list without sorting it, and deliver aborted records.",
			Signs:  []Sign{{Path: `Fetch\..*\.AbortedTransactions\.order`}},
		},
		{
			Kafka:  "may also list aborted transactions that start after the reply's last record",
			Minnow: "lists those that overlap the records",
			Reason: "Kafka's extra entries depend on the spacing of its index, and no consumer uses them.",
			Signs:  []Sign{{Path: `Fetch\..*\.AbortedTransactions\[\d+, after the records\]`, Minnow: "absent"}},
		},
		{
			Kafka:  "leaves the last stable offset below the log start when DeleteRecords cuts into an open transaction",
			Minnow: "raises it to the log start",
			Reason: "The last stable offset must move with the log, or a consumer is sent to an offset that is out of range.",
			Signs:  []Sign{{Scenario: "admin deletes records", Path: `Fetch\..*\.Partitions\[1\]\.LastStableOffset`, Kafka: "0", Minnow: "1"}},
		},
		{
			Kafka:  "checks the transactional id of a transaction's first TxnOffsetCommit only",
			Minnow: "checks each",
			Reason: "No delayed commit can slip in behind the transaction's marker.",
			Signs: []Sign{
				{Scenario: "transactions commit offsets", Path: `TxnOffsetCommit\..*\.ErrorCode`, Kafka: "NONE", Minnow: "INVALID_PRODUCER_ID_MAPPING"},
			},
		},
		{
			Kafka:  "assigns a topic to a share group one epoch after a member subscribes, once the topic's state is stored",
			Minnow: "assigns it in the reply to the subscription",
			Reason: "As with topics, there is no interval in which a client must wait for what it has asked for.",
			Signs:  []Sign{{Scenario: "share members", Path: `ShareGroup(Heartbeat|Describe)\..*Epoch`}},
		},
		{
			Kafka:  "describes a share group's start offset as it was before the last acknowledgement",
			Minnow: "describes it as it is",
			Reason: "What was acknowledged is stored, and shows at once. The lag is the same on both.",
			Signs:  []Sign{{Scenario: "share (delivery|offsets)", Path: `DescribeShareGroupOffsets\..*\.StartOffset`, Kafka: "1", Minnow: "3"}},
		},
		{
			Kafka:  "answers any other request between SaslHandshake and SaslAuthenticate with an error, and closes the connection",
			Minnow: "only closes it",
			Reason: "Decoding a request can take 40 times its size, so that is not done for a client that has yet to log in.",
			Signs:  []Sign{{Scenario: "sasl out of order", Path: `\w+`, Kafka: "answered", Minnow: "connection closed"}},
		},
		{
			Kafka:  "describes its own settings",
			Minnow: "describes those, and its own, which start with `minnow.`",
			Reason: "One registry holds every setting.",
			Signs:  []Sign{{Path: `DescribeConfigs\.Resources\[1\]\.Configs\[minnow\.[a-z.]+\]`, Kafka: "absent"}},
		},
		{
			Kafka:  "takes a broker for dead after 9 s, with a heartbeat every 2 s",
			Minnow: "after 3 s, with a heartbeat every 0.5 s",
			Reason: "Failover is quicker. Both are settings.",
			Signs: []Sign{
				{Path: brokerConfig(`broker\.heartbeat\.interval\.ms`), Kafka: `"2000"`, Minnow: `"500"`},
				{Path: brokerConfig(`broker\.session\.timeout\.ms`), Kafka: `"9000"`, Minnow: `"3000"`},
			},
		},
		{
			Kafka:  "by default listens on every interface, and keeps its data in `/tmp`",
			Minnow: "listens on localhost, and keeps its data in `./minnow-data`",
			Reason: "A broker without configuration should be neither exposed nor forgetful.",
			Signs: []Sign{
				{Path: brokerConfig(`listeners`), Kafka: `"PLAINTEXT://:9092"`},
				{Path: brokerConfig(`log\.dir`), Minnow: `"minnow-data"`},
			},
		},
	}, absences()...)
}

const servedFromZero = "ListOffsets|OffsetCommit|OffsetFetch|CreateTopics|DeleteTopics|OffsetForLeaderEpoch|" +
	"WriteTxnMarkers|DescribeConfigs|DescribeLogDirs|DescribeAcls|CreateAcls|DeleteAcls"

// brokerConfig matches the value of a broker's config, and those of its synonyms.
func brokerConfig(name string) string {
	return `DescribeConfigs\.Resources\[1\]\.Configs\[` + name + `\](\.ConfigSynonyms\[.*\])?\.Value`
}

func absences() []Departure {
	return []Departure{
		absent("quotas other than the rates of produced and fetched bytes", "",
			Sign{Scenario: "admin sets other quotas", Path: `.*\.ErrorCode`, Kafka: "NONE", Minnow: "INVALID_REQUEST"},
			Sign{Scenario: "admin sets other quotas", Path: `.*\.ErrorMessage`}),
		absent("delegation tokens", "CreateDelegationToken RenewDelegationToken ExpireDelegationToken DescribeDelegationToken"),
		absent("moves between log directories", "AlterReplicaLogDirs"),
		absent("the Streams rebalance protocol (KIP-1071)",
			"StreamsGroupHeartbeat StreamsGroupDescribe StreamsGroupTopologyDescriptionUpdate",
			Sign{Path: `ApiVersions\.\w+Features\[streams\.version\]|kafka-features\.Output\[Feature: streams\.version .*\]`, Minnow: "absent"}),
		absent("dead-letter queues for share groups (level 2 of `share.version`)", "",
			Sign{Path: `ApiVersions\.\w+Features\[share\.version\]\.\w+`, Kafka: "2", Minnow: "1"},
			Sign{Path: `kafka-features\.Output\[Feature: share\.version .*\]`}),
		absent("the removal of a controller's registration", "UnregisterController"),
	}
}

// absent lists a feature that Minnow lacks: its APIs, and what else follows from that.
func absent(feature, apis string, consequences ...Sign) Departure {
	departure := Departure{Absent: feature, APIs: strings.Fields(apis), Signs: consequences}
	for _, api := range departure.APIs {
		departure.Signs = append(departure.Signs, Sign{
			Path: `(?i)ApiVersions\.ApiKeys\[` + api + `\]|kafka-broker-api-versions\.Output\[` + api + `\(.*\]`,
		})
	}
	return departure
}
