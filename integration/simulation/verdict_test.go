//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
)

func (w *world) describeQuorum(ctx context.Context) (*kmsg.DescribeQuorumResponseTopicPartition, error) {
	request := kmsg.NewPtrDescribeQuorumRequest()
	request.Topics = []kmsg.DescribeQuorumRequestTopic{{Topic: "__cluster_metadata", Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}
	response, err := request.RequestWith(ctx, w.admin)
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	members := &response.Topics[0].Partitions[0]
	return members, kerr.ErrorForCode(members.ErrorCode)
}

// converge waits until every node serves and says that every replica is in sync,
// twice in a row.
func (w *world) converge() bool {
	wasHealed := false
	return w.eventually("the cluster has healed", func(ctx context.Context) error {
		err := w.checkHealed(ctx)
		if err == nil && !wasHealed {
			wasHealed = true
			return errors.New("it has been healthy for only one check")
		}
		wasHealed = err == nil
		return err
	})
}

func (w *world) checkHealed(ctx context.Context) error {
	for _, m := range w.machines {
		if isClosed(m.run.done) && m.operatorFix != nil {
			w.note("the operator attends to %s", m.name())
			m.crashNow(nil, false)
			m.operatorFix()
			m.operatorFix = nil
			m.start()
		}
		if !isClosed(m.run.ready) {
			return fmt.Errorf("%s is not ready", m.name())
		}
	}
	for _, m := range w.machines {
		view, err := w.metadataOf(ctx, m)
		if err != nil {
			return err
		}
		if len(view.Brokers) != nodes {
			return fmt.Errorf("%s knows of %d brokers", m.name(), len(view.Brokers))
		}
		for _, topic := range view.Topics {
			for _, p := range topic.Partitions {
				if p.Leader < 0 || len(p.Replicas) != replicas || len(p.ISR) != replicas || len(p.OfflineReplicas) > 0 {
					return fmt.Errorf("%s says of %s: %+v", m.name(), *topic.Topic, p)
				}
			}
		}
		if w.topics = view.Topics; w.clusterID == "" {
			w.clusterID = *view.ClusterID
		}
	}
	members, err := w.describeQuorum(ctx)
	if err != nil {
		return err
	}
	if len(members.CurrentVoters) < founders {
		return fmt.Errorf("the voters are %+v", members.CurrentVoters)
	}
	w.nonVoters = slices.Clone(w.machines)
	for _, voter := range members.CurrentVoters {
		w.nonVoters = slices.DeleteFunc(w.nonVoters, func(m *machine) bool { return m.id == voter.ReplicaID })
	}
	return nil
}

// metadataOf returns one node's view of all brokers and topics.
func (w *world) metadataOf(ctx context.Context, m *machine) (*kmsg.MetadataResponse, error) {
	return kmsg.NewPtrMetadataRequest().RequestWith(ctx, w.admin.SeedBrokers()[m.id-1])
}

// described returns a topic as it was when the cluster was last found healthy.
func (w *world) described(name string) kmsg.MetadataResponseTopic {
	for _, topic := range w.topics {
		if *topic.Topic == name {
			return topic
		}
	}
	return kmsg.MetadataResponseTopic{}
}

func (w *world) machinesOf(ids []int32) (machines []*machine) {
	for _, id := range ids {
		machines = append(machines, w.machines[id-1])
	}
	return machines
}

// readAll reads the events from their start up to a last record for each
// partition, which a transaction that stayed open would hold back. It returns
// their keys.
func (w *world) readAll() (keys []string) {
	for index := range int32(partitions) {
		key := fmt.Sprint("last-", index)
		write := w.history.Send("last", eventsPartition(index), key)
		w.admin.Produce(w.ctx, &kgo.Record{Topic: eventsTopic, Partition: index, Key: []byte(key), Value: valueFor(key)},
			func(record *kgo.Record, err error) {
				if err == nil {
					write.Acknowledged(record.Offset)
				}
			})
	}
	final := w.newReader(history.FinalReader)
	defer final.finish()
	w.eventually("every partition has been read to its end", func(ctx context.Context) error {
		for _, record := range final.poll(ctx) {
			keys = append(keys, string(record.Key))
		}
		for index := range partitions {
			if !slices.Contains(keys, fmt.Sprint("last-", index)) {
				return fmt.Errorf("partition %d has more", index)
			}
		}
		return nil
	})
	return keys
}

func (w *world) awaitGroup(group string, seen *sync.Map, keys []string) {
	w.eventually(group+" has read everything", func(context.Context) error {
		for _, key := range keys {
			if _, ok := seen.Load(key); !ok {
				return fmt.Errorf("it lacks %s", key)
			}
		}
		return nil
	})
}
