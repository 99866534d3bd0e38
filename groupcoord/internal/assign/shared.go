package assign

import "slices"

// Shared is for share groups, whose members may read the same partition. Every
// partition gets a reader and every subscriber a partition: where members
// outnumber partitions, each partition has as many readers as that takes.
// Members keep their partitions as far as an even spread allows.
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

// sharing spreads one pool. It knows members by their rank among its subscribers.
type sharing struct {
	partitions, subscribers []int
	// readers counts the members of each partition, of which there should be wanted.
	readers []int
	wanted  int
	// Every member may have quota partitions, and spare of them one more.
	quota, spare int
	held         [][]int
	loads        []int
}

func newSharing(partitions, subscribers, readers []int) *sharing {
	wanted := (len(subscribers) + len(partitions) - 1) / len(partitions)
	seats := len(partitions) * wanted
	return &sharing{
		partitions: partitions, subscribers: subscribers, readers: readers, wanted: wanted,
		quota: seats / len(subscribers), spare: seats % len(subscribers),
		held: make([][]int, len(subscribers)), loads: make([]int, len(subscribers)),
	}
}

// offer gives a member a partition, if both have room.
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

// fill offers each open seat to the lightest member that does not read its
// partition yet. A seat stays open if only its partition's readers have room.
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
