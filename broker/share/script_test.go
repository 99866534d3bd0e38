package share_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// shareScript plays the commands of testdata, whose README explains them,
// on a group and a topic of two partitions that are both called name.
type shareScript struct {
	t       *testing.T
	address string
	name    string
	topicID [16]byte
	admin   *nodetest.Wire
	// members has a connection for each member that has sent a request.
	members map[string]*nodetest.Wire
}

func newShareScript(t *testing.T, address, name string) *shareScript {
	t.Helper()
	s := &shareScript{t: t, name: name}
	s.connect(address)
	created := nodetest.Ask[*kmsg.CreateTopicsResponse](s.admin, &kmsg.CreateTopicsRequest{
		Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 2, ReplicationFactor: 1}},
	}).Topics[0]
	nodetest.WantCode(t, created.ErrorCode, errcode.None)
	s.topicID = created.TopicID
	return s
}

func (s *shareScript) connect(address string) {
	s.address, s.admin, s.members = address, nodetest.Dial(s.t, address), make(map[string]*nodetest.Wire)
	nodetest.Ask[*kmsg.FindCoordinatorResponse](s.admin, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: s.name})
}

// command is a line's words: those with "=" are options, and the others positional.
type command struct {
	words   []string
	options map[string]string
}

func parseCommand(line string) command {
	c := command{options: make(map[string]string)}
	for word := range strings.FieldsSeq(line) {
		if key, value, ok := strings.Cut(word, "="); ok {
			c.options[key] = value
		} else {
			c.words = append(c.words, word)
		}
	}
	return c
}

func (c command) text(key, otherwise string) string {
	if value, ok := c.options[key]; ok {
		return value
	}
	return otherwise
}

func (c command) number(key string, otherwise int) int32 {
	return int32(integer(c.text(key, strconv.Itoa(otherwise))))
}

func integer(text string) int64 {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func integers[T int8 | int32](list string) (values []T) {
	for _, text := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' }) {
		values = append(values, T(integer(text)))
	}
	return values
}

func (s *shareScript) play(line string) string {
	c := parseCommand(line)
	group, topic := c.text("group", s.name), c.text("topic", s.name)
	switch c.words[0] {
	case "produce":
		for _, count := range c.words[1:] {
			s.admin.MustProduce(s.name, c.number("partition", 0), make([]string, integer(count))...)
		}
		return "ok"
	case "trim":
		return errcode.Name(nodetest.Ask[*kmsg.DeleteRecordsResponse](s.admin, &kmsg.DeleteRecordsRequest{
			Version: 2, TimeoutMillis: 30_000,
			Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: integer(c.words[1])}}}},
		}).Topics[0].Partitions[0].ErrorCode)
	case "config":
		return s.configure(c)
	case "join", "leave":
		return s.heartbeat(c)
	case "fetch":
		return s.fetch(c, group)
	case "ack":
		return s.acknowledge(c, group)
	case "disconnect":
		_ = s.members[c.words[1]].Close()
		delete(s.members, c.words[1])
		return "ok"
	case "alter":
		return s.alter(c, group, topic)
	case "describe":
		return s.describe(c, group, topic)
	case "delete-offsets":
		response := nodetest.Ask[*kmsg.DeleteShareGroupOffsetsResponse](s.admin,
			&kmsg.DeleteShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.DeleteShareGroupOffsetsRequestTopic{{Topic: topic}}})
		results := []string{errcode.Name(response.ErrorCode)}
		for _, result := range response.Topics {
			results = append(results, s.idOf(result.TopicID)+errcode.Name(result.ErrorCode))
		}
		return strings.Join(results, " | ")
	case "delete-group":
		return errcode.Name(nodetest.Ask[*kmsg.DeleteGroupsResponse](s.admin, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{group}}).Groups[0].ErrorCode)
	}
	panic("unknown command: " + line)
}

// idOf marks a topic id that is not the script's topic's.
func (s *shareScript) idOf(id [16]byte) string {
	if id == s.topicID {
		return ""
	}
	return fmt.Sprintf("id=%x ", id[:1])
}

func (s *shareScript) configure(c command) string {
	resource := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: s.name}
	for key, value := range c.options {
		resource.Configs = append(resource.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	request := &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{resource}}
	return errcode.Name(nodetest.Ask[*kmsg.IncrementalAlterConfigsResponse](s.admin, request).Resources[0].ErrorCode)
}

// heartbeat leaves the group, or joins it and waits for an assignment.
func (s *shareScript) heartbeat(c command) string {
	request := &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: s.name, MemberID: c.words[1], SubscribedTopicNames: []string{s.name}}
	if c.words[0] == "leave" {
		request.MemberEpoch = -1
	}
	var response *kmsg.ShareGroupHeartbeatResponse
	nodetest.Eventually(s.t, "the member has an assignment", func() bool {
		response = nodetest.Ask[*kmsg.ShareGroupHeartbeatResponse](s.admin, request)
		request.MemberEpoch = response.MemberEpoch
		return response.ErrorCode != errcode.None || response.MemberEpoch < 0 || response.Assignment != nil && len(response.Assignment.TopicPartitions) > 0
	})
	return errcode.Name(response.ErrorCode)
}

func (s *shareScript) session(c command) (w *nodetest.Wire, member *string, epoch int32, topicID [16]byte) {
	name := c.words[1]
	if s.members[name] == nil {
		s.members[name] = nodetest.Dial(s.t, s.address)
	}
	topicID = s.topicID
	if c.options["topic"] != "" {
		topicID = [16]byte{0xff}
	}
	return s.members[name], new(c.text("member", name)), int32(integer(c.words[2])), topicID
}

// acknowledgements parses words such as "0-2:1" and "3-4:1,2".
func (c command) acknowledgements() (batches []kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch) {
	for _, word := range c.words[3:] {
		offsets, types, _ := strings.Cut(word, ":")
		first, last, _ := strings.Cut(offsets, "-")
		batches = append(batches, kmsg.ShareFetchRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: integer(first), LastOffset: integer(last), AcknowledgeTypes: integers[int8](types),
		})
	}
	return batches
}

func (s *shareScript) fetch(c command, group string) string {
	w, member, epoch, topicID := s.session(c)
	request := &kmsg.ShareFetchRequest{
		Version: int16(c.number("version", 2)), GroupID: &group, MemberID: member, ShareSessionEpoch: epoch,
		MaxWaitMillis: c.number("wait", 5), MinBytes: c.number("min", 1), MaxBytes: c.number("bytes", 1<<20),
		MaxRecords: c.number("records", 500), BatchSize: c.number("size", 500),
		ShareAcquireMode: int8(c.number("mode", 0)), IsRenewAck: c.number("renew", 0) == 1,
	}
	for _, index := range integers[int32](c.text("partitions", "0")) {
		request.Topics = append(request.Topics, kmsg.ShareFetchRequestTopic{
			TopicID: topicID, Partitions: []kmsg.ShareFetchRequestTopicPartition{{Partition: index, AcknowledgementBatches: c.acknowledgements()}},
		})
	}
	if forgotten := integers[int32](c.options["forget"]); forgotten != nil {
		request.ForgottenTopicsData = []kmsg.ShareFetchRequestForgottenTopicsData{{TopicID: topicID, Partitions: forgotten}}
	}
	response := nodetest.Ask[*kmsg.ShareFetchResponse](w, request)
	var results []string
	for _, topic := range response.Topics {
		for _, result := range topic.Partitions {
			text := fmt.Appendf(nil, "p%d %s ack=%s leader=%d/%d", result.Partition, errcode.Name(result.ErrorCode),
				errcode.Name(result.AcknowledgeErrorCode), result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch)
			for _, acquired := range result.AcquiredRecords {
				text = fmt.Appendf(text, " %d-%d#%d", acquired.FirstOffset, acquired.LastOffset, acquired.DeliveryCount)
				s.wantDelivered(result.Records, acquired.FirstOffset, acquired.LastOffset)
			}
			results = append(results, string(text))
		}
	}
	return summary(fmt.Sprintf("%s lock=%d", errcode.Name(response.ErrorCode), response.AcquisitionLockTimeoutMillis), results)
}

// summary joins a response's parts, without the values that nearly all have.
func summary(top string, results []string) string {
	slices.Sort(results)
	text := strings.Join(append([]string{top}, results...), " | ")
	return strings.NewReplacer(" NONE", "", " ack=NONE", "", " leader=0/0", "", " lock=30000", "").Replace(text)
}

// wantDelivered checks that a response holds the batches of the records that it acquires.
func (s *shareScript) wantDelivered(records []byte, first, last int64) {
	for next, rest, err := batch.Next(records); err == nil; next, rest, err = batch.Next(rest) {
		if next.Verify() == nil && next.BaseOffset() <= first {
			first = max(first, next.LastOffset()+1)
		}
	}
	if first <= last {
		s.t.Errorf("offset %d was acquired but not delivered", first)
	}
}

func (s *shareScript) acknowledge(c command, group string) string {
	w, member, epoch, topicID := s.session(c)
	request := &kmsg.ShareAcknowledgeRequest{
		Version: int16(c.number("version", 2)), GroupID: &group, MemberID: member, ShareSessionEpoch: epoch, IsRenewAck: c.number("renew", 0) == 1,
	}
	for _, index := range integers[int32](c.text("partitions", "0")) {
		partition := kmsg.ShareAcknowledgeRequestTopicPartition{Partition: index}
		for _, acknowledged := range c.acknowledgements() {
			partition.AcknowledgementBatches = append(partition.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch(acknowledged))
		}
		request.Topics = append(request.Topics, kmsg.ShareAcknowledgeRequestTopic{TopicID: topicID, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{partition}})
	}
	response := nodetest.Ask[*kmsg.ShareAcknowledgeResponse](w, request)
	var results []string
	for _, topic := range response.Topics {
		for _, result := range topic.Partitions {
			results = append(results, fmt.Sprintf("p%d %s leader=%d/%d",
				result.Partition, errcode.Name(result.ErrorCode), result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch))
		}
	}
	return summary(fmt.Sprintf("%s lock=%d", errcode.Name(response.ErrorCode), response.AcquisitionLockTimeoutMillis), results)
}

func (s *shareScript) alter(c command, group, name string) string {
	topic := kmsg.AlterShareGroupOffsetsRequestTopic{Topic: name}
	for _, index := range integers[int32](c.text("partitions", "0")) {
		topic.Partitions = append(topic.Partitions, kmsg.AlterShareGroupOffsetsRequestTopicPartition{Partition: index, StartOffset: integer(c.words[1])})
	}
	var response *kmsg.AlterShareGroupOffsetsResponse
	nodetest.Eventually(s.t, "the coordinator has loaded", func() bool {
		response = nodetest.Ask[*kmsg.AlterShareGroupOffsetsResponse](s.admin,
			&kmsg.AlterShareGroupOffsetsRequest{GroupID: group, Topics: []kmsg.AlterShareGroupOffsetsRequestTopic{topic}})
		return response.ErrorCode != errcode.CoordinatorLoadInProgress
	})
	var results []string
	for _, topic := range response.Topics {
		for _, result := range topic.Partitions {
			results = append(results, fmt.Sprintf("%sp%d %s", s.idOf(topic.TopicID), result.Partition, errcode.Name(result.ErrorCode)))
		}
	}
	return summary(errcode.Name(response.ErrorCode), results)
}

func (s *shareScript) describe(c command, group, name string) string {
	request := kmsg.DescribeShareGroupOffsetsRequestGroup{GroupID: group}
	if list := cmp.Or(c.options["partitions"], "0"); list != "all" {
		request.Topics = []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: name, Partitions: integers[int32](list)}}
	}
	response := nodetest.Ask[*kmsg.DescribeShareGroupOffsetsResponse](s.admin,
		&kmsg.DescribeShareGroupOffsetsRequest{Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{request}}).Groups[0]
	var results []string
	for _, topic := range response.Topics {
		for _, result := range topic.Partitions {
			results = append(results, fmt.Sprintf("%sp%d %s start=%d lag=%d epoch=%d",
				s.idOf(topic.TopicID), result.Partition, errcode.Name(result.ErrorCode), result.StartOffset, result.Lag, result.LeaderEpoch))
		}
	}
	return summary(errcode.Name(response.ErrorCode), results)
}
