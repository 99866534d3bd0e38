package groupcoord

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// command is a line of a transcript: a verb, words, and options written as name=value.
type command struct {
	t       testing.TB
	line    string
	verb    string
	words   []string
	options map[string]string
}

func parseCommand(t testing.TB, line string) *command {
	fields := strings.Fields(line)
	c := &command{t: t, line: line, verb: fields[0], options: make(map[string]string)}
	for _, field := range fields[1:] {
		if name, value, isOption := strings.Cut(field, "="); isOption {
			c.options[name] = value
		} else {
			c.words = append(c.words, strings.Trim(field, `"`))
		}
	}
	return c
}

// finish catches misspelt options.
func (c *command) finish() {
	if len(c.options) > 0 {
		c.t.Fatalf("%s: unused options %v", c.line, c.options)
	}
}

func (c *command) text(name, fallback string) string {
	value, given := c.options[name]
	if !given {
		return fallback
	}
	delete(c.options, name)
	return value
}

func (c *command) nullable(name, fallback string) *string {
	if value := c.text(name, fallback); value != "null" {
		return &value
	}
	return nil
}

func (c *command) list(name, fallback string) []string {
	return strings.FieldsFunc(c.text(name, fallback), isComma)
}

func isComma(char rune) bool { return char == ',' }

func (c *command) asIndexes(list string) []int32 {
	var indexes []int32
	for index := range strings.FieldsFuncSeq(list, isComma) {
		indexes = append(indexes, int32(c.asNumber(index)))
	}
	return indexes
}

func (c *command) number(name string, fallback int) int {
	return c.asNumber(c.text(name, strconv.Itoa(fallback)))
}

func (c *command) asNumber(text string) int {
	number, err := strconv.Atoi(text)
	if err != nil {
		c.t.Fatalf("%s: %v", c.line, err)
	}
	return number
}

func (c *command) duration(name string, fallback time.Duration) time.Duration {
	return c.asDuration(c.text(name, fallback.String()))
}

func (c *command) asDuration(text string) time.Duration {
	duration, err := time.ParseDuration(text)
	if err != nil {
		c.t.Fatalf("%s: %v", c.line, err)
	}
	return duration
}

// client is what a group member remembers between requests.
type client struct {
	group      string
	memberID   string
	instanceID string
	generation int32
	protocol   string
	connection uint64
	// assigned is the last assignment of a consumer group's member.
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

type clients map[string]*client

func (all clients) get(name string) *client {
	if all[name] == nil {
		all[name] = &client{group: "g", instanceID: "null", generation: -1, protocol: "range"}
	}
	return all[name]
}

func (all clients) learn(name string, response kmsg.Response) {
	all.get(name).learnFromHeartbeat(response)
	joined, ok := response.(*kmsg.JoinGroupResponse)
	switch self := all.get(name); {
	case ok && joined.ErrorCode == errcode.None:
		self.memberID, self.generation, self.protocol = joined.MemberID, joined.Generation, *joined.Protocol
	case ok && joined.ErrorCode == errcode.MemberIDRequired:
		self.memberID = joined.MemberID
	}
}

// memberID takes a client's name for its member id, and anything else as it is.
func (all clients) memberID(name string) string {
	if known := all[name]; known != nil {
		return known.memberID
	}
	return name
}

// sender is the identity that one request claims.
type sender struct {
	group      string
	memberID   string
	instanceID *string
	generation int32
}

// request builds the request of a command. Its first word names the client.
func (all clients) request(c *command, topics Topics) kmsg.Request {
	self := all.get(c.words[0])
	self.group = c.text("group", self.group)
	if strings.HasSuffix(c.verb, "join") {
		self.instanceID = c.text("static", self.instanceID)
	}
	from := sender{
		group:      self.group,
		memberID:   all.memberID(c.text("member", c.words[0])),
		instanceID: c.nullable("instance", self.instanceID),
		generation: int32(c.number("generation", int(self.generation))),
	}
	request := all.membershipRequest(c, from)
	if request == nil {
		request = all.heartbeatRequest(c, from, topics)
	}
	if request == nil {
		request = offsetsRequest(c, from, topics)
	}
	version := int(request.MaxVersion())
	if c.verb == "join" && from.instanceID == nil {
		// The last version that admits a member in one request keeps scripts short.
		version = 3
	} else if c.verb == "commit" || c.verb == "fetch" || c.verb == "txn-commit" {
		// The last versions with topic names keep them readable.
		version--
	}
	request.SetVersion(int16(c.number("v", version)))
	return request
}

func (all clients) membershipRequest(c *command, from sender) kmsg.Request {
	switch c.verb {
	case "join":
		return joinRequest(c, from)
	case "sync":
		request := &kmsg.SyncGroupRequest{
			Group: from.group, MemberID: from.memberID, InstanceID: from.instanceID, Generation: from.generation,
			ProtocolType: c.nullable("type", "consumer"), Protocol: c.nullable("protocol", all[c.words[0]].protocol),
		}
		for _, word := range c.words[1:] {
			name, assignment, _ := strings.Cut(word, ":")
			if topic, indexes, isReal := strings.Cut(assignment, "/"); isReal {
				assignment = string((&kmsg.ConsumerMemberAssignment{
					Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: topic, Partitions: c.asIndexes(indexes)}}, UserData: []byte(c.text("user-data", "")),
				}).AppendTo(nil))
			}
			request.GroupAssignment = append(request.GroupAssignment,
				kmsg.SyncGroupRequestGroupAssignment{MemberID: all.memberID(name), MemberAssignment: []byte(assignment)})
		}
		return request
	case "heartbeat":
		return &kmsg.HeartbeatRequest{Group: from.group, MemberID: from.memberID, InstanceID: from.instanceID, Generation: from.generation}
	case "leave":
		return all.leaveRequest(c, from)
	case "describe":
		return &kmsg.DescribeGroupsRequest{Groups: c.words[1:]}
	case "list":
		return &kmsg.ListGroupsRequest{StatesFilter: c.list("states", ""), TypesFilter: c.list("types", "")}
	case "delete-groups":
		return &kmsg.DeleteGroupsRequest{Groups: c.words[1:]}
	}
	return nil
}

func joinRequest(c *command, from sender) kmsg.Request {
	request := &kmsg.JoinGroupRequest{
		Group: from.group, MemberID: from.memberID, InstanceID: from.instanceID, ProtocolType: c.text("type", "consumer"),
		SessionTimeoutMillis:   int32(c.duration("session", 45*time.Second).Milliseconds()),
		RebalanceTimeoutMillis: int32(c.duration("rebalance", time.Minute).Milliseconds()),
	}
	embedded := kmsg.ConsumerMemberMetadata{Topics: c.list("topics", "orders")}
	if topic, indexes, ok := strings.Cut(c.text("owns", ""), "/"); ok {
		embedded.Version, embedded.OwnedPartitions = 3, []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: topic, Partitions: c.asIndexes(indexes)}}
	}
	metadata := embedded.AppendTo(nil)
	if opaque := c.nullable("opaque", "null"); opaque != nil {
		metadata = []byte(*opaque)
	}
	for _, name := range c.list("protocols", "range") {
		request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: metadata})
	}
	return request
}

func (all clients) leaveRequest(c *command, from sender) kmsg.Request {
	request := &kmsg.LeaveGroupRequest{Group: from.group, MemberID: from.memberID}
	for _, word := range c.words[1:] {
		name, instanceID, isStatic := strings.Cut(word, "/")
		member := kmsg.LeaveGroupRequestMember{MemberID: all.memberID(name)}
		if isStatic {
			member.InstanceID = &instanceID
		}
		request.Members = append(request.Members, member)
	}
	if request.Members == nil {
		request.Members = []kmsg.LeaveGroupRequestMember{{MemberID: from.memberID, InstanceID: from.instanceID}}
	}
	return request
}

// parseTopics reads words such as "orders/0,2@17": a topic, partitions and an offset.
func parseTopics(c *command, topics Topics) []topicChange {
	var parsed []topicChange
	leaderEpoch := int32(c.number("epoch", -1))
	for _, word := range c.words[1:] {
		word, offset, _ := strings.Cut(word, "@")
		name, partitions, _ := strings.Cut(word, "/")
		topic := topicChange{name: name, id: topicID(999)}
		if id, count := topics.Lookup(name); count > 0 {
			topic.id = id
		}
		for _, partition := range c.asIndexes(partitions) {
			topic.partitions = append(topic.partitions, partitionChange{
				partition: partition, offset: int64(c.asNumber("0" + offset)), leaderEpoch: leaderEpoch,
			})
		}
		parsed = append(parsed, topic)
	}
	return parsed
}

func offsetsRequest(c *command, from sender, topics Topics) kmsg.Request {
	parsed := parseTopics(c, topics)
	switch c.verb {
	case "commit":
		return commitRequest(c, from, parsed)
	case "txn-commit":
		return txnCommitRequest(c, from, parsed)
	case "fetch":
		return fetchRequest(c, from, parsed)
	case "delete-offsets":
		request := &kmsg.OffsetDeleteRequest{Group: from.group}
		for _, topic := range parsed {
			entry := kmsg.OffsetDeleteRequestTopic{Topic: topic.name}
			for _, p := range topic.partitions {
				entry.Partitions = append(entry.Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p.partition})
			}
			request.Topics = append(request.Topics, entry)
		}
		return request
	}
	c.t.Fatalf("%s: unknown command", c.line)
	return nil
}

func commitRequest(c *command, from sender, topics []topicChange) kmsg.Request {
	request := &kmsg.OffsetCommitRequest{
		Group: from.group, MemberID: from.memberID, InstanceID: from.instanceID, Generation: from.generation,
		RetentionTimeMillis: c.duration("retention", -time.Millisecond).Milliseconds(),
	}
	metadata := c.nullable("metadata", "null")
	if metadata != nil {
		metadata = new(strings.Repeat(*metadata, c.number("times", 1)))
	}
	for _, topic := range topics {
		entry := kmsg.OffsetCommitRequestTopic{Topic: topic.name, TopicID: topic.id}
		for _, p := range topic.partitions {
			entry.Partitions = append(entry.Partitions, kmsg.OffsetCommitRequestTopicPartition{
				Partition: p.partition, Offset: p.offset, LeaderEpoch: p.leaderEpoch, Metadata: metadata, Timestamp: -1,
			})
		}
		request.Topics = append(request.Topics, entry)
	}
	return request
}

func txnCommitRequest(c *command, from sender, topics []topicChange) kmsg.Request {
	request := &kmsg.TxnOffsetCommitRequest{
		Group: from.group, MemberID: from.memberID, InstanceID: from.instanceID, Generation: from.generation,
		TransactionalID: "transaction", ProducerID: int64(c.number("producer", 1)),
	}
	for _, topic := range topics {
		entry := kmsg.TxnOffsetCommitRequestTopic{Topic: topic.name, TopicID: topic.id}
		for _, p := range topic.partitions {
			entry.Partitions = append(entry.Partitions,
				kmsg.TxnOffsetCommitRequestTopicPartition{Partition: p.partition, Offset: p.offset, LeaderEpoch: p.leaderEpoch})
		}
		request.Topics = append(request.Topics, entry)
	}
	return request
}

// fetchRequest fills in both of the request's layouts, of which a version encodes one.
func fetchRequest(c *command, from sender, topics []topicChange) kmsg.Request {
	request := &kmsg.OffsetFetchRequest{Group: from.group, RequireStable: c.text("stable", "") != ""}
	var groupTopics []kmsg.OffsetFetchRequestGroupTopic
	for _, topic := range topics {
		var partitions []int32
		for _, p := range topic.partitions {
			partitions = append(partitions, p.partition)
		}
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic.name, Partitions: partitions})
		groupTopics = append(groupTopics, kmsg.OffsetFetchRequestGroupTopic{Topic: topic.name, TopicID: topic.id, Partitions: partitions})
	}
	var memberID *string
	epoch := int32(-1)
	if c.text("as-member", "") != "" {
		memberID, epoch = &from.memberID, from.generation
	}
	for _, id := range append([]string{from.group}, c.list("also", "")...) {
		request.Groups = append(request.Groups, kmsg.OffsetFetchRequestGroup{Group: id, MemberID: memberID, MemberEpoch: epoch, Topics: groupTopics})
	}
	return request
}
