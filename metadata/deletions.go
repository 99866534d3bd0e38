package metadata

import (
	"slices"

	"github.com/minnow/minnow/protocol"
)

// minDeletions is how many of the latest deletions are always remembered: more
// than one request can make. Forgetting errs on the safe side, since a broker
// that missed a forgotten deletion keeps the files of a topic it does not serve.
const minDeletions = 25_000

// deletions is an immutable list of topic ids, newest first. It is searched only
// for the directories of unknown topics, so it is built to be small, not fast.
type deletions struct {
	newest *deletion
	count  int
}

type deletion struct {
	topicID protocol.TopicID
	older   *deletion
}

// with adds an id. Dropping the older half at once keeps the average cost constant.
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
