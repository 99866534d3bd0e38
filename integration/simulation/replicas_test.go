//go:build synctests

package simulation

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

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
				batches, err := w.machines[id-1].read(*topic.Topic, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition})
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
				if err := r.agreesWithServed(w.served[name]); err != nil {
					w.fail("%s on %s is not what was served: %v", name, r.machine.name(), err)
				}
				if *topic.Topic == tableTopic {
					w.checkTable(name+" on "+r.machine.name(), r.table(), partitionOf(table, p.Partition))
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

func (r replica) agreesWithServed(served *servedBatches) error {
	for _, b := range r.batches {
		if served == nil {
			break
		}
		if err := served.add(b); err != nil {
			return err
		}
	}
	return nil
}

// table returns the latest value of each key that a read_committed consumer would get.
func (r replica) table() map[string]string {
	table := make(map[string]string)
	apply := func(b batch.Batch) {
		// The batches have passed their checksums, and the comparison shows any gap.
		_ = batch.Scan(b, func(record *batch.Record) bool {
			if delete(table, string(record.Key)); record.Value != nil {
				table[string(record.Key)] = string(record.Value)
			}
			return true
		})
	}
	// No two producers share a key, so a transaction may as well take effect at its marker.
	open := make(map[int64][]batch.Batch)
	for _, b := range r.batches {
		switch marker, err := b.Marker(); {
		case !b.IsTransactional():
			apply(b)
		case !b.IsControl():
			open[b.ProducerID()] = append(open[b.ProducerID()], b)
		case err == nil: // Compaction may leave a control batch without its marker.
			for _, written := range open[b.ProducerID()] {
				if marker.Commit {
					apply(written)
				}
			}
			delete(open, b.ProducerID())
		}
	}
	return table
}

// checkTable compares a replica's table with that of the table's writer, and looks for aborted values.
func (w *world) checkTable(where string, got, want map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(got)) {
		_, isAborted := w.abortedValues.Load(got[key])
		switch wanted, exists := want[key]; {
		case isAborted:
			w.fail("%s has the aborted record %s=%s", where, key, got[key])
		case strings.HasPrefix(key, transactionalKeyPrefix):
		case !exists:
			w.fail("%s has the deleted key %s", where, key)
		case got[key] != wanted:
			w.fail("%s has %s=%s, want %s", where, key, got[key], wanted)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		if _, exists := got[key]; !exists {
			w.fail("%s lacks the key %s", where, key)
		}
	}
}

func partitionOf(table map[string]string, index int32) map[string]string {
	part := maps.Clone(table)
	maps.DeleteFunc(part, func(key, _ string) bool { return tablePartition(key) != index })
	return part
}

// read returns a partition's batches from a copy of the machine's disk.
func (m *machine) read(topic string, key protocol.TopicIDPartition) (batches []batch.Batch, err error) {
	files := m.files.Kill()
	dir, err := datadir.Open(files, dataDirectory, datadir.OpenOptions{NodeID: m.id, MetadataInMemory: true})
	if err != nil {
		return nil, err
	}
	opened, err := log.Open(log.Options{
		FS: files, Root: dir.PartitionsPath(), Topic: topic, Key: key, Manifest: dir.Manifest(), Journal: dir.Journal(),
		OnDisk: true, Config: &config.Topic{},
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
