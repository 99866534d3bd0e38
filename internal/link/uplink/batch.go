package uplink

import (
	"fmt"
	"strconv"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	// recordOverheadBytes is the most that a record's lengths and deltas take.
	recordOverheadBytes = 32
	// noTimestamp is used for the uplink's own records, so that a wrong clock cannot get them refused.
	noTimestamp = -1
)

// outgoingBatch is the next records of a source, as one batch for one upstream partition.
type outgoingBatch struct {
	source *sourcePartition
	to     protocol.TopicPartition
	leader int32
	// isDeadLetter says that these records were refused, and go to the dead-letter topic.
	isDeadLetter bool
	// times is the range of timestamps that are sent unchanged. restamped counts the records outside it.
	times     timeRange
	restamped int64
	// maxBytes bounds a batch of several records.
	maxBytes int

	// records is nil if only markers, aborted records or a gap were passed.
	records batch.Batch
	// offsets has the local offset of each record.
	offsets []int64
	// rawBytes is the size before compression.
	rawBytes int
	// end is the source's position once the upstream has accepted the batch.
	end position
	// hasMore says that the source had more to send.
	hasMore bool
}

// fill reads a source's next committed records into a batch, up to room bytes. If
// allowOversized is set, the first record may be larger.
func (s *session) fill(out *outgoingBatch, room int, allowOversized bool) error {
	src := out.source
	if start := src.Log().Offsets().Start; out.end.Next < start {
		out.end.Lost += start - out.end.Next
		out.end.Next = start
	}
	out.maxBytes = min(room, src.maxBytes, s.requestLimit.current())
	fetched, data, err := s.read(src, out.end.Next, log.ToLastStable, out.maxBytes)
	if err != nil {
		return err
	}
	s.builder.Reset(batch.Plain())
	firstOffset := len(s.offsets)
	next, missing, err := eachCommitted(data, fetched, out.end.Next, func(record *batch.Record) bool { return s.add(out, record, room, allowOversized) })
	// If there are intact records before a damaged batch, send them. The next read then reports the damage.
	if err != nil && s.builder.Count() == 0 {
		return fmt.Errorf("%w: the batch at offset %d: %w", vfs.ErrCorrupt, next, err)
	}
	if !src.Config().Compact {
		out.end.Lost += missing // Without compaction, only a repair leaves offsets with no record.
	}
	// Sync before sending, even with minnow.durability=os, so that a power cut cannot lose forwarded records.
	if next > fetched.Synced {
		if _, err := src.Log().Sync(); err != nil {
			return err
		}
	}
	out.end.Next = next
	if next != src.sent.Next {
		out.end.LeaderEpoch = src.Log().EpochAt(next - 1)
	}
	out.hasMore = next < fetched.LastStable
	if s.builder.Count() > 0 {
		raw, start := s.builder.Finish(), len(s.arena)
		s.arena = s.packer.Append(s.arena, raw)
		out.records, out.offsets, out.rawBytes = s.arena[start:], s.offsets[firstOffset:], len(raw)
	}
	return nil
}

// read returns batches of a source's log, which are valid until the next call.
func (s *session) read(src *sourcePartition, offset int64, limit log.Isolation, maxBytes int) (log.Fetched, []byte, error) {
	fetched, err := src.Log().Read(offset, limit, int32(maxBytes), true)
	if err != nil {
		return fetched, nil, err
	}
	defer fetched.Records.Release()
	s.chunk, err = fetched.Records.AppendTo(s.chunk[:0])
	return fetched, s.chunk, err
}

// add puts a record into the batch that is being built, if it belongs and fits there.
func (s *session) add(out *outgoingBatch, record *batch.Record, room int, allowOversized bool) bool {
	src, count := out.source, s.builder.Count()
	if count >= src.maxRecords {
		return false
	}
	if isRefused := src.isRefused(record.Offset); isRefused != out.isDeadLetter {
		return false
	}
	sent := *record
	isRestamped := !out.isDeadLetter && !out.times.contains(record.Timestamp)
	if out.isDeadLetter {
		sent.Timestamp, sent.Headers = noTimestamp, s.deadLetterHeaders(src, record)
	} else if isRestamped {
		restamp(&sent, out.times.replacement)
	}
	size := s.builder.Size() + len(sent.Key) + len(sent.Value) + len(sent.Headers) + recordOverheadBytes
	if count > 0 && size > out.maxBytes || size > room && !allowOversized {
		return false
	}
	s.builder.Add(sent)
	if isRestamped {
		out.restamped++
	}
	s.offsets = append(s.offsets, record.Offset)
	out.end.LastOffset, out.end.LastChecksum = record.Offset, checksumOf(record)
	return true
}

// eachCommitted calls take with each committed record from the offset from, until take
// returns false. It returns the offset to continue from, and how many offsets before that
// are missing from the log.
func eachCommitted(data []byte, fetched log.Fetched, from int64, take func(*batch.Record) bool) (next, missing int64, err error) {
	next = from
	for b, err := range log.ReadCommitted(data, fetched.Aborted) {
		if err == nil {
			err = b.Verify()
		}
		if err != nil {
			return next, missing, err
		}
		firstRecord := b.BaseOffset()
		if b.Count() == 0 {
			firstRecord = b.LastOffset() + 1
		}
		missing += max(firstRecord-next, 0)
		next = max(next, firstRecord)
		if b.IsVisible() {
			isDeclined := false
			err = batch.Scan(b.Batch, func(record *batch.Record) bool {
				isDeclined = record.Offset >= from && !take(record)
				if isDeclined {
					next = record.Offset
				} else {
					next = max(next, record.Offset+1)
				}
				return !isDeclined
			})
			if err != nil || isDeclined {
				return next, missing, err
			}
		}
		next = b.LastOffset() + 1
	}
	end := max(next, min(fetched.Next, fetched.LastStable))
	return end, missing + end - next, nil
}

// deadLetterHeaders returns a record's headers, followed by where it comes from and
// why it was refused.
func (s *session) deadLetterHeaders(src *sourcePartition, record *batch.Record) []byte {
	reason, isListed := src.refusals[record.Offset]
	if !isListed {
		reason = src.denial
	}
	return withHeaders(record.Headers, [][2]string{
		{"minnow.uplink.cluster.id", s.clusterID},
		{"minnow.uplink.topic", src.Topic},
		{"minnow.uplink.partition", strconv.Itoa(int(src.Key.Partition))},
		{"minnow.uplink.offset", strconv.FormatInt(record.Offset, 10)},
		{timestampHeader, strconv.FormatInt(record.Timestamp, 10)},
		{"minnow.uplink.error", reason},
	}...)
}
