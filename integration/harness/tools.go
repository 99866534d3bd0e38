package harness

import "os/exec"

// Tool returns a command that runs one of Kafka's tools: Tool(t, "topics", ...) is kafka-topics.sh.
func Tool(t T, name string, arguments ...string) *exec.Cmd {
	t.Helper()
	class := ToolClass(name)
	if class == "" {
		t.Fatalf("the harness knows no Kafka tool named %q", name)
	}
	return Java(t, nil, class, arguments...)
}

// ToolClass returns the main class of one of Kafka's tools, or "" if the harness does not know it.
func ToolClass(name string) string {
	const tools = "org.apache.kafka.tools."
	return map[string]string{
		"acls":                         tools + "AclCommand",
		"broker-api-versions":          tools + "BrokerApiVersionsCommand",
		"cluster":                      tools + "ClusterTool",
		"configs":                      tools + "ConfigCommand",
		"console-consumer":             tools + "consumer.ConsoleConsumer",
		"console-producer":             tools + "ConsoleProducer",
		"consumer-groups":              tools + "consumer.group.ConsumerGroupCommand",
		"consumer-perf-test":           tools + "ConsumerPerformance",
		"delete-records":               tools + "DeleteRecordsCommand",
		"dump-log":                     tools + "DumpLogSegments",
		"features":                     tools + "FeatureCommand",
		"get-offsets":                  tools + "GetOffsetShell",
		"groups":                       tools + "GroupsCommand",
		"leader-election":              tools + "LeaderElectionCommand",
		"log-dirs":                     tools + "LogDirsCommand",
		"metadata-quorum":              tools + "MetadataQuorumCommand",
		"producer-perf-test":           tools + "ProducerPerformance",
		"reassign-partitions":          tools + "reassign.ReassignPartitionsCommand",
		"share-groups":                 tools + "consumer.group.ShareGroupCommand",
		"storage":                      "kafka.tools.StorageTool",
		"topics":                       tools + "TopicCommand",
		"transactional-message-copier": tools + "TransactionalMessageCopier",
		"transactions":                 tools + "TransactionsCommand",
	}[name]
}
