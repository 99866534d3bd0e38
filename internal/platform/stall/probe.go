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
	// IsStalled means that the disk has stopped answering.
	IsStalled bool
	// Waited is how long the node has been waiting for the disk, or zero if the disk responds in time.
	Waited time.Duration
}

// startProbe writes and syncs a small file, unless a probe is already running. Even an error, such as
// a full disk, shows that the disk responds. The caller holds mu.
func (d *Detector) startProbe(v volume) {
	state, began := &d.volumes[v], d.now
	if state.isProbing || d.isClosed {
		return
	}
	state.isProbing = true
	d.tasks.Go(func() {
		path := filepath.Join(state.path, probeName)
		_ = vfs.WriteFile(d.Files(), path, []byte{0})
		_ = d.Files().Remove(path)
		d.mu.Lock()
		defer d.mu.Unlock()
		state.isProbing, state.lastProbeStart, state.lastSync = false, began, d.now
	})
}

// Touch starts operations that would hang on a frozen volume, so that an idle node notices a stall
// too. They change nothing on the disk, so frequent health checks cause no wear.
func (d *Detector) Touch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for v := range volumeCount {
		state := &d.volumes[v]
		if state.isTouching || d.isClosed {
			continue
		}
		state.isTouching = true
		d.tasks.Go(func() {
			// The sync has nothing to write, so its end proves nothing about other syncs.
			slot := d.begin(lengthy, v)
			_ = d.options.Files.Remove(filepath.Join(state.path, absentName))
			_ = d.options.Files.SyncDir(state.path)
			d.end(slot)
			d.mu.Lock()
			defer d.mu.Unlock()
			state.isTouching = false
		})
	}
}

// Check touches the disk, and waits up to two seconds for that and all earlier operations to finish.
func (d *Detector) Check(ctx context.Context) State {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	d.Touch()
	d.mu.Lock()
	last, tick, began := d.startedCount, d.now, time.Now()
	d.mu.Unlock()
	isAwaited := func(o operation) bool {
		return o.kind != unused && o.sequence <= last && (o.kind == quick || d.volumes[o.volume].lastSync <= tick)
	}
	for {
		d.mu.Lock()
		isStalled, since := d.IsStalled(), d.stalledSince
		isWaiting := slices.ContainsFunc(d.operations, isAwaited) ||
			slices.ContainsFunc(d.volumes[:], func(v volumeState) bool { return v.isTouching && v.lastSync <= tick })
		d.mu.Unlock()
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
