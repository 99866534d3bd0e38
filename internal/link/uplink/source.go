package uplink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// The delay before a source is retried doubles from minRetryDelay to maxRetryDelay.
	// For a large refused record it grows further, until the retries average only
	// retryBytesPerSecond, or are an hour apart.
	minRetryDelay       = 500 * time.Millisecond
	maxRetryDelay       = time.Minute
	retryBytesPerSecond = 200

	// maxBatchBytes is just below Kafka's default max.message.bytes.
	maxBatchBytes = 1_000_000
	// maxObsolete limits the positions that are queued for deletion. Any others are found at the next start.
	maxObsolete = 10_000
)

// positionState says whether a source's stored position is known.
type positionState uint8

const (
	// positionKnown means that the upstream has the position in the field committed.
	positionKnown positionState = iota
	// commitUnknown means that a commit got no response, so the upstream has one of two positions: the
	// field committed or the field sent.
	commitUnknown
	// positionUnread means that earlier leaders have been fenced, and the position has yet to be read.
	positionUnread
	// needsFencing means that an earlier leader may still be forwarding the partition.
	needsFencing
)

// sourcePartition is a local partition that this broker forwards, in one leader epoch.
type sourcePartition struct {
	forwarding.Leader
	upstreamTopic string

	state positionState
	// commitOffset is where an unacknowledged commit wrote to the positions topic.
	commitOffset int64
	// committed is the position that the upstream has committed, and is guarded by uplink.mu.
	// sent also covers the open transaction, and equals committed outside one.
	committed, sent position
	// These count the records between committed and sent. sentRecords includes sentRestamped.
	sentRecords, sentRestamped, sentDeadLetters int64
	// mustStore asks for the position to be written although it has not moved.
	mustStore bool
	// lastPacked is the value of uplink.batchesPacked at this source's latest batch.
	lastPacked uint64

	// refusals has the upstream's reason for each record that it is known to refuse.
	refusals map[int64]string
	// refusedBytes is the size of the last refused record, which is what a retry would cost.
	refusedBytes int
	// denial is the upstream's authorization error for the whole topic. It applies to one batch.
	denial string
	// isRetentionAssumed says that the last restamping used assumedRetention.
	isRetentionAssumed bool
	// maxBytes and maxRecords limit a batch. They are halved to find a refused record that the upstream does not name.
	maxBytes, maxRecords int

	// problem and loop are guarded by uplink.mu. loop is set while the source's records would
	// come back to this cluster.
	problem, loop problem
	retryAt       time.Time
	retryDelays   backoff.Backoff
}

// problem is why a source is not being forwarded. The zero value means that there is none.
type problem struct {
	reason string
	// isStop means that waiting will not help, and an operator must act.
	isStop bool
	since  time.Time
}

func (u *uplink) newSource(led forwarding.Leader) *sourcePartition {
	src := &sourcePartition{Leader: led, upstreamTopic: u.settings.TopicPrefix + led.Topic, maxBytes: maxBatchBytes, maxRecords: maxBatchBytes}
	src.committed = u.positionAtMark(led)
	src.sent = src.committed
	// Every election and every restart raises the leader epoch, so epoch 0 has no earlier leader.
	if u.isExactlyOnce() && (led.Epoch > 0 || u.firstEpochs[led.Key]) {
		src.state = needsFencing
	}
	if led.Epoch == 0 {
		u.firstEpochs[led.Key] = true
	}
	return src
}

// hasRecords reports whether the source has records that it may send.
func (src *sourcePartition) hasRecords() bool {
	return !src.loop.isStop && src.sent.Next < src.Log().Offsets().LastStable
}

func (src *sourcePartition) isDue(now time.Time) bool {
	return !now.Before(src.retryAt) && (src.state != positionKnown || src.mustStore || src.hasRecords())
}

func (src *sourcePartition) isRefused(offset int64) bool {
	_, isRefused := src.refusals[offset]
	return isRefused || src.denial != ""
}

func (src *sourcePartition) name() string { return fmt.Sprintf("%s-%d", src.Topic, src.Key.Partition) }

func (u *uplink) refreshIfReassigned() {
	select {
	case <-u.marks.Reassigned():
		u.refreshSources()
	default:
	}
}

// refreshSources makes the sources match what the broker leads. No transaction may be open.
func (u *uplink) refreshSources() {
	watcher := replica.Watcher{Changed: u.wake}
	previous, deadLetterTopic := u.sources, u.settings.DeadLetterTopic
	u.settings = u.node.Settings().Uplink()
	sources := make(map[protocol.TopicIDPartition]*sourcePartition, len(previous))
	var added []*sourcePartition
	for _, led := range u.marks.Leaders() {
		src := previous[led.Key]
		if src == nil || src.Leader != led {
			src = u.newSource(led)
			added = append(added, src)
		}
		if u.settings.DeadLetterTopic != deadLetterTopic {
			src.retryAt = time.Time{}
		}
		sources[led.Key] = src
	}
	var deleted []*sourcePartition
	for key, src := range previous {
		if sources[key] == src {
			continue
		}
		src.Unwatch(watcher)
		if _, err := src.LeaderEpoch(replica.AnyEpoch); errcode.Of(err) == errcode.UnknownTopicOrPartition {
			deleted = append(deleted, src)
		}
	}
	u.locked(func() { u.sources = sources })
	u.stopLoops()
	u.noteDeleted(deleted)
	for _, src := range added {
		src.Watch(watcher)
		if previous[src.Key] == nil && u.lastEventOf(src.Topic).Kind == EventDeleted {
			u.noteEvent(EventRecreated, src.Topic, wholeTopic, "the topic was created anew, and is forwarded from its first record, after those of the old one")
		}
	}
}

func (u *uplink) noteDeleted(sources []*sourcePartition) {
	lost, total := make(map[string]int64), int64(0)
	for _, src := range sources {
		delete(u.firstEpochs, src.Key)
		lost[src.Topic] += max(src.Log().Offsets().LastStable-src.committed.Next, 0)
		total += src.committed.Lost
		if u.isExactlyOnce() && (src.state != positionKnown || src.committed.UpstreamTopic != "") {
			u.discardPosition(src.Key)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(lost)) {
		total += lost[topic]
		u.noteEvent(EventDeleted, topic, wholeTopic, fmt.Sprintf("the topic was deleted here, with %d records not known to be forwarded", lost[topic]))
	}
	if total > 0 {
		u.marks.AddLostWithDeletedTopics(total)
	}
}

func (u *uplink) discardPosition(key protocol.TopicIDPartition) {
	if len(u.obsolete) < maxObsolete {
		u.obsolete[key] = true
	}
}

// dueSources returns the sources whose position is known and that have something to send,
// highest priority first.
func (u *uplink) dueSources() []*sourcePartition {
	now := time.Now()
	var due []*sourcePartition
	for _, src := range u.sources {
		if src.state == positionKnown && src.isDue(now) {
			due = append(due, src)
		}
	}
	slices.SortFunc(due, func(a, b *sourcePartition) int {
		return cmp.Or(cmp.Compare(b.Config().Priority, a.Config().Priority), cmp.Compare(a.lastPacked, b.lastPacked),
			cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Key.Partition, b.Key.Partition))
	})
	return due
}

// retryLater pauses a source that has a temporary problem. The other sources continue.
func (u *uplink) retryLater(src *sourcePartition, reason string) {
	u.block(src, problem{reason: reason}, 0)
}

// stop pauses a source that has a problem which an operator must fix. It is still retried,
// and each retry sends about retryBytes.
func (u *uplink) stop(src *sourcePartition, reason string, retryBytes int) {
	if src.problem.reason != reason {
		u.warnings.Warn("the uplink has stopped forwarding a partition", "topic", src.Topic, "partition", src.Key.Partition, "error", reason)
		u.noteError(CauseStopped, src.name()+": "+reason)
	}
	// Forget the refusals, and retry with a single record.
	src.refusals, src.denial, src.maxRecords = nil, "", 1
	u.block(src, problem{reason: reason, isStop: true}, time.Duration(retryBytes/retryBytesPerSecond)*time.Second)
}

func (u *uplink) block(src *sourcePartition, cause problem, longestDelay time.Duration) {
	src.retryDelays.Min, src.retryDelays.Max = minRetryDelay, min(max(maxRetryDelay, longestDelay), time.Hour)
	src.retryAt = time.Now().Add(src.retryDelays.Next())
	cause.since = src.problem.since
	if cause.reason != src.problem.reason {
		cause.since = time.Now()
	}
	u.locked(func() { src.problem = cause })
}

// unblock clears a source's problem, after it has made progress.
func (u *uplink) unblock(src *sourcePartition) {
	if src.problem.isStop {
		u.logger.Info("the uplink forwards a partition again", "topic", src.Topic, "partition", src.Key.Partition)
	}
	src.retryAt = time.Time{}
	src.retryDelays.Reset()
	u.locked(func() { src.problem = problem{} })
}

// confirm records that the upstream has committed everything that a source has sent.
func (u *uplink) confirm(src *sourcePartition) {
	before, after := src.committed, src.sent
	if src.sentRestamped > 0 {
		u.noteRestamped(src)
	}
	if lost := after.Lost - before.Lost; lost > 0 {
		u.noteEvent(EventGap, src.Topic, src.Key.Partition,
			fmt.Sprintf("%d records between offsets %d and %d were deleted or damaged here before they were forwarded", lost, before.Next, after.Next-1))
	}
	if before.UpstreamTopic != "" && !before.hasDestinationOf(after) {
		u.noteEvent(EventUpstreamRecreated, src.Topic, wholeTopic,
			fmt.Sprintf("%s is not the upstream topic that got the earlier records, which are not sent again", after.UpstreamTopic))
	}
	if src.sentDeadLetters > 0 {
		u.noteEvent(EventDeadLetter, src.Topic, src.Key.Partition,
			fmt.Sprintf("%d records between offsets %d and %d went to the dead-letter topic", src.sentDeadLetters, before.Next, after.Next-1))
	}
	u.locked(func() {
		u.summary.ForwardedRecords += src.sentRecords
		u.summary.RestampedRecords += src.sentRestamped
		u.summary.DeadLetterRecords += src.sentDeadLetters
		if src.sentRecords > 0 {
			u.summary.LastForwardedAt = time.Now()
		}
	})
	maps.DeleteFunc(src.refusals, func(offset int64, _ string) bool { return offset < after.Next })
	src.mustStore = false
	u.moveTo(src, after)
}

// moveTo sets a source's position, and saves it as the local forwarding mark so that
// retention may delete the records before it.
func (u *uplink) moveTo(src *sourcePartition, at position) {
	u.locked(func() { src.committed = at })
	src.state = positionKnown
	src.rollBack()
	u.marks.SetMark(src.Partition, datadir.ForwardingMark{Next: at.Next, LeaderEpoch: at.LeaderEpoch, Lost: at.Lost})
}

// rollBack forgets what a source has sent in a transaction that will not commit.
func (src *sourcePartition) rollBack() {
	src.sent, src.sentRecords, src.sentRestamped, src.sentDeadLetters = src.committed, 0, 0, 0
}
