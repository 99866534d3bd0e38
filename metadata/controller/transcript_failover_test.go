package controller

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
)

func (s *script) register(id int32, how string) {
	broker := metadata.Broker{ID: id, DirectoryID: [16]byte{15: 1}} // Only a recovery leaves a broker without one.
	lastRun := LastRun{MayHaveLostWrites: how == "lossy"}
	if known := s.rig.image().Broker(id); known != nil {
		broker.DirectoryID = known.DirectoryID
		if how == "" {
			lastRun.CleanShutdownEpoch = known.Epoch
		}
	}
	if how == "wiped" {
		broker.DirectoryID[0]++
	}
	s.send(registration{broker: broker, lastRun: lastRun})
}

func (s *script) reportLog(words []string) {
	report := metadata.LogReport{
		TopicID: s.ids[words[0]], LeaderEpoch: s.rig.image().Topic(words[0]).Partitions[0].LeaderEpoch,
		LastEpoch: s.number(words[2]), End: int64(s.number(words[3])), HighWatermark: int64(s.number(words[4])),
		MayHaveLostWrites: slices.Contains(words, "lossy"),
	}
	switch words[len(words)-1] {
	case "leader-behind":
		report.Reason = metadata.LeaderIsBehind
	case "leader-diverged":
		report.Reason = metadata.LeaderHasDiverged
	case "stale":
		report.LeaderEpoch--
	}
	s.send(logReports{incarnation: s.incarnation(words[1]), reports: []metadata.LogReport{report}})
}

func (s *script) incarnation(word string) incarnation {
	broker := s.rig.image().Broker(s.number(word))
	return incarnation{id: broker.ID, epoch: broker.Epoch}
}

func (s *script) runFailover(verb string, words []string) {
	switch verb {
	case "heartbeat":
		s.send(heartbeat{incarnation: s.incarnation(words[0]), knowsFenced: len(words) > 1})
	case "dead":
		s.send(lostContact{id: s.number(words[0]), dead: true})
	case "shutdown":
		s.send(shutdown{s.incarnation(words[0])})
	case "damage":
		s.send(damageReport{incarnation: s.incarnation(words[1]), topicID: s.ids[words[0]]})
	case "configure":
		key, value, _ := strings.Cut(words[1], "=")
		s.rig.write(metadata.TopicConfigsRecord(s.ids[words[0]], map[string]string{key: value}))
	case "report":
		s.reportLog(words)
	case "elect-unclean":
		s.send(&kmsg.ElectLeadersRequest{
			ElectionType: uncleanElectionType, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: words[0], Partitions: []int32{0}}},
		})
	case "format":
		s.rig.write(metadata.FormatRecord(uint32(s.number(words[0]))))
	case "upgraded":
		s.send(allNodesUpgraded{})
	case "isr":
		s.proposeISR(words)
	case "wait":
		duration, err := time.ParseDuration(words[0])
		noError(s.t, err)
		s.rig.now = s.rig.now.Add(duration)
		for c := s.rig.controller; !c.Deadline().IsZero() && !c.Deadline().After(s.rig.now); {
			s.printWork(s.rig.take(c.Tick(coord.Time{Monotonic: s.rig.now})))
		}
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

func (s *script) proposeISR(words []string) {
	lag := func(what string) int32 {
		if slices.Contains(words, "stale-"+what) {
			return 1
		}
		return 0
	}
	image, sender := s.rig.image(), s.incarnation(words[1])
	partition := image.Topic(words[0]).Partitions[0]
	proposal := kmsg.AlterPartitionRequestTopicPartition{
		LeaderEpoch: partition.LeaderEpoch - lag("leader"), PartitionEpoch: partition.PartitionEpoch - lag("partition"),
	}
	for _, id := range s.numbers(words[2]) {
		member := kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id}
		if broker := image.Broker(id); broker != nil {
			member.BrokerEpoch = broker.Epoch - int64(lag("followers"))
		}
		proposal.NewEpochISR = append(proposal.NewEpochISR, member)
	}
	s.send(&kmsg.AlterPartitionRequest{
		Version: 3, BrokerID: sender.id, BrokerEpoch: sender.epoch - int64(lag("sender")),
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: s.ids[words[0]], Partitions: []kmsg.AlterPartitionRequestTopicPartition{proposal}}},
	})
}
