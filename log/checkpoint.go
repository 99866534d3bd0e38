package log

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/log/producer"
)

// Checkpoint syncs the log and saves its state, so that recovery needs to read only later appends. The
// checkpoint replaces Kafka's producer snapshot, leader epoch checkpoint and transaction index. The
// caller then flushes the manifest, once for all logs.
//
// A log that has not changed writes nothing, and frees its read buffers. Any failure but ErrNoSpace is
// permanent.
func (l *Log) Checkpoint() error {
	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	return l.checkpoint()
}

// checkpoint is Checkpoint for a caller that holds maintenanceLock.
func (l *Log) checkpoint() error {
	l.mu.Lock()
	l.producers.DropUndos(l.offsets.HighWatermark)
	l.recentFrom = math.MaxInt64
	if err := l.writable(); err != nil || !l.stateDirty {
		l.recent, l.headerBuffer = nil, nil
		l.producers.ReleaseUndos()
		if s := l.last(); s != nil && l.held&indexLock == 0 {
			s.index.dropWritten(0)
		}
		l.mu.Unlock()
		return err
	}
	// The state is copied before the sync and written after it. So it is never ahead of the segments on
	// disk, whatever is appended meanwhile.
	state, segments := l.snapshot(), slices.Clone(l.segments)
	l.stateDirty = state.isTruncating
	l.mu.Unlock()
	l.acquire(syncLock)
	err := l.syncSegments(false)
	l.release(syncLock)
	if err != nil {
		return err
	}
	if last := len(segments) - 1; last >= 0 && l.journal.IsEnabled() {
		if state.lastPage, err = l.readLastPage(segments[last], state.segments[last].size); err != nil {
			l.Roll() // The page needs no copy if it is never written again.
		}
	}

	l.acquire(indexLock)
	for i, s := range segments {
		l.writeIndex(s)
		l.mu.Lock()
		// The file may by now have entries for later appends too.
		saved := &state.segments[i].index
		saved.stored = min(s.index.stored, saved.stored+int64(len(saved.unwritten())))
		if s != l.last() {
			s.index.dropWritten(0)
		}
		l.mu.Unlock()
	}
	l.release(indexLock)

	err = vfs.ReplaceChecksummed(l.fs, l.path(checkpointName), state.encode())
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case vfs.IsNoSpace(err):
		l.stateDirty = true
		return ErrNoSpace
	case err != nil:
		return l.failLocked("write the checkpoint", err)
	}
	l.checkpointed = state.end
	return nil
}

// checkpointThrough makes sure that a durable checkpoint covers the offsets
// below end. The caller holds maintenanceLock.
func (l *Log) checkpointThrough(end int64) error {
	l.mu.Lock()
	covered := l.checkpointed >= end
	l.stateDirty = l.stateDirty || !covered
	l.mu.Unlock()
	if covered {
		return nil
	}
	return l.checkpoint()
}

// snapshot copies the log's state at its end offset. The caller holds mu.
func (l *Log) snapshot() *snapshot {
	state := &snapshot{
		start:         l.offsets.Start,
		end:           l.offsets.End,
		cleanedOffset: l.cleanedOffset,
		purged:        l.purged,
		isTruncating:  l.held&truncationLock != 0,
		segments:      make([]segment, len(l.segments)),
		epochs:        slices.Clone(l.epochs),
		aborted:       l.transactions.Aborted,
	}
	state.producers, state.undos, state.undoFrom = l.producers.Snapshot()
	// Leave out an epoch that began here and has no batch. As a follower, the log may still get batches
	// of an older epoch.
	state.epochs.dropFrom(state.end)
	for i, s := range l.segments {
		state.segments[i] = *s
	}
	return state
}

// restore is the inverse of snapshot, for a log that is being opened.
func (l *Log) restore(state *snapshot) {
	l.offsets.Start, l.offsets.End = state.start, state.end
	l.cleanedOffset = state.cleanedOffset
	l.restorePurged(state)
	l.epochs = state.epochs
	l.transactions.Aborted = state.aborted
	for _, s := range state.segments {
		l.segments = append(l.segments, &s)
	}
	l.producers.Restore(state.producers, state.undos, state.undoFrom)
	l.transactions.DropFrom(state.end, &l.producers)
}

// The checkpoint file is a vfs.AddChecksum envelope around signed varints:
//
//	format (2), log start, log end, cleaned offset, 1 if written by a truncation or reset
//	count, then for each segment:  base, generation, end, size, first timestamp,
//	                               max timestamp, created, written, index entries
//	count, then for each epoch:    epoch, first offset
//	count, then for each producer: id, epoch, coordinator epoch, last timestamp,
//	                               written, transaction start, count,
//	    then for each batch:       first sequence, last sequence, base offset, end, timestamp
//	count, then for each abort:    producer id, first offset, marker offset, stable offset
//	the offset from which undos are complete
//	count, then for each undo:     batch offset, 1 if the producer existed, the producer as above
//
// Format 1 ends there. Format 2 goes on:
//
//	for each segment:              bytes with unknown gaps, count,
//	    then for each gap run:     first position, end position, checksum
//	the purged offset
//	the length of the last page, and then its bytes as they are

const snapshotFormat = 2

// snapshot is the content of a checkpoint: the state that recovery would get by replaying the log up
// to end, including the segments that have since been deleted.
type snapshot struct {
	start         int64
	end           int64
	cleanedOffset int64
	// purged is UnknownPurged in format 1.
	purged int64
	// isTruncating is set if a truncation or reset was about to shorten or remove files.
	isTruncating bool
	segments     []segment
	epochs       epochs
	producers    map[int64]producer.Entry
	aborted      producer.Aborts
	undos        []producer.Undo
	undoFrom     int64
	// lastPage is a copy of the partial page at the end of the last segment, or is empty. The next append
	// writes that page again, and a power cut could garble it.
	lastPage []byte
}

func (state *snapshot) encode() []byte {
	var data []byte
	put := func(values ...int64) {
		for _, value := range values {
			data = binary.AppendVarint(data, value)
		}
	}
	putProducer := func(id int64, p producer.Entry) {
		put(id, int64(p.Epoch), int64(p.CoordinatorEpoch), p.LastTimestamp, p.WrittenMillis, p.TransactionStart, int64(p.BatchCount))
		for _, b := range p.Batches[:p.BatchCount] {
			put(int64(b.FirstSequence), int64(b.LastSequence), b.BaseOffset, b.End, b.Timestamp)
		}
	}
	put(snapshotFormat, state.start, state.end, state.cleanedOffset, boolToInt(state.isTruncating))
	put(int64(len(state.segments)))
	for _, s := range state.segments {
		put(s.base, int64(s.generation), s.end, s.size, s.firstTimestamp, s.maxTimestamp, s.createdMillis, s.writtenMillis, s.index.stored)
	}
	put(int64(len(state.epochs)))
	for _, e := range state.epochs {
		put(int64(e.Epoch), e.Offset)
	}
	put(int64(len(state.producers)))
	for _, id := range slices.Sorted(maps.Keys(state.producers)) {
		putProducer(id, state.producers[id])
	}
	put(int64(len(state.aborted)))
	for _, a := range state.aborted {
		put(a.ProducerID, a.FirstOffset, a.MarkerOffset, a.StableOffset)
	}
	put(state.undoFrom, int64(len(state.undos)))
	for _, u := range state.undos {
		put(u.Offset, boolToInt(u.Existed))
		putProducer(u.ID, u.Before)
	}
	for _, s := range state.segments {
		runs := s.gaps.runs()
		put(s.gaps.unknownBytes, int64(len(runs)))
		for _, run := range runs {
			put(int64(run.from), int64(run.to), int64(run.sum))
		}
	}
	put(state.purged, int64(len(state.lastPage)))
	return append(data, state.lastPage...)
}

func boolToInt(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func decodeSnapshot(data []byte) (*snapshot, error) {
	d := &decoder{data: data}
	format := d.between(1, snapshotFormat)
	state := &snapshot{producers: make(map[int64]producer.Entry)}
	state.start = d.between(0, math.MaxInt64)
	state.end = d.between(state.start, math.MaxInt64)
	state.cleanedOffset = d.between(0, state.end)
	state.isTruncating = d.between(0, 1) == 1

	// The segments must cover the log without a gap.
	covered := state.start
	for i := range d.count() {
		s := d.segment()
		d.require(s.base == covered || i == 0 && s.base < covered)
		state.segments, covered = append(state.segments, *s), s.end
	}
	d.require(covered == state.end)

	for range d.count() {
		state.epochs.begin(int32(d.any()), d.between(0, state.end))
	}
	for range d.count() {
		id := d.any()
		state.producers[id] = d.producer()
	}
	for range d.count() {
		state.aborted = append(state.aborted, producer.Abort{ProducerID: d.any(), FirstOffset: d.any(), MarkerOffset: d.any(), StableOffset: d.any()})
	}
	state.undoFrom = d.any()
	for range d.between(0, producer.MaxUndos) {
		state.undos = append(state.undos, producer.Undo{Offset: d.any(), Existed: d.between(0, 1) == 1, ID: d.any(), Before: d.producer()})
	}
	for i := range state.segments {
		s := &state.segments[i]
		s.gaps.unknownBytes = s.size
		if format >= 2 {
			s.gaps = d.gaps(s.size)
		}
	}
	state.purged = UnknownPurged
	if format >= 2 {
		state.purged = d.between(0, state.end)
		state.lastPage = d.lastPage(state.segments)
	}
	if d.bad || len(d.data) > 0 {
		return nil, damage("the checkpoint is malformed")
	}
	return state, nil
}

// decoder reads varints. After the first bad one it sets bad, and returns the lowest allowed values.
type decoder struct {
	data []byte
	bad  bool
}

func (d *decoder) require(condition bool) {
	if !condition {
		d.bad, d.data = true, nil
	}
}

func (d *decoder) between(low, high int64) int64 {
	value, n := binary.Varint(d.data)
	d.require(n > 0 && low <= value && value <= high)
	if d.bad {
		return low
	}
	d.data = d.data[n:]
	return value
}

func (d *decoder) any() int64 { return d.between(math.MinInt64, math.MaxInt64) }

// count reads the length of a list. Each element takes at least one byte, which bounds the length.
func (d *decoder) count() int64 { return d.between(0, int64(len(d.data))) }

func (d *decoder) segment() *segment {
	s := newSegment(segmentID{base: d.between(0, math.MaxInt64), generation: uint32(d.between(0, math.MaxUint32))})
	s.end = d.between(s.base, math.MaxInt64)
	s.size = d.between(0, math.MaxUint32)
	s.firstTimestamp, s.maxTimestamp, s.createdMillis, s.writtenMillis = d.any(), d.any(), d.any(), d.any()
	s.syncedSize = s.size
	s.index.stored = d.between(0, math.MaxUint32)
	return s
}

func (d *decoder) lastPage(segments []segment) []byte {
	length := d.count()
	d.require(length == 0 || len(segments) > 0 && length == segments[len(segments)-1].size%journal.PageBytes && length <= int64(len(d.data)))
	if d.bad {
		return nil
	}
	page := d.data[:length]
	d.data = d.data[length:]
	return page
}

func (d *decoder) gaps(sizeBytes int64) gapChecks {
	gaps := gapChecks{unknownBytes: d.between(0, sizeBytes)}
	for range d.count() {
		from := d.between(int64(gaps.last.to), sizeBytes)
		gaps.push(gapRun{from: uint32(from), to: uint32(d.between(from+1, sizeBytes)), sum: uint64(d.any())})
	}
	return gaps
}

func (d *decoder) producer() producer.Entry {
	p := producer.Entry{Epoch: int16(d.any()), CoordinatorEpoch: int32(d.any())}
	p.LastTimestamp, p.WrittenMillis, p.TransactionStart = d.any(), d.any(), d.any()
	p.BatchCount = uint8(d.between(0, producer.RememberedBatches))
	for i := range p.BatchCount {
		b := &p.Batches[i]
		b.FirstSequence, b.LastSequence = int32(d.any()), int32(d.any())
		b.BaseOffset, b.End, b.Timestamp = d.any(), d.any(), d.any()
	}
	return p
}
