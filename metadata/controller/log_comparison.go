package controller

import (
	"cmp"
	"slices"
	"time"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
)

// Electing by log comparison (the "unclean recovery" of KIP-966).
//
// A broker that starts without proof of a clean shutdown may have crashed and lost
// nothing, or it may run on an old copy of its disk, as after a VM snapshot is
// restored. The two look the same from inside. So its replicas keep their places in
// the ISR or among the eligible replicas, which stops anything from being committed
// without them, but they are Unverified, and cannot simply be elected. A replica is
// verified again when it has caught up with a leader, or by winning a comparison.
//
// When only unverified replicas are left to elect, the partition has no leader, so
// no log changes. Each broker reports how far its log goes, and the controller elects
// the most complete one. It waits for every replica that should have all committed
// records. After comparisonTimeout, two of them are enough, since one accident sets
// back one disk. A single one out of several is not: it leads read-only until another
// returns, or until somebody asks for an unclean election.
//
// Followers are the last safeguard. One that has committed records which its leader
// lacks does not truncate them, but reports that to the controller.

// comparisonTimeout is how long a comparison waits for replicas that have not reported.
const comparisonTimeout = 5 * time.Second

// logReports is a broker's message to the controller. It is repeated for as long as
// it holds, so a new controller needs nothing from the last one.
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
	if _, err := c.brokerOf(message.incarnation); err != nil {
		return outcome{err: err}
	}
	r := c.revise()
	for key, old := range c.comparisons {
		if c.topicInEpoch(key, old.leaderEpoch) == nil {
			delete(c.comparisons, key)
		}
	}
	for _, report := range message.reports {
		key := protocol.TopicIDPartition{report.TopicID, report.Partition}
		topic := c.topicInEpoch(key, report.LeaderEpoch)
		if topic == nil {
			continue
		}
		if c.comparisons[key] == nil {
			c.comparisons[key] = &comparison{leaderEpoch: report.LeaderEpoch, began: c.now, reports: make(map[int32]brokerReport)}
		}
		c.comparisons[key].reports[message.id] = brokerReport{report, message.epoch}
		switch p := r.current(topic, key.Partition); {
		case !p.TakesWrites():
			r.compareLogs(topic, key.Partition, c.now.Sub(c.comparisons[key].began) >= comparisonTimeout)
		case !slices.Contains(p.Replicas, message.id) || !r.broker(message.id).IsActive():
		case report.Reason == metadata.LeaderIsBehind:
			r.effects = append(r.effects, leaderReplaced{topic.Name, key.Partition, p.Leader, message.id})
			r.store(topic, key.Partition, p.WithLeader(message.id).WithEligible(nil, nil))
		case report.Reason == metadata.LeaderHasDiverged && r.configOf(topic).UncleanElection:
			r.store(topic, key.Partition, r.electUnclean(topic, key.Partition, p, p.Leader))
		}
	}
	return r.outcome(nil)
}

// topicInEpoch returns the topic of a partition if the partition is in the given leader epoch, or else nil.
func (c *machine) topicInEpoch(key protocol.TopicIDPartition, leaderEpoch int32) *metadata.Topic {
	topic := c.image.TopicByID(key.TopicID)
	if topic == nil || key.Partition < 0 || int(key.Partition) >= len(topic.Partitions) || topic.Partitions[key.Partition].LeaderEpoch != leaderEpoch {
		return nil
	}
	return topic
}

// reportsOn returns the reports that still hold: those of running replicas, which
// have not restarted since, for the partition's present leader epoch.
func (r *revision) reportsOn(topic *metadata.Topic, index int32) map[int32]metadata.LogReport {
	p, found := r.current(topic, index), r.comparisons[protocol.TopicIDPartition{topic.ID, index}]
	if found == nil || found.leaderEpoch != p.LeaderEpoch {
		return nil
	}
	reports := make(map[int32]metadata.LogReport)
	for _, id := range p.Replicas {
		if report, reported := found.reports[id]; reported && r.broker(id).IsActive() && r.broker(id).Epoch == report.brokerEpoch {
			reports[id] = report.LogReport
		}
	}
	return reports
}

// compareLogs elects the most complete replica, if enough have reported.
func (r *revision) compareLogs(topic *metadata.Topic, index int32, timedOut bool) {
	p, reports := r.current(topic, index), r.reportsOn(topic, index)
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
		return // No replica that is running is known to have the committed records.
	}
	best := mostComplete(p, reports)
	// Unless two complete replicas sync their writes, the others are waited for too: they may have more.
	allReported := len(reports) == len(p.Replicas) || len(missing) == 0 && synced > 1
	switch {
	case !allReported && !timedOut:
	case len(missing) == 0 || synced > 1:
		r.store(topic, index, p.WithLeader(best))
	case r.configOf(topic).UncleanElection:
		r.store(topic, index, r.electUnclean(topic, index, p, best))
	case best != p.Leader && slices.Contains(complete, best):
		r.effects = append(r.effects, readOnlyElection{topic.Name, index, best, missing})
		readOnly := p.WithLeader(best).WithUnverified(p.Unverified())
		r.store(topic, index, readOnly.WithEligible(readOnly.Eligible(), []int32{best}))
	}
}

// mostComplete returns the replica with the most complete log, or NoLeader if there are no reports.
//
// A replica that is not among the complete ones may end in a later epoch whose records
// were never committed. So it counts only if it continues the best of their logs in the
// same epoch, or has committed records past its end, or if that log is empty.
func mostComplete(p metadata.Partition, reports map[int32]metadata.LogReport) int32 {
	others := metadata.Without(p.Replicas, p.CompleteReplicas()...)
	best := furthest(metadata.Without(p.Replicas, others...), reports)
	if base, found := reports[best]; found && base.LastEpoch >= 0 {
		others = slices.DeleteFunc(others, func(id int32) bool {
			return reports[id].LastEpoch != base.LastEpoch && reports[id].HighWatermark <= base.End
		})
	}
	return furthest(append([]int32{best}, others...), reports)
}

// furthest returns the replica whose log ends in the latest leader epoch, and of those
// the longest. Among equals, the first wins.
func furthest(replicas []int32, reports map[int32]metadata.LogReport) int32 {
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
