package assign

// The two directions of a ranking, as the sign of its keys.
const (
	lightestFirst = +1
	heaviestFirst = -1
)

// ranking is a binary heap of members, ordered by their number of partitions. Ties go to the
// lower member number, so the result does not depend on insertion order.
type ranking struct {
	entries []ranked
	sign    int
}

type ranked struct{ key, member int }

func (a ranked) before(b ranked) bool { return a.key < b.key || a.key == b.key && a.member < b.member }

func newRanking(members, loads []int, sign int) *ranking {
	r := &ranking{entries: make([]ranked, len(members)), sign: sign}
	for i, member := range members {
		r.entries[i] = ranked{sign * loads[member], member}
	}
	for i := len(members)/2 - 1; i >= 0; i-- {
		r.sink(i)
	}
	return r
}

func (r *ranking) first() int { return r.entries[0].member }

// update reorders the heap after the load of its first member has changed.
func (r *ranking) update(loads []int) {
	r.entries[0].key = r.sign * loads[r.first()]
	r.sink(0)
}

// drop removes the first member.
func (r *ranking) drop() {
	last := len(r.entries) - 1
	r.entries[0], r.entries = r.entries[last], r.entries[:last]
	r.sink(0)
}

func (r *ranking) sink(i int) {
	for child := 2*i + 1; child < len(r.entries); i, child = child, 2*child+1 {
		if child+1 < len(r.entries) && r.entries[child+1].before(r.entries[child]) {
			child++
		}
		if !r.entries[child].before(r.entries[i]) {
			return
		}
		r.entries[i], r.entries[child] = r.entries[child], r.entries[i]
	}
}
