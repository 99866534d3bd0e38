package api

import (
	"github.com/minnow/minnow/internal/api/access"
	"github.com/minnow/minnow/internal/auth"
)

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
// version, its largest frame and its rule of access. It drives dispatch and ApiVersions.
func table() []*api {
	return []*api{
		// Clients learn of each other API from these.
		serve(0, 5, small, access.APIVersions, (*Server).apiVersions),
		serve(0, 13, large, access.Metadata, (*Server).metadata),
		serve(0, 2, small, access.DescribeCluster, (*Server).describeCluster),
		serve(0, 6, large, access.FindCoordinator, (*Server).findCoordinator),

		// Logging in.
		serve(0, auth.MaxHandshakeVersion, small, access.SASLHandshake, (*Server).saslHandshake),
		serve(0, auth.MaxAuthenticateVersion, small, access.SASLAuthenticate, (*Server).saslAuthenticate),

		// Records. Produce is advertised from v0 but served from v3, as in Kafka:
		// librdkafka does not compress unless it sees v0. These two apply their
		// rules as they go, to spare their requests a second pass.
		serveProduce(0, 13, unlimited),
		serveFetch(4, 18, large),
		serve(0, 11, large, access.ListOffsets, (*Server).listOffsets),
		serve(0, 4, large, access.OffsetForLeaderEpoch, (*Server).offsetForLeaderEpoch),

		// Partitions.
		serve(0, 2, large, access.DeleteRecords, (*Server).deleteRecords),
		serve(0, 5, large, access.DescribeLogDirs, (*Server).describeLogDirs),
		serve(0, 0, large, access.DescribeProducers, (*Server).describeProducers),

		// Topics and the cluster.
		serve(0, 7, large, access.CreateTopics, (*Server).createTopics),
		serve(0, 6, large, access.DeleteTopics, (*Server).deleteTopics),
		serve(0, 3, large, access.CreatePartitions, (*Server).createPartitions),
		serve(0, 0, large, access.DescribeTopicPartitions, (*Server).describeTopicPartitions),
		serve(0, 2, small, access.UpdateFeatures, (*Server).updateFeatures),
		serve(0, 2, small, access.DescribeQuorum, (*Server).describeQuorum),
		serve(0, 1, small, access.AddRaftVoter, (*Server).addRaftVoter),
		serve(0, 0, small, access.RemoveRaftVoter, (*Server).removeRaftVoter),

		// Configs.
		serve(0, 4, large, access.DescribeConfigs, (*Server).describeConfigs),
		serve(0, 2, large, access.AlterConfigs, (*Server).alterConfigs),
		serve(0, 1, large, access.IncrementalAlterConfigs, (*Server).incrementalAlterConfigs),
		serve(0, 1, small, access.ListConfigResources, (*Server).listConfigResources),

		// Leaders and replicas.
		serve(0, 2, large, access.ElectLeaders, (*Server).electLeaders),
		serve(0, 1, large, access.AlterPartitionAssignments, (*Server).alterPartitionReassignments),
		serve(0, 0, large, access.ListPartitionReassignments, (*Server).listPartitionReassignments),
		serve(0, 0, small, access.UnregisterBroker, (*Server).unregisterBroker),

		// Quotas.
		serve(0, 1, small, access.DescribeClientQuotas, (*Server).describeClientQuotas),
		serve(0, 1, large, access.AlterClientQuotas, (*Server).alterClientQuotas),

		// Credentials and ACLs.
		serve(0, 0, large, access.DescribeUserSCRAMCredentials, (*Server).describeScramCredentials),
		serve(0, 0, large, access.AlterUserSCRAMCredentials, (*Server).alterScramCredentials),
		serve(0, 3, large, access.DescribeACLs, (*Server).describeACLs),
		serve(0, 3, large, access.CreateACLs, (*Server).createACLs),
		serve(0, 3, large, access.DeleteACLs, (*Server).deleteACLs),

		// Groups and offsets.
		serve(0, 9, large, access.JoinGroup, (*Server).joinGroup),
		serve(0, 5, large, access.SyncGroup, (*Server).syncGroup),
		serve(0, 4, small, access.Heartbeat, (*Server).heartbeat),
		serve(0, 5, large, access.LeaveGroup, (*Server).leaveGroup),
		serve(0, 10, large, access.OffsetCommit, (*Server).offsetCommit),
		serve(0, 10, large, access.OffsetFetch, (*Server).offsetFetch),
		serve(0, 0, large, access.OffsetDelete, (*Server).offsetDelete),
		serve(0, 6, large, access.DescribeGroups, (*Server).describeGroups),
		serve(0, 5, small, access.ListGroups, (*Server).listGroups),
		serve(0, 3, large, access.DeleteGroups, (*Server).deleteGroups),
		serve(0, 1, large, access.ConsumerGroupHeartbeat, (*Server).consumerGroupHeartbeat),
		serve(0, 1, large, access.ConsumerGroupDescribe, (*Server).consumerGroupDescribe),

		// Share groups.
		serve(1, 1, large, access.ShareGroupHeartbeat, (*Server).shareGroupHeartbeat),
		serve(1, 1, large, access.ShareGroupDescribe, (*Server).shareGroupDescribe),
		serve(1, 2, large, access.ShareFetch, (*Server).shareFetch),
		serve(1, 2, large, access.ShareAcknowledge, (*Server).shareAcknowledge),
		serve(0, 1, large, access.DescribeShareGroupOffsets, (*Server).describeShareGroupOffsets),
		serve(0, 0, large, access.AlterShareGroupOffsets, (*Server).alterShareGroupOffsets),
		serve(0, 0, large, access.DeleteShareGroupOffsets, (*Server).deleteShareGroupOffsets),
		serve(0, 0, small, access.InitializeShareGroupState, shareState),
		serve(0, 0, small, access.ReadShareGroupState, shareState),
		serve(0, 1, large, access.WriteShareGroupState, shareState),
		serve(0, 0, small, access.DeleteShareGroupState, shareState),
		serve(0, 1, small, access.ReadShareGroupStateSummary, shareState),

		// Producers and transactions.
		serve(0, 5, small, access.InitProducerID, (*Server).initProducerID),
		serve(0, 5, large, access.AddPartitionsToTxn, (*Server).addPartitionsToTxn),
		serve(0, 4, small, access.AddOffsetsToTxn, (*Server).addOffsetsToTxn),
		serve(0, 6, large, access.TxnOffsetCommit, (*Server).txnOffsetCommit),
		serve(0, 5, small, access.EndTxn, (*Server).endTxn),
		serve(0, 2, large, access.WriteTxnMarkers, (*Server).writeTxnMarkers),
		serve(0, 0, large, access.DescribeTransactions, (*Server).describeTransactions),
		serve(0, 2, small, access.ListTransactions, (*Server).listTransactions),
	}
}
