package differential

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func shareScenarios() []scenario {
	versions := across(kmsg.ShareFetch, kmsg.ShareAcknowledge)
	return []scenario{
		{name: "share members", play: shareMembers, across: across(kmsg.ShareGroupHeartbeat, kmsg.ShareGroupDescribe)},
		{name: "share groups among others", play: shareGroupsAmongOthers},
		{name: "share delivery", play: shareDelivery, across: versions},
		{name: "share delivery is limited", play: shareDeliveryLimit},
		{name: "share acknowledgements refused", play: acknowledgementsRefused, across: versions},
		{name: "share sessions", play: shareSessions, across: versions},
		{name: "share connection lost", play: shareConnectionLost},
		{name: "share locks are renewed", play: shareLocksRenewed},
		{name: "share isolation", play: shareIsolation},
		{name: "share offsets", play: shareOffsets, across: across(kmsg.DescribeShareGroupOffsets, kmsg.AlterShareGroupOffsets, kmsg.DeleteShareGroupOffsets)},
		{name: "share state", play: shareState, across: across(
			kmsg.WriteShareGroupState, kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState,
			kmsg.ReadShareGroupStateSummary, kmsg.DeleteShareGroupState,
		)},
		{name: "tools for share groups", play: shareGroupsTool},
	}
}

const (
	gap = iota
	accept
	release
	reject
	renew
)

// sharer is a member of a share group that reads partition 0 of one topic.
type sharer struct {
	*session

	group, id, topic string
	epoch            int32 // of the member
	sessionEpoch     int32
}

func (r *run) sharer(group, name, topic string) *sharer {
	digest := sha256.Sum256([]byte(name))
	return &sharer{session: r.client(name), group: group, id: base64.RawURLEncoding.EncodeToString(digest[:16]), topic: topic}
}

// shareGroup names a group that starts from the earliest offset.
func (s *session) shareGroup(name string, configs ...change) string {
	s.send(alterConfigs(kmsg.ConfigResourceTypeGroupConfig, s.name(name), append(configs, set("share.auto.offset.reset", "earliest"))...))
	return s.name(name)
}

func (m *sharer) heartbeat() *kmsg.ShareGroupHeartbeatRequest {
	return &kmsg.ShareGroupHeartbeatRequest{GroupID: m.group, MemberID: m.id, MemberEpoch: m.epoch, SubscribedTopicNames: []string{m.topic}}
}

// join is not compared, since the number of heartbeats until the partition's state is ready varies.
func (m *sharer) join() *sharer {
	m.until("the partition is assigned", func() bool {
		reply := m.ask(m.heartbeat()).(*kmsg.ShareGroupHeartbeatResponse)
		m.epoch = reply.MemberEpoch
		return reply.Assignment != nil && len(reply.Assignment.TopicPartitions) > 0
	})
	return m
}

func (m *sharer) leave() { m.send(m.heartbeat(), with{"MemberEpoch": -1}) }

func (m *sharer) fetchRequest() *kmsg.ShareFetchRequest {
	return &kmsg.ShareFetchRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.sessionEpoch,
		MaxWaitMillis: longMillis, MinBytes: 1, MaxBytes: megabyte, MaxRecords: 500, BatchSize: 500,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: m.topicID(m.topic), Partitions: []kmsg.ShareFetchRequestTopicPartition{{}}}},
	}
}

// fetch waits for records. Where there should be none, fetchNothing does not.
func (m *sharer) fetch(edits ...with) {
	if m.send(m.fetchRequest(), edits...).(*kmsg.ShareFetchResponse).ErrorCode == 0 {
		m.sessionEpoch++
	}
}

// fetchReleased polls, because Kafka does not always wake a fetch when a closed session gives up its records.
func (m *sharer) fetchReleased() {
	m.until("the records are released", func() bool {
		reply := m.send(m.fetchRequest(), with{"MaxWaitMillis": 20}).(*kmsg.ShareFetchResponse)
		m.sessionEpoch++
		if len(reply.Topics) > 0 && len(reply.Topics[0].Partitions[0].AcquiredRecords) > 0 {
			return true
		}
		m.steps = m.steps[:len(m.steps)-1]
		return false
	})
}

func (m *sharer) fetchNothing(edits ...with) { m.fetch(append(edits, with{"MaxWaitMillis": 20})...) }

func (m *sharer) acknowledgement(first, last int64, verdicts ...int8) *kmsg.ShareAcknowledgeRequest {
	return &kmsg.ShareAcknowledgeRequest{
		GroupID: &m.group, MemberID: &m.id, ShareSessionEpoch: m.sessionEpoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: m.topicID(m.topic), Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{{
			AcknowledgementBatches: []kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
				{FirstOffset: first, LastOffset: last, AcknowledgeTypes: verdicts},
			},
		}}}},
	}
}

func (m *sharer) acknowledge(request *kmsg.ShareAcknowledgeRequest, edits ...with) {
	if m.send(request, edits...).(*kmsg.ShareAcknowledgeResponse).ErrorCode == 0 {
		m.sessionEpoch++
	}
}

func describeShares(groups ...string) *kmsg.ShareGroupDescribeRequest {
	return &kmsg.ShareGroupDescribeRequest{GroupIDs: groups}
}

// describeShareOffsets asks for all of a group's topics if topic is empty.
func describeShareOffsets(group, topic string, partitions ...int32) *kmsg.DescribeShareGroupOffsetsRequest {
	entry := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	if topic != "" {
		entry.Topics = []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: topic, Partitions: partitions}}
	}
	return &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{entry}}
}

func shareMembers(s *session) {
	topic, group := s.topic("a", 1), s.name("g")
	a, b := s.sharer(group, "a", topic), s.sharer(group, "b", topic)
	for _, edit := range []with{
		{"GroupID": ""}, {"MemberID": ""}, {"RackID": ""}, {"SubscribedTopicNames": nil}, {"SubscribedTopicNames": []string{}},
		{"MemberEpoch": 1}, {"MemberEpoch": -1}, {"MemberEpoch": -2},
	} {
		a.send(a.heartbeat(), edit)
	}
	s.send(describeShares(group, ""))
	a.join()
	a.send(a.heartbeat())
	a.send(a.heartbeat(), with{"SubscribedTopicNames": nil})
	a.send(a.heartbeat(), with{"MemberEpoch": a.epoch + 1})
	b.send(b.heartbeat(), with{"MemberEpoch": 1})
	b.send(b.heartbeat(), with{"RackID": "rack"})
	a.send(a.heartbeat())
	s.send(describeShares(group), with{"IncludeAuthorizedOperations": true})
	a.leave()
	a.leave()
	b.leave()
	s.send(describeShares(group))
}

func shareGroupsAmongOthers(s *session) {
	topic, group, simple := s.topic("a", 1), s.name("g"), s.name("simple")
	m := s.sharer(group, "a", topic).join()
	s.send(commitOffset(simple, topic, 0, 1))
	for _, request := range []kmsg.Request{
		&kmsg.ListGroupsRequest{}, &kmsg.ListGroupsRequest{TypesFilter: []string{"share"}},
		describeGroups(group), describeConsumers(group), describeShares(simple), describeShareOffsets(simple, topic, 0),
		commitOffset(group, topic, 0, 1), fetchOffsets(group, topic, 0), deleteOffset(group, topic, 0),
		s.member(group, "m").joinRequest(), s.consumer(group, "c", topic).joinRequest(), s.sharer(simple, "b", topic).heartbeat(),
		deleteGroups(group),
	} {
		s.send(request)
	}
	m.leave()
	s.send(deleteGroups(group))
	s.send(describeShares(group))
}

func shareDelivery(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	a, b := s.sharer(group, "a", topic).join(), s.sharer(group, "b", topic).join()
	s.send(produce(topic, 0, s.batch("a", "b", "c")))
	s.send(produce(topic, 0, s.batch("d", "e")))
	a.fetch(with{"MaxRecords": 2})
	b.fetch()
	b.fetchNothing()
	a.acknowledge(a.acknowledgement(0, 2, accept, release, reject))
	b.fetch()
	b.acknowledge(b.acknowledgement(1, 1, accept))
	s.send(describeShareOffsets(group, topic, 0))

	// Closing a session releases what it holds.
	b.acknowledge(b.acknowledgement(3, 3, accept), with{"ShareSessionEpoch": -1})
	a.fetchReleased()
	s.send(produce(topic, 0, s.batch("f", "g")))
	a.fetch(with{"ShareAcquireMode": 1, "MaxRecords": 1, "AcknowledgementBatches": []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
		{FirstOffset: 4, LastOffset: 4, AcknowledgeTypes: []int8{accept}},
	}})
}

func shareConnectionLost(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	a, b := s.sharer(group, "a", topic).join(), s.sharer(group, "b", topic).join()
	s.send(produce(topic, 0, s.batch("a")))
	a.fetch()
	a.connection.close()
	b.fetchReleased()
	a.fetchNothing()
}

func shareDeliveryLimit(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g", set("share.delivery.count.limit", "2"))
	m := s.sharer(group, "a", topic).join()
	s.send(produce(topic, 0, s.batch("poison")))
	for range 2 {
		m.fetch()
		m.acknowledge(m.acknowledgement(0, 0, release))
	}
	s.send(produce(topic, 0, s.batch("next")))
	m.fetch()
}

func acknowledgementsRefused(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	a, b := s.sharer(group, "a", topic).join(), s.sharer(group, "b", topic).join()
	s.send(produce(topic, 0, s.batch("a", "b", "c")))
	a.fetch()
	b.fetchNothing()
	b.acknowledge(b.acknowledgement(0, 0, accept))
	a.acknowledge(a.acknowledgement(2, 1, accept))
	a.acknowledge(a.acknowledgement(0, 2))
	a.acknowledge(a.acknowledgement(0, 2, accept, accept))
	a.acknowledge(a.acknowledgement(0, 2, 9))
	a.acknowledge(a.acknowledgement(0, 2, renew))
	a.acknowledge(a.acknowledgement(7, 9, accept))
	a.acknowledge(a.acknowledgement(1, 9, accept))
	a.acknowledge(a.acknowledgement(0, 0, accept), with{"Partition": 1})
	a.acknowledge(a.acknowledgement(0, 0, accept), with{"TopicID": s.topicID("missing")})
	for range 2 {
		a.acknowledge(a.acknowledgement(1, 1, gap))
	}
	for range 2 {
		a.acknowledge(a.acknowledgement(0, 0, accept))
	}
}

func shareSessions(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	m := s.sharer(group, "a", topic).join()
	s.send(produce(topic, 0, s.batch("a")))
	for _, edit := range []with{{"GroupID": nil}, {"GroupID": ""}, {"MemberID": nil}, {"MemberID": ""}, {"ShareSessionEpoch": 1}, {"ShareSessionEpoch": -1}, {}} {
		m.acknowledge(m.acknowledgement(0, 0, accept), edit)
		m.fetch(edit)
	}
	m.fetchNothing(with{"ShareSessionEpoch": 9})
	m.acknowledge(m.acknowledgement(0, 0, accept), with{"ShareSessionEpoch": 9})
	m.fetchNothing(with{"Topics": nil})
	m.fetchNothing(with{"Partition": 1})
	m.fetchNothing(with{"TopicID": s.topicID("missing")})
	m.fetchNothing(with{"Topics": nil, "ShareSessionEpoch": -1})
	m.fetchNothing()
}

func shareLocksRenewed(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	m := s.sharer(group, "a", topic).join()
	s.send(produce(topic, 0, s.batch("a", "b")))
	m.fetch()
	renewing := with{"IsRenewAck": true}
	m.acknowledge(m.acknowledgement(0, 1, renew, accept), renewing)
	m.acknowledge(m.acknowledgement(1, 1, renew), renewing)
	m.fetchNothing(renewing)
	m.fetch(renewing, with{"MaxWaitMillis": 0, "MinBytes": 0, "MaxBytes": 0, "MaxRecords": 0, "BatchSize": 0})
	m.acknowledge(m.acknowledgement(0, 0, accept))
}

func shareIsolation(s *session) {
	topic, p := s.topic("a", 1), s.producer("p")
	p.write(topic, 0, "aborted")
	p.abort()
	p.write(topic, 0, "committed")
	p.commit()
	p.write(topic, 0, "open")
	for _, level := range []string{"read_uncommitted", "read_committed"} {
		s.sharer(s.shareGroup(level, set("share.isolation.level", level)), "a", topic).join().fetch()
	}
}

func shareOffsets(s *session) {
	topic, group, missing := s.topic("a", 2), s.name("g"), s.name("missing")
	alter := func(topic string, partition int32, offset int64) *kmsg.AlterShareGroupOffsetsRequest {
		return &kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{{
			Topic: topic, Partitions: []kmsg.AlterShareGroupOffsetsRequestTopicPartition{{Partition: partition, StartOffset: offset}},
		}}}
	}
	remove := func(topic string) *kmsg.DeleteShareGroupOffsetsRequest {
		return &kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: topic}}}
	}
	s.send(produce(topic, 0, s.batch("a", "b", "c")))
	s.send(describeShareOffsets(group, topic, 0))
	s.send(describeShareOffsets(group, ""))
	s.send(describeShareOffsets("", topic, 0))
	s.send(remove(topic))
	s.send(alter(topic, 0, 1), with{"GroupID": ""})
	s.send(merge(alter(topic, 0, 1), alter(topic, 2, 1), alter(missing, 0, 1)))
	s.send(describeShareOffsets(group, topic, 0, 1))
	s.send(describeShareOffsets(group, missing, 0))

	m := s.sharer(group, "a", topic).join()
	m.fetch()
	s.send(alter(topic, 0, 2))
	s.send(remove(topic))
	m.acknowledge(m.acknowledgement(1, 2, accept), with{"ShareSessionEpoch": -1})
	m.leave()
	s.send(describeShareOffsets(group, topic, 0))
	s.send(merge(remove(topic), remove(missing)))
	s.send(describeShareOffsets(group, ""))
	s.send(remove(topic))
}

func shareGroupsTool(s *session) {
	topic, group := s.topic("a", 1), s.shareGroup("g")
	s.send(produce(topic, 0, s.batch("a", "b")))
	m := s.sharer(group, "a", topic).join()
	s.tool("share-groups --list --state")
	s.tool("groups --list --share")
	s.tool("share-groups --describe --group ~g --members")
	s.tool("share-groups --describe --group ~g --state")
	s.tool("share-groups --delete --group ~g")
	m.leave()
	s.tool("share-groups --reset-offsets --group ~g --topic ~a --to-earliest --execute")
	s.tool("share-groups --describe --group ~g")
	s.tool("share-groups --delete-offsets --group ~g --topic ~a")
	s.tool("share-groups --delete --group ~g")
}

// shareState makes the requests with which brokers keep a share group's progress.
func shareState(s *session) {
	topic, group := s.topic("a", 1), s.name("g")
	send := func(key kmsg.Key, edits ...with) {
		s.send(withOneEntry(key), append([]with{{"GroupID": group, "TopicID": s.topicID(topic)}}, edits...)...)
	}
	look := func() {
		send(kmsg.ReadShareGroupStateSummary)
		send(kmsg.ReadShareGroupState)
	}
	progress := with{"StateEpoch": 5, "StartOffset": 3, "FirstOffset": 4, "LastOffset": 5, "DeliveryState": 2, "DeliveryCount": 1, "DeliveryCompleteCount": 2}
	look()
	send(kmsg.WriteShareGroupState, progress)
	send(kmsg.InitializeShareGroupState, with{"StateEpoch": 5, "StartOffset": 2})
	look()
	send(kmsg.InitializeShareGroupState, with{"StateEpoch": 4})
	send(kmsg.WriteShareGroupState, progress)
	look()
	send(kmsg.WriteShareGroupState, progress, with{"StateEpoch": 4})
	send(kmsg.ReadShareGroupState, with{"LeaderEpoch": 2})
	send(kmsg.WriteShareGroupState, progress)
	send(kmsg.ReadShareGroupState)
	for _, key := range []kmsg.Key{
		kmsg.InitializeShareGroupState, kmsg.ReadShareGroupState, kmsg.WriteShareGroupState, kmsg.ReadShareGroupStateSummary, kmsg.DeleteShareGroupState,
	} {
		for _, edit := range []with{{"Partition": -1}, {"Partition": 1}, {"TopicID": s.topicID("missing")}, {"Partitions": nil}, {"GroupID": ""}} {
			send(key, edit)
		}
	}
	for range 2 {
		send(kmsg.DeleteShareGroupState)
	}
	look()
}
