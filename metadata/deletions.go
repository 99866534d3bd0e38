package metadata

import (
	"slices"

	"github.com/minnow/minnow/protocol"
)

// minDeletions is how many recent deletions are always remembered. It is more than one request
// can delete. Forgetting a deletion is safe: a broker that missed it only keeps the files of a
// topic that it does not serve.
const minDeletions = 25_000

// deletions is an immutable linked list of deleted topic ids, newest first. It is searched only
// when a broker finds the directory of an unknown topic, so a linear search is enough.
type deletions struct {
	newest *deletion
	count  int
}

type deletion struct {
	topicID protocol.TopicID
	older   *deletion
}

// with adds an id. When the list is full it drops the older half in one pass, which keeps the
// amortized cost constant.
func (d deletions) with(topicID protocol.TopicID) deletions {
	if d.count == 2*minDeletions {
		kept := d.oldestFirst()[minDeletions:]
		d = deletions{}
		for _, id := range kept {
			d = d.with(id)
		}
	}
	return deletions{newest: &deletion{topicID: topicID, older: d.newest}, count: d.count + 1}
}

func (d deletions) contains(topicID protocol.TopicID) bool {
	for link := d.newest; link != nil; link = link.older {
		if link.topicID == topicID {
			return true
		}
	}
	return false
}

func (d deletions) oldestFirst() []protocol.TopicID {
	ids := make([]protocol.TopicID, 0, d.count)
	for link := d.newest; link != nil; link = link.older {
		ids = append(ids, link.topicID)
	}
	slices.Reverse(ids)
	return ids
}
