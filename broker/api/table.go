package api

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/security/auth"
	"github.com/minnow/minnow/protocol/reject"
	"github.com/minnow/minnow/txn"
)

// table lists every API that the broker serves. It drives both dispatch and ApiVersions. The columns
// are the parameters of [serve]: the versions, the cost in memory, the destination, the place of the
// error codes and the check for late requests, and on the second line the observer, the access rule
// and the handler.
//
// integration/edge sends the costliest request of each API, to check that its cost is high enough.
func table() []*row {
	return []*row{
		// Finding brokers and their APIs.
		serve(0, 5, costs(small, 512), forDiscovery, reject.AtTop, neverLate,
			observer.APIVersions, access.APIVersions, (*Server).apiVersions),
		serve(0, 13, costs(large, 1024), forDiscovery, reject.PerPartition, neverLate,
			observer.Metadata, access.Metadata, (*Server).metadata),
		serve(0, 2, lists(small, 512), forDiscovery, reject.AtTop, neverLate,
			observer.CountOnly, access.DescribeCluster, (*Server).describeCluster),
		serve(0, 6, costs(large, 512), forDiscovery, reject.PerKey, neverLate,
			observer.FindCoordinator, access.FindCoordinator, (*Server).findCoordinator),

		// Logging in.
		serve(0, auth.MaxHandshakeVersion, costs(small, 512), forDiscovery, reject.AtTop, neverLate,
			observer.CountOnly, access.SASLHandshake, (*Server).saslHandshake),
		serve(0, auth.MaxAuthenticateVersion, costs(small, 512), forDiscovery, reject.AtTop, neverLate,
			observer.CountOnly, access.SASLAuthenticate, (*Server).saslAuthenticate),

		// Records.
		serveWith(kmsg.Produce, advertisedProduceVersion, 13, costs(unlimited, 512), toChosenBroker, reject.PerPartition, (*Server).decodeProduce),
		serveWith(kmsg.Fetch, 4, 18, costs(large, 768), toChosenBroker, reject.PerPartition, (*Server).decodeFetch),
		serve(0, 11, costs(large, 512), toChosenBroker, reject.PerPartition, neverLate,
			observer.ListOffsets, access.ListOffsets, (*Server).listOffsets),
		serve(0, 4, costs(large, 512), toChosenBroker, reject.PerPartition, neverLate,
			observer.CountOnly, access.OffsetForLeaderEpoch, (*Server).offsetForLeaderEpoch),

		// Partitions.
		serve(0, 2, costs(large, 512), toChosenBroker, reject.PerPartition, isLateDeleteRecords,
			observer.CountOnly, access.DeleteRecords, (*Server).deleteRecords),
		serve(0, 5, lists(large, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DescribeLogDirs, (*Server).describeLogDirs),
		serve(0, 0, describes(producerMentions), toChosenBroker, reject.PerPartition, neverLate,
			observer.CountOnly, access.DescribeProducers, (*Server).describeProducers),

		// Topics and the cluster.
		serve(0, 7, costs(large, 8192), toAnyBroker, reject.PerTopic, neverLate,
			observer.CountOnly, access.CreateTopics, (*Server).createTopics),
		serve(0, 6, costs(large, 1024), toAnyBroker, reject.PerTopic, isLateDeleteTopics,
			observer.CountOnly, access.DeleteTopics, (*Server).deleteTopics),
		serve(0, 3, costs(large, 1024), toAnyBroker, reject.PerTopic, neverLate,
			observer.CountOnly, access.CreatePartitions, (*Server).createPartitions),
		serve(0, 0, lists(large, 512), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DescribeTopicPartitions, (*Server).describeTopicPartitions),
		serve(0, 2, costs(small, 1024), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.UpdateFeatures, viaControllerIgnoringTimeout),
		serve(0, 2, costs(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.DescribeQuorum, viaController),
		serve(0, 1, costs(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.AddRaftVoter, (*Server).addRaftVoter),
		serve(0, 0, costs(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.RemoveRaftVoter, (*Server).removeRaftVoter),

		// Configs.
		serve(0, 4, lists(large, 512).perEntry(64<<10), forDiscovery, reject.PerResource, neverLate,
			observer.CountOnly, access.DescribeConfigs, (*Server).describeConfigs),
		serve(0, 2, costs(large, 1024), toAnyBroker, reject.PerResource, isLateAlterConfigs,
			observer.CountOnly, access.AlterConfigs, viaController),
		serve(0, 1, costs(large, 1024), toAnyBroker, reject.PerResource, isLateIncrementalAlterConfigs,
			observer.CountOnly, access.IncrementalAlterConfigs, viaController),
		serve(0, 1, lists(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.ListConfigResources, (*Server).listConfigResources),

		// Leaders and replicas.
		serve(0, 2, costs(large, 1024), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.ElectLeaders, (*Server).electLeaders),
		serve(0, 1, costs(large, 1024), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.AlterPartitionAssignments, (*Server).alterPartitionReassignments),
		serve(0, 0, lists(large, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.ListPartitionReassignments, viaControllerIgnoringTimeout),
		serve(0, 0, costs(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.UnregisterBroker, viaController),

		// Quotas.
		serve(0, 1, lists(small, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.DescribeClientQuotas, (*Server).describeClientQuotas),
		serve(0, 1, costs(large, 1024), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.AlterClientQuotas, (*Server).alterClientQuotas),

		// Credentials and ACLs.
		serve(0, 0, lists(large, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.DescribeUserSCRAMCredentials, (*Server).describeScramCredentials),
		serve(0, 0, costs(large, 1024), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.AlterUserSCRAMCredentials, (*Server).alterScramCredentials),
		serve(0, 3, lists(large, 512), toAnyBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.DescribeACLs, (*Server).describeACLs),
		serve(0, 3, costs(large, 1024), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.CreateACLs, (*Server).createACLs),
		serve(0, 3, costs(large, 32<<10), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DeleteACLs, (*Server).deleteACLs),

		// Groups and offsets.
		serve(0, 9, costs(large, 512), toCoordinator, reject.AtTop, neverLate,
			observer.JoinGroup, access.JoinGroup, (*Server).joinGroup),
		serve(0, 5, costs(large, 512), toCoordinator, reject.AtTop, neverLate,
			observer.CountOnly, access.SyncGroup, (*Server).syncGroup),
		serve(0, 4, costs(small, 512), toCoordinator, reject.AtTop, neverLate,
			observer.Heartbeat, access.Heartbeat, (*Server).heartbeat),
		serve(0, 5, costs(large, 512), toCoordinator, reject.AtTop, neverLate,
			observer.CountOnly, access.LeaveGroup, viaGroups((*groupcoord.Service).LeaveGroup)),
		serve(0, 10, costs(large, 512), toCoordinator, reject.PerPartition, isLateOffsetCommit,
			observer.OffsetCommit, access.OffsetCommit, viaGroups((*groupcoord.Service).OffsetCommit)),
		serve(0, 10, describes(offsetMentions), toCoordinator, reject.PerOffsetGroup, neverLate,
			observer.OffsetFetch, access.OffsetFetch, viaGroups((*groupcoord.Service).OffsetFetch)),
		serve(0, 0, costs(large, 512), toCoordinator, reject.PerPartition, isLateOffsetDelete,
			observer.CountOnly, access.OffsetDelete, viaGroups((*groupcoord.Service).OffsetDelete)),
		serve(0, 6, describes(groupMentions), toCoordinator, reject.PerGroup, neverLate,
			observer.CountOnly, access.DescribeGroups, (*Server).describeGroups),
		serve(0, 5, lists(small, 512), toChosenBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.ListGroups, viaGroups((*groupcoord.Service).ListGroups)),
		serve(0, 3, costs(large, 512), toCoordinator, reject.PerGroup, isLateDeleteGroups,
			observer.CountOnly, access.DeleteGroups, (*Server).deleteGroups),
		serve(0, 1, costs(large, 512), toCoordinator, reject.AtTop, neverLate,
			observer.ConsumerGroupHeartbeat, access.ConsumerGroupHeartbeat, (*Server).consumerGroupHeartbeat),
		serve(0, 1, describes(consumerGroupMentions), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.ConsumerGroupDescribe, (*Server).consumerGroupDescribe),

		// Share groups.
		serve(1, 1, costs(large, 512), toCoordinator, reject.AtTop, neverLate,
			observer.ShareGroupHeartbeat, access.ShareGroupHeartbeat, (*Server).shareGroupHeartbeat),
		serve(1, 1, describes(shareGroupMentions), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.ShareGroupDescribe, (*Server).shareGroupDescribe),
		serve(1, 2, costs(large, 512), toChosenBroker, reject.AtTop, neverLate,
			observer.ShareFetch, access.ShareFetch, (*Server).shareFetch),
		serve(1, 2, costs(large, 512), toChosenBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.ShareAcknowledge, (*Server).shareAcknowledge),
		serve(0, 1, describes(shareOffsetMentions), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DescribeShareGroupOffsets, (*Server).describeShareGroupOffsets),
		serve(0, 0, costs(large, 512), toChosenBroker, reject.AtTop, isLateAlterShareGroupOffsets,
			observer.CountOnly, access.AlterShareGroupOffsets, (*Server).alterShareGroupOffsets),
		serve(0, 0, costs(large, 512), toChosenBroker, reject.AtTop, isLateDeleteShareGroupOffsets,
			observer.CountOnly, access.DeleteShareGroupOffsets, (*Server).deleteShareGroupOffsets),
		serve(0, 0, costs(small, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.InitializeShareGroupState, shareState),
		serve(0, 0, costs(small, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.ReadShareGroupState, shareState),
		serve(0, 1, costs(large, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.WriteShareGroupState, shareState),
		serve(0, 0, costs(small, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DeleteShareGroupState, shareState),
		serve(0, 1, costs(small, 512), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.ReadShareGroupStateSummary, shareState),

		// Producers and transactions.
		serve(0, 5, costs(small, 512), toCoordinatorOrAny, reject.AtTop, isLateInitProducerID,
			observer.InitProducerID, access.InitProducerID, viaTransactions((*txn.Service).InitProducerID)),
		serve(0, 5, costs(large, 512), toCoordinator, reject.PerPartition, isLateAddPartitionsToTxn,
			observer.CountOnly, access.AddPartitionsToTxn, viaTransactions((*txn.Service).AddPartitionsToTxn)),
		serve(0, 4, costs(small, 512), toCoordinator, reject.AtTop, isLateAddOffsetsToTxn,
			observer.CountOnly, access.AddOffsetsToTxn, viaTransactions((*txn.Service).AddOffsetsToTxn)),
		serve(0, 6, costs(large, 512), toCoordinator, reject.PerPartition, isLateTxnOffsetCommit,
			observer.CountOnly, access.TxnOffsetCommit, (*Server).txnOffsetCommit),
		serve(0, 5, costs(small, 512), toCoordinator, reject.AtTop, isLateEndTxn,
			observer.CountOnly, access.EndTxn, viaTransactions((*txn.Service).EndTxn)),
		// The minnow command sends its schema requests in this API to a bootstrap address, so it proves nothing about the advertised one.
		serve(0, 2, costs(large, 512), toAnyBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.WriteTxnMarkers, (*Server).writeTxnMarkers),
		serve(0, 0, describes(transactionMentions), toChosenBroker, reject.Nowhere, neverLate,
			observer.CountOnly, access.DescribeTransactions, viaTransactions((*txn.Service).DescribeTransactions)),
		serve(0, 2, lists(small, 512), toChosenBroker, reject.AtTop, neverLate,
			observer.CountOnly, access.ListTransactions, viaTransactions((*txn.Service).ListTransactions)),
	}
}
