package doctor

import (
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
)

const (
	// seekWindow is how soon a consumer calls ListOffsets after it learns that it has no commit.
	seekWindow = 30 * time.Second
	// skew allows for brokers' evidence being taken at slightly different times.
	skew = time.Second
)

// startsAtEnd finds groups that had no commit, looked up the end of non-empty partitions, and have
// fetched nothing since. This is the effect of auto.offset.reset=latest. A tool that shows lag
// sends the same OffsetFetch and ListOffsets, but never a Fetch.
func (c *cluster) startsAtEnd() (found []report.Finding) {
	for _, coordinator := range c.brokers {
		for _, start := range coordinator.MissingOffsets {
			age := coordinator.age(start.At)
			if age < startupGrace || c.image.Topic(start.Topic) == nil {
				continue
			}
			lastFetch, gotNothing := c.fetchedNothing(start, age)
			if skipped := c.skipped(start, age); gotNothing && skipped > 0 {
				found = append(found, c.startedAtEnd(start, skipped, lastFetch))
			}
		}
	}
	return found
}

// fetchedNothing reports whether a client has fetched from a topic recently without getting any
// record since it started. It also returns the age of the last fetch.
func (c *cluster) fetchedNothing(start monitor.MissingOffsets, startAge time.Duration) (lastFetch time.Duration, gotNothing bool) {
	lastFetch = evidenceTTL + 1
	for _, u := range c.uses[start.Topic] {
		if u.Writes || u.Client != start.Client {
			continue
		}
		if u.LastRecords != 0 && u.broker.age(u.LastRecords) <= startAge+skew {
			return 0, false
		}
		lastFetch = min(lastFetch, u.broker.age(u.Last))
	}
	return lastFetch, lastFetch <= min(evidenceTTL, startAge)
}

// skipped returns how many records lay before the ends that a client asked for at its start.
func (c *cluster) skipped(start monitor.MissingOffsets, startAge time.Duration) (records int64) {
	for _, leader := range c.brokers {
		// Count each partition once. Members that share a client id look up different partitions,
		// but a member that reconnects looks up the same ones again.
		var counted monitor.Partitions
		for _, seek := range leader.EndOffsetLookups {
			age := leader.age(seek.At)
			if seek.Client == start.Client && seek.Topic == start.Topic && seek.Partitions&start.Partitions&^counted != 0 &&
				age <= startAge+skew && age >= startAge-seekWindow {
				records, counted = records+seek.Records, counted|seek.Partitions
			}
		}
	}
	return records
}

func (c *cluster) startedAtEnd(start monitor.MissingOffsets, skipped int64, lastFetch time.Duration) report.Finding {
	return report.Finding{
		Kind: report.StartedAtEnd, Severity: report.SeverityWarning, Time: c.now.Add(-lastFetch),
		Group: start.Group, Topic: start.Topic, ClientID: start.Client.ID, Host: start.Client.Host,
		Title: sentence("group %q started at the end of topic %q, after its records", start.Group, start.Topic),
		Evidence: sentence("the group had no committed offset, so %s asked for the latest and skipped %s. It has been sent nothing since",
			nameOf(start.Client), wording.Count(skipped, "record")),
		Remedy: fmt.Sprintf("To read them, stop the group's consumers and run `minnow group reset %s --topic %s --to earliest`. "+
			"Set auto.offset.reset=earliest in the consumer for new groups to start at the beginning.",
			shellArgument(start.Group, "GROUP"), shellArgument(start.Topic, "TOPIC")),
	}
}
