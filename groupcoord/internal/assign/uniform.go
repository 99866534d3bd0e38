package assign

import (
	"cmp"
	"slices"
)

// Uniform is Kafka's uniform assignor. It gives each partition to one subscriber, so that no
// partition could move to a subscriber that has at least two fewer. Partitions move only when
// balance requires it. If all members have the same subscription, the number of moves is
// minimal.
func Uniform(catalog Catalog, members []Member) []Set {
	if len(members) == 0 {
		return nil
	}
	b := &balance{problem: newProblem(catalog, members), loads: make([]int, len(members))}
	b.keepAndFill()
	// First take only what members have above the average, so that no member gives up a
	// partition and then needs another.
	average := b.partitionCount / len(members)
	for _, floor := range []int{average + 1, average, 0} {
		for moved := true; moved; {
			moved = false
			for pool := range b.pools {
				moved = b.level(pool, floor) || moved
			}
		}
	}
	held := make([][]int, len(members))
	for _, holdings := range b.holdings {
		for member, partitions := range holdings {
			held[member] = append(held[member], partitions...)
		}
	}
	return b.sets(held)
}

type balance struct {
	*problem
	// loads counts each member's partitions.
	loads []int
	// holdings has, for each pool, the partition numbers of each member.
	holdings []map[int][]int
}

func (b *balance) give(pool, member, partition int) {
	b.holdings[pool][member] = append(b.holdings[pool][member], partition)
	b.loads[member]++
}

// keepAndFill keeps partitions with their current members, and gives each unassigned partition
// to its least loaded subscriber.
func (b *balance) keepAndFill() {
	b.holdings = make([]map[int][]int, len(b.pools))
	order := make([]int, len(b.pools))
	for pool := range b.pools {
		b.holdings[pool], order[pool] = make(map[int][]int), pool
	}
	taken := make([]bool, b.partitionCount)
	for member := range b.members {
		b.eachKeepable(member, func(pool, partition int) {
			if !taken[partition] {
				taken[partition] = true
				b.give(pool, member, partition)
			}
		})
	}
	// Fill the pools with the fewest subscribers first.
	slices.SortStableFunc(order, func(x, y int) int { return cmp.Compare(len(b.pools[x].subscribers), len(b.pools[y].subscribers)) })
	for _, pool := range order {
		takers := newRanking(b.pools[pool].subscribers, b.loads, lightestFirst)
		for _, partition := range b.partitionsOf(b.pools[pool]) {
			if !taken[partition] {
				b.give(pool, takers.first(), partition)
				takers.update(b.loads)
			}
		}
	}
}

// level moves a pool's partitions from the most loaded members to the least loaded subscribers,
// without taking any member below floor. Each move lowers the sum of the squared loads, so
// repeated calls terminate.
func (b *balance) level(pool, floor int) (moved bool) {
	holdings := b.holdings[pool]
	var holders []int
	for member, partitions := range holdings {
		if len(partitions) > 0 && b.loads[member] > floor {
			holders = append(holders, member)
		}
	}
	if len(holders) == 0 {
		return false
	}
	givers, takers := newRanking(holders, b.loads, heaviestFirst), newRanking(b.pools[pool].subscribers, b.loads, lightestFirst)
	for len(givers.entries) > 0 {
		giver, taker := givers.first(), takers.first()
		if b.loads[giver] <= floor || b.loads[giver] < b.loads[taker]+2 {
			break
		}
		last := len(holdings[giver]) - 1
		b.give(pool, taker, holdings[giver][last])
		holdings[giver] = holdings[giver][:last]
		b.loads[giver]--
		moved = true
		takers.update(b.loads)
		if last == 0 {
			givers.drop()
		} else {
			givers.update(b.loads)
		}
	}
	return moved
}
