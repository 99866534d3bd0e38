package log

import (
	"math"
	"slices"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Checkpoint syncs the log and saves its state, so that recovery reads only what
// is appended from now on. The caller then flushes the manifest, once for all
// its logs. A log that has not changed writes nothing, and gives back the memory
// that served its readers. A failure other than ErrNoSpace is final.
func (l *Log) Checkpoint() error {
	l.takeTurn(maintenanceTurn)
	defer l.endTurn(maintenanceTurn)
	return l.checkpoint()
}

// checkpoint is Checkpoint for a caller that has the maintenance turn.
func (l *Log) checkpoint() error {
	l.mu.Lock()
	l.producers.dropUndos(l.offsets.HighWatermark)
	l.recentFrom = math.MaxInt64
	if err := l.writable(); err != nil || !l.stateDirty {
		l.recent, l.spare = nil, nil
		if len(l.producers.undos) == 0 {
			l.producers.undos = nil
		}
		if s := l.last(); s != nil && l.turns&indexTurn == 0 {
			s.index.forget(0)
		}
		l.mu.Unlock()
		return err
	}
	// The state is taken before the sync and written after it, so it is never
	// ahead of the segments, whatever is appended meanwhile.
	state, segments := l.snapshot(), slices.Clone(l.segments)
	l.stateDirty = state.cut
	l.mu.Unlock()
	if _, err := l.Sync(); err != nil {
		return err
	}

	l.takeTurn(indexTurn)
	for i, s := range segments {
		l.writeIndex(s)
		l.mu.Lock()
		// The file may by now have entries for later appends too.
		saved := &state.segments[i].index
		saved.stored = min(s.index.stored, saved.stored+int64(len(saved.unwritten())))
		if s != l.last() {
			s.index.forget(0)
		}
		l.mu.Unlock()
	}
	l.endTurn(indexTurn)

	err := vfs.ReplaceFile(l.fs, l.path(checkpointName), vfs.AddChecksum(state.encode()))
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
// below end. The caller has the maintenance turn.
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
		cut:           l.turns&cutTurn != 0,
		segments:      make([]segment, len(l.segments)),
		epochs:        slices.Clone(l.epochs),
		producers:     make(map[int64]producer, len(l.producers.byID)),
		aborted:       l.transactions.aborted,
		undos:         slices.Clone(l.producers.undos),
		undoFrom:      l.producers.undoFrom,
	}
	// As a follower, the log may yet get batches of an older epoch than one begun here.
	state.epochs.dropFrom(state.end)
	for i, s := range l.segments {
		state.segments[i] = *s
	}
	for id, p := range l.producers.byID {
		state.producers[id] = *p
	}
	return state
}

// restore is the inverse of snapshot, for a log that is being opened.
func (l *Log) restore(state *snapshot) {
	l.offsets.Start, l.offsets.End = state.start, state.end
	l.cleanedOffset = state.cleanedOffset
	l.restorePurged(state)
	l.epochs = state.epochs
	l.transactions.aborted = state.aborted
	for _, s := range state.segments {
		l.segments = append(l.segments, &s)
	}
	if len(state.producers) > 0 {
		l.producers.byID = make(map[int64]*producer, len(state.producers))
	}
	for id, p := range state.producers {
		l.producers.byID[id] = &p
	}
	l.producers.undos, l.producers.undoFrom = state.undos, state.undoFrom
	l.transactions.dropFrom(state.end, &l.producers)
}
