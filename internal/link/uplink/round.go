package uplink

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// batchOverheadBytes estimates what a batch costs besides its records: its share of the
// requests and responses, and its position.
const batchOverheadBytes = 256

// round is the batches that are sent together: at most one from each source, and at most
// one to each upstream partition.
type round struct {
	batches []*outgoingBatch
	// hasMore means that records were left for a later round. isFull means that the round's
	// size limit was the reason.
	isFull, hasMore bool
	// oversizedBytes is the compressed size of the round's only record, if that exceeds the round's size limit.
	oversizedBytes int
}

// packRound builds a round from the records with the highest priority that fit its size limit.
func (t *transaction) packRound() round {
	var r round
	size := t.rounds.size(t.link.BytesPerSecond())
	t.resetBuffers()
	room, taken := size, make(map[protocol.TopicPartition]bool)
	var waiting *sourcePartition // the first source, by priority, that has records left over
	for _, src := range t.candidates() {
		if room <= 0 || !t.hasRoomFor(src, len(r.batches)) || waiting != nil && src.Config().Priority < waiting.Config().Priority {
			r.hasMore = true
			break
		}
		out, isPending := t.nextBatch(src, taken, room, len(r.batches) == 0)
		if out != nil && t.requestLimit.mayBeTooLarge(len(out.records)) {
			// The upstream may close the connection on this batch. Send it alone, or it would abort the same other records on every retry.
			if len(r.batches) > 0 || t.hasAcceptedRecords {
				out, isPending = nil, true
			} else {
				room = 0
			}
		}
		if out != nil && out.records != nil {
			r.batches, taken[out.to] = append(r.batches, out), true
			room -= out.rawBytes + batchOverheadBytes
			t.batchesPacked++
			src.lastPacked = t.batchesPacked
		} else if out != nil && (out.end.Next != src.sent.Next || src.mustStore) {
			t.advance(out)
		}
		if isPending && waiting == nil {
			r.hasMore, waiting = true, src
		}
	}
	r.isFull = r.hasMore && room < size/2
	if len(r.batches) == 1 && r.batches[0].rawBytes > size {
		t.checkOversized(&r)
	}
	return r
}

func (t *transaction) candidates() []*sourcePartition {
	sources := t.dueSources()
	if t.slowRecord != nil {
		return slices.DeleteFunc(sources, func(src *sourcePartition) bool { return src != t.slowRecord.source })
	}
	return sources
}

// resetBuffers empties the buffers, and frees them if a large record has made them too big.
func (s *session) resetBuffers() {
	if limit := 2 * max(s.rounds.maxBytes, maxBatchBytes); cap(s.chunk) > limit || cap(s.arena) > limit || s.builder.Size() > limit {
		s.chunk, s.arena, s.builder = nil, nil, batch.Builder{}
	}
	s.arena, s.offsets = s.arena[:0], s.offsets[:0]
}

// checkOversized handles a round whose only record exceeds the size limit. If the record
// cannot cross the link within the transaction timeout, it empties the round and requests a
// session with a longer timeout.
func (t *transaction) checkOversized(r *round) {
	out := r.batches[0]
	timeout := t.rounds.timeoutFor(len(out.records), t.link.BytesPerSecond())
	if timeout == transactionTimeout || t.slowRecord != nil {
		r.oversizedBytes = len(out.records)
		return
	}
	if t.isExactlyOnce() {
		t.noteEvent(EventLongTransaction, out.source.Topic, out.source.Key.Partition, fmt.Sprintf(
			"the record at offset %d has %d bytes, and on this link gets a transaction of its own with a timeout of %s", out.offsets[0], len(out.records), timeout))
	}
	t.slow = &slowRecord{source: out.source, timeout: timeout}
	*r = round{hasMore: true}
}

// nextBatch returns the batch that a source can send now, or nil. isPending means that the
// source has more records ready, and only waits for the next round.
func (t *transaction) nextBatch(src *sourcePartition, taken map[protocol.TopicPartition]bool, room int, allowOversized bool) (out *outgoingBatch, isPending bool) {
	out = &outgoingBatch{source: src, end: src.sent}
	if _, err := src.LeaderEpoch(src.Epoch); err != nil {
		t.retryLater(src, "this broker no longer serves the partition")
		return nil, false
	}
	if !src.hasRecords() {
		return out, false
	}
	if isAddressed := t.chooseTarget(out); !isAddressed || taken[out.to] {
		// If the source was not paused, its destination is only missing, and the next transaction describes it.
		return nil, isAddressed || !time.Now().Before(src.retryAt)
	}
	if err := t.fill(out, room, allowOversized); err != nil {
		return nil, t.noteUnreadable(src, err)
	}
	return out, out.hasMore
}

// noteUnreadable handles an error from reading a source's log, and reports whether to retry at once.
func (t *transaction) noteUnreadable(src *sourcePartition, err error) bool {
	if errcode.Of(err) == errcode.OffsetOutOfRange && src.sent.Next < src.Log().Offsets().Start {
		return true // Records were deleted during the read.
	}
	// Taking the replica offline starts its repair, from another replica or by quarantine. If
	// neither is possible, leave it online, so that other consumers can still read the rest.
	topic := t.node.Image().TopicByID(src.Key.TopicID)
	if t.replicas.Quarantines() || topic != nil && int(src.Key.Partition) < len(topic.Partitions) && len(topic.Partitions[src.Key.Partition].ISR) > 1 {
		_ = src.OfflineOnStorageError(err)
	}
	t.stop(src, "cannot read the log: "+err.Error(), 0)
	return false
}

// chooseTarget chooses a batch's upstream partition, and reports whether it can be sent there.
func (t *transaction) chooseTarget(out *outgoingBatch) bool {
	src := out.source
	if t.isOwnTopic(src.upstreamTopic) {
		t.stop(src, fmt.Sprintf("%s is a topic of the uplink's own: change %s, or exclude this topic", src.upstreamTopic, config.UplinkTopicPrefix), 0)
		return false
	}
	own := t.destinations[src.upstreamTopic]
	if own != nil && errcode.Of(own.err) == errcode.TopicAuthorizationFailed {
		src.denial = own.err.Error()
	}
	name := src.upstreamTopic
	out.isDeadLetter = src.isRefused(src.sent.Next)
	if out.isDeadLetter {
		name = t.settings.DeadLetterTopic
		if name == "" || name == t.settings.PositionsTopic {
			t.stop(src, src.refusalOf(src.sent.Next)+fmt.Sprintf(" (change that upstream, or set %s)", config.UplinkDeadLetterTopic), src.refusedBytes)
			return false
		}
	}
	topic := t.destinations[name]
	if topic == nil || !t.isUsable(src, name, topic) {
		return false
	}
	out.to = protocol.TopicPartition{Topic: name, Partition: src.Key.Partition % int32(len(topic.leaders))}
	if !out.isDeadLetter {
		out.end.UpstreamTopic, out.end.UpstreamTopicID = name, topicIDText(topic.id)
		if pinned := src.sent.UpstreamPartition; src.sent.hasDestinationOf(out.end) && pinned >= 0 && int(pinned) < len(topic.leaders) {
			out.to.Partition = pinned
		}
		out.end.UpstreamPartition = out.to.Partition
		out.times = t.timeRangeOf(topic.times)
	}
	out.leader = topic.leaders[out.to.Partition]
	if out.leader == noLeader {
		topic.describedAt = time.Time{}
		t.retryLater(src, fmt.Sprintf("the upstream partition %s-%d has no leader", name, out.to.Partition))
		return false
	}
	return true
}

func (t *transaction) isUsable(src *sourcePartition, name string, topic *destination) bool {
	if topic.err == nil {
		return true
	}
	reason := fmt.Sprintf("the upstream topic %s: %v", name, topic.err)
	if refused, isRefusal := errors.AsType[*upstreamError](topic.err); isRefusal && kerr.IsRetriable(kerr.ErrorForCode(refused.code)) {
		t.retryLater(src, reason)
	} else {
		t.stop(src, reason, 0)
	}
	return false
}

func (src *sourcePartition) refusalOf(offset int64) string {
	if reason, isListed := src.refusals[offset]; isListed {
		return fmt.Sprintf("the upstream refuses the record at offset %d: %s", offset, reason)
	}
	return fmt.Sprintf("the upstream denies writing to %s: %s", src.upstreamTopic, src.denial)
}
