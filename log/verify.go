package log

import (
	"context"
	"hash/crc32"
	"math"
	"slices"
	"sync"

	"github.com/minnow/minnow/protocol/batch"
)

const (
	// verifyWindowBytes is all the memory that verifying a read takes, however
	// large the read and its batches are. It fits a processor's cache.
	verifyWindowBytes = 64 << 10
	// checkedPosition is where in a batch the bytes begin that its CRC covers.
	checkedPosition = 21
	// recentMillis is how long an append counts as recent while the log keeps being written. On an idle
	// log, the next checkpoint ends that.
	recentMillis = 10_000
)

var verifyWindows = sync.Pool{New: func() any { return new([verifyWindowBytes]byte) }}

// verifier is a cursor that checks every byte of a batch. The CRC covers all but
// four fields. A wrong length or magic byte makes the CRC fail too, the leader
// epoch must be the one that the log remembers for the batch's offsets, and
// gaps.go explains the base offset.
type verifier struct {
	cursor
	// tail, epochs and gaps are copies, taken under the log's mutex.
	tail   boundary
	epochs epochs
	gaps   gapChecks
	// confirmed is the run whose checksum was last found right.
	confirmed gapRun
	// current holds the header that check returns.
	current [batch.HeaderSize]byte
}

// verify returns a verifier for a walk from a boundary of a pinned segment to the
// position limit. The caller does not hold mu.
func (l *Log) verify(s *segment, from boundary, limit int64) *verifier {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newVerifier(s, l.epochs, from, limit)
}

// newVerifier is verify for a caller that holds mu, or has its own copy of the log's state.
func (l *Log) newVerifier(s *segment, known epochs, from boundary, limit int64) *verifier {
	known = known[max(known.indexOf(s.base), 0) : known.indexOf(s.end)+1]
	return &verifier{cursor: *l.scan(s, from, limit), tail: s.tail(), epochs: slices.Clone(known), gaps: s.gaps}
}

// batch returns the whole batch at the cursor, verified.
func (v *verifier) batch() (batch.Batch, error) {
	if _, err := v.checkedHeader(); err != nil {
		return nil, err
	}
	return v.cursor.batch()
}

// check verifies the batch at the cursor a window at a time, and returns its header.
func (v *verifier) check() (batch.Batch, error) {
	header, err := v.checkedHeader()
	if err != nil {
		return nil, err
	}
	return header, v.checkCRC(header)
}

func (v *verifier) checkCRC(header batch.Batch) error {
	table := crc32.MakeTable(crc32.Castagnoli)
	sum, end := uint32(0), v.at.position+int64(header.Size())
	for position := v.at.position + checkedPosition; position < end; {
		length := min(end-position, verifyWindowBytes)
		if skip := position - v.windowPosition; skip >= 0 && skip < int64(len(v.window)) {
			length = min(length, int64(len(v.window))-skip)
		}
		data, err := v.readAt(position, length)
		if err != nil {
			return err
		}
		sum, position = crc32.Update(sum, table, data), position+length
	}
	if sum != header.CRC() {
		return v.damage("the batch fails its checksum")
	}
	return nil
}

// checkedHeader returns the header at the cursor, having checked its offsets and leader epoch.
func (v *verifier) checkedHeader() (batch.Batch, error) {
	read, err := v.header()
	if err != nil {
		return nil, err
	}
	header := batch.Batch(v.current[:])
	copy(header, read)
	if header.LastOffset() >= v.tail.offset {
		return nil, v.damage("the batch's offsets lie beyond its segment")
	}
	// The epochs of batches below the log start are forgotten.
	if i := v.epochs.indexOf(header.LastOffset()); i >= 0 && v.epochs[i].Epoch != header.LeaderEpoch() {
		return nil, v.damage("the batch's leader epoch is not the one it was written with")
	}
	switch run, isInRun := v.gaps.runAt(v.at.position); {
	case isInRun:
		err = v.confirm(run)
	case header.BaseOffset() == v.at.offset:
	case v.at.position < v.gaps.unknownBytes:
		err = v.checkNextFollows(header)
	default:
		err = v.damage("the batch's offset is not the one it was written with")
	}
	return header, err
}

func (v *verifier) confirm(run gapRun) error {
	if run == v.confirmed {
		return nil
	}
	found, err := v.sumRun(run.from, run.to)
	if err != nil {
		return err
	}
	if found != run {
		return v.damage("a batch from here on, or just before, is not at the offset it was written with")
	}
	v.confirmed = run
	return nil
}

// checkNextFollows is the check for a batch after a gap that format 1 kept no record of.
func (v *verifier) checkNextFollows(header batch.Batch) error {
	defer func(at boundary, limit int64) { v.at, v.limit = at, limit }(v.at, v.limit)
	v.at, v.limit = v.after(header), v.tail.position
	if !v.more() {
		return nil
	}
	_, err := v.header()
	return err
}

// markRecent is called before a batch is appended. Batches that were written a
// moment ago are read from the page cache and not from the disk, so a read sends
// them unverified. The caller holds mu.
func (l *Log) markRecent(nowMillis int64) {
	if age := nowMillis - l.recentSinceMillis; age < 0 || age > recentMillis || l.recentFrom > l.offsets.End {
		l.recentFrom, l.recentSinceMillis = l.offsets.End, nowMillis
	}
}

// findVerifiedBatches is span for batches that were not written recently. It ends before
// a batch that is damaged or cannot be read, and fails only if that is the first.
func (l *Log) findVerifiedBatches(s *segment, offset, visibleEnd, maxBytes int64, atLeastOne bool) (from, to boundary, err error) {
	if from, _, err = l.locate(s, offset, math.MaxInt64); err != nil {
		return from, from, err
	}
	v := l.newVerifier(s, l.epochs, from, s.size)
	l.mu.Unlock()
	defer l.mu.Lock()
	window, _ := verifyWindows.Get().(*[verifyWindowBytes]byte)
	defer verifyWindows.Put(window)
	v.window, v.readAheadBytes = window[:0], min(max(maxBytes, headerWindowBytes), verifyWindowBytes)

	if err := v.checkBeforeGap(offset); err != nil {
		return from, from, err
	}
	for v.more() && v.at.offset < visibleEnd {
		header, err := v.checkedHeader()
		if err == nil {
			next, isFirst := v.after(header), v.at == from
			if next.offset > visibleEnd && !isFirst || next.position-from.position > maxBytes && (!isFirst || !atLeastOne) {
				break
			}
			// A damaged offset must not pass for a batch that is not yet visible.
			err = v.checkCRC(header)
			if err == nil && next.offset > visibleEnd {
				break
			}
		}
		if err != nil && v.at == from {
			return from, from, err
		}
		if err != nil {
			break
		}
		v.advance(header)
	}
	if !v.more() {
		return from, v.tail, nil // Compaction may have left a gap at the segment's end.
	}
	return from, v.at, nil
}

// checkBeforeGap verifies the batch before the cursor if offset appears to be in a gap. That batch may
// really hold the offset, and have a damaged header.
func (v *verifier) checkBeforeGap(offset int64) error {
	if v.at.position == 0 {
		return nil
	}
	if v.more() {
		if header, err := v.header(); err != nil || header.BaseOffset() <= offset {
			return err
		}
	}
	from := v.at
	for v.at = v.log.searchIndex(v.segment, searchLimit{math.MaxInt64, from.position - 1, math.MaxInt64}); v.at.position < from.position; {
		header, err := v.header()
		if err == nil && v.after(header).position >= from.position {
			header, err = v.check()
		}
		if err != nil {
			return err
		}
		v.advance(header)
	}
	v.at = from
	return nil
}

// Scrub verifies about maxBytes of one segment, from the batch that holds the
// offset `from`, or from the log start. It returns the offset at which to go on,
// which is the log end once all is checked, and how many bytes it has read.
// Damage matches vfs.ErrCorrupt.
func (l *Log) Scrub(ctx context.Context, from, maxBytes int64) (next, readBytes int64, err error) {
	l.mu.Lock()
	l.awaitTruncation()
	from = min(max(from, l.offsets.Start), l.offsets.End)
	s, err := l.pinForRead(from, l.offsets.End)
	if s == nil {
		l.mu.Unlock()
		return from, 0, err
	}
	defer l.unpin(s)
	at, _, err := l.locate(s, from, math.MaxInt64)
	v := l.newVerifier(s, l.epochs, at, s.size)
	l.mu.Unlock()
	if err == nil {
		err = v.checkBeforeGap(from)
	}
	for err == nil && v.more() {
		readBytes = v.at.position - at.position
		if readBytes >= max(maxBytes, 1) || ctx.Err() != nil {
			return max(from, v.at.offset), readBytes, ctx.Err()
		}
		var header []byte
		if header, err = v.check(); err == nil {
			v.advance(header)
		}
	}
	if err == nil && v.gaps.unknownBytes > 0 {
		err = l.computeGapRuns(ctx, s, v.gaps.unknownBytes)
	}
	if err != nil {
		return from, readBytes, err
	}
	return v.tail.offset, v.at.position - at.position, nil
}
