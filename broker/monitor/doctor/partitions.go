package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// offlinePartitions has a finding for each topic that has partitions without a leader.
func (c *cluster) offlinePartitions() (found []report.Finding) {
	for topic := range c.image.Topics() {
		var partitions, replicas []string
		for index, partition := range topic.Partitions {
			if partition.Leader != metadata.NoLeader {
				continue
			}
			partitions = append(partitions, strconv.Itoa(index))
			for _, id := range partition.Replicas {
				if name := fmt.Sprintf("broker %d", id); !slices.Contains(replicas, name) {
					replicas = append(replicas, name)
				}
			}
		}
		if len(partitions) > 0 {
			found = append(found, report.Finding{
				Kind: report.OfflinePartitions, Severity: report.SeverityError, Time: c.now, Topic: topic.Name,
				Title:    fmt.Sprintf("Topic %q has %s without a leader.", topic.Name, wording.Count(len(partitions), "partition")),
				Evidence: fmt.Sprintf("No replica that has every committed record is live and undamaged for partition %s. The replicas are on %s.", joinFirst(partitions), joinFirst(replicas)),
				Remedy:   "Start the brokers that `minnow cluster status` shows as down. If they are up, their logs name the damage.",
			})
		}
	}
	return found
}

// offlineReplicas finds the partitions that this broker should lead and cannot.
func (b Broker) offlineReplicas(now time.Time) (found []report.Finding) {
	for topic := range b.Image.Topics() {
		var partitions []string
		for index, partition := range topic.Partitions {
			if partition.Leader == b.NodeID && b.Replicas.IsOffline(topic.ID, int32(index)) {
				partitions = append(partitions, strconv.Itoa(index))
			}
		}
		if len(partitions) > 0 {
			found = append(found, report.Finding{
				Kind: report.OfflinePartitions, Severity: report.SeverityError, Time: now, Topic: topic.Name,
				Title:    fmt.Sprintf("Topic %q has %s offline on broker %d.", topic.Name, wording.Count(len(partitions), "partition"), b.NodeID),
				Evidence: fmt.Sprintf("The broker found damage or a disk error in partition %s, and no other replica has taken over.", joinFirst(partitions)),
				Remedy:   "The broker's log names the file. Stop the broker and run `minnow check` on its data directory.",
			})
		}
	}
	return found
}

// refusedRecords finds clients whose last batch for a topic was rejected with an error that a retry
// does not fix.
func (c *cluster) refusedRecords() (found []report.Finding) {
	for topic, uses := range c.uses {
		for _, u := range uses {
			age := u.broker.age(u.Last)
			if u.Refusal.Count == 0 || age > evidenceTTL || u.broker.age(u.Refusal.Since) < startupGrace || c.image.Topic(topic) == nil {
				continue
			}
			if slices.ContainsFunc(uses, func(later use) bool {
				return later.Writes && later.Client == u.Client && later.LastRecords != 0 && later.broker.age(later.LastRecords) < age
			}) {
				continue
			}
			found = append(found, report.Finding{
				Kind: report.RefusedRecords, Severity: report.SeverityError, Time: c.now.Add(-age),
				Topic: topic, ClientID: u.Client.ID, Host: u.Client.Host, Principal: u.Principal,
				Title: fmt.Sprintf("Topic %q refuses the records of %s.", topic, nameOf(u.Client)),
				Evidence: fmt.Sprintf("Broker %d refused a batch %s and has taken none since. The last refusal, %s ago, was %s.", u.broker.id,
					times(u.Refusal.Count), formatDuration(age), &errcode.Error{Code: u.Refusal.Code, Message: u.Refusal.Message}),
				Remedy: cmp.Or(remedyFor(u.Refusal.Code, topic), "Look at the broker's log."),
			})
		}
	}
	return found
}

func remedyFor(code int16, topic string) string {
	switch name := shellArgument(topic, "TOPIC"); code {
	case errcode.KafkaStorageError:
		return fmt.Sprintf("If the disk is full, see with `minnow uplink` whether records wait to be forwarded, delete records or topics, "+
			"or let the oldest go: `minnow topic alter %s --config minnow.drop=oldest`. Otherwise look at the broker's log.", name)
	case errcode.MessageTooLarge, errcode.RecordListTooLarge:
		return fmt.Sprintf("Send smaller batches, or raise the topic's limit: `minnow topic alter %s --config max.message.bytes=BYTES`.", name)
	case errcode.NotEnoughReplicas:
		return fmt.Sprintf("Bring back the replicas that `minnow topic describe %s` shows out of sync, or lower the topic's min.insync.replicas. "+
			"If `minnow health` calls the partition read-only, only a replica's return or `minnow cluster elect-unclean` helps.", name)
	case errcode.InvalidTimestamp:
		return "Set the producer's clock, or widen the topic's message.timestamp.before.max.ms and message.timestamp.after.max.ms."
	case errcode.InvalidRecord, errcode.CorruptMessage:
		return "Change what the producer sends, and have it check the result of each send. A compacted topic needs a key on every record."
	default:
		return ""
	}
}
