package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/lag"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// leaderTimeout keeps a leader that hangs from delaying the coordinator's evidence.
const leaderTimeout = time.Second

// Records that are deleted before they are read show in two ways. While the group is stopped,
// its committed offset is below the log start. When a consumer runs, it fetches from below the
// log start, gets OFFSET_OUT_OF_RANGE, and soon commits a later offset.

// commitsBelowLogStart finds the groups of this coordinator whose next records have been deleted.
func (b Broker) commitsBelowLogStart(ctx context.Context, groups []groupcoord.Summary, now time.Time) (found []report.Finding) {
	partitions := make(map[protocol.TopicPartition][]report.OffsetRange)
	for _, group := range groups {
		for _, committed := range group.Offsets {
			partitions[protocol.TopicPartition{Topic: committed.Topic, Partition: committed.Partition}] = nil
		}
	}
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	answers := lag.Cluster{Self: b.NodeID, Image: b.Image, Replicas: b.Replicas, Send: b.Send}.Ask(ctx, partitions)
	for _, group := range groups {
		deleted := make(map[string]int64)
		for _, committed := range group.Offsets {
			start := answers[protocol.TopicPartition{Topic: committed.Topic, Partition: committed.Partition}].LogStartOffset
			if committed.Offset >= 0 && skipsRecords(b.Image, start-committed.Offset) {
				deleted[committed.Topic] += start - committed.Offset
			}
		}
		for topic, offsets := range deleted {
			id := monitor.Truncate(group.ID)
			found = append(found, report.Finding{
				Kind: report.DeletedUnread, Severity: report.SeverityWarning, Time: now, Group: id, Topic: topic,
				Title: fmt.Sprintf("Records of topic %q were deleted before group %q read them.", topic, id),
				Evidence: fmt.Sprintf("The group's committed offsets are below the start of the log, so it has missed up to %s. "+
					"Its consumers continue where their auto.offset.reset says.", wording.Count(offsets, "record")),
				Remedy: fmt.Sprintf("To read all that is left, run `minnow group reset %s --topic %s --to earliest`. %s",
					shellArgument(id, "GROUP"), shellArgument(topic, "TOPIC"), retentionAdvice),
			})
		}
	}
	return found
}

const retentionAdvice = "To keep records for longer, raise the topic's retention.ms or retention.bytes, or the disk budget."

// skipsRecords reports whether some deleted offsets that a consumer has not read are sure to
// matter. A consumer that has read a whole transaction may still be one marker behind.
func skipsRecords(image *metadata.Image, offsets int64) bool {
	return offsets > 1 || offsets == 1 && image.Topic(metadata.TransactionsTopic) == nil
}

// fetchesBelowLogStart finds the consumers that recently asked for records that had been deleted.
func (c *cluster) fetchesBelowLogStart() (found []report.Finding) {
	for topic, uses := range c.uses {
		for _, u := range uses {
			missed := u.Missed
			age := u.broker.age(missed.At)
			if missed.At == 0 || age > evidenceTTL || c.image.Topic(topic) == nil || !skipsRecords(c.image, missed.LogStart-missed.Offset) {
				continue
			}
			found = append(found, report.Finding{
				Kind: report.DeletedUnread, Severity: report.SeverityWarning, Time: c.now.Add(-age), Topic: topic, ClientID: u.Client.ID, Host: u.Client.Host,
				Title: fmt.Sprintf("Records of topic %q were deleted before %s read them.", topic, nameOf(u.Client)),
				Evidence: fmt.Sprintf("It asked for offset %d of partition %d %s ago, when the log started at %d, and so missed up to %s there.",
					missed.Offset, missed.Partition, formatDuration(age), missed.LogStart, wording.Count(missed.LogStart-missed.Offset, "record")),
				Remedy: "Have the consumer keep up, and set auto.offset.reset=earliest so that it skips no more than it must. " + retentionAdvice,
			})
		}
	}
	return found
}

// lostRecords has a finding for each topic with losses that no operator has acknowledged.
func (c *cluster) lostRecords() (found []report.Finding) {
	var merged datadir.LossList
	var lists []datadir.LossList
	for _, broker := range c.brokers {
		lists = append(lists, broker.Losses)
	}
	merged.Merge(lists...)
	byTopic := make(map[string][]datadir.Loss)
	for _, loss := range merged.Losses {
		byTopic[loss.Topic] = append(byTopic[loss.Topic], loss)
	}
	for topic, losses := range byTopic {
		var ranges []string
		for _, loss := range losses {
			ranges = append(ranges, loss.String())
		}
		title := fmt.Sprintf("Topic %q has lost %s of records.", topic, wording.Count(len(losses), "range"))
		if topic == "" {
			title = "The list of lost records is not complete."
		}
		found = append(found, report.Finding{
			Kind: report.LostRecords, Severity: report.SeverityError, Time: losses[len(losses)-1].Time, Topic: topic, Title: title,
			Evidence: fmt.Sprintf("The brokers gave up records that they had acknowledged: %s.", joinFirst(ranges)),
			Remedy:   "See each range with `minnow loss list`, and produce those records again if you have them. Then run `minnow loss acknowledge --all`.",
		})
	}
	return found
}
