package log

// A batch's CRC does not cover its base offset. That is harmless where each batch begins at the end of
// the previous one, because any change breaks the sequence. But compaction and quarantine leave gaps
// in the offsets, and a flipped bit could move a batch within a gap unnoticed.
//
// So a segment keeps a checksum of the base offsets in each gap run: a run of batches that begins
// after a gap. The checkpoint stores these checksums. A batch outside every run must follow the
// previous batch without a gap.

import (
	"context"
	"slices"
	"sort"

	"github.com/minnow/minnow/protocol/batch"
)

// gapRunBytes is the size at which a run takes no more batches. A reader checks
// whole runs, and a run costs 16 bytes of memory.
const gapRunBytes = 256 << 10

// gapRun covers the batches that lie between two positions of a segment.
type gapRun struct {
	from, to uint32
	// sum adds up each batch's base offset times the weight of its position. Because it is linear, a
	// repair can also compute from it how far a single batch has moved.
	sum uint64
}

// weightOf returns an odd number that looks random.
func weightOf(position int64) uint64 {
	mixed := uint64(position+1) * 0x9e3779b97f4a7c15
	return (mixed^mixed>>32)*0xd6e8feb86659fd93 | 1
}

func (r *gapRun) add(header batch.Batch) {
	r.sum += weightOf(int64(r.to)) * uint64(header.BaseOffset())
	r.to += uint32(header.Size())
}

// gapChecks has a segment's gap runs. A copy stays valid while the segment grows, because the elements
// of full never change.
type gapChecks struct {
	full []gapRun
	// last is the run after those, or empty.
	last gapRun
	// unknownBytes is the size of the segment's first part that was written in format 1, which had no
	// gap runs. The next scrub computes them.
	unknownBytes int64
}

// note adds the batch at a boundary to the current run, or starts a run if the batch follows a gap.
func (g *gapChecks) note(header batch.Batch, at boundary) {
	isOpen := g.last.to > 0 && int64(g.last.to) == at.position && g.last.to-g.last.from < gapRunBytes
	if !isOpen {
		if header.BaseOffset() == at.offset {
			return
		}
		g.push(gapRun{from: uint32(at.position), to: uint32(at.position)})
	}
	g.last.add(header)
}

func (g *gapChecks) push(run gapRun) {
	if g.last.to > 0 {
		g.full = append(g.full, g.last)
	}
	g.last = run
}

func (g *gapChecks) runs() []gapRun {
	if g.last.to == 0 {
		return nil
	}
	return append(slices.Clip(g.full), g.last)
}

// runAt returns the run that holds a position.
func (g *gapChecks) runAt(position int64) (run gapRun, found bool) {
	run = g.last
	if i := sort.Search(len(g.full), func(i int) bool { return int64(g.full[i].to) > position }); i < len(g.full) {
		run = g.full[i]
	}
	return run, int64(run.from) <= position && position < int64(run.to)
}

// sumRun computes the run of the batches between two positions. It leaves the cursor where it is.
func (c *cursor) sumRun(from, to uint32) (gapRun, error) {
	defer func(at boundary, limit int64) { c.at, c.limit = at, limit }(c.at, c.limit)
	run := gapRun{from: from, to: from}
	for c.at, c.limit = (boundary{c.segment.base, int64(from)}), int64(to); c.more(); {
		header, err := c.header()
		if err != nil {
			return run, err
		}
		run.add(header)
		c.advance(header)
	}
	return run, nil
}

// gapsBefore returns the checks of a segment's batches up to a position.
func (v *verifier) gapsBefore(position int64) (gapChecks, error) {
	kept := gapChecks{unknownBytes: min(v.gaps.unknownBytes, position)}
	for _, run := range v.gaps.runs() {
		if int64(run.from) >= position {
			break
		}
		if int64(run.to) > position {
			err := v.confirm(run)
			if err == nil {
				run, err = v.sumRun(run.from, uint32(position))
			}
			if err != nil {
				return kept, err
			}
		}
		kept.push(run)
	}
	return kept, nil
}

// computeGapRuns computes the gap runs for the part of a pinned segment that was written in format 1.
func (l *Log) computeGapRuns(ctx context.Context, s *segment, unknownBytes int64) error {
	var learned gapChecks
	for v := l.verify(s, s.head(), unknownBytes); v.more(); {
		header, err := v.check()
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		learned.note(header, v.at)
		v.advance(header)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.gaps.unknownBytes == unknownBytes {
		for _, run := range s.gaps.runs() {
			learned.push(run)
		}
		s.gaps, l.stateDirty = learned, true
	}
	return nil
}
