package assign

import (
	"slices"

	"github.com/minnow/minnow/protocol"
)

// problem is an assignor's input, with the topics, partitions and members numbered from zero.
type problem struct {
	members []Member
	topics  []topic
	byID    map[protocol.TopicID]int
	pools   []pool
	// partitionCount is the number of partitions of all topics together.
	partitionCount int
}

type topic struct {
	id protocol.TopicID
	// The topic's partitions are numbered first to first+count-1. The numbers are in the same
	// order as TopicIDPartition.Compare.
	first, count int
	pool         int
}

// pool is a set of topics that have the same subscribers, so their partitions are
// interchangeable. Most groups have only one pool.
type pool struct {
	topics []int
	// subscribers is in order of member number.
	subscribers []int
}

func newProblem(catalog Catalog, members []Member) *problem {
	p := &problem{members: members, byID: make(map[protocol.TopicID]int)}
	subscriptions := p.resolve(catalog)
	p.formPools(subscriptions)
	order := make([]int, len(p.topics))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return p.topics[a].id.Compare(p.topics[b].id) })
	for _, number := range order {
		t := &p.topics[number]
		t.first = p.partitionCount
		p.partitionCount += t.count
		p.pools[t.pool].topics = append(p.pools[t.pool].topics, number)
	}
	return p
}

// resolve returns the numbers of each member's topics. A member with the same subscription as
// the previous member shares its slice.
func (p *problem) resolve(catalog Catalog) [][]int {
	const missing = -1
	numbers := make(map[string]int)
	subscriptions := make([][]int, len(p.members))
	for i, member := range p.members {
		if i > 0 && slices.Equal(member.Topics, p.members[i-1].Topics) {
			subscriptions[i] = subscriptions[i-1]
			continue
		}
		for _, name := range member.Topics {
			number, seen := numbers[name]
			if !seen {
				number = missing
				if id, count := catalog.Lookup(name); count > 0 {
					number, p.byID[id] = len(p.topics), len(p.topics)
					p.topics = append(p.topics, topic{id: id, count: count})
				}
				numbers[name] = number
			}
			if number != missing {
				subscriptions[i] = append(subscriptions[i], number)
			}
		}
	}
	return subscriptions
}

// formPools groups the topics into pools by partition refinement. All topics start in one
// class, and each subscription splits every class into the topics that it includes and those
// that it does not.
func (p *problem) formPools(subscriptions [][]int) {
	classes, classCount := make([]int, len(p.topics)), 1
	for i, subscription := range subscriptions {
		if i > 0 && slices.Equal(subscription, subscriptions[i-1]) {
			continue
		}
		split := make(map[int]int)
		for _, number := range subscription {
			if split[classes[number]] == 0 {
				split[classes[number]] = classCount
				classCount++
			}
			classes[number] = split[classes[number]]
		}
	}
	poolOf := make(map[int]int)
	for number, class := range classes {
		if _, seen := poolOf[class]; !seen {
			poolOf[class] = len(poolOf)
		}
		p.topics[number].pool = poolOf[class]
	}
	p.pools = make([]pool, len(poolOf))
	for member, subscription := range subscriptions {
		for _, number := range subscription {
			pool := &p.pools[p.topics[number].pool]
			if last := len(pool.subscribers) - 1; last < 0 || pool.subscribers[last] != member {
				pool.subscribers = append(pool.subscribers, member)
			}
		}
	}
}

// partitionsOf returns the numbers of a pool's partitions, in order.
func (p *problem) partitionsOf(pool pool) []int {
	var numbers []int
	for _, number := range pool.topics {
		for index := range p.topics[number].count {
			numbers = append(numbers, p.topics[number].first+index)
		}
	}
	return numbers
}

// eachKeepable visits the member's current partitions that still exist and that it still
// subscribes to.
func (p *problem) eachKeepable(member int, visit func(pool, partition int)) {
	for _, partition := range p.members[member].Current {
		number, exists := p.byID[partition.TopicID]
		if !exists || partition.Partition < 0 || int(partition.Partition) >= p.topics[number].count {
			continue
		}
		t := p.topics[number]
		if _, subscribes := slices.BinarySearch(p.pools[t.pool].subscribers, member); subscribes {
			visit(t.pool, t.first+int(partition.Partition))
		}
	}
}

// sets turns each member's partition numbers into a Set.
func (p *problem) sets(numbers [][]int) []Set {
	partitions := make([]protocol.TopicIDPartition, p.partitionCount)
	for _, t := range p.topics {
		for index := range t.count {
			partitions[t.first+index] = protocol.TopicIDPartition{TopicID: t.id, Partition: int32(index)}
		}
	}
	sets := make([]Set, len(numbers))
	for member, held := range numbers {
		slices.Sort(held)
		sets[member] = make(Set, len(held))
		for i, number := range held {
			sets[member][i] = partitions[number]
		}
	}
	return sets
}
