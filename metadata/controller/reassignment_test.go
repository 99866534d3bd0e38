package controller

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// moves runs a story about the one partition of a topic.
// Each line is "COMMAND => OUTCOME", where
// the outcome is any error and then the partition; " +" and " -" mark the replicas
// being added and removed. A line without an outcome is not checked.
type moves struct {
	*rig
	topic string
}

func runMoves(t *testing.T, topic string, replicas []int32, story string, settings ...string) {
	t.Helper()
	m := moves{newRig(t, 1, settings...), topic}
	for _, id := range replicas {
		m.ask(registration{broker: metadata.Broker{ID: id}})
	}
	create := creating(topic, -1, -1)
	create.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: replicas}}
	m.ask(create)
	for line := range strings.Lines(strings.TrimSpace(story)) {
		command, want, checked := strings.Cut(strings.TrimSpace(line), "=> ")
		words := strings.Fields(command)
		var ids []int32
		for _, word := range words[1:] {
			id, err := strconv.ParseInt(word, 10, 32)
			noError(t, err)
			ids = append(ids, int32(id))
		}
		got := ""
		if code := m.run(words[0], ids); code != errcode.None {
			got = errcode.Name(code) + " "
		}
		got += m.describe()
		if checked && got != want {
			t.Fatalf("%s:\n got %s\nwant %s", command, got, want)
		}
	}
}

func (m moves) describe() string {
	p := m.image().Topic(m.topic).Partitions[0]
	text := fmt.Sprintf("leader %d@%d of %v isr %v", p.Leader, p.LeaderEpoch, p.Replicas, p.ISR)
	for _, topic := range m.ask(&kmsg.ListPartitionReassignmentsRequest{}).(*kmsg.ListPartitionReassignmentsResponse).Topics {
		return fmt.Sprintf("%s +%v -%v", text, topic.Partitions[0].AddingReplicas, topic.Partitions[0].RemovingReplicas)
	}
	return text
}

func (m moves) run(verb string, ids []int32) int16 {
	switch verb {
	case "join":
		for _, id := range ids {
			var lastRun LastRun
			if known := m.image().Broker(id); known != nil {
				lastRun.CleanShutdownEpoch = known.Epoch
			}
			m.ask(registration{broker: metadata.Broker{ID: id}, lastRun: lastRun})
		}
	case "kill":
		for _, id := range ids {
			m.ask(lostContact{id: id, dead: true})
		}
	case "unregister":
		err, _ := m.ask(&kmsg.UnregisterBrokerRequest{BrokerID: ids[0]}).(error)
		return errcode.Of(err)
	case "isr":
		return m.proposeISR(ids)
	case "move", "move-same-size", "cancel":
		if verb != "cancel" && ids == nil {
			ids = []int32{}
		}
		return m.ask(&kmsg.AlterPartitionAssignmentsRequest{
			Version: 1, AllowReplicationFactorChange: verb == "move", Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
				{Topic: m.topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: ids}}},
			},
		}).(*kmsg.AlterPartitionAssignmentsResponse).Topics[0].Partitions[0].ErrorCode
	case "elect-preferred", "elect-unclean":
		request := &kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Topic: m.topic, Partitions: append(ids, 0)}}}
		if verb == "elect-unclean" {
			request.ElectionType = uncleanElectionType
		}
		return m.ask(request).(*kmsg.ElectLeadersResponse).Topics[0].Partitions[0].ErrorCode
	case "wait-seconds":
		now := m.now.Add(time.Duration(ids[0]) * time.Second)
		for due := m.controller.Deadline(); !due.IsZero() && !due.After(now); due = m.controller.Deadline() {
			for _, proposed := range m.controller.Tick(coord.Time{Monotonic: now}).Records {
				m.append(proposed.Value)
			}
		}
	default:
		m.t.Fatalf("unknown command %q", verb)
	}
	return errcode.None
}

func (m moves) proposeISR(ids []int32) int16 {
	topic := m.image().Topic(m.topic)
	p := topic.Partitions[0]
	proposal := kmsg.AlterPartitionRequestTopicPartition{LeaderEpoch: p.LeaderEpoch, PartitionEpoch: p.PartitionEpoch}
	for _, id := range ids {
		proposal.NewEpochISR = append(proposal.NewEpochISR, kmsg.AlterPartitionRequestTopicPartitionNewEpochISR{BrokerID: id, BrokerEpoch: anyEpoch})
	}
	return m.ask(&kmsg.AlterPartitionRequest{
		Version: 3, BrokerID: p.Leader, BrokerEpoch: m.image().Broker(p.Leader).Epoch,
		Topics: []kmsg.AlterPartitionRequestTopic{{TopicID: topic.ID, Partitions: []kmsg.AlterPartitionRequestTopicPartition{proposal}}},
	}).(*kmsg.AlterPartitionResponse).Topics[0].Partitions[0].ErrorCode
}

func TestReassignments(t *testing.T) {
	for name, story := range map[string]string{
		"a move ends when every new replica is in sync": `
			join 4 5
			move 5 4 3     => leader 1@0 of [5 4 3 1 2] isr [1 2 3] +[4 5] -[1 2]
			isr 1 2 3 4    => leader 1@0 of [5 4 3 1 2] isr [1 2 3 4] +[4 5] -[1 2]
			isr 1 2 3 4 5  => NEW_LEADER_ELECTED leader 5@1 of [5 4 3] isr [3 4 5]`,
		"a new order or fewer replicas need no wait": `
			move 3 2 1     => leader 1@0 of [3 2 1] isr [1 2 3]
			move 2 1       => leader 1@1 of [2 1] isr [1 2]
			move 2         => leader 2@2 of [2] isr [2]`,
		"fewer replicas wait for all that stay": `
			isr 1 2
			move 2 3       => leader 1@0 of [2 3 1] isr [1 2] +[] -[1]
			isr 1 2 3      => NEW_LEADER_ELECTED leader 2@1 of [2 3] isr [2 3]`,
		"a dead broker is replaced": `
			join 4
			kill 3
			move-same-size 1 2 4
			isr 1 2 4      => leader 1@1 of [1 2 4] isr [1 2 4]`,
		"cancelling goes back to the first replicas, whatever the targets since": `
			join 4 5
			move 1 2 4
			move 1 2 5     => leader 1@0 of [1 2 5 3 4] isr [1 2 3] +[4 5] -[3 4]
			cancel         => leader 1@1 of [1 2 3] isr [1 2 3]
			cancel         => NO_REASSIGNMENT_IN_PROGRESS leader 1@1 of [1 2 3] isr [1 2 3]`,
		"cancelling does not drop the only whole replica": `
			join 4 5
			move 4 5
			isr 1 2 3 4
			kill 2 3 1     => leader 4@1 of [4 5 1 2 3] isr [4] +[4 5] -[1 2 3]
			cancel         => INVALID_REPLICA_ASSIGNMENT leader 4@1 of [4 5 1 2 3] isr [4] +[4 5] -[1 2 3]
			kill 4
			cancel         => INVALID_REPLICA_ASSIGNMENT leader -1@2 of [4 5 1 2 3] isr [] +[4 5] -[1 2 3]`,
		"an election can end a move": `
			kill 1 2 3
			move 3         => leader -1@3 of [3 1 2] isr [] +[] -[1 2]
			join 3         => leader 3@5 of [3] isr [3]`,
		"a bad target changes nothing": `
			move           => INVALID_REPLICA_ASSIGNMENT leader 1@0 of [1 2 3] isr [1 2 3]
			move 1 1       => INVALID_REPLICA_ASSIGNMENT leader 1@0 of [1 2 3] isr [1 2 3]
			move 1 9       => INVALID_REPLICA_ASSIGNMENT leader 1@0 of [1 2 3] isr [1 2 3]
			move-same-size 1 2 => INVALID_REPLICATION_FACTOR leader 1@0 of [1 2 3] isr [1 2 3]`,
		"an unregistered broker loses its places but not its replicas": `
			unregister 1   => leader 2@1 of [1 2 3] isr [2 3]
			unregister 1   => BROKER_ID_NOT_REGISTERED leader 2@1 of [1 2 3] isr [2 3]
			move 2 3       => leader 2@2 of [2 3] isr [2 3]`,
		"the first replica leads again only when it is in sync": `
			elect-preferred   => ELECTION_NOT_NEEDED leader 1@0 of [1 2 3] isr [1 2 3]
			elect-preferred 1 => UNKNOWN_TOPIC_OR_PARTITION leader 1@0 of [1 2 3] isr [1 2 3]
			kill 1
			join 1
			elect-preferred   => PREFERRED_LEADER_NOT_AVAILABLE leader 2@1 of [1 2 3] isr [2 3]
			isr 2 3 1
			elect-preferred   => leader 1@2 of [1 2 3] isr [2 3 1]`,
		"an unclean election is for a partition without a leader": `
			elect-unclean  => ELECTION_NOT_NEEDED leader 1@0 of [1 2 3] isr [1 2 3]
			kill 3 2 1
			elect-unclean  => ELIGIBLE_LEADERS_NOT_AVAILABLE leader -1@1 of [1 2 3] isr []
			join 3         => leader -1@1 of [1 2 3] isr []
			elect-unclean  => leader 3@2 of [1 2 3] isr [3]`,
	} {
		t.Run(name, func(t *testing.T) { runMoves(t, "orders", []int32{1, 2, 3}, story) })
	}
}

func TestLeadersAreRebalancedAtIntervals(t *testing.T) {
	const story = `
		move 2 1
		wait-seconds 299 => leader 1@0 of [2 1] isr [1 2]
		wait-seconds 300 => `
	const longSessions = "broker.session.timeout.ms=1000000"
	runMoves(t, "orders", []int32{1, 2}, story+"leader 2@1 of [2 1] isr [1 2]", longSessions)
	runMoves(t, "orders", []int32{1, 2}, story+"leader 1@0 of [2 1] isr [1 2]", longSessions, "auto.leader.rebalance.enable=false")
}

func TestInternalTopicsGrowAsBrokersJoin(t *testing.T) {
	for _, topic := range []string{metadata.OffsetsTopic, metadata.TransactionsTopic} {
		runMoves(t, topic, []int32{1}, `
			join 2     => leader 1@0 of [1 2] isr [1] +[2] -[]
			join 3 4   => leader 1@0 of [1 2 3] isr [1] +[2 3] -[]
			isr 1 2 3  => leader 1@0 of [1 2 3] isr [1 2 3]
			move 1
			join 2     => leader 1@1 of [1] isr [1]`)
	}
	runMoves(t, "orders", []int32{1}, "join 2 => leader 1@0 of [1] isr [1]")
}

func TestRequestsAboutPartitionsAreBounded(t *testing.T) {
	r, many := newRig(t, 1), make([]int32, maxNamedPartitions+1)
	for _, request := range []kmsg.Request{
		&kmsg.ElectLeadersRequest{Topics: []kmsg.ElectLeadersRequestTopic{{Partitions: many}}},
		&kmsg.ListPartitionReassignmentsRequest{Topics: []kmsg.ListPartitionReassignmentsRequestTopic{{Partitions: many}}},
		&kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
			{Partitions: make([]kmsg.AlterPartitionAssignmentsRequestTopicPartition, maxRequestItems+1)},
		}},
	} {
		if err, _ := r.ask(request).(error); errcode.Of(err) != errcode.PolicyViolation {
			t.Errorf("%T: got %v", request, err)
		}
	}
}
