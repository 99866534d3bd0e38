package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func clusterScenarios() []scenario {
	return []scenario{
		{name: "cluster elects leaders", play: leadersElected, across: across(kmsg.ElectLeaders)},
		{
			name: "cluster reassigns partitions", play: partitionsReassigned,
			across: across(kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments),
		},
		{name: "cluster keeps its members", play: membersKept, across: across(kmsg.AddRaftVoter, kmsg.RemoveRaftVoter, kmsg.UnregisterBroker)},
		{name: "tools for leaders and replicas", play: replicaTools, alone: true},
	}
}

func leadersElected(s *session) {
	topic := s.topic("a", 2)
	elect := func(topic string, partitions ...int32) *kmsg.ElectLeadersRequest {
		return &kmsg.ElectLeadersRequest{TimeoutMillis: longMillis, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: topic, Partitions: partitions}}}
	}
	for _, kind := range []int{0, 1, 2} {
		s.send(merge(elect(topic, 1, 0, 0, 2), elect(s.name("missing"), 0)), with{"ElectionType": kind})
	}
	s.send(elect(topic))
	s.send(elect(topic), with{"Topics": []kmsg.ElectLeadersRequestTopic{}})
	s.send(elect(topic), with{"Topics": nil})
}

func partitionsReassigned(s *session) {
	topic := s.topic("a", 2)
	move := func(topic string, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
		return &kmsg.AlterPartitionAssignmentsRequest{
			TimeoutMillis: longMillis, AllowReplicationFactorChange: true,
			Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
				Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}},
			}},
		}
	}
	for _, replicas := range [][]int32{nil, {}, {1}, {2}, {-1}, {1, 1}, {1, 2}} {
		s.send(move(topic, 0, replicas))
		s.send(move(topic, 0, replicas), with{"AllowReplicationFactorChange": false})
	}
	s.send(merge(move(topic, 1, []int32{1}), move(topic, 2, []int32{1}), move(s.name("missing"), 0, nil)))
	s.send(move(topic, 0, nil), with{"Topics": nil})
	s.send(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: longMillis})
	s.send(&kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: longMillis, Topics: []kmsg.ListPartitionReassignmentsRequestTopic{
		{Topic: topic, Partitions: []int32{0, 9}}, {Topic: s.name("missing"), Partitions: []int32{0}},
	}})
	s.catchUp()
	s.send(metadata(topic))
}

func membersKept(s *session) {
	s.send(&kmsg.UnregisterBrokerRequest{BrokerID: 7})
	s.send(&kmsg.UnregisterBrokerRequest{BrokerID: -1})
	for _, edit := range []with{{"ClusterID": "another"}, {"VoterID": -1}, {"VoterDirectoryID": nil}} {
		s.send(&kmsg.AddRaftVoterRequest{
			TimeoutMillis: 1000, VoterID: 7, VoterDirectoryID: [16]byte{7}, AckWhenCommitted: true,
			Listeners: []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: "127.0.0.1", Port: uint16(s.port())}},
		}, edit)
		s.send(&kmsg.RemoveRaftVoterRequest{VoterID: 7, VoterDirectoryID: [16]byte{7}}, edit)
	}
}

func replicaTools(s *session) {
	s.topic("a", 1)
	plan := s.file(`{"version": 1, "partitions": [{"topic": "~a", "partition": 0, "replicas": [1]}]}`)
	s.tool("leader-election --election-type preferred --topic ~a --partition 0")
	s.tool("leader-election --election-type unclean --topic ~a --partition 1")
	s.tool("reassign-partitions --execute --throttle 1000000 --reassignment-json-file " + plan)
	s.tool("reassign-partitions --list")
	s.tool("reassign-partitions --verify --reassignment-json-file " + plan)
	s.tool("reassign-partitions --cancel --reassignment-json-file " + plan)
}
