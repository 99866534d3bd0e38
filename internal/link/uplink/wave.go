package uplink

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// parcelOverheadBytes is what a lane costs beside its records: its part of the
// requests and responses, and its position.
const parcelOverheadBytes = 256

// wave is parcels that travel together: at most one from each lane, and one to each
// upstream partition.
type wave struct {
	parcels []*parcel
	// isFull says that the window left something behind, and hasMore that anything did.
	isFull, hasMore bool
	// loneBytes is the compressed size of the wave's only record, if that is larger than the window.
	loneBytes int
}

// packWave takes the most urgent records that fit the window.
func (t *transaction) packWave() wave {
	var w wave
	size := t.window.size(t.link.bytesPerSecond())
	t.resetBuffers()
	room, taken := size, make(map[target]bool)
	var waiting *lane // the most urgent lane that has more than this wave takes
	for _, l := range t.candidates() {
		if room <= 0 || !t.hasRoomFor(l, len(w.parcels)) || waiting != nil && l.Config().Priority < waiting.Config().Priority {
			w.hasMore = true
			break
		}
		p, isPending := t.nextParcel(l, taken, room, len(w.parcels) == 0)
		if p != nil && t.requestLimit.mayBeTooLarge(len(p.records)) {
			// If it costs the connection, it must take no other records with it, time after time.
			if len(w.parcels) > 0 || t.hasSent {
				p, isPending = nil, true
			} else {
				room = 0
			}
		}
		if p != nil && p.records != nil {
			w.parcels, taken[p.to] = append(w.parcels, p), true
			room -= p.rawBytes + parcelOverheadBytes
			t.turns++
			l.turn = t.turns
		} else if p != nil && (p.end.Next != l.sent.Next || l.mustStore) {
			t.advance(p)
		}
		if isPending && waiting == nil {
			w.hasMore, waiting = true, l
		}
	}
	w.isFull = w.hasMore && room < size/2
	if len(w.parcels) == 1 && w.parcels[0].rawBytes > size {
		t.checkLone(&w)
	}
	return w
}

func (t *transaction) candidates() []*lane {
	lanes := t.dueLanes()
	if t.slow != nil {
		return slices.DeleteFunc(lanes, func(l *lane) bool { return l != t.slow.lane })
	}
	return lanes
}

// resetBuffers lets go of any buffer that one large record has stretched.
func (s *session) resetBuffers() {
	if limit := 2 * max(s.window.maxBytes, maxBatchBytes); cap(s.chunk) > limit || cap(s.arena) > limit || s.builder.Size() > limit {
		s.chunk, s.arena, s.builder = nil, nil, batch.Builder{}
	}
	s.arena, s.offsets = s.arena[:0], s.offsets[:0]
}

// checkLone holds back a record that cannot cross the link within this session's
// transaction timeout, and asks for a session that suits it.
func (t *transaction) checkLone(w *wave) {
	p := w.parcels[0]
	timeout := t.window.timeoutFor(len(p.records), t.link.bytesPerSecond())
	if timeout == transactionTimeout || t.slow != nil {
		w.loneBytes = len(p.records)
		return
	}
	if t.isExactlyOnce() {
		t.noteEvent(EventLongTransaction, p.lane.Topic, p.lane.Key.Partition, fmt.Sprintf(
			"the record at offset %d has %d bytes, and on this link gets a transaction of its own with a timeout of %s", p.offsets[0], len(p.records), timeout))
	}
	t.uplink.slow = &slowRecord{lane: p.lane, timeout: timeout}
	*w = wave{hasMore: true}
}

// nextParcel returns what a lane can send now, or nil. isPending says that it has
// more, which it could send at once if it had the link to itself.
func (t *transaction) nextParcel(l *lane, taken map[target]bool, room int, takesAny bool) (p *parcel, isPending bool) {
	p = &parcel{lane: l, end: l.sent}
	if _, err := l.LeaderEpoch(l.Epoch); err != nil {
		t.putOff(l, "this broker no longer serves the partition")
		return nil, false
	}
	if !l.hasRecords() {
		return p, false
	}
	if isAddressed := t.address(p); !isAddressed || taken[p.to] {
		// Without trouble, its destination is yet to be described, for the next transaction.
		return nil, isAddressed || !time.Now().Before(l.retryAt)
	}
	if err := t.fill(p, room, takesAny); err != nil {
		return nil, t.noteUnreadable(l, err)
	}
	return p, p.hasMore
}

// noteUnreadable reports whether the lane is worth reading again at once.
func (t *transaction) noteUnreadable(l *lane, err error) bool {
	if errcode.Of(err) == errcode.OffsetOutOfRange && l.sent.Next < l.Log().Offsets().Start {
		return true // Records were deleted during the read.
	}
	// Giving a replica up is what gets it repaired, from another or by a quarantine.
	// Failing both, it would only stop the partition's other readers as well.
	topic := t.node.Image().TopicByID(l.Key.TopicID)
	if t.replicas.Quarantines() || topic != nil && int(l.Key.Partition) < len(topic.Partitions) && len(topic.Partitions[l.Key.Partition].ISR) > 1 {
		_ = l.OfflineOnStorageError(err)
	}
	t.stop(l, "cannot read the log: "+err.Error(), 0)
	return false
}

// address chooses a parcel's upstream partition, and reports whether it can be sent there.
func (t *transaction) address(p *parcel) bool {
	l := p.lane
	if t.isOwnTopic(l.upstreamTopic) {
		t.stop(l, fmt.Sprintf("%s is a topic of the uplink's own: change %s, or exclude this topic", l.upstreamTopic, config.UplinkTopicPrefix), 0)
		return false
	}
	own := t.destinations[l.upstreamTopic]
	if own != nil && errcode.Of(own.err) == errcode.TopicAuthorizationFailed {
		l.denial = own.err.Error()
	}
	name := l.upstreamTopic
	if p.isDeadLetter = l.isRefused(l.sent.Next); p.isDeadLetter {
		if name = t.settings.DeadLetterTopic; name == "" || name == t.settings.PositionsTopic {
			t.stop(l, l.refusalOf(l.sent.Next)+fmt.Sprintf(" (change that upstream, or set %s)", config.UplinkDeadLetterTopic), l.refusedBytes)
			return false
		}
	}
	topic := t.destinations[name]
	if topic == nil || !t.isUsable(l, name, topic) {
		return false
	}
	p.to = target{name, l.Key.Partition % int32(len(topic.leaders))}
	if !p.isDeadLetter {
		p.end.UpstreamTopic, p.end.UpstreamTopicID = name, topicIDText(topic.id)
		if pinned := l.sent.UpstreamPartition; l.sent.hasDestinationOf(p.end) && pinned >= 0 && int(pinned) < len(topic.leaders) {
			p.to.partition = pinned
		}
		p.end.UpstreamPartition = p.to.partition
		p.times = t.timeRangeOf(topic.times)
	}
	if p.leader = topic.leaders[p.to.partition]; p.leader == noLeader {
		topic.describedAt = time.Time{}
		t.putOff(l, fmt.Sprintf("the upstream partition %s has no leader", p.to))
		return false
	}
	return true
}

func (t *transaction) isUsable(l *lane, name string, topic *destination) bool {
	if topic.err == nil {
		return true
	}
	reason := fmt.Sprintf("the upstream topic %s: %v", name, topic.err)
	if refused, isRefusal := errors.AsType[*upstreamError](topic.err); isRefusal && kerr.IsRetriable(kerr.ErrorForCode(refused.code)) {
		t.putOff(l, reason)
	} else {
		t.stop(l, reason, 0)
	}
	return false
}

func (l *lane) refusalOf(offset int64) string {
	if reason, isListed := l.refusals[offset]; isListed {
		return fmt.Sprintf("the upstream refuses the record at offset %d: %s", offset, reason)
	}
	return fmt.Sprintf("the upstream denies writing to %s: %s", l.upstreamTopic, l.denial)
}
