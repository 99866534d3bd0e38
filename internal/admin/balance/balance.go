// Package balance decides which brokers hold and lead each partition. Its functions are pure: the
// same input gives the same placement, and nothing here talks to a cluster.
//
// A broker's load is its number of replicas, or of leaders. Load is balanced within each topic
// first, because the partitions of one topic tend to have similar traffic, and then across topics.
// No move leaves a partition on fewer racks than before.
package balance

import (
	"cmp"
	"fmt"
	"slices"
)

// Broker is a broker that may be given replicas.
type Broker struct {
	ID   int32
	Rack string
}

// Partition is the assignment of one partition. The first replica is the leader. Replicas on
// brokers that were not passed in are never moved.
type Partition struct {
	Topic    string
	Replicas []int32
}

// loads counts replicas or leaders by broker, for each topic and in total.
type loads struct {
	byTopic map[string]map[int32]int
	total   map[int32]int
}

func count(partitions []Partition, counted func(Partition) []int32) loads {
	t := loads{make(map[string]map[int32]int), make(map[int32]int)}
	for _, partition := range partitions {
		if t.byTopic[partition.Topic] == nil {
			t.byTopic[partition.Topic] = make(map[int32]int)
		}
		for _, broker := range counted(partition) {
			t.add(partition.Topic, broker, 1)
		}
	}
	return t
}

func replicasOf(p Partition) []int32 { return p.Replicas }
func leaderOf(p Partition) []int32   { return p.Replicas[:min(len(p.Replicas), 1)] }

func (l loads) add(topic string, broker int32, count int) {
	l.byTopic[topic][broker] += count
	l.total[broker] += count
}

// compare orders two brokers by their load in a topic, and then in all.
func (l loads) compare(topic string, a, b int32) int {
	return cmp.Or(cmp.Compare(l.byTopic[topic][a], l.byTopic[topic][b]), cmp.Compare(l.total[a], l.total[b]))
}

// improves reports whether moving one replica or leader of a topic balances that topic better, or
// balances the total better without making the topic worse.
func (l loads) improves(topic string, from, to int32) bool {
	gap := l.byTopic[topic][from] - l.byTopic[topic][to]
	return gap > 1 || gap == 1 && l.total[from]-l.total[to] > 1
}

// placement is the assignment of all partitions while it is being changed.
type placement struct {
	brokers    []Broker
	racks      map[int32]string
	partitions []Partition
	replicas   loads
}

func newPlacement(brokers []Broker, partitions []Partition) *placement {
	p := &placement{brokers: brokers, racks: make(map[int32]string), partitions: partitions, replicas: count(partitions, replicasOf)}
	for _, broker := range brokers {
		p.racks[broker.ID] = broker.Rack
	}
	return p
}

func (p *placement) isMovable(broker int32) bool {
	_, known := p.racks[broker]
	return known
}

// sharesRack reports whether a broker's rack has a replica other than the one at slot.
func (p *placement) sharesRack(partition Partition, slot int, broker int32) bool {
	for i, replica := range partition.Replicas {
		if rack, known := p.racks[replica]; i != slot && known && rack == p.racks[broker] {
			return true
		}
	}
	return false
}

// bestTarget returns the best broker to take over a replica. It prefers a rack that the partition
// would otherwise lack, and then the least loaded broker.
func (p *placement) bestTarget(partition Partition, slot int) (best int32, found bool) {
	crowding := func(broker int32) int {
		if p.sharesRack(partition, slot, broker) {
			return 1
		}
		return 0
	}
	for _, broker := range p.brokers {
		if slices.Contains(partition.Replicas, broker.ID) {
			continue
		}
		if !found || cmp.Or(cmp.Compare(crowding(broker.ID), crowding(best)), p.replicas.compare(partition.Topic, broker.ID, best)) < 0 {
			best, found = broker.ID, true
		}
	}
	return best, found
}

func (p *placement) move(partition Partition, slot int, to int32) {
	p.replicas.add(partition.Topic, partition.Replicas[slot], -1)
	p.replicas.add(partition.Topic, to, 1)
	partition.Replicas[slot] = to
}

// Even moves replicas, and reorders them, until the brokers' loads are even.
func Even(brokers []Broker, partitions []Partition) {
	p := newPlacement(brokers, partitions)
	// The loop ends because every move lowers one of three sums of squares, without raising an
	// earlier one: replicas that share a rack, the loads within the topic, and the total loads.
	for moved := true; moved; {
		moved = false
		for _, partition := range partitions {
			moved = p.improve(partition) || moved
		}
	}
	p.evenLeaders()
}

// improve moves at most one replica of a partition, choosing the one on the most loaded broker
// among those worth moving.
func (p *placement) improve(partition Partition) bool {
	best, bestTarget := -1, int32(0)
	for slot, from := range partition.Replicas {
		to, found := p.bestTarget(partition, slot)
		if !found || !p.isMovable(from) {
			continue
		}
		wasCrowded, isCrowded := p.sharesRack(partition, slot, from), p.sharesRack(partition, slot, to)
		worthwhile := wasCrowded && !isCrowded || wasCrowded == isCrowded && p.replicas.improves(partition.Topic, from, to)
		if worthwhile && (best < 0 || p.replicas.compare(partition.Topic, from, partition.Replicas[best]) >= 0) {
			best, bestTarget = slot, to
		}
	}
	if best >= 0 {
		p.move(partition, best, bestTarget)
	}
	return best >= 0
}

// TooFewBrokersError reports a partition that has more replicas than there would be brokers.
type TooFewBrokersError struct{ Partition Partition }

func (e *TooFewBrokersError) Error() string {
	return fmt.Sprintf("topic %q has %d replicas of a partition, which is more than the other running brokers can hold", e.Partition.Topic, len(e.Partition.Replicas))
}

// Drain moves every replica off the drained brokers, and leaves all others in place. If no broker
// can take a replica, it drops the replica when shrink is set, and otherwise returns a
// *TooFewBrokersError. brokers must not be empty.
func Drain(brokers []Broker, partitions []Partition, drained []int32, shrink bool) error {
	p, leaders := newPlacement(brokers, partitions), count(partitions, leaderOf)
	isDrained := func(broker int32) bool { return slices.Contains(drained, broker) }
	for i, partition := range partitions {
		losesLeader := slices.ContainsFunc(leaderOf(partition), isDrained)
		for slot, from := range partition.Replicas {
			if !isDrained(from) {
				continue
			}
			if to, found := p.bestTarget(partition, slot); found {
				p.move(partition, slot, to)
			} else if !shrink {
				return &TooFewBrokersError{partition}
			}
		}
		partition.Replicas = slices.DeleteFunc(partition.Replicas, isDrained)
		partitions[i] = partition
		if losesLeader {
			candidates := slices.DeleteFunc(slices.Clone(partition.Replicas), func(broker int32) bool { return !p.isMovable(broker) })
			leader := slices.MinFunc(candidates, func(a, b int32) int { return leaders.compare(partition.Topic, a, b) })
			promote(partition, leader)
			leaders.add(partition.Topic, leader, 1)
		}
	}
	return nil
}
