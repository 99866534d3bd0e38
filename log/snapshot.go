package log

// The checkpoint file is a vfs.Seal envelope around signed varints:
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

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"
)

const snapshotFormat = 2

// snapshot is all that recovery would learn from reading a log up to end, and
// what it could no longer learn from segments that are gone.
type snapshot struct {
	start         int64
	end           int64
	cleanedOffset int64
	// purged is UnknownPurged in format 1.
	purged int64
	// cut says that files were about to be shortened or removed.
	cut       bool
	segments  []segment
	epochs    epochs
	producers map[int64]producer
	aborted   aborts
	undos     []undo
	undoFrom  int64
}

func (state *snapshot) encode() []byte {
	var data []byte
	put := func(values ...int64) {
		for _, value := range values {
			data = binary.AppendVarint(data, value)
		}
	}
	putProducer := func(id int64, p producer) {
		put(id, int64(p.epoch), int64(p.coordinatorEpoch), p.lastTimestamp, p.writtenMillis, p.transactionStart, int64(p.batchCount))
		for _, b := range p.batches[:p.batchCount] {
			put(int64(b.firstSequence), int64(b.lastSequence), b.baseOffset, b.end, b.timestamp)
		}
	}
	put(snapshotFormat, state.start, state.end, state.cleanedOffset, flag(state.cut))
	put(int64(len(state.segments)))
	for _, s := range state.segments {
		put(s.base, int64(s.generation), s.end, s.size, s.firstTimestamp, s.maxTimestamp, s.createdMillis, s.writtenMillis, s.index.stored)
	}
	put(int64(len(state.epochs)))
	for _, e := range state.epochs {
		put(int64(e.epoch), e.offset)
	}
	put(int64(len(state.producers)))
	for _, id := range slices.Sorted(maps.Keys(state.producers)) {
		putProducer(id, state.producers[id])
	}
	put(int64(len(state.aborted)))
	for _, a := range state.aborted {
		put(a.producerID, a.firstOffset, a.markerOffset, a.stableOffset)
	}
	put(state.undoFrom, int64(len(state.undos)))
	for _, u := range state.undos {
		put(u.offset, flag(u.existed))
		putProducer(u.id, u.before)
	}
	for _, s := range state.segments {
		runs := s.gaps.runs()
		put(s.gaps.unknownBytes, int64(len(runs)))
		for _, run := range runs {
			put(int64(run.from), int64(run.to), int64(run.sum))
		}
	}
	put(state.purged)
	return data
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func decodeSnapshot(data []byte) (*snapshot, error) {
	d := &decoder{data: data}
	format := d.between(1, snapshotFormat)
	state := &snapshot{producers: make(map[int64]producer)}
	state.start = d.between(0, math.MaxInt64)
	state.end = d.between(state.start, math.MaxInt64)
	state.cleanedOffset = d.between(0, state.end)
	state.cut = d.between(0, 1) == 1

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
		var a abort
		a.producerID, a.firstOffset, a.markerOffset, a.stableOffset = d.any(), d.any(), d.any(), d.any()
		state.aborted = append(state.aborted, a)
	}
	state.undoFrom = d.any()
	for range d.between(0, maxUndos) {
		state.undos = append(state.undos, undo{offset: d.any(), existed: d.between(0, 1) == 1, id: d.any(), before: d.producer()})
	}
	for i := range state.segments {
		s := &state.segments[i]
		if s.gaps.unknownBytes = s.size; format >= 2 {
			s.gaps = d.gaps(s.size)
		}
	}
	if state.purged = UnknownPurged; format >= 2 {
		state.purged = d.between(0, state.end)
	}
	if d.bad || len(d.data) > 0 {
		return nil, damage("the checkpoint is malformed")
	}
	return state, nil
}

// decoder reads varints. After the first bad one it returns harmless values.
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
	if d.require(n > 0 && low <= value && value <= high); d.bad {
		return low
	}
	d.data = d.data[n:]
	return value
}

func (d *decoder) any() int64 { return d.between(math.MinInt64, math.MaxInt64) }

// count reads the length of a list, each of whose elements takes a byte at least.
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

func (d *decoder) gaps(sizeBytes int64) gapChecks {
	gaps := gapChecks{unknownBytes: d.between(0, sizeBytes)}
	for range d.count() {
		from := d.between(int64(gaps.last.to), sizeBytes)
		gaps.push(gapRun{from: uint32(from), to: uint32(d.between(from+1, sizeBytes)), sum: uint64(d.any())})
	}
	return gaps
}

func (d *decoder) producer() producer {
	p := producer{epoch: int16(d.any()), coordinatorEpoch: int32(d.any())}
	p.lastTimestamp, p.writtenMillis, p.transactionStart = d.any(), d.any(), d.any()
	p.batchCount = uint8(d.between(0, rememberedBatches))
	for i := range p.batchCount {
		b := &p.batches[i]
		b.firstSequence, b.lastSequence = int32(d.any()), int32(d.any())
		b.baseOffset, b.end, b.timestamp = d.any(), d.any(), d.any()
	}
	return p
}
