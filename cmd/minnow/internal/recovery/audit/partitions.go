package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

func (c *checker) checkPartitions(ctx context.Context) error {
	stored, err := log.ListStored(c.dir.Files(), c.dir.PartitionsPath())
	if err != nil {
		return err
	}
	if err := c.dir.ReadJournal(); err != nil {
		return err
	}
	if damage := c.dir.JournalDamage; damage != nil {
		c.add(damage.Path, Quarantine, "%s; they may have held the only copy of records of any partition", damage.Detail)
		c.steps = append(c.steps, func(context.Context) error { return c.dir.RepairJournal() })
	}
	keys, listed := c.dir.Keys(stored), make(map[protocol.TopicIDPartition]datadir.Bounds)
	for done, key := range keys {
		if c.Progress != nil {
			c.Progress(done, len(keys))
		}
		if listed[key], err = c.checkPartition(ctx, key, stored[key]); err != nil {
			return err
		}
	}
	c.Partitions = len(keys)
	if c.replayCount > 0 {
		c.add(c.dir.PartitionsPath(), None, "the journal has the latest records of %d of the partitions, and writes them to their segments at start-up", c.replayCount)
	}
	if c.dir.ManifestFault == "" {
		return nil
	}
	if c.dir.Listed != nil {
		listed = c.dir.Listed
	} else {
		maps.DeleteFunc(listed, func(_ protocol.TopicIDPartition, bounds datadir.Bounds) bool { return bounds.Synced == 0 })
	}
	c.add(c.dir.ManifestPath(), Rebuild, "%s", c.dir.ManifestFault)
	// Write the manifest last. Once it exists, a check treats damage past its offsets as a torn write.
	c.steps = append(c.steps, func(context.Context) error { return c.dir.SetListed(listed) })
	return nil
}

// checkPartition returns the partition's bounds for a new manifest.
func (c *checker) checkPartition(ctx context.Context, key protocol.TopicIDPartition, isStored bool) (datadir.Bounds, error) {
	topic, state := c.describe(key)
	options := log.InspectOptions{
		FS: c.dir.Files(), Root: c.dir.PartitionsPath(), Topic: topic.Name, Key: key, Bounds: c.dir.Listed[key], ManifestLost: c.dir.Listed == nil,
		IsCompacted: c.Settings.Topic(topic.Configs).Compact, SkipUnreadable: true, Journal: c.dir.Journal,
	}
	path := log.Directory(options.Root, key)
	if c.image != nil && state == nil && !isStored && !c.isInJournal(key) {
		c.add(path, None, "the manifest lists it, but it has neither a topic nor a directory")
		return datadir.Bounds{}, nil
	}
	if c.image != nil && (state == nil && c.image.WasDeleted(key.TopicID) || state != nil && c.owner != nil && !slices.Contains(state.Replicas, c.owner.NodeID)) {
		c.add(path, None, "its topic was deleted or it was reassigned, and it is removed at start-up")
		return datadir.Bounds{}, nil
	}
	found, err := log.Inspect(ctx, options)
	if err != nil {
		return datadir.Bounds{}, err
	}
	c.Batches, c.Bytes = c.Batches+found.Batches, c.Bytes+found.Bytes
	c.compareWithMetadata(path, found, state)
	if found.NeedsReplay {
		c.replayCount++
	}

	remedy := c.remedyFor(found, state)
	for _, fault := range found.Faults {
		switch {
		case fault.Harmless:
			c.add(fault.Path, None, "%s", fault.Detail)
		case found.Foreign:
			c.add(fault.Path, remedy, "%s: move the directory away, and check again", fault.Detail)
		case remedy == Manual:
			c.add(fault.Path, remedy, "%s; other brokers may have these records, so recover the metadata first", fault.Detail)
		default:
			c.add(fault.Path, remedy, "%s", fault.Detail)
		}
	}
	if remedy == Quarantine {
		c.addLoss(key, found, state)
	}
	switch {
	case remedy == Refill:
		c.steps = append(c.steps, func(context.Context) error { return found.MarkDamaged() })
	case remedy != Manual && (found.Damaged() || options.ManifestLost):
		// Repair also syncs the log, which must happen before a new manifest lists it as synced.
		c.steps = append(c.steps, func(ctx context.Context) error { return found.Repair(ctx, c.Settings.Topic(topic.Configs)) })
	}
	return datadir.Bounds{LogStart: found.Start, Synced: found.End}, nil
}

func (c *checker) isInJournal(key protocol.TopicIDPartition) bool {
	entries, _, _ := c.dir.Journal.Unrecovered(key) // It has been read already.
	return len(entries) > 0
}

// describe looks a partition up in the metadata. An unknown topic is empty, and an unknown partition nil.
func (c *checker) describe(key protocol.TopicIDPartition) (*metadata.Topic, *metadata.Partition) {
	if c.image == nil || c.image.TopicByID(key.TopicID) == nil {
		return &metadata.Topic{}, nil
	}
	topic := c.image.TopicByID(key.TopicID)
	if key.Partition < 0 || int(key.Partition) >= len(topic.Partitions) {
		return topic, nil
	}
	return topic, &topic.Partitions[key.Partition]
}

func (c *checker) compareWithMetadata(path string, found *log.Inspection, state *metadata.Partition) {
	switch {
	case c.image == nil:
	case state == nil:
		c.add(path, Manual, "the metadata lacks this partition of topic %q, so it is not served: "+
			"if the topic was not deleted, run minnow metadata recover; if it was, move the directory away and check again", found.Topic)
	case found.LastEpoch > state.LeaderEpoch:
		c.add(path, Manual, "it has records of leader epoch %d, but the metadata has only reached %d: run minnow metadata recover",
			found.LastEpoch, state.LeaderEpoch)
	case found.MaxProducerID >= c.image.NextProducerID():
		c.add(path, None, "it has records of producer id %d, which this cluster has not given out", found.MaxProducerID)
	}
}

func (c *checker) isAnother(id int32) bool { return c.owner == nil || id != c.owner.NodeID }

func (c *checker) remedyFor(found *log.Inspection, state *metadata.Partition) Remedy {
	switch {
	case found.Foreign:
		return Manual
	case !found.SegmentsDamaged:
		return Rebuild
	case state == nil && found.TopicSize.Replicas > 1:
		return Manual
	case state != nil && len(state.Replicas) > 1 && slices.ContainsFunc(slices.Concat(state.ISR, state.Eligible()), c.isAnother):
		return Refill
	case len(found.Lost)+len(found.Aborted) == 0:
		return Rebuild
	}
	return Quarantine
}

func (c *checker) addLoss(key protocol.TopicIDPartition, found *log.Inspection, state *metadata.Partition) {
	loss := Loss{Topic: found.Topic, Partition: key.Partition, Offsets: append([]log.Range{}, found.Lost...), Transactions: []Transaction{}}
	loss.OtherReplicas = []int32{}
	if state != nil && len(state.Replicas) > 1 {
		loss.OtherReplicas = slices.DeleteFunc(slices.Clone(state.Replicas), func(id int32) bool { return !c.isAnother(id) })
	}
	if loss.Topic == "" {
		loss.Topic = fmt.Sprintf("%x", key.TopicID)
	}
	for _, aborted := range found.Aborted {
		loss.Transactions = append(loss.Transactions, Transaction(aborted))
	}
	c.Losses = append(c.Losses, loss)
	// This step comes before the partition's repair, so that no crash can hide the loss.
	c.steps = append(c.steps, func(context.Context) error {
		losses, err := c.dir.Losses()
		if err != nil {
			return err
		}
		return losses.Record(found.Losses()...)
	})
}
