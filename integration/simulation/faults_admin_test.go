//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func internalTopics() []string {
	return []string{"__consumer_offsets", "__transaction_state", "__share_group_state"}
}

// inBackground makes a request that the other faults may well defeat.
func (n *nemesis) inBackground(what string, request func(context.Context) error) {
	n.processes.Go(func() {
		ctx, cancel := context.WithTimeout(n.ctx, 3*time.Second)
		defer cancel()
		err := request(ctx)
		if n.note("%s: %v", what, err); err == nil {
			n.count(what, 1)
		}
	})
}

// move reassigns a partition, or with no replicas cancels its reassignment.
func (w *world) move(ctx context.Context, topic string, partition int32, replicas []int32) error {
	request := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	request.TimeoutMillis = 2000
	request.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
	}
	response, err := request.RequestWith(ctx, w.admin)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
}

func ids(machines []*machine) (all []int32) {
	for _, m := range machines {
		all = append(all, m.id)
	}
	return all
}

func (n *nemesis) reassign() {
	topic := oneOf(n.rng, append(internalTopics(), eventsTopic, queueTopic, tableTopic)...)
	partition, wanted := n.rng.Int32N(partitions), ids(n.shuffled()[:replicas])
	n.note("FAULT moving %s-%d to %v", topic, partition, wanted)
	cancels, after := n.oneIn(4), n.upTo(100*time.Millisecond)
	n.inBackground("reassignments", func(ctx context.Context) error {
		err := n.move(ctx, topic, partition, wanted)
		if err == nil && cancels && pause(ctx, after) {
			n.note("cancelling the reassignment: %v", n.move(ctx, topic, partition, nil))
		}
		return err
	})
}

// moveAwayAndBack takes the replicas of the compacted topics from a node that is down or
// cut off, and gives them back when the others have purged tombstones that it never saw.
func (n *nemesis) moveAwayAndBack() {
	if !n.healAll() {
		return
	}
	m := n.victim()
	reconnect := m.ensureUp
	if n.oneIn(3) {
		reconnect = n.cutOff(m, nil)
	} else {
		n.stop(m)
	}
	n.begin("moves away and back", m.name(), reconnect)
	others := slices.DeleteFunc(ids(n.shuffled()), func(id int32) bool { return id == m.id })
	topics := []kmsg.MetadataResponseTopic{n.described(tableTopic), n.described(oneOf(n.rng, internalTopics()...))}
	moveAll := func(to []int32) {
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				if slices.Contains(p.Replicas, m.id) {
					n.eventually("a reassignment is accepted", func(ctx context.Context) error { return n.move(ctx, *topic.Topic, p.Partition, to) })
				}
			}
		}
	}
	moveAll(others)
	pause(n.ctx, 10*time.Second+n.upTo(8*time.Second))
	moveAll([]int32{m.id, others[0], others[1]})
}

// changeVoters makes the one node that does not vote a voter or, if all do,
// takes one's vote away.
func (n *nemesis) changeVoters() {
	choice := n.rng.IntN(nodes)
	n.note("FAULT changing the voters")
	n.inBackground("voter changes", func(ctx context.Context) error {
		members, err := n.describeQuorum(ctx)
		if err != nil {
			return err
		}
		if len(members.CurrentVoters) == nodes {
			leaving, request := members.CurrentVoters[choice], kmsg.NewPtrRemoveRaftVoterRequest()
			request.VoterID, request.VoterDirectoryID = leaving.ReplicaID, leaving.ReplicaDirectoryID
			response, err := request.RequestWith(ctx, n.admin)
			if err != nil {
				return err
			}
			return kerr.ErrorForCode(response.ErrorCode)
		}
		if len(members.Observers) == 0 {
			return errors.New("there is no observer")
		}
		joining, request := members.Observers[0], kmsg.NewPtrAddRaftVoterRequest()
		request.VoterID, request.VoterDirectoryID, request.TimeoutMillis = joining.ReplicaID, joining.ReplicaDirectoryID, 2000
		request.Listeners = []kmsg.AddRaftVoterRequestListener{{Name: "CONTROLLER", Host: fmt.Sprint("node", joining.ReplicaID), Port: controllerPort}}
		response, err := request.RequestWith(ctx, n.admin)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// produceToInternalTopics has a transactional producer write to an internal topic, as a
// copier with too wide a pattern would. It must be refused, and the coordinator must still
// load after the abort, which the restart of its node shows.
func (n *nemesis) produceToInternalTopics() {
	topic := n.described(oneOf(n.rng, append(internalTopics(), "__share_group_state")...))
	options := append(producerOptions(n.copierOptions), kgo.TransactionalID("copier"), kgo.TransactionTimeout(8*time.Second))
	if n.oneIn(3) {
		options = append(options, oldProtocol())
	}
	client := newClient(options)
	defer client.Close()
	ctx, cancel := context.WithTimeout(n.ctx, 3*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, client.Close)()
	if client.BeginTransaction() != nil {
		return
	}
	n.begin("produces to internal topics", *topic.Topic, nil)
	var records []*kgo.Record
	for _, p := range topic.Partitions {
		records = append(records, &kgo.Record{Topic: *topic.Topic, Partition: p.Partition, Key: []byte("key"), Value: []byte("value")})
	}
	for _, result := range client.ProduceSync(ctx, records...) {
		if n.note("producing to %s: %v", *topic.Topic, result.Err); result.Err == nil {
			n.fail("a client has written to %s", *topic.Topic)
		}
	}
	n.note("aborting: %v", client.EndTransaction(ctx, kgo.TryAbort))
	if m := n.machines[oneOf(n.rng, topic.Partitions...).Leader-1]; m.run != nil {
		n.waitUpTo(time.Second)
		n.stop(m)
		m.start()
	}
}
