package stall

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	// probeName is the file that a probe writes and removes. absentName never exists.
	probeName  = "minnow.probe"
	absentName = "minnow.absent"
	// checkTimeout is how long Check waits for the disk.
	checkTimeout  = 2 * time.Second
	checkInterval = 2 * time.Millisecond
)

// State says whether a disk is responding.
type State struct {
	// IsStalled says that it has stopped answering.
	IsStalled bool
	// Waited is how long it has kept the node waiting, or zero if it answers in time.
	Waited time.Duration
}

// startProbe writes and syncs a small file, unless that is under way. An error, such as
// that of a full disk, is an answer too. The caller holds mu.
func (w *Detector) startProbe(v volume) {
	state, began := &w.volumes[v], w.now
	if state.isProbing || w.isClosed {
		return
	}
	state.isProbing = true
	w.tasks.Go(func() {
		path := filepath.Join(state.path, probeName)
		_ = vfs.WriteFile(w.Files(), path, []byte{0})
		_ = w.Files().Remove(path)
		w.mu.Lock()
		defer w.mu.Unlock()
		state.isProbing, state.probedFrom, state.lastSync = false, began, w.now
	})
}

// Touch starts operations that would hang on a frozen volume, so that an idle node notices a stall
// too. They change nothing on the disk, so frequent health checks cause no wear.
func (w *Detector) Touch() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for v := range volumeCount {
		state := &w.volumes[v]
		if state.isTouching || w.isClosed {
			continue
		}
		state.isTouching = true
		w.tasks.Go(func() {
			// The sync has nothing to write, so its end proves nothing about other syncs.
			position := w.begin(lengthy, v)
			_ = w.options.Files.Remove(filepath.Join(state.path, absentName))
			_ = w.options.Files.SyncDir(state.path)
			w.end(position)
			w.mu.Lock()
			defer w.mu.Unlock()
			state.isTouching = false
		})
	}
}

// Check touches the disk, and gives it two seconds to finish that and what is in flight.
func (w *Detector) Check(ctx context.Context) State {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	w.Touch()
	w.mu.Lock()
	last, tick, began := w.count, w.now, time.Now()
	w.mu.Unlock()
	isAwaited := func(o operation) bool {
		return o.kind != unused && o.number <= last && (o.kind == quick || w.volumes[o.volume].lastSync <= tick)
	}
	for {
		w.mu.Lock()
		isStalled, since := w.IsStalled(), w.stalledSince
		isWaiting := slices.ContainsFunc(w.operations, isAwaited) ||
			slices.ContainsFunc(w.volumes[:], func(v volumeState) bool { return v.isTouching && v.lastSync <= tick })
		w.mu.Unlock()
		switch {
		case isStalled:
			return State{IsStalled: true, Waited: time.Since(since)}
		case !isWaiting:
			return State{}
		}
		if backoff.Sleep(ctx, checkInterval) != nil {
			return State{Waited: time.Since(began)}
		}
	}
}
