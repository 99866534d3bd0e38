package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Election by log comparison. KIP-966 calls this unclean recovery.
//
// A broker that starts without proof of a clean shutdown may have crashed and lost nothing. It
// may also be running on an old copy of its disk, for example a restored VM snapshot. The
// broker cannot tell which. So its replicas keep their places in the ISR or among the eligible
// replicas, which stops records from being committed without them, but they are marked as
// unverified and a normal election skips them. A replica becomes verified again by catching up
// with a leader, or by winning a comparison.
//
// When only unverified replicas are left, the partition has no leader, so no log changes. Each
// broker reports how far its log goes, and the controller elects the most complete log. It
// waits for every replica that should have all committed records. After comparisonTimeout,
// reports from two such replicas are enough, on the assumption that one accident rolls back
// only one disk. One report out of several is not enough: that replica leads read-only until
// another one returns, or an operator asks for an unclean election.
//
// Followers are the last safeguard. A follower that has committed records which its leader
// lacks does not truncate them. It reports this to the controller instead.

// comparisonTimeout is how long a comparison waits for replicas that have not reported.
const comparisonTimeout = 5 * time.Second

// logReports is a broker's message about its logs. The broker repeats it for as long as it
// applies, so a new controller needs no state from the previous one.
type logReports struct {
	incarnation
	reports []metadata.LogReport
}

// comparison holds the reports on one partition in one leader epoch, by broker.
type comparison struct {
	leaderEpoch int32
	began       time.Time
	reports     map[int32]brokerReport
}

type brokerReport struct {
	metadata.LogReport
	brokerEpoch int64
}

// The effects of the elections in this file.
type (
	readOnlyElection struct {
		topic             string
		partition, leader int32
		missing           []int32
	}
	leaderReplaced struct {
		topic                       string
		partition, previous, leader int32
	}
)

func (message logReports) decide(c *machine) outcome {
	if _, err := c.registeredBroker(message.incarnation); err != nil {
		return outcome{err: err}
	}
	changes := c.newPartitionChanges()
	for key, old := range c.comparisons {
		if c.topicInEpoch(key, old.leaderEpoch) == nil {
			delete(c.comparisons, key)
		}
	}
	for _, report := range message.reports {
		key := protocol.TopicIDPartition{TopicID: report.TopicID, Partition: report.Partition}
		topic := c.topicInEpoch(key, report.LeaderEpoch)
		if topic == nil {
			continue
		}
		if c.comparisons[key] == nil {
			c.comparisons[key] = &comparison{leaderEpoch: report.LeaderEpoch, began: c.now, reports: make(map[int32]brokerReport)}
		}
		c.comparisons[key].reports[message.id] = brokerReport{report, message.epoch}
		switch p := changes.current(topic, key.Partition); {
		case !p.AcceptsWrites():
			changes.compareLogs(topic, key.Partition, c.now.Sub(c.comparisons[key].began) >= comparisonTimeout)
		case !slices.Contains(p.Replicas, message.id) || !changes.broker(message.id).IsActive():
		case report.Reason == metadata.LeaderIsBehind:
			changes.effects = append(changes.effects, leaderReplaced{topic.Name, key.Partition, p.Leader, message.id})
			changes.store(topic, key.Partition, p.WithLeader(message.id).WithEligible(nil, nil))
		case report.Reason == metadata.LeaderHasDiverged && changes.configOf(topic).UncleanElection:
			changes.store(topic, key.Partition, changes.electUnclean(topic, key.Partition, p, p.Leader))
		}
	}
	return changes.outcome(nil)
}

// topicInEpoch returns the topic of a partition if the partition is in the given leader epoch, or else nil.
func (c *machine) topicInEpoch(key protocol.TopicIDPartition, leaderEpoch int32) *metadata.Topic {
	topic := c.image.TopicByID(key.TopicID)
	if !topic.HasPartition(key.Partition) || topic.Partitions[key.Partition].LeaderEpoch != leaderEpoch {
		return nil
	}
	return topic
}

// currentReports returns a partition's reports that are still valid: they are for its current
// leader epoch, and come from active brokers that have not restarted since.
func (changes *partitionChanges) currentReports(topic *metadata.Topic, index int32) map[int32]metadata.LogReport {
	p, found := changes.current(topic, index), changes.comparisons[protocol.TopicIDPartition{TopicID: topic.ID, Partition: index}]
	if found == nil || found.leaderEpoch != p.LeaderEpoch {
		return nil
	}
	reports := make(map[int32]metadata.LogReport)
	for _, id := range p.Replicas {
		if report, reported := found.reports[id]; reported && changes.broker(id).IsActive() && changes.broker(id).Epoch == report.brokerEpoch {
			reports[id] = report.LogReport
		}
	}
	return reports
}

// compareLogs elects the replica with the most complete log, if enough replicas have reported.
func (changes *partitionChanges) compareLogs(topic *metadata.Topic, index int32, timedOut bool) {
	p, reports := changes.current(topic, index), changes.currentReports(topic, index)
	complete := p.CompleteReplicas()
	var missing []int32
	synced := 0
	for _, id := range complete {
		if report, reported := reports[id]; !reported {
			missing = append(missing, id)
		} else if !report.MayHaveLostWrites {
			synced++
		}
	}
	if len(missing) == len(complete) {
		return // No running replica is known to have the committed records.
	}
	best := mostComplete(p, reports)
	// Unless two complete replicas sync their writes, also wait for the incomplete replicas,
	// which may now have more records.
	allReported := len(reports) == len(p.Replicas) || len(missing) == 0 && synced > 1
	switch {
	case !allReported && !timedOut:
	case len(missing) == 0 || synced > 1:
		changes.store(topic, index, p.WithLeader(best))
	case changes.configOf(topic).UncleanElection:
		changes.store(topic, index, changes.electUnclean(topic, index, p, best))
	case best != p.Leader && slices.Contains(complete, best):
		changes.effects = append(changes.effects, readOnlyElection{topic.Name, index, best, missing})
		readOnly := p.WithLeader(best).WithUnverified(p.Unverified())
		changes.store(topic, index, readOnly.WithEligible(readOnly.Eligible(), []int32{best}))
	}
}

// mostComplete returns the replica with the most complete log, or NoLeader if there are no
// reports.
//
// A replica outside the ISR and the eligible replicas may end in a later leader epoch whose
// records were never committed. So it is considered only if it extends the best complete
// replica's log in the same epoch, if its high watermark is past the end of that log, or if
// that log is empty.
func mostComplete(p metadata.Partition, reports map[int32]metadata.LogReport) int32 {
	others := metadata.Without(p.Replicas, p.CompleteReplicas()...)
	best := longestLog(metadata.Without(p.Replicas, others...), reports)
	if base, found := reports[best]; found && base.LastEpoch >= 0 {
		others = slices.DeleteFunc(others, func(id int32) bool {
			return reports[id].LastEpoch != base.LastEpoch && reports[id].HighWatermark <= base.End
		})
	}
	return longestLog(append([]int32{best}, others...), reports)
}

// longestLog returns the replica whose log ends in the latest leader epoch, and among those the
// one with the highest end offset. The first replica wins a tie.
func longestLog(replicas []int32, reports map[int32]metadata.LogReport) int32 {
	best := metadata.NoLeader
	for _, id := range replicas {
		report, reported := reports[id]
		order := cmp.Or(cmp.Compare(report.LastEpoch, reports[best].LastEpoch), cmp.Compare(report.End, reports[best].End))
		if reported && (best == metadata.NoLeader || order > 0) {
			best = id
		}
	}
	return best
}
