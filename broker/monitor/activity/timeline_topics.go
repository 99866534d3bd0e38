package activity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/metadata"
)

func (c *commit) brokers() {
	for _, is := range c.after.Brokers() {
		var what string
		switch was := c.before.Broker(is.ID); {
		case was == nil:
			what = "joined the cluster"
		case was.Epoch != is.Epoch:
			what = "started again"
		case is.Fenced && !was.Fenced && was.ShuttingDown:
			what = "has shut down"
		case is.Fenced && !was.Fenced:
			what = "was fenced: it is down or cut off"
		case was.Fenced && !is.Fenced:
			what = "is live"
		case is.ShuttingDown && !was.ShuttingDown:
			what = "is shutting down"
		default:
			continue
		}
		c.add("broker", strconv.Itoa(int(is.ID)), "Broker %d %s.", is.ID, what)
	}
	for _, was := range c.before.Brokers() {
		if c.after.Broker(was.ID) == nil {
			c.add("broker", strconv.Itoa(int(was.ID)), "Broker %d was removed from the cluster.", was.ID)
		}
	}
}

func (c *commit) topic(was, is *metadata.Topic) {
	switch {
	case was == nil && is == nil:
	case was == nil:
		c.addForTopic("topic", is.Name, is.Name, "Topic %q was created with %s and %s.",
			is.Name, wording.Count(len(is.Partitions), "partition"), wording.Count(len(is.Partitions[0].Replicas), "replica"))
	case is == nil:
		c.add("topic", was.Name, "Topic %q was deleted.", was.Name)
	default:
		if len(is.Partitions) > len(was.Partitions) {
			c.addForTopic("topic", is.Name, is.Name, "Topic %q grew from %d to %d partitions.", is.Name, len(was.Partitions), len(is.Partitions))
		}
		if edits := editedKeys(was.Configs, is.Configs); edits != "" {
			c.addForTopic("config", is.Name, is.Name, "The configuration of topic %q changed: %s.", is.Name, edits)
		}
		c.partitions(was, is)
	}
}

// partitions makes one event of each kind for a topic, which tells of the first few.
func (c *commit) partitions(was, is *metadata.Topic) {
	var leaders, isrs, moves examples
	for index := range min(len(was.Partitions), len(is.Partitions)) {
		from, to := &was.Partitions[index], &is.Partitions[index]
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
		c.addForTopic("reassignment", is.Name, is.Name, "The replicas of %q changed: %s.", is.Name, &moves)
	}
	if isrs.total > 0 {
		c.addForTopic("isr", is.Name, is.Name, "The in-sync replicas of %q changed: %s.", is.Name, &isrs)
	}
	if leaders.total > 0 {
		c.addForTopic("leader", is.Name, is.Name, "The leaders of %q changed: %s.", is.Name, &leaders)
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

// hasOther reports whether some has a broker that others lacks.
func hasOther(some, others []int32) bool {
	return slices.ContainsFunc(some, func(id int32) bool { return !slices.Contains(others, id) })
}

// examples is a list of which only the start is spelt out.
type examples struct {
	first []string
	total int
}

func (e *examples) add(format string, arguments ...any) {
	const shown = 4
	if e.total++; e.total <= shown {
		e.first = append(e.first, fmt.Sprintf(format, arguments...))
	}
}

func (e *examples) String() string {
	if e.total > len(e.first) {
		return fmt.Sprintf("%s, and %d more", strings.Join(e.first, ", "), e.total-len(e.first))
	}
	return strings.Join(e.first, ", ")
}
