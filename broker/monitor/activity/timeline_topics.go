package activity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/metadata"
)

func (c *commitDiff) brokers() {
	for _, after := range c.after.Brokers() {
		var what string
		switch before := c.before.Broker(after.ID); {
		case before == nil:
			what = "joined the cluster"
		case before.Epoch != after.Epoch:
			what = "started again"
		case after.Fenced && !before.Fenced && before.ShuttingDown:
			what = "has shut down"
		case after.Fenced && !before.Fenced:
			what = "was fenced: it is down or cut off"
		case before.Fenced && !after.Fenced:
			what = "is live"
		case after.ShuttingDown && !before.ShuttingDown:
			what = "is shutting down"
		default:
			continue
		}
		c.add("broker", strconv.Itoa(int(after.ID)), "Broker %d %s.", after.ID, what)
	}
	for _, before := range c.before.Brokers() {
		if c.after.Broker(before.ID) == nil {
			c.add("broker", strconv.Itoa(int(before.ID)), "Broker %d was removed from the cluster.", before.ID)
		}
	}
}

func (c *commitDiff) topic(before, after *metadata.Topic) {
	switch {
	case before == nil && after == nil:
	case before == nil:
		c.addForTopic("topic", after.Name, after.Name, "Topic %q was created with %s and %s.",
			after.Name, wording.Count(len(after.Partitions), "partition"), wording.Count(len(after.Partitions[0].Replicas), "replica"))
	case after == nil:
		c.add("topic", before.Name, "Topic %q was deleted.", before.Name)
	default:
		if len(after.Partitions) > len(before.Partitions) {
			c.addForTopic("topic", after.Name, after.Name, "Topic %q grew from %d to %d partitions.", after.Name, len(before.Partitions), len(after.Partitions))
		}
		if edits := editedKeys(before.Configs, after.Configs); edits != "" {
			c.addForTopic("config", after.Name, after.Name, "The configuration of topic %q changed: %s.", after.Name, edits)
		}
		c.partitions(before, after)
	}
}

// partitions adds at most one event of each kind for a topic, which names the first few partitions
// that changed.
func (c *commitDiff) partitions(before, after *metadata.Topic) {
	var leaders, isrs, moves examples
	for index := range min(len(before.Partitions), len(after.Partitions)) {
		from, to := &before.Partitions[index], &after.Partitions[index]
		if from.PartitionEpoch == to.PartitionEpoch {
			continue
		}
		c.timeline.count(from, to)
		if to.Leader == metadata.NoLeader && from.Leader != to.Leader {
			leaders.add("partition %d has no leader", index)
		} else if from.Leader != to.Leader {
			leaders.add("broker %d leads partition %d", to.Leader, index)
		}
		if hasOther(from.ISR, to.ISR) || hasOther(to.ISR, from.ISR) {
			isrs.add("partition %d from %v to %v", index, from.ISR, to.ISR)
		}
		if isMoving := len(to.Adding())+len(to.Removing()) > 0; !isMoving && (len(from.Adding())+len(from.Removing()) > 0 || !slices.Equal(from.Replicas, to.Replicas)) {
			moves.add("partition %d is now on %v", index, to.Replicas)
		} else if !slices.Equal(from.Adding(), to.Adding()) || !slices.Equal(from.Removing(), to.Removing()) {
			moves.add("partition %d is gaining %v and losing %v", index, to.Adding(), to.Removing())
		}
	}
	if moves.total > 0 {
		c.addForTopic("reassignment", after.Name, after.Name, "The replicas of %q changed: %s.", after.Name, &moves)
	}
	if isrs.total > 0 {
		c.addForTopic("isr", after.Name, after.Name, "The in-sync replicas of %q changed: %s.", after.Name, &isrs)
	}
	if leaders.total > 0 {
		c.addForTopic("leader", after.Name, after.Name, "The leaders of %q changed: %s.", after.Name, &leaders)
	}
}

func (t *Timeline) count(from, to *metadata.Partition) {
	if to.Leader != t.nodeID {
		return
	}
	if from.Leader != to.Leader {
		t.LeaderChanges.Add(1)
	}
	if hasOther(from.ISR, to.ISR) {
		t.ISRShrinks.Add(1)
	}
	if hasOther(to.ISR, from.ISR) {
		t.ISRExpansions.Add(1)
	}
}

// hasOther reports whether the first list has a broker that is not in the second.
func hasOther(some, others []int32) bool {
	return slices.ContainsFunc(some, func(id int32) bool { return !slices.Contains(others, id) })
}

// examples collects descriptions, and prints the first few with a count of the rest.
type examples struct {
	first []string
	total int
}

func (e *examples) add(format string, arguments ...any) {
	const shown = 4
	e.total++
	if e.total <= shown {
		e.first = append(e.first, fmt.Sprintf(format, arguments...))
	}
}

func (e *examples) String() string {
	if e.total > len(e.first) {
		return fmt.Sprintf("%s, and %d more", strings.Join(e.first, ", "), e.total-len(e.first))
	}
	return strings.Join(e.first, ", ")
}
