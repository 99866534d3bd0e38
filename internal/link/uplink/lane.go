package uplink

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// The delay before a lane is tried again doubles from minRetryDelay to
	// maxRetryDelay. For a large record it goes on until the attempts cost only
	// retryBytesPerSecond, or are an hour apart.
	minRetryDelay       = 500 * time.Millisecond
	maxRetryDelay       = time.Minute
	retryBytesPerSecond = 200

	// maxBatchBytes is just below Kafka's default max.message.bytes.
	maxBatchBytes = 1_000_000
	// maxObsolete bounds the removals that wait for a link. Others wait for a restart.
	maxObsolete = 10_000
)

// standing is what a lane knows of its position.
type standing uint8

const (
	// settled means that committed is what the upstream has.
	settled standing = iota
	// inDoubt means that the upstream has either committed or sent.
	inDoubt
	// fenced means that no earlier leader can move the position, which is yet to be read.
	fenced
	// inherited means that an earlier leader may still be moving it.
	inherited
)

// lane is a partition that this broker forwards, in one leader epoch.
type lane struct {
	replica.Led
	upstreamTopic string

	standing standing
	// doubtOffset is where the commit in doubt wrote to the positions topic.
	doubtOffset int64
	// committed is guarded by the uplink's mutex. sent is the same outside a transaction.
	committed, sent position
	// These count the records between the two. Restamped ones are among sentRecords.
	sentRecords, sentRestamped, sentDeadLetters int64
	// mustStore asks for the position to be written although it has not moved.
	mustStore bool
	turn      uint64

	// refusals has the upstream's reason for each record that it is known to refuse.
	refusals map[int64]string
	// refusedBytes is what asking about the last of them again would cost.
	refusedBytes int
	// denial is its reason for refusing the topic, which holds for one parcel.
	denial string
	// isRetentionAssumed says that the upstream did not tell the retention when records were last restamped.
	isRetentionAssumed bool
	// maxBytes and maxRecords are lowered to narrow down a refusal that names no record.
	maxBytes, maxRecords int

	// trouble and loop are guarded by the uplink's mutex. loop is set while the lane's
	// records would come back to this cluster.
	trouble, loop trouble
	retryAt       time.Time
	retryDelay    time.Duration
}

// trouble is why a lane does not move, if it does not.
type trouble struct {
	reason string
	// isStop says that waiting will not help: somebody has to change something.
	isStop bool
	since  time.Time
}

func (u *uplink) newLane(led replica.Led) *lane {
	l := &lane{Led: led, upstreamTopic: u.settings.TopicPrefix + led.Topic, maxBytes: maxBatchBytes, maxRecords: maxBatchBytes}
	l.committed = positionAtMark(led)
	l.sent = l.committed
	// Every election and every start raises the epoch, so the first has had no forerunner.
	if u.isExactlyOnce() && (led.Epoch > 0 || u.firstEpochs[led.Key]) {
		l.standing = inherited
	}
	if led.Epoch == 0 {
		u.firstEpochs[led.Key] = true
	}
	return l
}

// hasRecords reports whether the lane has records that it may send.
func (l *lane) hasRecords() bool { return !l.loop.isStop && l.sent.Next < l.Log().Offsets().LastStable }

func (l *lane) isDue(now time.Time) bool {
	return !now.Before(l.retryAt) && (l.standing != settled || l.mustStore || l.hasRecords())
}

func (l *lane) isRefused(offset int64) bool {
	_, isRefused := l.refusals[offset]
	return isRefused || l.denial != ""
}

func (l *lane) name() string { return fmt.Sprintf("%s-%d", l.Topic, l.Key.Partition) }

func (u *uplink) refreshIfReassigned() {
	select {
	case <-u.replicas.Reassigned():
		u.refresh()
	default:
	}
}

// refresh makes the lanes match what the broker leads. No transaction may be open.
func (u *uplink) refresh() {
	watcher := replica.Watcher{Changed: u.committed}
	previous, deadLetterTopic := u.lanes, u.settings.DeadLetterTopic
	u.settings = u.node.Settings().Uplink()
	lanes := make(map[protocol.TopicIDPartition]*lane, len(previous))
	var added []*lane
	for _, led := range u.replicas.ToForward() {
		l := previous[led.Key]
		if l == nil || l.Led != led {
			l = u.newLane(led)
			added = append(added, l)
		}
		if u.settings.DeadLetterTopic != deadLetterTopic {
			l.retryAt = time.Time{}
		}
		lanes[led.Key] = l
	}
	var deleted []*lane
	for key, l := range previous {
		if lanes[key] == l {
			continue
		}
		l.Unwatch(watcher)
		if _, err := l.LeaderEpoch(replica.AnyEpoch); errcode.Of(err) == errcode.UnknownTopicOrPartition {
			deleted = append(deleted, l)
		}
	}
	u.locked(func() { u.lanes = lanes })
	u.stopLoops()
	u.noteDeleted(deleted)
	for _, l := range added {
		l.Watch(watcher)
		if previous[l.Key] == nil && u.lastEventOf(l.Topic).Kind == EventDeleted {
			u.noteEvent(EventRecreated, l.Topic, wholeTopic, "the topic was created anew, and is forwarded from its first record, after those of the old one")
		}
	}
}

func (u *uplink) noteDeleted(lanes []*lane) {
	lost, total := make(map[string]int64), int64(0)
	for _, l := range lanes {
		delete(u.firstEpochs, l.Key)
		lost[l.Topic] += max(l.Log().Offsets().LastStable-l.committed.Next, 0)
		total += l.committed.Lost
		if u.isExactlyOnce() && (l.standing != settled || l.committed.UpstreamTopic != "") {
			u.discardPosition(l.Key)
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(lost)) {
		total += lost[topic]
		u.noteEvent(EventDeleted, topic, wholeTopic, fmt.Sprintf("the topic was deleted here, with %d records not known to be forwarded", lost[topic]))
	}
	if total > 0 {
		u.replicas.AddLostWithDeletedTopics(total)
	}
}

func (u *uplink) discardPosition(key protocol.TopicIDPartition) {
	if len(u.obsolete) < maxObsolete {
		u.obsolete[key] = true
	}
}

// dueLanes returns the settled lanes that have something to send, most urgent first.
func (u *uplink) dueLanes() []*lane {
	now := time.Now()
	var due []*lane
	for _, l := range u.lanes {
		if l.standing == settled && l.isDue(now) {
			due = append(due, l)
		}
	}
	slices.SortFunc(due, func(a, b *lane) int {
		return cmp.Or(cmp.Compare(b.Config().Priority, a.Config().Priority), cmp.Compare(a.turn, b.turn),
			cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Key.Partition, b.Key.Partition))
	})
	return due
}

// putOff lets the other lanes go on while one has trouble that may pass.
func (u *uplink) putOff(l *lane, reason string) { u.hold(l, trouble{reason: reason}, 0) }

// stop is putOff for trouble that somebody has to see to. Each retry costs retryBytes.
func (u *uplink) stop(l *lane, reason string, retryBytes int) {
	if l.trouble.reason != reason {
		u.complaints.Warn("the uplink has stopped forwarding a partition", "topic", l.Topic, "partition", l.Key.Partition, "error", reason)
		u.noteError(CauseStopped, l.name()+": "+reason)
	}
	// The next attempt asks again, with one record.
	l.refusals, l.denial, l.maxRecords = nil, "", 1
	u.hold(l, trouble{reason: reason, isStop: true}, time.Duration(retryBytes/retryBytesPerSecond)*time.Second)
}

func (u *uplink) hold(l *lane, cause trouble, longestDelay time.Duration) {
	l.retryDelay = min(max(2*l.retryDelay, minRetryDelay), max(maxRetryDelay, longestDelay), time.Hour)
	l.retryAt = time.Now().Add(l.retryDelay)
	if cause.since = l.trouble.since; cause.reason != l.trouble.reason {
		cause.since = time.Now()
	}
	u.locked(func() { l.trouble = cause })
}

// release forgets a lane's trouble, since it has moved.
func (u *uplink) release(l *lane) {
	if l.trouble.isStop {
		u.logger.Info("the uplink forwards a partition again", "topic", l.Topic, "partition", l.Key.Partition)
	}
	l.retryAt, l.retryDelay = time.Time{}, 0
	u.locked(func() { l.trouble = trouble{} })
}

// confirm takes what a lane has sent for safely upstream.
func (u *uplink) confirm(l *lane) {
	before, after := l.committed, l.sent
	if l.sentRestamped > 0 {
		u.noteRestamped(l)
	}
	if lost := after.Lost - before.Lost; lost > 0 {
		u.noteEvent(EventGap, l.Topic, l.Key.Partition,
			fmt.Sprintf("%d records between offsets %d and %d were deleted or damaged here before they were forwarded", lost, before.Next, after.Next-1))
	}
	if before.UpstreamTopic != "" && !before.hasDestinationOf(after) {
		u.noteEvent(EventUpstreamRecreated, l.Topic, wholeTopic,
			fmt.Sprintf("%s is not the upstream topic that got the earlier records, which are not sent again", after.UpstreamTopic))
	}
	if l.sentDeadLetters > 0 {
		u.noteEvent(EventDeadLetter, l.Topic, l.Key.Partition,
			fmt.Sprintf("%d records between offsets %d and %d went to the dead-letter topic", l.sentDeadLetters, before.Next, after.Next-1))
	}
	u.locked(func() {
		u.summary.ForwardedRecords += l.sentRecords
		u.summary.RestampedRecords += l.sentRestamped
		u.summary.DeadLetterRecords += l.sentDeadLetters
		if l.sentRecords > 0 {
			u.summary.LastForwardedAt = time.Now()
		}
	})
	maps.DeleteFunc(l.refusals, func(offset int64, _ string) bool { return offset < after.Next })
	l.mustStore = false
	u.moveTo(l, after)
}

// moveTo settles a lane at a position, and lets retention follow it.
func (u *uplink) moveTo(l *lane, at position) {
	u.locked(func() { l.committed = at })
	l.standing = settled
	l.takeBack()
	l.SetForwardingMark(datadir.ForwardingMark{Next: at.Next, LeaderEpoch: at.LeaderEpoch, Lost: at.Lost})
}

// takeBack forgets what a lane has sent in a transaction that will not commit.
func (l *lane) takeBack() {
	l.sent, l.sentRecords, l.sentRestamped, l.sentDeadLetters = l.committed, 0, 0, 0
}
