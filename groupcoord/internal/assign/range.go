package assign

import (
	"cmp"
	"slices"
	"strings"
)

// Range is Kafka's range assignor. It gives each subscriber one contiguous range of each topic,
// so topics with the same number of partitions can be joined by key. Static members are ordered
// first, by instance id, so they keep their ranges when they restart.
func Range(catalog Catalog, members []Member) []Set {
	p := newProblem(catalog, members)
	held := make([][]int, len(members))
	for _, pool := range p.pools {
		slices.SortFunc(pool.subscribers, func(a, b int) int { return compareForRange(members[a], members[b]) })
		for _, number := range pool.topics {
			t := p.topics[number]
			each, extra := t.count/len(pool.subscribers), t.count%len(pool.subscribers)
			next := t.first
			for rank, member := range pool.subscribers[:min(t.count, len(pool.subscribers))] {
				end := next + each
				if rank < extra {
					end++
				}
				for ; next < end; next++ {
					held[member] = append(held[member], next)
				}
			}
		}
	}
	return p.sets(held)
}

func compareForRange(a, b Member) int {
	switch {
	case a.InstanceID != "" && b.InstanceID == "":
		return -1
	case a.InstanceID == "" && b.InstanceID != "":
		return +1
	}
	return cmp.Or(strings.Compare(a.InstanceID, b.InstanceID), strings.Compare(a.ID, b.ID))
}
