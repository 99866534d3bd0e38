package controller

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord/coordtest"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A transcript in testdata is comments, commands after "> ", and what each
// command printed, indented. Most commands take items separated by " | ", and
// "validate" before one makes it a dry run. Run the tests with -update to
// regenerate the output, and read the difference.
//
//	start [KEY=VALUE...]                        a new cluster
//	register ID [wiped|crashed|lossy]           lossy is a crash under --durability os
//	report NAME ID EPOCH END HIGH-WATERMARK [lossy|stale|leader-behind|leader-diverged]
//	elect-unclean NAME, format LEVEL, upgraded, producer-ids
//	fence ID                                    sets the flag and nothing else
//	heartbeat ID [knows-fenced], dead ID, shutdown ID, wait DURATION
//	isr NAME SENDER BROKER,... [stale-WHAT]     AlterPartition for the first partition
//	damage NAME ID, configure NAME KEY=VALUE
//	create NAME PARTITIONS REPLICAS [INDEX:BROKER,...] [KEY=VALUE] [KEY]
//	grow NAME COUNT [BROKER,...]
//	delete [NAME] [#NAME]                       #NAME is the id that the name last had
//	feature NAME LEVEL UPGRADE-TYPE
//	show NAME, orphan NAME                      orphan takes away the first partition's leader
func TestTranscripts(t *testing.T) {
	coordtest.Transcripts(t, func(t *testing.T, transcript string) string {
		s := &script{t: t, ids: make(map[string][16]byte)}
		for line := range strings.Lines(transcript) {
			if !strings.HasPrefix(line, "  ") {
				s.out.WriteString(line)
			}
			if command, found := strings.CutPrefix(line, "> "); found {
				s.run(strings.TrimSpace(command))
			}
		}
		return s.out.String()
	})
}

type script struct {
	t   *testing.T
	rig *rig
	ids map[string][16]byte
	out strings.Builder
}

func (s *script) print(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

func (s *script) run(command string) {
	command, validate := strings.CutPrefix(command, "validate ")
	verb, rest, _ := strings.Cut(command, " ")
	var items [][]string
	for item := range strings.SplitSeq(rest, "|") {
		items = append(items, strings.Fields(item))
	}
	switch words := items[0]; verb {
	case "start":
		s.rig = newRig(s.t, 1, words...)
	case "register":
		s.register(s.number(words[0]), strings.Join(words[1:], ""))
	case "fence":
		broker := *s.rig.image().Broker(s.number(words[0]))
		broker.Fenced = true
		s.rig.write(metadata.BrokerRecord(&broker))
	case "orphan":
		topic := s.rig.image().Topic(words[0])
		partition := topic.Partitions[0]
		partition.Leader = metadata.NoLeader
		s.rig.write(metadata.ChangedPartitionsRecord(topic.ID, map[int32]metadata.Partition{0: partition}))
	case "show":
		s.show(words[0])
	case "producer-ids":
		s.send(allocateProducerIDs{})
	case "create":
		s.send(&kmsg.CreateTopicsRequest{Version: 7, ValidateOnly: validate, Topics: mapItems(items, s.topicToCreate)})
	case "grow":
		s.send(&kmsg.CreatePartitionsRequest{ValidateOnly: validate, Topics: mapItems(items, s.topicToGrow)})
	case "delete":
		s.send(&kmsg.DeleteTopicsRequest{Version: 6, Topics: mapItems(items, s.topicToDelete)})
	case "feature":
		s.send(&kmsg.UpdateFeaturesRequest{Version: 1, ValidateOnly: validate, FeatureUpdates: mapItems(items, s.featureUpdate)})
	default:
		s.runFailover(verb, words)
	}
}

func mapItems[T any](items [][]string, parse func([]string) T) (parsed []T) {
	for _, words := range items {
		parsed = append(parsed, parse(words))
	}
	return parsed
}

func (s *script) number(word string) int32 {
	number, err := strconv.ParseInt(word, 10, 32)
	noError(s.t, err)
	return int32(number)
}

func (s *script) numbers(list string) (numbers []int32) {
	for word := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		numbers = append(numbers, s.number(word))
	}
	return numbers
}

func (s *script) topicToCreate(words []string) kmsg.CreateTopicsRequestTopic {
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: strings.Trim(words[0], `"`), NumPartitions: s.number(words[1]), ReplicationFactor: int16(s.number(words[2])),
	}
	for _, word := range words[3:] {
		if index, replicas, found := strings.Cut(word, ":"); found {
			topic.ReplicaAssignment = append(topic.ReplicaAssignment,
				kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: s.number(index), Replicas: s.numbers(replicas)})
		} else if key, value, found := strings.Cut(word, "="); found {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		} else {
			topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: word})
		}
	}
	return topic
}

func (s *script) topicToGrow(words []string) kmsg.CreatePartitionsRequestTopic {
	topic := kmsg.CreatePartitionsRequestTopic{Topic: words[0], Count: s.number(words[1])}
	for _, word := range words[2:] {
		topic.Assignment = append(topic.Assignment, kmsg.CreatePartitionsRequestTopicAssignment{Replicas: s.numbers(word)})
	}
	return topic
}

func (s *script) topicToDelete(words []string) (topic kmsg.DeleteTopicsRequestTopic) {
	for _, word := range words {
		if name, found := strings.CutPrefix(word, "#"); found {
			topic.TopicID = s.ids[name]
		} else {
			topic.Topic = &word
		}
	}
	return topic
}

func (s *script) featureUpdate(words []string) kmsg.UpdateFeaturesRequestFeatureUpdate {
	return kmsg.UpdateFeaturesRequestFeatureUpdate{
		Feature: words[0], MaxVersionLevel: int16(s.number(words[1])), UpgradeType: int8(s.number(words[2])),
	}
}

func (s *script) show(name string) {
	image := s.rig.image()
	topic := image.Topic(name)
	if topic == nil {
		s.print("absent; deletion on record: %t", image.WasDeleted(s.ids[name]))
		return
	}
	s.print("id %s, configs %v", topic.ID.Base64(), topic.Configs)
	for index, partition := range topic.Partitions {
		s.print("%d: %s", index, dumpPartition(partition))
	}
}

func (s *script) send(message any) {
	output := s.rig.step(message)
	switch response := resultOf(message, output).(type) {
	case *kmsg.CreateTopicsResponse:
		for _, topic := range response.Topics {
			if topic.ErrorCode == errcode.None {
				s.ids[topic.Topic] = topic.TopicID
				s.print("%s: %d partitions, %d replicas", topic.Topic, topic.NumPartitions, topic.ReplicationFactor)
			} else {
				s.print("%s: %s", topic.Topic, formatResult(topic.ErrorCode, topic.ErrorMessage))
			}
		}
	case *kmsg.CreatePartitionsResponse:
		for _, topic := range response.Topics {
			s.print("%s: %s", topic.Topic, formatResult(topic.ErrorCode, topic.ErrorMessage))
		}
	case *kmsg.DeleteTopicsResponse:
		for _, topic := range response.Topics {
			name := "(null)"
			if topic.Topic != nil {
				name = *topic.Topic
			}
			s.print("%s %s: %s", name, protocol.TopicID(topic.TopicID).Base64(), formatResult(topic.ErrorCode, topic.ErrorMessage))
		}
	case *kmsg.UpdateFeaturesResponse:
		levels, epoch := s.rig.image().Features()
		s.print("%d results; %v at epoch %d", len(response.Results), levels, epoch)
	case *kmsg.AlterPartitionResponse:
		code := response.ErrorCode
		for _, topic := range response.Topics {
			code = topic.Partitions[0].ErrorCode
		}
		s.print("%s", errcode.Name(code))
	case *kmsg.ElectLeadersResponse:
		s.print("%s", errcode.Name(response.Topics[0].Partitions[0].ErrorCode))
	case nil:
	default:
		s.print("%v", response)
	}
	s.printWork(output)
}

func (s *script) printWork(output output) {
	for _, effect := range output.Effects {
		s.print("effect %T%+v", effect, effect)
	}
	if len(output.Records) > 0 {
		s.print("records: %d", len(output.Records))
	}
}

func formatResult(code int16, message *string) string {
	if message == nil {
		return errcode.Name(code)
	}
	return errcode.Name(code) + ": " + *message
}
