package log

import (
	"errors"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxRecentBatches is how many batch positions are kept in memory, so that a reader at the end of the
// log needs no index lookup.
const maxRecentBatches = 128

// Origin is the source of an append, like Kafka's AppendOrigin.
type Origin uint8

const (
	// FromClient batches have their sequence numbers checked.
	FromClient Origin = iota
	// FromCoordinator batches are a coordinator's records or transaction markers.
	FromCoordinator
)

// AppendOptions has the parameters of an append.
type AppendOptions struct {
	LeaderEpoch int32
	// Now is the data clock's time.
	Now    time.Time
	Origin Origin
	// TransactionVersion is the version of the transaction protocol (KIP-890), for a marker.
	TransactionVersion int16
	// MarkerAttempt identifies the coordinator's attempt to write a marker.
	MarkerAttempt batch.MarkerAttempt
	// Guard is the result of BeginVerification for a transactional batch. With the zero value, the batch
	// may open a transaction without verification.
	Guard producer.VerificationGuard
}

// Appended is the result of an append.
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

// Append is the leader's append. It checks the batch against the producer state, assigns its offsets
// and leader epoch in place, and writes it. It never syncs. A client's batch must have passed
// batch.Validate.
//
// After an *errcode.Error the log is unchanged. After any other error the log has failed permanently.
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
	l.awaitTruncation()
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
		if original, ok := l.producers.FindDuplicate(b); ok && options.Origin == FromClient {
			// Kafka reports the timestamp of a duplicate whatever the topic's timestamp type.
			return Appended{BaseOffset: original.BaseOffset, End: original.End, LogAppendTime: original.Timestamp, Duplicate: true}, nil
		}
		err := l.producers.Check(b, marker, producer.Append{
			LeaderEpoch: options.LeaderEpoch, IsFromClient: options.Origin == FromClient, IsFirst: l.offsets.End == 0,
			TransactionVersion: options.TransactionVersion, MarkerAttempt: options.MarkerAttempt, Guard: options.Guard,
		})
		if err != nil {
			return Appended{}, err
		}
	}

	nowMillis := options.Now.UnixMilli()
	s, err := l.segmentFor(b, nowMillis)
	if err != nil {
		return Appended{}, l.rollError(err)
	}
	b.SetBaseOffset(l.offsets.End)
	b.SetLeaderEpoch(options.LeaderEpoch)
	if err := l.write(s, b); err != nil {
		return Appended{}, err
	}
	l.rememberPosition(s, nowMillis)
	l.apply(s, b, marker, nowMillis)
	l.producers.RecordMarkerAttempt(b.ProducerID(), options.MarkerAttempt)

	appended := Appended{BaseOffset: b.BaseOffset(), End: l.offsets.End, LogAppendTime: noTimestamp}
	if l.config.Batch.LogAppendTime {
		appended.LogAppendTime = b.MaxTimestamp()
	}
	return appended, nil
}

// rememberPosition remembers where the batch that is about to be applied begins.
func (l *Log) rememberPosition(s *segment, nowMillis int64) {
	l.markRecent(nowMillis)
	if len(l.recent) == maxRecentBatches {
		l.recent = slices.Delete(l.recent, 0, maxRecentBatches/2)
	}
	l.recent = append(l.recent, s.tail())
}

// apply updates the log's memory for a batch at the end of s. Appends and recovery both use it, so
// recovery arrives at the same state.
func (l *Log) apply(s *segment, b batch.Batch, marker batch.Marker, nowMillis int64) {
	s.extend(b, l.config.IndexIntervalBytes)
	s.writtenMillis = nowMillis
	l.inheritPurged(b)
	l.offsets.End = s.end
	l.stateDirty = true
	l.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
	if b.ProducerID() >= 0 {
		l.producers.KeepUndo(b.ProducerID(), b.BaseOffset(), l.offsets.HighWatermark)
		l.producers.Apply(b, marker, nowMillis, &l.transactions)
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

// shouldRoll reports whether b needs a new segment. As in Kafka, a segment's age is measured by the
// records' timestamps, so old data that is loaded quickly still expires one segment at a time.
func (l *Log) shouldRoll(s *segment, b batch.Batch, nowMillis int64) bool {
	if s.rolled || s.size+int64(len(b)) > min(l.config.SegmentBytes, math.MaxInt32) {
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
		// A hash gives each partition a different jitter, and the same one after a restart.
		seed := uint64(crc32.ChecksumIEEE(l.key.TopicID[:]))<<32 ^ uint64(l.key.Partition)<<16 ^ uint64(s.base)
		millis -= int64(seed * 0x9e3779b97f4a7c15 >> 1 % uint64(jitter))
	}
	return millis
}

// ErrNoSpace is the error of a write that the disk has no room for. The log is unchanged, and every
// producer retries on this code.
var ErrNoSpace error = errcode.New(errcode.KafkaStorageError, "the broker's disk, or its disk budget, is full: the records were not written")

// write puts batches at the end of s, the last segment. The caller holds mu.
func (l *Log) write(s *segment, batches []byte) error {
	_, err := s.file.WriteAt(batches, s.size)
	if err == nil {
		return nil
	}
	if vfs.IsNoSpace(err) && l.undoPartialWrite(s) == nil {
		return ErrNoSpace
	}
	return l.failLocked("write to a segment", err)
}

// undoPartialWrite removes the bytes of a write that ran out of space.
func (l *Log) undoPartialWrite(s *segment) error {
	if s.size > 0 {
		// The truncation must be synced, or a power cut could bring those bytes back.
		s.needsSync = true
		return s.file.Truncate(s.size)
	}
	l.segments = l.segments[:len(l.segments)-1]
	return errors.Join(s.close(), l.removeFiles(s.segmentID))
}

// rollError returns the error for a segment that could not be begun. The caller holds mu.
func (l *Log) rollError(err error) error {
	if vfs.IsNoSpace(err) {
		return ErrNoSpace
	}
	return l.failLocked("start a segment", err)
}

// Roll ends the active segment, so that the next append begins another.
func (l *Log) Roll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s := l.last(); s != nil && s.size > 0 {
		s.rolled = true
	}
}
