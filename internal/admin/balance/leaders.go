package balance

import "slices"

// handover moves the leadership of a partition to another of its replicas.
type handover struct {
	partition Partition
	to        int32
}

// promote makes a replica the partition's preferred leader.
func promote(partition Partition, leader int32) {
	slot := slices.Index(partition.Replicas, leader)
	partition.Replicas[0], partition.Replicas[slot] = leader, partition.Replicas[0]
}

func (l loads) apply(h handover) {
	l.add(h.partition.Topic, h.partition.Replicas[0], -1)
	l.add(h.partition.Topic, h.to, 1)
	promote(h.partition, h.to)
}

// evenLeaders balances the leaders by reordering replicas, which copies no data.
func (p *placement) evenLeaders() {
	leaders := count(p.partitions, leaderOf)
	for p.handOverDirectly(leaders) || slices.ContainsFunc(p.brokers, func(from Broker) bool { return p.handOverInChain(leaders, from.ID) }) {
		continue
	}
}

func (p *placement) handOverDirectly(leaders loads) (changed bool) {
	for _, partition := range p.partitions {
		for _, to := range partition.Replicas {
			if from := partition.Replicas[0]; p.isMovable(from) && p.isMovable(to) && leaders.improves(partition.Topic, from, to) {
				leaders.apply(handover{partition, to})
				changed = true
			}
		}
	}
	return changed
}

// handOverInChain takes one leadership from a broker that shares no suitable partition with a less
// loaded broker. It searches breadth first for a chain of brokers that each take one leadership and
// give up another. No step makes a topic less balanced.
func (p *placement) handOverInChain(leaders loads, source int32) bool {
	reachedBy := map[int32]handover{source: {}}
	for frontier := []int32{source}; len(frontier) > 0; {
		var next []int32
		for _, partition := range p.partitions {
			if len(partition.Replicas) == 0 || !slices.Contains(frontier, partition.Replicas[0]) {
				continue
			}
			inTopic := leaders.byTopic[partition.Topic]
			for _, to := range partition.Replicas {
				if _, reached := reachedBy[to]; !reached && p.isMovable(to) && inTopic[partition.Replicas[0]] > inTopic[to] {
					reachedBy[to], next = handover{partition, to}, append(next, to)
				}
			}
		}
		if end := slices.IndexFunc(next, func(broker int32) bool { return leaders.total[source]-leaders.total[broker] > 1 }); end >= 0 {
			for broker := next[end]; broker != source; {
				step := reachedBy[broker]
				broker = step.partition.Replicas[0]
				leaders.apply(step)
			}
			return true
		}
		frontier = next
	}
	return false
}
