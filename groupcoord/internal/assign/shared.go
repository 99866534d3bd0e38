package assign

import "slices"

// Shared is the assignor for share groups, in which several members may read one partition.
// Every partition gets a member and every subscriber gets a partition. If there are more
// members than partitions, each partition gets as many members as that requires. Members keep
// their current partitions as far as balance allows.
func Shared(catalog Catalog, members []Member) []Set {
	p := newProblem(catalog, members)
	keepable := make([]map[int][]int, len(p.pools))
	for pool := range keepable {
		keepable[pool] = make(map[int][]int)
	}
	for member := range members {
		p.eachKeepable(member, func(pool, partition int) { keepable[pool][member] = append(keepable[pool][member], partition) })
	}
	all := make([][]int, len(members))
	readers := make([]int, p.partitionCount)
	for number, pool := range p.pools {
		s := newSharing(p.partitionsOf(pool), pool.subscribers, readers)
		s.keep(keepable[number])
		s.fill()
		for rank, member := range pool.subscribers {
			all[member] = append(all[member], s.held[rank]...)
		}
	}
	return p.sets(all)
}

// sharing assigns one pool. It identifies a member by its rank, which is its index in
// subscribers.
type sharing struct {
	partitions, subscribers []int
	// readers is the number of members assigned to each partition, and wanted is the goal for
	// that number.
	readers []int
	wanted  int
	// Every member may get quota partitions, and spare members may get one more.
	quota, spare int
	held         [][]int
	loads        []int
}

func newSharing(partitions, subscribers, readers []int) *sharing {
	wanted := (len(subscribers) + len(partitions) - 1) / len(partitions)
	slots := len(partitions) * wanted
	return &sharing{
		partitions: partitions, subscribers: subscribers, readers: readers, wanted: wanted,
		quota: slots / len(subscribers), spare: slots % len(subscribers),
		held: make([][]int, len(subscribers)), loads: make([]int, len(subscribers)),
	}
}

// offer assigns a partition to a member, unless either has reached its limit.
func (s *sharing) offer(rank, partition int) (taken bool) {
	switch load := s.loads[rank]; {
	case s.readers[partition] >= s.wanted, load > s.quota, load == s.quota && s.spare == 0:
		return false
	case load == s.quota:
		s.spare--
	}
	s.held[rank] = append(s.held[rank], partition)
	s.loads[rank]++
	s.readers[partition]++
	return true
}

func (s *sharing) keep(keepable map[int][]int) {
	for rank, member := range s.subscribers {
		for _, partition := range keepable[member] {
			s.offer(rank, partition)
		}
	}
}

// fill gives each partition that needs more members to the least loaded members that do not
// have it yet. A partition stays short if every other member has reached its quota.
func (s *sharing) fill() {
	for _, partition := range s.partitions {
		for s.readers[partition] < s.wanted {
			if rank := s.lightestWithout(partition); rank < 0 || !s.offer(rank, partition) {
				break
			}
		}
	}
}

func (s *sharing) lightestWithout(partition int) int {
	lightest, least := -1, s.quota+1
	for rank, load := range s.loads {
		if load < least && (s.readers[partition] == 0 || !slices.Contains(s.held[rank], partition)) {
			lightest, least = rank, load
		}
	}
	return lightest
}
