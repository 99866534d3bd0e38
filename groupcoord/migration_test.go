package groupcoord

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// TestNoPartitionIsEverOwnedTwice runs correct clients of both protocols in one
// group. They stop and restart as either kind and lose responses, while topics
// change and the coordinator restarts and is refused writes. Once the faults end,
// every partition must come to have an owner.
func TestNoPartitionIsEverOwnedTwice(t *testing.T) {
	upgrades, downgrades := 0, 0
	for seed := range uint64(randomSeeds) {
		f := &fleet{simulation: newSimulation(t, seed), isLossy: true}
		f.config.Classic.InitialRebalanceDelay = 0
		f.topics.grow("orders", 7)
		f.load()
		for i := range 5 {
			f.instances = append(f.instances, &instance{name: fmt.Sprint("i", i), isStatic: i == 0})
		}
		f.onResponse = f.receive
		for i := range 1000 {
			if f.random.IntN(12) == 0 {
				f.disturb()
			}
			f.round()
			if i%100 == 0 {
				f.checkConsumerReplays()
			}
		}
		f.checkConvergence()
		upgrades, downgrades = upgrades+f.upgrades, downgrades+f.downgrades
		f.onResponse = nil
		f.checkAllDrains()
	}
	if upgrades < randomSeeds || downgrades < randomSeeds {
		t.Errorf("only %d upgrades and %d downgrades happened", upgrades, downgrades)
	}
}

type fleet struct {
	*simulation
	instances            []*instance
	isLossy, wasConsumer bool
	upgrades, downgrades int
}

// instance is one process of an application. A classic one is eager.
type instance struct {
	name                             string
	isRunning, isClassic, isStatic   bool
	memberID                         string
	epoch                            int32
	topics                           []string
	owned, assigned                  assign.Set
	mustJoin, mustSync, isUnanswered bool
	// lead is the assignment that a classic leader has yet to send.
	lead []kmsg.SyncGroupRequestGroupAssignment
	// incarnation tells responses for an earlier process apart.
	incarnation int
}

func (i *instance) address() string { return fmt.Sprintf("%s.%d", i.name, i.incarnation) }

func (i *instance) instanceID() *string {
	if i.isStatic {
		return &i.name
	}
	return nil
}

func (f *fleet) disturb() {
	i := f.instances[f.random.IntN(len(f.instances))]
	event := f.pick("cycle", "cycle", "cycle", "cycle", "kill", "resubscribe", "restart", "refuse", "accept", "accept", "grow")
	fmt.Fprintln(&f.history, event, i.name)
	switch event {
	case "cycle", "kill":
		f.cycle(i, event == "cycle")
	case "resubscribe":
		i.topics = strings.Fields(f.pick("orders", "orders payments"))
		i.mustJoin = i.isClassic
	case "restart":
		f.load()
		for _, each := range f.instances {
			each.isUnanswered = false
		}
	case "refuse":
		f.journal.refusal = errcode.NotEnoughReplicas
	case "accept":
		f.journal.refusal = errcode.None
	case "grow":
		_, count := f.topics.Lookup("payments")
		f.topics.grow("payments", count+1)
		f.topicsChanged()
	}
}

// cycle stops a process that runs, and starts one that does not.
func (f *fleet) cycle(i *instance, saysGoodbye bool) {
	was := *i
	*i = instance{name: i.name, isStatic: i.isStatic, incarnation: i.incarnation + 1}
	switch {
	case !was.isRunning:
		i.isRunning, i.isClassic, i.mustJoin, i.topics = true, f.random.IntN(3) > 0, true, []string{"orders"}
	case !saysGoodbye:
	case was.isClassic:
		ask(f.simulation, was.address(), (*machine).leave, leaveGroup{"g", []kmsg.LeaveGroupRequestMember{{MemberID: was.memberID}}})
	default:
		epoch := map[bool]int32{false: -1, true: -2}[was.isStatic]
		f.send(was.address(), &kmsg.ConsumerGroupHeartbeatRequest{Group: "g", MemberID: was.address(), MemberEpoch: epoch, InstanceID: was.instanceID()})
	}
}

// round lets each process make one request, in a random order.
func (f *fleet) round() {
	for _, index := range f.random.Perm(len(f.instances)) {
		if i := f.instances[index]; i.isRunning && !i.isUnanswered {
			i.isUnanswered = true
			f.send(i.address(), f.nextRequest(i))
			f.pass(0)
		}
	}
	f.pass(700 * time.Millisecond)
	_, isConsumer := f.machine.groups["g"].(*consumer.Group)
	if isConsumer && !f.wasConsumer {
		f.upgrades++
	} else if f.wasConsumer && !isConsumer {
		f.downgrades++
	}
	f.wasConsumer = isConsumer
}

func (f *fleet) nextRequest(i *instance) kmsg.Request {
	switch {
	case !i.isClassic:
		// It takes a process some time to give up its partitions.
		if f.random.IntN(2) == 0 {
			i.owned = i.owned.Filter(i.assigned.Has)
		}
		request := &kmsg.ConsumerGroupHeartbeatRequest{
			Version: 1, Group: "g", MemberID: i.address(), MemberEpoch: i.epoch, InstanceID: i.instanceID(), RebalanceTimeoutMillis: 300_000,
			SubscribedTopicNames: i.topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		}
		for id, indexes := range i.owned.ByTopic() {
			request.Topics = append(request.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: id, Partitions: indexes})
		}
		return request
	case i.mustJoin:
		i.owned = nil
		return &kmsg.JoinGroupRequest{
			Version: 9, Group: "g", MemberID: i.memberID, InstanceID: i.instanceID(), ProtocolType: "consumer",
			SessionTimeoutMillis: 20_000, RebalanceTimeoutMillis: 300_000,
			Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription(i.topics)}},
		}
	case i.mustSync:
		return &kmsg.SyncGroupRequest{Group: "g", MemberID: i.memberID, InstanceID: i.instanceID(), Generation: i.epoch, GroupAssignment: i.lead}
	default:
		return &kmsg.HeartbeatRequest{Group: "g", MemberID: i.memberID, InstanceID: i.instanceID(), Generation: i.epoch}
	}
}

// receive takes a response, or nil for a request that failed.
func (f *fleet) receive(address string, response any) {
	index := slices.IndexFunc(f.instances, func(i *instance) bool { return i.address() == address })
	if index < 0 {
		return
	}
	i := f.instances[index]
	i.isUnanswered = false
	if f.isLossy && f.random.IntN(20) == 0 {
		fmt.Fprintln(&f.history, "  (lost)")
		return
	}
	switch r := response.(type) {
	case *kmsg.ConsumerGroupHeartbeatResponse:
		var assigned assign.Set
		for _, topic := range r.Assignment.Topics {
			for _, index := range topic.Partitions {
				assigned = append(assigned, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: index})
			}
		}
		i.epoch, i.assigned = r.MemberEpoch, assigned
		f.take(i, assigned)
	case error:
		i.epoch, i.owned, i.assigned = 0, nil, nil
	case *kmsg.JoinGroupResponse:
		i.react(r.ErrorCode)
		if r.ErrorCode == errcode.None || r.ErrorCode == errcode.MemberIDRequired {
			i.memberID, i.epoch, i.mustJoin, i.mustSync, i.lead = r.MemberID, r.Generation, r.ErrorCode != errcode.None, true, f.lead(r)
		}
	case *kmsg.SyncGroupResponse:
		i.react(r.ErrorCode)
		if r.ErrorCode == errcode.None {
			i.mustSync = false
			f.take(i, f.decodeAssignment(r.MemberAssignment))
		}
	case int16:
		i.react(r)
	}
}

func (i *instance) react(code int16) {
	if code != errcode.None {
		i.mustJoin, i.owned = true, nil
	}
	if code == errcode.UnknownMemberID || code == errcode.FencedInstanceID {
		i.memberID = ""
	}
}

func (f *fleet) take(i *instance, partitions assign.Set) {
	for _, other := range f.instances {
		if other != i && slices.ContainsFunc(partitions, other.owned.Has) {
			f.fail("%s was given %v, and %s owns %v", i.address(), partitions, other.address(), other.owned)
		}
	}
	i.owned = assign.NewSet(slices.Concat(i.owned, partitions))
}

// lead does a classic leader's work.
func (f *fleet) lead(joined *kmsg.JoinGroupResponse) (assignments []kmsg.SyncGroupRequestGroupAssignment) {
	var members []assign.Member
	for _, m := range joined.Members {
		var metadata kmsg.ConsumerMemberMetadata
		if err := metadata.ReadFrom(m.ProtocolMetadata); err != nil {
			f.fail("%v", err)
		}
		members = append(members, assign.Member{ID: m.MemberID, Topics: metadata.Topics})
	}
	for i, set := range assign.Range(f.topics, members) {
		var encoded kmsg.ConsumerMemberAssignment
		for id, indexes := range set.ByTopic() {
			encoded.Topics = append(encoded.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: f.topics.Name(id), Partitions: indexes})
		}
		assignments = append(assignments, kmsg.SyncGroupRequestGroupAssignment{MemberID: members[i].ID, MemberAssignment: encoded.AppendTo(nil)})
	}
	return assignments
}

func (f *fleet) decodeAssignment(encoded []byte) (set assign.Set) {
	var decoded kmsg.ConsumerMemberAssignment
	if decoded.ReadFrom(encoded) != nil {
		return nil
	}
	for _, topic := range decoded.Topics {
		id, _ := f.topics.Lookup(topic.Topic)
		for _, index := range topic.Partitions {
			set = append(set, protocol.TopicIDPartition{TopicID: id, Partition: index})
		}
	}
	return set
}

func (f *fleet) checkConsumerReplays() {
	live := describeAny(f.machine, "g")
	if _, isConsumer := f.machine.groups["g"].(*consumer.Group); !isConsumer {
		return
	}
	for _, records := range [][]coord.Record{f.records(), compact(f.records())} {
		if replayed := describeAny(f.replay(records), "g"); !reflect.DeepEqual(live, replayed) {
			f.fail("the live group is %+v, and %d records give %+v", live, len(records), replayed)
		}
	}
}

func (f *fleet) checkConvergence() {
	f.isLossy, f.journal.refusal = false, errcode.None
	if first := f.instances[0]; !first.isRunning {
		f.cycle(first, true)
	}
	for range 200 {
		f.round()
	}
	id, count := f.topics.Lookup("orders")
	for _, i := range f.instances {
		count -= len(i.owned.Filter(func(p protocol.TopicIDPartition) bool { return p.TopicID == id }))
	}
	if count != 0 {
		f.fail("%d partitions have no owner in %+v", count, f.machine.groups["g"].List())
	}
}
