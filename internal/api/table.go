package api

import "github.com/twmb/franz-go/pkg/kmsg"

// Limits on the frames of each API, within socket.request.max.bytes. A decoded
// request can take 40 times the memory of its frame, so only Produce, which has
// a decoder of its own, may use the whole of that setting.
const (
	// small has room for a few strings of the greatest length.
	small = 256 << 10
	// large has room for 200,000 partitions.
	large = 8 << 20
	// unlimited leaves the limit to the setting.
	unlimited = 1<<31 - 1
)

// table lists every API that the broker serves, with its oldest and newest
// version and its largest frame. It drives dispatch and ApiVersions.
func table() []*api {
	return []*api{
		// Clients learn of each other API from these.
		serve(0, 5, small, (*Server).apiVersions),
		serve(0, 13, large, (*Server).metadata),
		serve(0, 2, small, (*Server).describeCluster),
		serve(0, 6, large, (*Server).findCoordinator),

		// Records. Produce is advertised from v0 but served from v3, as in Kafka:
		// librdkafka does not compress unless it sees v0.
		serveProduce(0, 13, unlimited),
		serveFetch(4, 18, large),
		serve(0, 11, large, (*Server).listOffsets),
		serve(0, 4, large, (*Server).offsetForLeaderEpoch),

		// Partitions.
		serve(0, 2, large, (*Server).deleteRecords),
		serve(0, 5, large, (*Server).describeLogDirs),
		serve(0, 0, large, (*Server).describeProducers),

		// Topics and the cluster.
		serve(0, 7, large, (*Server).createTopics),
		serve(0, 6, large, (*Server).deleteTopics),
		serve(0, 3, large, (*Server).createPartitions),
		serve(0, 0, large, (*Server).describeTopicPartitions),
		serve(0, 2, small, (*Server).updateFeatures),
		serve(0, 2, small, (*Server).describeQuorum),
		serve(0, 1, small, (*Server).addRaftVoter),
		serve(0, 0, small, (*Server).removeRaftVoter),

		// Configs.
		serve(0, 4, large, (*Server).describeConfigs),
		serve(0, 2, large, (*Server).alterConfigs),
		serve(0, 1, large, (*Server).incrementalAlterConfigs),
		serve(0, 1, small, (*Server).listConfigResources),

		// Leaders and replicas.
		serve(0, 2, large, (*Server).electLeaders),
		serve(0, 1, large, (*Server).alterPartitionReassignments),
		serve(0, 0, large, (*Server).listPartitionReassignments),
		serve(0, 0, small, (*Server).unregisterBroker),

		// Quotas.
		serve(0, 1, small, (*Server).describeClientQuotas),
		serve(0, 1, large, (*Server).alterClientQuotas),

		// Credentials and ACLs.
		serve(0, 0, large, (*Server).describeScramCredentials),
		serve(0, 0, large, (*Server).alterScramCredentials),

		// Groups and offsets.
		serve(0, 9, large, (*Server).joinGroup),
		serve(0, 5, large, (*Server).syncGroup),
		serve(0, 4, small, (*Server).heartbeat),
		serve(0, 5, large, (*Server).leaveGroup),
		serve(0, 10, large, (*Server).offsetCommit),
		serve(0, 10, large, (*Server).offsetFetch),
		serve(0, 0, large, (*Server).offsetDelete),
		serve(0, 6, large, (*Server).describeGroups),
		serve(0, 5, small, (*Server).listGroups),
		serve(0, 3, large, (*Server).deleteGroups),
		serve(0, 1, large, (*Server).consumerGroupHeartbeat),
		serve(0, 1, large, (*Server).consumerGroupDescribe),

		// Share groups.
		serve(1, 1, large, (*Server).shareGroupHeartbeat),
		serve(1, 1, large, (*Server).shareGroupDescribe),
		serve(1, 2, large, (*Server).shareFetch),
		serve(1, 2, large, (*Server).shareAcknowledge),
		serve(0, 1, large, (*Server).describeShareGroupOffsets),
		serve(0, 0, large, (*Server).alterShareGroupOffsets),
		serve(0, 0, large, (*Server).deleteShareGroupOffsets),
		serveShareState[kmsg.InitializeShareGroupStateRequest](0, 0, small),
		serveShareState[kmsg.ReadShareGroupStateRequest](0, 0, small),
		serveShareState[kmsg.WriteShareGroupStateRequest](0, 1, large),
		serveShareState[kmsg.DeleteShareGroupStateRequest](0, 0, small),
		serveShareState[kmsg.ReadShareGroupStateSummaryRequest](0, 1, small),

		// Producers and transactions.
		serve(0, 5, small, (*Server).initProducerID),
		serve(0, 5, large, (*Server).addPartitionsToTxn),
		serve(0, 4, small, (*Server).addOffsetsToTxn),
		serve(0, 6, large, (*Server).txnOffsetCommit),
		serve(0, 5, small, (*Server).endTxn),
		serve(0, 2, large, (*Server).writeTxnMarkers),
		serve(0, 0, large, (*Server).describeTransactions),
		serve(0, 2, small, (*Server).listTransactions),
	}
}
