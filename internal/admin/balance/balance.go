// Package balance decides which brokers hold and lead each partition. It is pure:
// the same input gives the same placement, and nothing here talks to a cluster.
//
// Load is a count of replicas or of leaders. It is evened within each topic first,
// because the partitions of one topic are alike and those of two topics are not,
// and then across topics. No move leaves a partition on fewer racks.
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

// Partition is a partition's place. Its first replica is its leader. Replicas on
// brokers that were not passed in stay where they are.
type Partition struct {
	Topic    string
	Replicas []int32
}

// tally counts replicas or leaders by broker, for each topic and for all.
type tally struct {
	byTopic map[string]map[int32]int
	total   map[int32]int
}

func count(partitions []Partition, counted func(Partition) []int32) tally {
	t := tally{make(map[string]map[int32]int), make(map[int32]int)}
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

func (t tally) add(topic string, broker int32, count int) {
	t.byTopic[topic][broker] += count
	t.total[broker] += count
}

// compare orders two brokers by their load in a topic, and then in all.
func (t tally) compare(topic string, a, b int32) int {
	return cmp.Or(cmp.Compare(t.byTopic[topic][a], t.byTopic[topic][b]), cmp.Compare(t.total[a], t.total[b]))
}

// improves reports whether moving one unit of a topic makes the topic more even,
// or all topics more even and this one no less.
func (t tally) improves(topic string, from, to int32) bool {
	gap := t.byTopic[topic][from] - t.byTopic[topic][to]
	return gap > 1 || gap == 1 && t.total[from]-t.total[to] > 1
}

// placement is partitions in the course of being moved.
type placement struct {
	brokers    []Broker
	racks      map[int32]string
	partitions []Partition
	replicas   tally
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

// successor returns the best broker to take over a replica: one on a rack that the
// partition would otherwise lack, and then the least loaded.
func (p *placement) successor(partition Partition, slot int) (best int32, found bool) {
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
	// Each move lowers the sum of squares of the racks' crowding, the topic's loads or
	// the total loads, and raises none before it in that order, so this ends.
	for moved := true; moved; {
		moved = false
		for _, partition := range partitions {
			moved = p.improve(partition) || moved
		}
	}
	p.evenLeaders()
}

// improve moves one replica of a partition, the most loaded that it is worth moving.
func (p *placement) improve(partition Partition) bool {
	best, bestTarget := -1, int32(0)
	for slot, from := range partition.Replicas {
		to, found := p.successor(partition, slot)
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

// ShortError tells of a partition with more replicas than there would be brokers.
type ShortError struct{ Partition Partition }

func (e *ShortError) Error() string {
	return fmt.Sprintf("topic %q has %d replicas of a partition, which is more than the other running brokers can hold", e.Partition.Topic, len(e.Partition.Replicas))
}

// Drain moves every replica off the drained brokers, and no other. With shrink it
// drops a replica that no broker can take, and otherwise returns a *ShortError.
// There must be a broker.
func Drain(brokers []Broker, partitions []Partition, drained []int32, shrink bool) error {
	p, leaders := newPlacement(brokers, partitions), count(partitions, leaderOf)
	isDrained := func(broker int32) bool { return slices.Contains(drained, broker) }
	for i, partition := range partitions {
		losesLeader := slices.ContainsFunc(leaderOf(partition), isDrained)
		for slot, from := range partition.Replicas {
			if !isDrained(from) {
				continue
			}
			if to, found := p.successor(partition, slot); found {
				p.move(partition, slot, to)
			} else if !shrink {
				return &ShortError{partition}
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
