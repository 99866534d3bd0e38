package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/internal/security/auth"
)

// table lists every API that the broker serves, with its oldest and newest
// version, its cost in memory and its rule of access. It drives dispatch and ApiVersions.
// integration/edge has each API's costliest requests, which hold the costs to account.
func table() []*api {
	return []*api{
		// Clients learn of each other API from these.
		serve(0, 5, costs(small, 512), access.APIVersions, (*Server).apiVersions),
		serve(0, 13, costs(large, 1024), access.Metadata, (*Server).metadata),
		serve(0, 2, lists(small, 512), access.DescribeCluster, (*Server).describeCluster),
		serve(0, 6, costs(large, 512), access.FindCoordinator, (*Server).findCoordinator),

		// Logging in.
		serve(0, auth.MaxHandshakeVersion, costs(small, 512), access.SASLHandshake, (*Server).saslHandshake),
		serve(0, auth.MaxAuthenticateVersion, costs(small, 512), access.SASLAuthenticate, (*Server).saslAuthenticate),

		// Records. Produce is advertised from v0 but served from v3, as in Kafka:
		// librdkafka does not compress unless it sees v0. These two apply their
		// rules as they go, to spare their requests a second pass.
		serveProduce(0, 13, costs(unlimited, 512)),
		serveFetch(4, 18, costs(large, 768)),
		serve(0, 11, costs(large, 512), access.ListOffsets, (*Server).listOffsets),
		serve(0, 4, costs(large, 512), access.OffsetForLeaderEpoch, (*Server).offsetForLeaderEpoch),

		// Partitions.
		serve(0, 2, costs(large, 512), access.DeleteRecords, (*Server).deleteRecords),
		serve(0, 5, lists(large, 512), access.DescribeLogDirs, (*Server).describeLogDirs),
		serve(0, 0, describes(producerMentions), access.DescribeProducers, (*Server).describeProducers),

		// Topics and the cluster.
		serve(0, 7, costs(large, 8192), access.CreateTopics, (*Server).createTopics),
		serve(0, 6, costs(large, 1024), access.DeleteTopics, (*Server).deleteTopics),
		serve(0, 3, costs(large, 1024), access.CreatePartitions, (*Server).createPartitions),
		serve(0, 0, lists(large, 512), access.DescribeTopicPartitions, (*Server).describeTopicPartitions),
		serve(0, 2, costs(small, 1024), access.UpdateFeatures, (*Server).updateFeatures),
		serve(0, 2, costs(small, 512), access.DescribeQuorum, (*Server).describeQuorum),
		serve(0, 1, costs(small, 512), access.AddRaftVoter, (*Server).addRaftVoter),
		serve(0, 0, costs(small, 512), access.RemoveRaftVoter, (*Server).removeRaftVoter),

		// Configs.
		serve(0, 4, lists(large, 512).each(64<<10), access.DescribeConfigs, (*Server).describeConfigs),
		serve(0, 2, costs(large, 1024), access.AlterConfigs, (*Server).alterConfigs),
		serve(0, 1, costs(large, 1024), access.IncrementalAlterConfigs, (*Server).incrementalAlterConfigs),
		serve(0, 1, lists(small, 512), access.ListConfigResources, (*Server).listConfigResources),

		// Leaders and replicas.
		serve(0, 2, costs(large, 1024), access.ElectLeaders, (*Server).electLeaders),
		serve(0, 1, costs(large, 1024), access.AlterPartitionAssignments, (*Server).alterPartitionReassignments),
		serve(0, 0, lists(large, 512), access.ListPartitionReassignments, (*Server).listPartitionReassignments),
		serve(0, 0, costs(small, 512), access.UnregisterBroker, (*Server).unregisterBroker),

		// Quotas.
		serve(0, 1, lists(small, 512), access.DescribeClientQuotas, (*Server).describeClientQuotas),
		serve(0, 1, costs(large, 1024), access.AlterClientQuotas, (*Server).alterClientQuotas),

		// Credentials and ACLs.
		serve(0, 0, lists(large, 512), access.DescribeUserSCRAMCredentials, (*Server).describeScramCredentials),
		serve(0, 0, costs(large, 1024), access.AlterUserSCRAMCredentials, (*Server).alterScramCredentials),
		serve(0, 3, lists(large, 512), access.DescribeACLs, (*Server).describeACLs),
		serve(0, 3, costs(large, 1024), access.CreateACLs, (*Server).createACLs),
		serve(0, 3, costs(large, 32<<10), access.DeleteACLs, (*Server).deleteACLs),

		// Groups and offsets.
		serve(0, 9, costs(large, 512), access.JoinGroup, (*Server).joinGroup),
		serve(0, 5, costs(large, 512), access.SyncGroup, (*Server).syncGroup),
		serve(0, 4, costs(small, 512), access.Heartbeat, (*Server).heartbeat),
		serve(0, 5, costs(large, 512), access.LeaveGroup, (*Server).leaveGroup),
		serve(0, 10, costs(large, 512), access.OffsetCommit, (*Server).offsetCommit),
		serve(0, 10, describes(offsetMentions), access.OffsetFetch, (*Server).offsetFetch),
		serve(0, 0, costs(large, 512), access.OffsetDelete, (*Server).offsetDelete),
		serve(0, 6, describes(groupMentions), access.DescribeGroups, (*Server).describeGroups),
		serve(0, 5, lists(small, 512), access.ListGroups, (*Server).listGroups),
		serve(0, 3, costs(large, 512), access.DeleteGroups, (*Server).deleteGroups),
		serve(0, 1, costs(large, 512), access.ConsumerGroupHeartbeat, (*Server).consumerGroupHeartbeat),
		serve(0, 1, describes(consumerGroupMentions), access.ConsumerGroupDescribe, (*Server).consumerGroupDescribe),

		// Share groups.
		serve(1, 1, costs(large, 512), access.ShareGroupHeartbeat, (*Server).shareGroupHeartbeat),
		serve(1, 1, describes(shareGroupMentions), access.ShareGroupDescribe, (*Server).shareGroupDescribe),
		serve(1, 2, costs(large, 512), access.ShareFetch, (*Server).shareFetch),
		serve(1, 2, costs(large, 512), access.ShareAcknowledge, (*Server).shareAcknowledge),
		serve(0, 1, describes(shareOffsetMentions), access.DescribeShareGroupOffsets, (*Server).describeShareGroupOffsets),
		serve(0, 0, costs(large, 512), access.AlterShareGroupOffsets, (*Server).alterShareGroupOffsets),
		serve(0, 0, costs(large, 512), access.DeleteShareGroupOffsets, (*Server).deleteShareGroupOffsets),
		serve(0, 0, costs(small, 512), access.InitializeShareGroupState, shareState),
		serve(0, 0, costs(small, 512), access.ReadShareGroupState, shareState),
		serve(0, 1, costs(large, 512), access.WriteShareGroupState, shareState),
		serve(0, 0, costs(small, 512), access.DeleteShareGroupState, shareState),
		serve(0, 1, costs(small, 512), access.ReadShareGroupStateSummary, shareState),

		// Producers and transactions.
		serve(0, 5, costs(small, 512), access.InitProducerID, (*Server).initProducerID),
		serve(0, 5, costs(large, 512), access.AddPartitionsToTxn, (*Server).addPartitionsToTxn),
		serve(0, 4, costs(small, 512), access.AddOffsetsToTxn, (*Server).addOffsetsToTxn),
		serve(0, 6, costs(large, 512), access.TxnOffsetCommit, (*Server).txnOffsetCommit),
		serve(0, 5, costs(small, 512), access.EndTxn, (*Server).endTxn),
		serve(0, 2, costs(large, 512), access.WriteTxnMarkers, (*Server).writeTxnMarkers),
		serve(0, 0, describes(transactionMentions), access.DescribeTransactions, (*Server).describeTransactions),
		serve(0, 2, lists(small, 512), access.ListTransactions, (*Server).listTransactions),
	}
}

// Serves reports whether the broker serves an API.
func Serves(key kmsg.Key) bool { return indexByKey(table())[key] != nil }
