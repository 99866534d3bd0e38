package uplink

import (
	"fmt"
	"strconv"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	// recordOverheadBytes is the most that a record's lengths and deltas take.
	recordOverheadBytes = 32
	// noTimestamp is for the uplink's own records, which a wrong clock must not get refused.
	noTimestamp = -1
)

// parcel is the next records of a lane, as one batch for one upstream partition.
type parcel struct {
	lane   *lane
	to     target
	leader int32
	// isDeadLetter says that the upstream has refused these records at their own topic.
	isDeadLetter bool
	// times is the timestamps that are kept, and restamped counts the records with others.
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
	// end is the lane's position once the upstream has taken the parcel.
	end position
	// hasMore says that the lane had more to send.
	hasMore bool
}

// fill reads a lane's next committed records into a parcel, up to room bytes. With
// takesAny the first record may be larger.
func (s *session) fill(p *parcel, room int, takesAny bool) error {
	l := p.lane
	if start := l.Log().Offsets().Start; p.end.Next < start {
		p.end.Lost += start - p.end.Next
		p.end.Next = start
	}
	p.maxBytes = min(room, l.maxBytes, s.requestLimit.current())
	fetched, data, err := s.read(l, p.end.Next, log.ToLastStable, p.maxBytes)
	if err != nil {
		return err
	}
	s.builder.Reset(batch.Plain())
	firstOffset := len(s.offsets)
	next, missing, err := eachCommitted(data, fetched, p.end.Next, func(record *batch.Record) bool { return s.add(p, record, room, takesAny) })
	// The sound records before damage go first, and the next read begins with it.
	if err != nil && s.builder.Count() == 0 {
		return fmt.Errorf("%w: the batch at offset %d: %w", vfs.ErrCorrupt, next, err)
	}
	if !l.Config().Compact {
		p.end.Lost += missing // Only a repair leaves such a topic with offsets that have no record.
	}
	// A power cut must not take back what the upstream has, whatever the broker's durability.
	if next > fetched.Synced {
		if _, err := l.Log().Sync(); err != nil {
			return err
		}
	}
	if p.end.Next = next; next != l.sent.Next {
		p.end.LeaderEpoch = l.Log().EpochAt(next - 1)
	}
	p.hasMore = next < fetched.LastStable
	if s.builder.Count() > 0 {
		raw, start := s.builder.Finish(), len(s.arena)
		s.arena = s.packer.Append(s.arena, raw)
		p.records, p.offsets, p.rawBytes = s.arena[start:], s.offsets[firstOffset:], len(raw)
	}
	return nil
}

// read returns batches of a lane's log, which are valid until the next call.
func (s *session) read(l *lane, offset int64, limit log.Isolation, maxBytes int) (log.Fetched, []byte, error) {
	fetched, err := l.Log().Read(offset, limit, int32(maxBytes), true)
	if err != nil {
		return fetched, nil, err
	}
	defer fetched.Records.Release()
	s.chunk, err = fetched.Records.AppendTo(s.chunk[:0])
	return fetched, s.chunk, err
}

// add puts a record into the parcel that is being built, if it belongs and fits there.
func (s *session) add(p *parcel, record *batch.Record, room int, takesAny bool) bool {
	l, count := p.lane, s.builder.Count()
	if count >= l.maxRecords {
		return false
	}
	if isRefused := l.isRefused(record.Offset); isRefused != p.isDeadLetter {
		return false
	}
	sent := *record
	isRestamped := !p.isDeadLetter && !p.times.contains(record.Timestamp)
	if p.isDeadLetter {
		sent.Timestamp, sent.Headers = noTimestamp, s.deadLetterHeaders(l, record)
	} else if isRestamped {
		restamp(&sent, p.times.replacement)
	}
	size := s.builder.Size() + len(sent.Key) + len(sent.Value) + len(sent.Headers) + recordOverheadBytes
	if count > 0 && size > p.maxBytes || size > room && !takesAny {
		return false
	}
	s.builder.Add(sent)
	if isRestamped {
		p.restamped++
	}
	s.offsets = append(s.offsets, record.Offset)
	p.end.LastOffset, p.end.LastChecksum = record.Offset, checksumOf(record)
	return true
}

// eachCommitted offers take the records of a read_committed fetch from an offset
// on, and returns the offset of the first that it declines, or where to read on.
// It also counts the offsets on the way that are missing from the log.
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
				if isDeclined = record.Offset >= from && !take(record); isDeclined {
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
func (s *session) deadLetterHeaders(l *lane, record *batch.Record) []byte {
	reason, isListed := l.refusals[record.Offset]
	if !isListed {
		reason = l.denial
	}
	return withHeaders(record.Headers, [][2]string{
		{"minnow.uplink.cluster.id", s.clusterID},
		{"minnow.uplink.topic", l.Topic},
		{"minnow.uplink.partition", strconv.Itoa(int(l.Key.Partition))},
		{"minnow.uplink.offset", strconv.FormatInt(record.Offset, 10)},
		{timestampHeader, strconv.FormatInt(record.Timestamp, 10)},
		{"minnow.uplink.error", reason},
	}...)
}
