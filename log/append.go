package log

import (
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxRecentBatches bounds the batches whose places are kept in memory, so that
// readers at the tail touch no file to find theirs.
const maxRecentBatches = 128

// Origin says who wrote a batch.
type Origin uint8

const (
	// FromClient batches have their sequence numbers checked.
	FromClient Origin = iota
	// FromCoordinator batches are a coordinator's records or transaction markers.
	FromCoordinator
)

// AppendOptions is what an append needs to know beside the batch.
type AppendOptions struct {
	LeaderEpoch int32
	// Now is the data clock's time.
	Now    time.Time
	Origin Origin
	// TransactionVersion is that of the transaction which a marker ends.
	TransactionVersion int16
	// MarkerAttempt is the coordinator's attempt that brought a marker.
	MarkerAttempt batch.MarkerAttempt
	// Guard is what BeginVerification returned for a transactional batch. The
	// zero Guard lets the batch open a transaction unverified.
	Guard VerificationGuard
}

// Appended says where a batch is in the log.
type Appended struct {
	BaseOffset int64
	// End is the offset after the batch's last record.
	End int64
	// LogAppendTime is the value for a produce response: -1 unless the topic
	// stamps its records, or the batch is a duplicate.
	LogAppendTime int64
	// Duplicate says that the log already held the batch, at these offsets.
	Duplicate bool
}

// Append gives a batch its offsets and leader epoch, in place, and writes it. It
// never syncs. A client's batch must have passed batch.Admit.
//
// An *errcode.Error is a refusal that changed nothing. After any other error the
// log has failed for good.
func (l *Log) Append(b batch.Batch, options AppendOptions) (Appended, error) {
	var marker batch.Marker
	if b.IsControl() {
		var err error
		if marker, err = b.Marker(); err != nil {
			return Appended{}, errcode.New(errcode.InvalidRecord, "the control batch holds no transaction marker")
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.awaitCut()
	if err := l.writable(); err != nil {
		return Appended{}, err
	}
	if latest := l.epochs.latest(); options.LeaderEpoch < latest {
		return Appended{}, errcode.New(errcode.NotLeaderForPartition, "leader epoch %d has given way to %d", options.LeaderEpoch, latest)
	}
	if int64(len(b)) > l.config.SegmentBytes {
		return Appended{}, errcode.New(errcode.RecordListTooLarge,
			"a batch of %d bytes does not fit the topic's segment.bytes of %d", len(b), l.config.SegmentBytes)
	}
	if b.ProducerID() >= 0 {
		if original, ok := l.producers.duplicate(b); ok && options.Origin == FromClient {
			return original, nil
		}
		if err := l.producers.check(b, marker, options, l.offsets.End == 0); err != nil {
			return Appended{}, err
		}
	}

	nowMillis := options.Now.UnixMilli()
	s, err := l.segmentFor(b, nowMillis)
	if err != nil {
		return Appended{}, l.cannotStart(err)
	}
	b.SetBaseOffset(l.offsets.End)
	b.SetLeaderEpoch(options.LeaderEpoch)
	if err := l.write(s, b); err != nil {
		return Appended{}, err
	}
	l.noteRecent(s, nowMillis)
	l.apply(s, b, marker, nowMillis)
	l.producers.noteMarkerAttempt(b.ProducerID(), options.MarkerAttempt)

	appended := Appended{BaseOffset: b.BaseOffset(), End: l.offsets.End, LogAppendTime: noTimestamp}
	if l.config.Batch.LogAppendTime {
		appended.LogAppendTime = b.MaxTimestamp()
	}
	return appended, nil
}

// noteRecent remembers where the batch that is about to be applied begins.
func (l *Log) noteRecent(s *segment, nowMillis int64) {
	l.noteWritten(nowMillis)
	if len(l.recent) == maxRecentBatches {
		l.recent = slices.Delete(l.recent, 0, maxRecentBatches/2)
	}
	l.recent = append(l.recent, s.tail())
}

// apply brings the log's memory up to date with a batch at the end of s. Appends
// and recovery share it, so a recovered log is the log that was.
func (l *Log) apply(s *segment, b batch.Batch, marker batch.Marker, nowMillis int64) {
	s.extend(b, l.config.IndexIntervalBytes)
	s.writtenMillis = nowMillis
	l.inheritPurged(b)
	l.offsets.End = s.end
	l.stateDirty = true
	l.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
	if b.ProducerID() >= 0 {
		l.producers.keepUndo(b.ProducerID(), b.BaseOffset(), l.offsets.HighWatermark)
		l.producers.apply(b, marker, nowMillis, &l.transactions)
	}
}

// segmentFor returns the open segment that b goes into, rolling if it is time.
func (l *Log) segmentFor(b batch.Batch, nowMillis int64) (*segment, error) {
	if s := l.last(); s != nil && !l.shouldRoll(s, b, nowMillis) {
		return s, l.openFile(s)
	}
	if !l.hasDirectory || l.lacksIdentity {
		if err := l.createDirectory(); err != nil {
			return nil, err
		}
	}
	s := newSegment(segmentID{base: l.offsets.End})
	file, err := l.fs.Create(l.path(s.fileName(segmentSuffix)))
	if err != nil {
		return nil, err
	}
	s.file, s.createdMillis = file, nowMillis
	l.segments = append(l.segments, s)
	l.recent = l.recent[:0]
	l.namesDirty = true
	return s, nil
}

// shouldRoll measures a segment's age as Kafka does: by the records' timestamps,
// so that old data which is loaded quickly still expires a segment at a time.
func (l *Log) shouldRoll(s *segment, b batch.Batch, nowMillis int64) bool {
	if s.sealed || s.size+int64(len(b)) > min(l.config.SegmentBytes, math.MaxInt32) {
		return true
	}
	if s.createdMillis == 0 {
		s.createdMillis = nowMillis
	}
	ageMillis := nowMillis - s.createdMillis
	if s.firstTimestamp >= 0 {
		ageMillis = max(b.MaxTimestamp(), noTimestamp) - s.firstTimestamp
	}
	return ageMillis > l.rollMillis(s)
}

func (l *Log) rollMillis(s *segment) int64 {
	millis := l.config.SegmentMillis
	if l.config.Compact && l.config.MaxCompactionLagMillis > 0 {
		millis = min(millis, l.config.MaxCompactionLagMillis)
	}
	if jitter := min(l.config.SegmentJitterMillis, l.config.SegmentMillis); jitter > 0 {
		// A hash spreads the partitions as a random number would, and is the
		// same after a restart.
		seed := uint64(crc32.ChecksumIEEE(l.key.TopicID[:]))<<32 ^ uint64(l.key.Partition)<<16 ^ uint64(s.base)
		millis -= int64(seed * 0x9e3779b97f4a7c15 >> 1 % uint64(jitter))
	}
	return millis
}
