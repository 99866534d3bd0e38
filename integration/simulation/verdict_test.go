//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/history"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/datadir"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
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
	wasSound := false
	return w.eventually("the cluster has healed", func(ctx context.Context) error {
		err := w.checkSound(ctx)
		if err == nil && !wasSound {
			wasSound = true
			return errors.New("it has only just")
		}
		wasSound = err == nil
		return err
	})
}

func (w *world) checkSound(ctx context.Context) error {
	for _, m := range w.machines {
		if !isClosed(m.run.ready) {
			return fmt.Errorf("%s is not ready", m.name())
		}
	}
	for _, m := range w.machines {
		view, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, w.admin.SeedBrokers()[m.id-1])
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
		w.topics = view.Topics
	}
	members, err := w.describeQuorum(ctx)
	if err == nil && len(members.CurrentVoters) < founders {
		err = fmt.Errorf("the voters are %+v", members.CurrentVoters)
	}
	return err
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

// replica is what one node's disk holds of a partition.
type replica struct {
	machine *machine
	batches []batch.Batch
}

// compareReplicas reads the disks of a cluster that has been stopped. Compaction
// runs at different times on different nodes, so but for the events, only
// the batches that two replicas both have must agree, in all but their records.
func (w *world) compareReplicas(table map[string]string) {
	for _, topic := range w.topics {
		for _, p := range topic.Partitions {
			name := fmt.Sprint(*topic.Topic, "-", p.Partition)
			w.count("leader elections", int(p.LeaderEpoch))
			var all []replica
			for _, id := range p.Replicas {
				batches, err := w.machines[id-1].read(*topic.Topic, datadir.Key{TopicID: topic.TopicID, Partition: p.Partition})
				if err != nil {
					w.fail("reading %s on node %d: %v", name, id, err)
				}
				all = append(all, replica{w.machines[id-1], batches})
			}
			for _, r := range all {
				if err := r.agreesWith(all[0], *topic.Topic != eventsTopic); err != nil {
					w.fail("%s differs on %s and %s: %v", name, r.machine.name(), all[0].machine.name(), err)
				}
				if !topic.IsInternal && r.end() != all[0].end() {
					w.fail("%s ends at %d on %s, and at %d on %s", name, r.end(), r.machine.name(), all[0].end(), all[0].machine.name())
				}
				if got, want := r.table(), partitionOf(table, p.Partition); *topic.Topic == tableTopic && !maps.Equal(got, want) {
					w.fail("%s on %s holds %v, want %v", name, r.machine.name(), got, want)
				}
			}
		}
	}
}

func (r replica) end() int64 {
	if len(r.batches) == 0 {
		return 0
	}
	return r.batches[len(r.batches)-1].LastOffset() + 1
}

func (r replica) agreesWith(other replica, compacted bool) error {
	if !compacted && len(r.batches) != len(other.batches) {
		return fmt.Errorf("%d batches against %d", len(r.batches), len(other.batches))
	}
	byOffset := make(map[int64]batch.Batch)
	for _, b := range other.batches {
		byOffset[b.BaseOffset()] = b
	}
	describe := func(b batch.Batch) string {
		return fmt.Sprint(b.LastOffset(), b.LeaderEpoch(), b.ProducerID(), b.ProducerEpoch(), b.BaseSequence(), b.IsControl())
	}
	for _, b := range r.batches {
		twin := byOffset[b.BaseOffset()]
		if !compacted && !slices.Equal(b, twin) || twin != nil && describe(b) != describe(twin) {
			return fmt.Errorf("at offset %d", b.BaseOffset())
		}
	}
	return nil
}

func (r replica) table() map[string]string {
	table := make(map[string]string)
	for _, b := range r.batches {
		// The batches have passed their checksums, and the comparison shows any gap.
		_ = batch.Scan(b, func(record *batch.Record) bool {
			if delete(table, string(record.Key)); record.Value != nil {
				table[string(record.Key)] = string(record.Value)
			}
			return true
		})
	}
	return table
}

func partitionOf(table map[string]string, index int32) map[string]string {
	part := make(map[string]string)
	for number := index; number < tableKeys; number += partitions {
		if value, ok := table[tableKey(number)]; ok {
			part[tableKey(number)] = value
		}
	}
	return part
}

// read returns a partition's batches from a copy of the machine's disk.
func (m *machine) read(topic string, key datadir.Key) (batches []batch.Batch, err error) {
	files := m.files.Kill()
	dir, err := datadir.Open(files, dataDirectory, datadir.Wish{NodeID: m.id, MetadataInMemory: true})
	if err != nil {
		return nil, err
	}
	opened, err := log.Open(log.Options{
		FS: files, Root: dir.PartitionsPath(), Topic: topic, Key: key, Manifest: dir.Manifest(), OnDisk: true, Config: &config.Topic{},
	})
	if err != nil {
		return nil, err
	}
	var data []byte
	for offset := opened.Offsets().Start; offset < opened.Offsets().End && err == nil; {
		var fetched log.Fetched
		if fetched, err = opened.Read(offset, log.ToLogEnd, math.MaxInt32, true); err == nil {
			data, err = fetched.Records.AppendTo(data)
			fetched.Records.Release()
		}
		offset = fetched.Next
	}
	for len(data) > 0 && err == nil {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			batches, err = append(batches, b), b.Verify()
		}
	}
	return batches, err
}
