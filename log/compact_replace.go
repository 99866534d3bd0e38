package log

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/minnow/minnow/protocol/batch"
)

// errSegmentGone ends a replacement whose segments were deleted meanwhile.
var errSegmentGone = errors.New("the segments are no longer part of the log")

// replacement is a new segment that will replace a run of rolled ones. It has its own file name, so
// readers of the old segments are not disturbed. Writing the checkpoint that lists it is the atomic
// step that swaps them: after a crash, recovery removes the segments that the checkpoint does not
// list.
//
// A replacement is used by one goroutine, and a log has at most one at a time.
type replacement struct {
	log                *Log
	run                []*segment
	segment            *segment
	indexIntervalBytes int32
	// pending holds the batches at the segment's end that are not yet written.
	pending []byte
}

// beginReplacement starts a segment in place of run, which must be neighbours in
// the list that take no more appends. It must end in commit or abandon.
func (l *Log) beginReplacement(run []*segment) (*replacement, error) {
	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	l.mu.Lock()
	err, end, interval := l.writable(), run[len(run)-1].end, l.config.IndexIntervalBytes
	l.mu.Unlock()
	if err == nil {
		// A compacted segment lacks batches that producer state needs, so the checkpoint must cover it
		// first.
		err = l.checkpointThrough(end)
	}
	if err != nil {
		return nil, err
	}
	s := newSegment(segmentID{base: run[0].base, generation: run[0].generation + 1})
	s.file, err = l.fs.Create(l.path(s.fileName(unfinishedSuffix)))
	if err != nil {
		return nil, fmt.Errorf("start a compacted segment: %w", err)
	}
	return &replacement{log: l, run: slices.Clone(run), segment: s, indexIntervalBytes: interval}, nil
}

// add copies the next batch in. Offsets must rise, and stay within the run's.
func (r *replacement) add(b batch.Batch) error {
	if r.segment.size+int64(len(b)) > math.MaxUint32 {
		return errors.New("a compacted segment would exceed 4 GiB")
	}
	r.segment.extend(b, r.indexIntervalBytes)
	r.pending = append(r.pending, b...)
	if len(r.pending) < scanWindowBytes {
		return nil
	}
	return r.flush()
}

func (r *replacement) flush() error {
	_, err := r.segment.file.WriteAt(r.pending, r.segment.size-int64(len(r.pending)))
	r.pending = r.pending[:0]
	if err != nil {
		return fmt.Errorf("write a compacted segment: %w", err)
	}
	return nil
}

// abandon removes what was written. It does nothing after commit.
func (r *replacement) abandon() {
	if r.segment == nil {
		return
	}
	l, s := r.log, r.segment
	r.segment = nil
	if err := errors.Join(s.close(), removeIfPresent(l.fs, l.path(s.fileName(unfinishedSuffix))), l.removeFiles(s.segmentID)); err != nil {
		l.warn("cannot remove an unfinished segment; the next start will", "error", err)
	}
}

// commit swaps the new segment in, durably. update runs under the log's mutex at
// the moment of the swap, for state that must change with it. On an error the
// replacement is abandoned, unless the log has failed.
func (r *replacement) commit(update func()) error {
	defer r.abandon()
	l, s := r.log, r.segment
	if err := r.flush(); err != nil {
		return err
	}
	if err := errors.Join(s.file.Sync(), s.close()); err != nil {
		return fmt.Errorf("sync a compacted segment: %w", err)
	}

	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	place, err := r.place()
	if err != nil {
		return err
	}
	if err := l.fs.Rename(l.path(s.fileName(unfinishedSuffix)), l.path(s.fileName(segmentSuffix))); err != nil {
		return fmt.Errorf("name a compacted segment: %w", err)
	}
	if err := l.fs.SyncDir(l.directory()); err != nil {
		return l.fail("sync the directory", err)
	}

	l.mu.Lock()
	newest := r.run[len(r.run)-1]
	s.end, s.syncedSize = newest.end, s.size
	s.createdMillis, s.writtenMillis = r.run[0].createdMillis, newest.writtenMillis
	if newest == l.last() {
		l.recent = nil
	}
	l.segments = slices.Replace(l.segments, place, place+len(r.run), s)
	l.stateDirty = true
	update()
	l.mu.Unlock()
	r.segment = nil

	if err := l.checkpoint(); err != nil {
		l.retire(r.run)
		return l.fail("swap in a compacted segment", err)
	}
	l.discard(r.run)
	return nil
}

// place returns the run's index in the list of segments. Only the holder of maintenanceLock can change
// that.
func (r *replacement) place() (int, error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return 0, err
	}
	place := slices.Index(l.segments, r.run[0])
	if place < 0 {
		return 0, errSegmentGone
	}
	return place, nil
}

// retire closes segments that have left the list. Their files must stay, because the checkpoint on
// disk may still list them.
func (l *Log) retire(segments []*segment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range segments {
		s.retired = true
		if s.pins == 0 {
			// They were synced, so closing can lose nothing.
			_ = s.close()
		}
	}
}
