package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

func consumerScenarios() []scenario {
	versions := across(kmsg.ConsumerGroupHeartbeat, kmsg.ConsumerGroupDescribe)
	return []scenario{
		{name: "consumer alone", play: consumerAlone, across: versions},
		{name: "consumer refused", play: consumerRefused, across: versions},
		{name: "consumers reconcile", play: consumersReconcile, across: versions},
		{name: "consumers fenced", play: consumersFenced},
		{name: "consumers that are static", play: staticConsumers},
		{name: "consumer follows topics", play: consumerFollowsTopics},
		{name: "consumer subscribes to a pattern", play: consumerPattern},
		{name: "consumer commits", play: consumerCommits, across: across(kmsg.OffsetFetch, kmsg.OffsetCommit)},
		{name: "consumer commits in transactions", play: consumerTransactions, across: across(kmsg.TxnOffsetCommit)},
		{name: "consumer never revokes", play: consumerNeverRevokes},
		{name: "consumers and classic members", play: consumersMigrate},
		{name: "consumer group administered", play: consumerGroupAdministered},
		{name: "configs of groups", play: groupConfigs},
	}
}

// consumer is a member of a group of KIP-848. It asks for the range assignor,
// whose result is fixed by the members' ids.
type consumer struct {
	*session

	group, id string
	epoch     int32
	topics    []string
	assigned  []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (r *run) consumer(group, id string, topics ...string) *consumer {
	return &consumer{session: r.client(id), group: group, id: id, topics: append([]string{}, topics...)}
}

func (c *consumer) heartbeat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{Group: c.group, MemberID: c.id, MemberEpoch: c.epoch, RebalanceTimeoutMillis: -1}
}

// full is a heartbeat with every field, which owns what the member was last assigned.
func (c *consumer) full() *kmsg.ConsumerGroupHeartbeatRequest {
	request := c.heartbeat()
	request.RebalanceTimeoutMillis, request.SubscribedTopicNames, request.ServerAssignor = longMillis, c.topics, new("range")
	request.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, c.assigned...)
	return request
}

func (c *consumer) joinRequest() *kmsg.ConsumerGroupHeartbeatRequest {
	return edited(c.full(), with{"MemberEpoch": 0, "Topics": []kmsg.ConsumerGroupHeartbeatRequestTopic{}})
}

func (c *consumer) join(edits ...with)        { c.adopt(c.send(c.joinRequest(), edits...)) }
func (c *consumer) beat(edits ...with)        { c.adopt(c.send(c.heartbeat(), edits...)) }
func (c *consumer) acknowledge(edits ...with) { c.adopt(c.send(c.full(), edits...)) }
func (c *consumer) leave()                    { c.send(c.heartbeat(), with{"MemberEpoch": -1}) }

func (c *consumer) adopt(response kmsg.Response) {
	reply := response.(*kmsg.ConsumerGroupHeartbeatResponse)
	if reply.ErrorCode != 0 {
		return
	}
	c.epoch = reply.MemberEpoch
	if reply.Assignment != nil {
		c.assigned = nil
		for _, topic := range reply.Assignment.Topics {
			c.assigned = append(c.assigned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: topic.TopicID, Partitions: topic.Partitions})
		}
	}
}

// awaitPartitions heartbeats, uncompared, until the member has so many partitions.
func (c *consumer) awaitPartitions(count int) {
	c.until("the assignment has arrived", func() bool {
		c.adopt(c.ask(c.heartbeat(), with{"Topics": append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, c.assigned...)}))
		have := 0
		for _, topic := range c.assigned {
			have += len(topic.Partitions)
		}
		return have == count
	})
}

func (c *consumer) commit(topic string, partition int32, offset int64) *kmsg.OffsetCommitRequest {
	return edited(commitOffset(c.group, topic, partition, offset), with{"MemberID": c.id, "Generation": c.epoch})
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func consumerAlone(s *session) {
	a, b, group := s.topic("a", 2), s.topic("b", 1), s.name("g")
	c := s.consumer(group, "c", a, s.name("missing"))
	s.send(describeConsumers(group, "", group))
	c.join(with{"ServerAssignor": nil, "RackID": "rack"})
	s.send(describeConsumers(group), with{"IncludeAuthorizedOperations": true})
	c.beat()
	c.acknowledge(with{"ServerAssignor": nil})
	c.beat(with{"SubscribedTopicNames": []string{b}})
	s.send(describeConsumers(group))
	c.topics = []string{b}
	c.acknowledge()
	c.beat(with{"SubscribedTopicNames": []string{}})
	c.leave()
	c.leave()
	c.beat()
	s.send(describeConsumers(group))
	c.join()
	s.send(describeConsumers())
}

func consumerRefused(s *session) {
	c := s.consumer(s.name("g"), "c", s.topic("a", 1))
	for _, edit := range []with{
		{"Group": ""},
		{"Group": " "},
		{"InstanceID": ""},
		{"RackID": ""},
		{"RebalanceTimeoutMillis": -1},
		{"SubscribedTopicNames": nil},
		{"Topics": nil},
		{"Topics": []kmsg.ConsumerGroupHeartbeatRequestTopic{{Partitions: []int32{0}}}},
		{"ServerAssignor": "nonsense"},
		{"MemberEpoch": 1},
		{"MemberEpoch": 1, "MemberID": ""},
		{"MemberEpoch": -1},
		{"MemberEpoch": -2},
		{"MemberEpoch": -2, "InstanceID": "i"},
		{"MemberEpoch": -3},
	} {
		c.send(c.joinRequest(), edit)
	}
	s.send(describeConsumers(c.group))
	c.send(c.joinRequest(), with{"MemberID": "", "Group": s.name("anonymous")})
	for _, id := range []string{"a", "b", "c", "d", "one too many"} {
		s.consumer(c.group, id).join()
	}
}

func consumersReconcile(s *session) {
	topic, group := s.topic("a", 4), s.name("g")
	a, b := s.consumer(group, "a", topic), s.consumer(group, "b", topic)
	a.join()
	b.join()
	s.send(describeConsumers(group))
	all := a.full()
	a.beat() // is told to give up half
	b.beat()
	a.send(all) // still owns all
	s.send(describeConsumers(group))
	a.acknowledge()
	a.send(a.full(), with{"MemberEpoch": a.epoch - 1}) // as if the reply had been lost
	b.beat()
	s.send(describeConsumers(group))
	a.leave()
	s.send(describeConsumers(group))
	b.beat()
	b.join() // as after a restart
	s.send(describeConsumers(group))
}

func consumersFenced(s *session) {
	topic, group := s.topic("a", 2), s.name("g")
	a, b := s.consumer(group, "a", topic), s.consumer(group, "b", topic)
	a.join()
	b.join()
	all := a.full()
	a.beat()
	a.acknowledge()
	a.send(all) // the previous epoch, with more than it has now
	a.send(a.heartbeat(), with{"MemberEpoch": a.epoch - 1})
	a.send(a.full(), with{"MemberEpoch": a.epoch + 1})
	a.send(a.full(), with{"MemberID": "stranger"})
	a.send(a.full(), with{"InstanceID": "i"})
	a.beat()
	s.send(describeConsumers(group))
}

func staticConsumers(s *session) {
	topic, group, instance := s.topic("a", 2), s.name("g"), with{"InstanceID": "i"}
	old, restarted := s.consumer(group, "old", topic), s.consumer(group, "restarted", topic)
	old.join(instance)
	restarted.join(instance)
	restarted.beat(instance, with{"MemberEpoch": old.epoch})
	old.send(old.heartbeat(), with{"MemberEpoch": -2, "InstanceID": "other"})
	old.send(old.heartbeat(), instance, with{"MemberEpoch": -2})
	s.send(describeConsumers(group))
	restarted.join(instance)
	old.beat(instance)
	old.send(old.heartbeat(), instance, with{"MemberEpoch": -2})
	s.send(describeConsumers(group))
	s.send(&kmsg.LeaveGroupRequest{Group: group, Members: []kmsg.LeaveGroupRequestMember{{InstanceID: new("i")}, {InstanceID: new("other")}}})
	restarted.beat(instance)
	s.send(describeConsumers(group))
}

func consumerFollowsTopics(s *session) {
	topic := s.name("a")
	c := s.consumer(s.name("g"), "c", topic)
	c.join()
	for i, request := range []kmsg.Request{createTopic(topic, 1), createPartitions(topic, 2), deleteTopics(topic)} {
		s.send(request)
		c.awaitPartitions((i + 1) % 3)
		c.acknowledge()
		s.send(describeConsumers(c.group))
	}
}

func consumerPattern(s *session) {
	s.topic("a1", 1)
	s.topic("a2", 2)
	s.topic("a1x", 4)
	c := s.consumer(s.name("g"), "c")
	c.join(with{"SubscribedTopicRegex": "("})
	c.join(with{"SubscribedTopicRegex": "(?=lookahead)"})
	c.adopt(c.ask(c.joinRequest(), with{"SubscribedTopicNames": nil, "SubscribedTopicRegex": s.name(`a\d`)}))
	c.awaitPartitions(3)
	c.send(c.full())
	s.send(describeConsumers(c.group))
	c.beat(with{"SubscribedTopicRegex": ""})
	c.awaitPartitions(0)
	s.send(describeConsumers(c.group))
}

func consumerCommits(s *session) {
	topic, group := s.topic("a", 2), s.name("g")
	a, b := s.consumer(group, "a", topic), s.consumer(group, "b", topic)
	a.join()
	b.join()
	a.beat()
	a.acknowledge()
	b.beat()
	for offset, edit := range []with{
		{},
		{"Generation": a.epoch - 1}, // It has held partition 0 since then.
		{"Generation": a.epoch - 1, "Partition": 1},
		{"Generation": 0},
		{"Generation": a.epoch + 1},
		{"Partition": 1},
		{"MemberID": "stranger"},
		{"MemberID": "", "Generation": -1},
	} {
		a.send(a.commit(topic, 0, int64(offset)), edit)
	}
	for _, edit := range []with{
		{}, {"MemberID": "a", "MemberEpoch": a.epoch}, {"MemberID": "a", "MemberEpoch": a.epoch - 1}, {"MemberID": "a"}, {"MemberID": "stranger", "MemberEpoch": 1},
	} {
		s.send(fetchOffsets(group, topic, 0, 1), edit)
	}
	a.leave()
	b.leave()
	s.send(commitOffset(group, topic, 0, 50))
}

func consumerTransactions(s *session) {
	topic, p := s.topic("a", 1), s.producer("p")
	c := s.consumer(s.name("g"), "c", topic)
	c.join()
	for offset, edit := range []with{
		{"MemberID": "c", "Generation": c.epoch},
		{"MemberID": "c", "Generation": c.epoch + 1},
		{"MemberID": "c", "Generation": c.epoch - 1},
		{"MemberID": "stranger", "Generation": c.epoch},
		{},
	} {
		s.send(p.addOffsets(c.group))
		s.send(p.commitOffset(c.group, topic, 0, int64(offset)), edit)
	}
}

func consumerNeverRevokes(s *session) {
	topic, group := s.topic("a", 2), s.name("g")
	a, b := s.consumer(group, "a", topic), s.consumer(group, "b", topic)
	a.join(with{"RebalanceTimeoutMillis": 100})
	b.join()
	a.beat()
	s.until("the member is removed", func() bool {
		return len(s.ask(describeConsumers(group)).(*kmsg.ConsumerGroupDescribeResponse).Groups[0].Members) == 1
	})
	a.acknowledge()
	b.beat()
}

func consumersMigrate(s *session) {
	topic, group := s.topic("a", 2), s.name("g")
	classic, c := s.member(group, "classic").static("a").subscribed(topic), s.consumer(group, "c", topic)
	owning := func(partitions ...int32) with {
		assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: partitions}}}
		return with{"MemberAssignment": assignment.AppendTo(nil)}
	}
	classic.join()
	classic.send(classic.sync(classic), owning(0, 1))
	s.send(describeConsumers(group))

	c.join(with{"InstanceID": "b"})
	s.send(describeConsumers(group))
	s.send(describeGroups(group))
	classic.send(classic.heartbeat())
	classic.send(classic.commit(topic, 1))
	classic.join()
	classic.send(classic.sync())
	classic.send(classic.heartbeat())
	classic.send(classic.heartbeat(), with{"Generation": classic.generation + 1})
	classic.send(classic.joinRequest(), with{"MemberID": "", "InstanceID": nil, "ProtocolType": "connect"})
	c.beat()
	s.send(describeConsumers(group))

	c.leave()
	s.send(describeGroups(group))
	classic.send(classic.heartbeat())
	classic.join()

	connect := s.member(s.name("connect"), "m")
	connect.join(with{"ProtocolType": "connect"})
	s.consumer(connect.group, "c", topic).join()
}

func consumerGroupAdministered(s *session) {
	a, b, group := s.topic("a", 1), s.topic("b", 1), s.name("g")
	s.send(merge(commitOffset(group, a, 0, 1), commitOffset(group, b, 0, 1)))
	c := s.consumer(group, "c", a)
	c.join()
	look := func() {
		s.send(&kmsg.ListGroupsRequest{})
		s.send(&kmsg.ListGroupsRequest{TypesFilter: []string{"Consumer"}, StatesFilter: []string{"stable"}})
		s.send(describeGroups(group))
		s.send(merge(deleteOffset(group, a, 0), deleteOffset(group, b, 0)))
	}
	look()
	s.tool("consumer-groups --describe --group ~g --members --verbose")
	s.tool("consumer-groups --describe --group ~g --state --verbose")
	s.tool("groups --list --consumer")
	s.send(deleteGroups(group))
	c.leave()
	look()
	s.send(deleteGroups(group))
	s.send(describeConsumers(group))
}

func groupConfigs(s *session) {
	const resource = kmsg.ConfigResourceTypeGroupConfig
	group := s.name("g")
	s.send(describeConfigs(resource, group))
	s.send(describeConfigs(resource, ""))
	for _, config := range []string{
		"consumer.heartbeat.interval.ms=6000", "consumer.heartbeat.interval.ms=1", "consumer.session.timeout.ms=1000000", "nonsense=1",
		"share.auto.offset.reset=by_duration:PT1H", "share.auto.offset.reset=never", "share.isolation.level=all", "share.record.lock.duration.ms=1",
	} {
		name, value := splitConfig(config)
		s.send(alterConfigs(resource, group, set(name, *value)))
	}
	s.send(describeConfigs(resource, group, "consumer.heartbeat.interval.ms", "share.auto.offset.reset"))
	s.consumer(group, "c").join()
	s.send(&kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(resource)}})
	s.send(replaceConfigs(resource, group))
	s.send(describeConfigs(resource, group, "consumer.heartbeat.interval.ms"))
}
