package metrics

import (
	"strconv"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
)

// replicaSize describes one replica. With only topic and sizeBytes set, it is the total of a
// topic's replicas.
type replicaSize struct {
	topic                           string
	index                           int32
	sizeBytes, start, highWatermark int64
}

// replicaTotals accumulates the figures of one broker's replicas.
type replicaTotals struct {
	topics, partitions                                                        []replicaSize
	replicas, led, underReplicated, underMinISR, offline, unstable, sizeBytes int64
}

func (t *replicaTotals) add(self int32, replicas *replica.Set, topic *metadata.Topic) {
	whole := replicaSize{topic: topic.Name}
	for i := range topic.Partitions {
		index, state := int32(i), &topic.Partitions[i]
		partition, err := replicas.Partition(topic.ID, index)
		if err != nil {
			continue
		}
		t.replicas++
		if partition.Log() == nil || replicas.IsOffline(topic.ID, index) {
			t.offline++
			continue
		}
		offsets, size := partition.Log().Offsets(), partition.Log().SizeBytes()
		whole.sizeBytes += size
		if offsets.End > 0 {
			t.partitions = append(t.partitions, replicaSize{topic.Name, index, size, offsets.Start, offsets.HighWatermark})
		}
		if state.Leader != self {
			continue
		}
		t.led++
		t.unstable += offsets.HighWatermark - offsets.LastStable
		// A replica that a reassignment is still adding does not count as missing.
		if len(state.ISR) < len(state.Replicas)-len(state.Adding()) {
			t.underReplicated++
		}
		if len(state.ISR) < min(int(partition.Config().MinInSyncReplicas), len(state.Replicas)) {
			t.underMinISR++
		}
	}
	t.sizeBytes += whole.sizeBytes
	if whole.sizeBytes > 0 {
		t.topics = append(t.topics, whole)
	}
}

func (s *scrape) partitions(n *node.Node) {
	var c replicaTotals
	for topic := range n.Image().Topics() {
		c.add(n.Settings().NodeID(), n.Replicas(), topic)
	}
	s.count(gauge("replicas", "Partitions of which this broker has a replica."), c.replicas)
	s.count(gauge("offline_replicas", "Replicas that damage or a disk error has taken offline."), c.offline)
	s.count(gauge("led_partitions", "Partitions that this broker leads."), c.led)
	s.count(gauge("under_replicated_partitions", "Led partitions with a replica out of sync."), c.underReplicated)
	s.count(gauge("under_min_isr_partitions", "Led partitions that refuse acks=all for lack of in-sync replicas."), c.underMinISR)
	s.count(gauge("unstable_records", "Offsets of led partitions that open transactions keep from read_committed consumers."), c.unstable)
	s.count(gauge("stored_bytes", "Size of the segments of all replicas."), c.sizeBytes)

	timeline := n.Timeline()
	s.count(counter("leader_changes_total", "Times that this broker took over a partition."), timeline.LeaderChanges.Load())
	s.count(counter("isr_shrinks_total", "Times that the ISR of a led partition lost a replica."), timeline.ISRShrinks.Load())
	s.count(counter("isr_expansions_total", "Times that the ISR of a led partition gained a replica."), timeline.ISRExpansions.Load())

	size := func(item replicaSize) int64 { return item.sizeBytes }
	for _, topic := range largest(s, "topic_size", c.topics, size) {
		s.count(gauge("topic_size_bytes", "Size of this broker's replicas of a topic.", "topic"), topic.sizeBytes, topic.topic)
	}
	for _, p := range largest(s, "partition", c.partitions, size) {
		index := strconv.Itoa(int(p.index))
		s.count(gauge("partition_size_bytes", "Size of a replica's segments.", "topic", "partition"), p.sizeBytes, p.topic, index)
		s.count(gauge("partition_start_offset", "A replica's log start offset.", "topic", "partition"), p.start, p.topic, index)
		s.count(gauge("partition_high_watermark", "A replica's high watermark.", "topic", "partition"), p.highWatermark, p.topic, index)
	}
}
