//go:build soak

package differential

import (
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The scenarios of this file run on brokers with an authorizer. Everybody is
// User:ANONYMOUS, so ACLs tell clients apart by their loopback addresses: the
// scenario's own session has every right, and a restricted one only what it is granted.

const clusterName = "kafka-cluster"

func TestAccessIsKafkas(t *testing.T) {
	guarded := properties()
	guarded["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	// Kafka's own requests get in by this until the first scenario has closed everything.
	guarded["allow.everyone.if.no.acl.found"] = "true"
	pair := singleNodes(t, guarded, "")
	pair.runScenarios(t, []scenario{{name: "access is closed", play: accessClosed, alone: true}})
	t.Run("scenarios", func(t *testing.T) { pair.runScenarios(t, accessScenarios(pair)) })
	t.Logf("compared %d replies", pair.steps)
}

func accessScenarios(pair *brokerPair) []scenario {
	var everyAPI []kmsg.Key
	for key := range pair.shared {
		everyAPI = append(everyAPI, key)
	}
	// The one with the most versions names the rounds.
	everyAPI = append(across(kmsg.Fetch), everyAPI...)
	scenarios := []scenario{
		{name: "ACLs are kept", play: aclsKept, across: across(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)},
		{name: "access is by pattern", play: accessByPattern},
		{name: "access with nothing", play: accessWith(2, nil, nil), across: everyAPI},
		// Past the check of the group or the transactional id lies that of the topic.
		{name: "access with all but topics", play: accessWith(3, notTopics(), []kmsg.ACLOperation{kmsg.ACLOperationAll}), across: everyAPI},
	}
	for operation := kmsg.ACLOperationRead; operation <= kmsg.ACLOperationIdempotentWrite; operation++ {
		operations := []kmsg.ACLOperation{operation}
		if operation != kmsg.ACLOperationClusterAction && operation != kmsg.ACLOperationIdempotentWrite {
			scenarios = append(scenarios, scenario{
				name: "access with " + operation.String(),
				play: accessWith(10+byte(operation), append(notTopics(), kmsg.ACLResourceTypeTopic), operations),
			})
		}
		if operation != kmsg.ACLOperationRead && operation != kmsg.ACLOperationWrite {
			scenarios = append(scenarios, scenario{
				name: "access with " + operation.String() + " on the cluster", alone: true,
				play: accessWith(30+byte(operation), []kmsg.ACLResourceType{kmsg.ACLResourceTypeCluster}, operations),
			})
		}
	}
	return scenarios
}

func notTopics() []kmsg.ACLResourceType {
	return []kmsg.ACLResourceType{kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId}
}

func asPrefix(g grant) grant { g.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed; return g }
func asDenial(g grant) grant { g.PermissionType = kmsg.ACLPermissionTypeDeny; return g }

func accessClosed(s *session) {
	const own, all = "127.0.0.1", kmsg.ACLOperationAll
	s.send(createACLs(
		allow(own, all, kmsg.ACLResourceTypeCluster, clusterName), allow(own, all, kmsg.ACLResourceTypeTopic, "*"),
		allow(own, all, kmsg.ACLResourceTypeGroup, "*"), allow(own, all, kmsg.ACLResourceTypeTransactionalId, "*"),
	))
}

// restrictedSession opens a connection from 127.0.0.N, and returns that address too.
func (s *session) restrictedSession(n byte) (*session, string) {
	restricted := s.client("restricted")
	restricted.connection.from, restricted.administrator = &net.TCPAddr{IP: net.IPv4(127, 0, 0, n)}, s
	return restricted, net.IPv4(127, 0, 0, n).String()
}

func aclsKept(s *session) {
	const topic, read = kmsg.ACLResourceTypeTopic, kmsg.ACLOperationRead
	user := "User:" + s.name("ann")
	hers := func(grants ...grant) *kmsg.CreateACLsRequest {
		for i := range grants {
			grants[i].Principal = user
		}
		return createACLs(grants...)
	}
	orders := allow("*", read, topic, s.name("orders"))
	s.send(hers(orders, orders, asDenial(orders), asPrefix(allow("10.0.0.0/8", read, topic, s.name("ord"))), allow("::1", read, topic, "*")))
	for _, edit := range []with{
		{"ResourceName": ""}, {"Principal": "ann"}, {"Host": ""}, {"Host": "10.0.0.0/33"}, {"ResourceType": 4},
		{"ResourceType": 99}, {"ResourcePatternType": 99}, {"Operation": 99}, {"PermissionType": 99}, {"Operation": 0},
	} {
		s.send(hers(orders), edit)
	}
	for _, edit := range []with{
		{}, {"ResourceName": s.name("orders")}, {"ResourceName": s.name("orders"), "ResourcePatternType": 2}, {"ResourcePatternType": 4},
		{"Host": "*"}, {"PermissionType": 2}, {"Operation": 2}, {"ResourceType": 3}, {"ResourceType": 99}, {"ResourceType": 0},
	} {
		s.send(describeACLs(user), edit)
	}
	s.send(deleteACLs(user, nil), with{"Operation": 99})
	s.send(merge(deleteACLs(user, new("*")), deleteACLs(user, nil), deleteACLs(user, new("absent"))))
	s.send(describeACLs(user))
}

func accessByPattern(s *session) {
	const topic = kmsg.ACLResourceTypeTopic
	restricted, host := s.restrictedSession(4)
	names := []string{s.topic("ab", 1), s.topic("abc", 2), s.topic("abd", 1), s.topic("b", 1), s.topic("c", 1), s.name("abmissing")}
	s.ask(createACLs(
		asPrefix(allow(host, kmsg.ACLOperationAll, topic, s.name("ab"))), asDenial(allow(host, kmsg.ACLOperationWrite, topic, names[1])),
		asDenial(allow(host, kmsg.ACLOperationDescribe, topic, names[2])), allow(host+"/32", kmsg.ACLOperationRead, topic, names[4]),
		allow(host, kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, s.name("g")),
	))
	s.catchUp()
	restricted.send(metadata(names...), with{"IncludeTopicAuthorizedOperations": true})
	restricted.send(metadata(), with{"Topics": nil})
	restricted.send(describeTopicPartitions(2))
	restricted.send(describeTopicPartitions(2, names...))
	restricted.send(initProducer(nil))
	restricted.send(merge(produce(names[0], 0, s.batch("a")), produce(names[1], 0, s.batch("b")), produce(names[3], 0, s.batch("c"))))
	restricted.send(merge(commitOffset(s.name("g"), names[0], 0, 1), commitOffset(s.name("g"), names[3], 0, 1)))
	s.ask(commitOffset(s.name("g"), names[3], 0, 1))
	restricted.send(fetchOffsets(s.name("g"), ""), with{"Topics": nil})

	// A pattern that a member subscribes to takes in only what it may describe.
	s.ask(createACLs(allow(host, kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, s.name("regex"))))
	s.catchUp()
	member := &consumer{session: &session{run: s.run, connection: restricted.connection}, group: s.name("regex"), id: "a"}
	member.adopt(member.ask(member.joinRequest(), with{"SubscribedTopicRegex": s.name(".*")}))
	member.awaitPartitions(4)

	// A fetch session does not outlive the right to read.
	opened := restricted.send(fetch(names[0], 0, 0), with{"SessionEpoch": 0}).(*kmsg.FetchResponse)
	s.ask(deleteACLs(anonymous, &host))
	s.catchUp()
	restricted.send(fetch(names[0], 0, 1), with{"SessionID": opened.SessionID, "SessionEpoch": 1, "Topics": nil})
}

// accessWith sends every API from a session that may do some things to the scenario's resources of some types.
func accessWith(address byte, kinds []kmsg.ACLResourceType, operations []kmsg.ACLOperation) func(*session) {
	return func(s *session) {
		restricted, host := s.restrictedSession(address)
		topic, group, id := s.topic("a", 1), s.name("g"), s.name("t")
		s.ask(produce(topic, 0, s.batch("a")))
		s.ask(commitOffset(group, topic, 0, 1))
		started := s.ask(initProducer(&id)).(*kmsg.InitProducerIDResponse)
		for _, kind := range kinds {
			for _, operation := range operations {
				if kind == kmsg.ACLResourceTypeCluster {
					s.ask(createACLs(allow(host, operation, kind, clusterName)))
				} else {
					s.ask(createACLs(asPrefix(allow(host, operation, kind, s.prefix))))
				}
			}
		}
		s.catchUp()
		for _, name := range []string{topic, s.name("missing")} {
			restricted.touchTopic(name)
			restricted.touchOffsets(group, name)
			restricted.touchTransaction(id, started, group, name)
		}
		restricted.touchGroup(group, topic)
		restricted.touchCluster(slices.Contains(kinds, kmsg.ACLResourceTypeCluster))
		restricted.send(createTopic(s.name("new"), 1))
		restricted.send(metadata(s.name("bad name")), with{"AllowAutoTopicCreation": true})
		restricted.send(deleteGroups(group, s.name("missing")))
		restricted.send(deleteTopics(topic, s.name("missing")))
		restricted.send(&kmsg.DeleteTopicsRequest{TimeoutMillis: longMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: s.topicID(s.topic("b", 1))}}}, with{"Version": 6})
		s.ask(deleteACLs(anonymous, &host))
	}
}

func (s *session) touchTopic(topic string) {
	if s.version(kmsg.Metadata) >= 4 || s.topicIDs[topic] != [16]byte{} {
		s.send(metadata(topic), with{"IncludeTopicAuthorizedOperations": true, "IncludeClusterAuthorizedOperations": true})
	}
	s.send(&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: s.topicID(topic)}}}, with{"Version": 12})
	s.send(describeTopicPartitions(10, topic))
	s.send(produce(topic, 0, s.batch("b")))
	s.send(fetch(topic, 0, 0), with{"MaxWaitMillis": 0})
	s.send(fetch(topic, 0, 0), with{"MaxWaitMillis": 0, "ReplicaID": 7, "Version": 12})
	s.send(listOffsets(topic, 0, -1))
	s.send(endOfEpoch(topic, 0, 0))
	s.send(deleteRecords(topic, 0, 0))
	s.send(describeProducers(topic, 0))
	s.send(createPartitions(topic, 2), with{"ValidateOnly": true})
	s.send(describeConfigs(topicResource, topic, "retention.ms"))
	s.send(replaceConfigs(topicResource, topic), with{"ValidateOnly": true})
	s.send(alterTopic(topic, set("retention.ms", "1")), with{"ValidateOnly": true})
}

func (s *session) touchOffsets(group, topic string) {
	s.send(commitOffset(group, topic, 0, 1))
	s.send(fetchOffsets(group, topic, 0))
	s.send(deleteOffset(group, topic, 1))
	shared := s.name("shared")
	s.send(describeShareOffsets(shared, topic, 0))
	s.send(&kmsg.DeleteShareGroupOffsetsRequest{GroupID: shared, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: topic}}})
	reader := &sharer{session: s, group: shared, id: s.sharer(shared, topic, topic).id, topic: topic}
	s.send(reader.heartbeat(), with{"MemberEpoch": 5})
	s.send(reader.acknowledgement(0, 0, 1), with{"ShareSessionEpoch": 5})
	s.send(reader.fetchRequest(), with{"ShareSessionEpoch": 5})
	s.send((&consumer{session: s, group: s.name("consumers"), id: "a", topics: []string{topic}}).full(), with{"MemberEpoch": 5})
}

func (s *session) touchTransaction(id string, started *kmsg.InitProducerIDResponse, group, topic string) {
	// The producer id is another's, so that what is allowed changes nothing.
	producerID := started.ProducerID + 1_000_000
	s.send(&kmsg.AddPartitionsToTxnRequest{
		TransactionalID: id, ProducerID: producerID, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: id, ProducerID: producerID, Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: topic, Partitions: []int32{0}}},
		}},
	})
	s.send(&kmsg.AddOffsetsToTxnRequest{TransactionalID: id, ProducerID: producerID, Group: group})
	s.send(&kmsg.TxnOffsetCommitRequest{
		TransactionalID: id, ProducerID: producerID, Group: group, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{}}}},
	})
	const transactional = 0x10
	s.send(produce(topic, 0, s.batch("c").by(producerID, 0, 0).flagged(transactional)), with{"TransactionID": id})
	s.send(&kmsg.EndTxnRequest{TransactionalID: id, ProducerID: producerID})
	s.send(&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: producerID, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{9}}},
	}}})
	s.send(describeTransactions(id, s.name("missing")))
	s.send(listTransactions())
	s.send(findCoordinator(transactionKey, id))
	s.send(initProducer(new(s.name("another"))))
	s.send(initProducer(nil))
}

func (s *session) touchGroup(group, topic string) {
	s.send(findCoordinator(groupKey, group))
	s.send(&kmsg.JoinGroupRequest{Group: group, MemberID: "nobody", SessionTimeoutMillis: 10_000, ProtocolType: "consumer"})
	s.send(&kmsg.SyncGroupRequest{Group: group, MemberID: "nobody", ProtocolType: new("consumer"), Protocol: new("range")})
	s.send(&kmsg.HeartbeatRequest{Group: group, MemberID: "nobody"})
	s.send(&kmsg.LeaveGroupRequest{Group: group, MemberID: "nobody", Members: []kmsg.LeaveGroupRequestMember{{MemberID: "nobody"}}})
	s.send(describeGroups(group), with{"IncludeAuthorizedOperations": true})
	s.send(&kmsg.ListGroupsRequest{})
	s.send(describeConsumers(group))
	s.send(describeShares(group))
	s.send(describeConfigs(kmsg.ConfigResourceTypeGroupConfig, group, "share.isolation.level"))
	s.send(alterConfigs(kmsg.ConfigResourceTypeGroupConfig, group, unset("share.isolation.level")), with{"ValidateOnly": true})
	s.send(&kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{}}},
	}})
}

// touchCluster sends the requests that are about the cluster, in forms that change nothing.
func (s *session) touchCluster(hasRights bool) {
	missing := s.name("missing")
	s.send(&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true, EndpointType: 1})
	s.send(describeLogDirs(missing, 0))
	s.send(describeConfigs(brokerResource, "1", "num.partitions"))
	s.send(alterConfigs(brokerResource, "1", unset("log.retention.ms")), with{"ValidateOnly": true})
	s.send(alterConfigs(kmsg.ConfigResourceTypeBrokerLogger, "1"), with{"ValidateOnly": true})
	s.send(&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{4}})
	s.send(&kmsg.UpdateFeaturesRequest{TimeoutMillis: longMillis, FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: "none", MaxVersionLevel: 1, UpgradeType: 1}}})
	s.send(&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: missing, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}}}})
	s.send(&kmsg.AddRaftVoterRequest{ClusterID: new("another")})
	s.send(&kmsg.RemoveRaftVoterRequest{ClusterID: new("another")})
	s.send(&kmsg.UnregisterBrokerRequest{BrokerID: 7})
	s.send(&kmsg.ElectLeadersRequest{TimeoutMillis: longMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: missing, Partitions: []int32{0}}}})
	s.send(&kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: longMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: missing, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}},
	}})
	s.send(&kmsg.ListPartitionReassignmentsRequest{Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Topic: missing, Partitions: []int32{0}}}})
	s.send(describeScram(missing))
	s.send(&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: missing, Mechanism: 1}}})
	s.send(describeACLs("User:nobody"))
	s.send(createACLs(allow("*", kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, "")))
	s.send(deleteACLs("User:nobody", nil))
	s.send(&kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{{EntityType: "user", Match: &missing}}})
	s.send(&kmsg.AlterClientQuotasRequest{ValidateOnly: true, Entries: []kmsg.AlterClientQuotasRequestEntry{
		{Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &missing}}},
	}})
	if !hasRights {
		s.send(findCoordinator(2, "a:AAAAAAAAAAAAAAAAAAAAAA:0"))
		s.send(&kmsg.ReadShareGroupStateRequest{GroupID: missing, Topics: []kmsg.ReadShareGroupStateRequestTopic{
			{TopicID: s.topicID(missing), Partitions: []kmsg.ReadShareGroupStateRequestTopicPartition{{}}},
		}})
	}
}
