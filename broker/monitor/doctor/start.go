package doctor

import (
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
)

const (
	// seekWindow is how soon after learning that it has no offset a consumer seeks.
	seekWindow = 30 * time.Second
	// skew allows for brokers' evidence being taken at slightly different times.
	skew = time.Second
)

// startsAtEnd finds groups that had no offset, asked for the end of partitions with
// records, and have been sent nothing since. A tool that shows lag asks the same two
// questions, but does not go on to fetch.
func (c *cluster) startsAtEnd() (found []report.Finding) {
	for _, coordinator := range c.brokers {
		for _, start := range coordinator.MissingOffsets {
			age := coordinator.age(start.At)
			if age < settling || c.image.Topic(start.Topic) == nil {
				continue
			}
			lastFetch, isStarved := c.starved(start, age)
			if skipped := c.skipped(start, age); isStarved && skipped > 0 {
				found = append(found, c.startedAtEnd(start, skipped, lastFetch))
			}
		}
	}
	return found
}

// starved reports whether a client has lately fetched from a topic, and has got nothing
// since its start. It returns the age of its last fetch.
func (c *cluster) starved(start monitor.MissingOffsets, startAge time.Duration) (lastFetch time.Duration, isStarved bool) {
	lastFetch = memory + 1
	for _, u := range c.uses[start.Topic] {
		if u.Writes || u.Client != start.Client {
			continue
		}
		if u.LastRecords != 0 && u.broker.age(u.LastRecords) <= startAge+skew {
			return 0, false
		}
		lastFetch = min(lastFetch, u.broker.age(u.Last))
	}
	return lastFetch, lastFetch <= min(memory, startAge)
}

// skipped returns how many records lay before the ends that a client asked for at its start.
func (c *cluster) skipped(start monitor.MissingOffsets, startAge time.Duration) (records int64) {
	for _, leader := range c.brokers {
		// Members with one client id ask for different partitions, and a member that
		// reconnects for the same ones.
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
			argument(start.Group, "GROUP"), argument(start.Topic, "TOPIC")),
	}
}
