// Package stall notices a disk that has stopped answering, as a frozen volume or a
// lost network disk does. Such a disk returns no error: its calls never return.
//
// A Detector knows which file operations are in flight. The disk has stalled when a read,
// a write or an open has taken the whole timeout. A sync or a removal may rightly take
// longer on a slow disk, so its time counts from the last sync that finished on the same
// volume, and the Detector makes a small one of its own to find out. The stall ends once
// each volume has taken such a write in time.
//
// Time is counted in ticks of the Detector's own goroutine, so a process that was paused
// does not blame its disk. There are no ticks while nothing is in flight.
//
// A Detector is safe for concurrent use, and none of its methods waits for the disk.
package stall

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
)

const (
	timeoutTicks = 32
	// probeTicks is how long a sync may take before the Detector tries one of its own.
	probeTicks = timeoutTicks / 4
	// longestTicks bounds a sync or a removal even while others finish.
	longestTicks = 8 * timeoutTicks
)

// A volume is the data directory, or its directory of partitions, which may be another disk.
type volume int

const (
	dataVolume volume = iota
	partitionsVolume
	volumeCount
)

// A kind decides which timeout applies to an operation.
type kind int

const (
	unused kind = iota
	quick
	// lengthy takes time in proportion to the data that it covers.
	lengthy
	// syncing is lengthy, and its end shows that the volume takes writes.
	syncing
)

type operation struct {
	kind   kind
	volume volume
	// number is the operation's sequence number, and began is the tick at which it started.
	number, began int64
}

// Options describes a Detector.
type Options struct {
	Files                    vfs.FS
	DataPath, PartitionsPath string
	Timeout                  time.Duration
	Logger                   *slog.Logger
}

// Detector times the operations on one node's disk.
type Detector struct {
	options   Options
	isStalled atomic.Bool
	wake      chan struct{}
	closed    chan struct{}
	tasks     sync.WaitGroup
	transfers sync.Pool

	mu sync.Mutex
	// operations has those in flight, and free the positions that are unused.
	operations []operation
	free       []int
	count      int64
	isTicking  bool
	isClosed   bool
	// now is the present tick, and lastOverdue the latest at which an operation was overdue.
	now, lastOverdue int64
	stalledSince     time.Time
	volumes          [volumeCount]volumeState
	nextStall        context.Context
	announceStall    context.CancelFunc
}

type volumeState struct {
	path string
	// lastSync is the tick at which a sync last finished.
	lastSync int64
	// probedFrom is the tick at which the last write probe that finished began.
	probedFrom            int64
	isProbing, isTouching bool
}

// NewDetector returns a Detector that must be closed.
func NewDetector(options Options) *Detector {
	w := &Detector{options: options, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	w.volumes[dataVolume].path, w.volumes[partitionsVolume].path = options.DataPath, options.PartitionsPath
	w.nextStall, w.announceStall = context.WithCancel(context.Background())
	w.tasks.Go(w.run)
	return w
}

// Close ends the Detector's own work. Unlike the other methods, it waits for a probe in flight.
func (w *Detector) Close() {
	w.mu.Lock()
	w.isClosed = true
	w.mu.Unlock()
	close(w.closed)
	w.tasks.Wait()
}

// IsStalled reports whether the disk has stopped answering.
func (w *Detector) IsStalled() bool { return w.isStalled.Load() }

// NextStall returns a context that ends when the next stall begins.
func (w *Detector) NextStall() context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nextStall
}

// Sync times a sync in the data directory that does not go through Files.
func (w *Detector) Sync(run func() error) error {
	defer w.end(w.begin(syncing, dataVolume))
	return run()
}

func (w *Detector) volumeOf(path string) volume {
	if strings.HasPrefix(path, w.options.PartitionsPath) {
		return partitionsVolume
	}
	return dataVolume
}

// begin returns the position to give to end.
func (w *Detector) begin(k kind, v volume) (position int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if last := len(w.free) - 1; last >= 0 {
		position, w.free = w.free[last], w.free[:last]
	} else {
		position, w.operations = len(w.operations), append(w.operations, operation{})
	}
	w.count++
	w.operations[position] = operation{kind: k, volume: v, number: w.count, began: w.now}
	if !w.isTicking {
		w.isTicking = true
		w.wake <- struct{}{} // There is room: isTicking is cleared only after run has taken the last.
	}
	return position
}

func (w *Detector) end(position int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if ended := w.operations[position]; ended.kind == syncing {
		w.volumes[ended.volume].lastSync = w.now
	}
	w.operations[position].kind, w.free = unused, append(w.free, position)
}

func (w *Detector) run() {
	for wake, tick := w.wake, (<-chan time.Time)(nil); ; {
		select {
		case <-wake:
		case <-tick:
			if !w.tick() {
				tick = nil
				continue
			}
		case <-w.closed:
			return
		}
		tick = time.After(w.options.Timeout / timeoutTicks)
	}
}

// tick reports whether another is needed.
func (w *Detector) tick() (goesOn bool) {
	w.mu.Lock()
	w.now++
	overdue, isOverdue := w.findOverdue()
	wasStalled, since := w.IsStalled(), w.stalledSince
	switch {
	case isOverdue && !wasStalled:
		w.isStalled.Store(true)
		w.stalledSince = time.Now().Add(-w.options.Timeout)
		w.announceStall()
		w.nextStall, w.announceStall = context.WithCancel(context.Background())
	case !isOverdue && wasStalled && w.hasRecovered():
		w.isStalled.Store(false)
	}
	goesOn = w.IsStalled() || len(w.free) < len(w.operations)
	w.isTicking = goesOn
	w.mu.Unlock()

	// The log may be on the same disk, so it comes last and holds no lock.
	if isOverdue && !wasStalled {
		w.options.Logger.Error("the disk has stopped answering: this node cannot serve until it answers again, "+
			"and other brokers take over what they have replicas of", "directory", w.volumes[overdue].path, "waited", w.options.Timeout)
	} else if wasStalled && !w.IsStalled() {
		w.options.Logger.Info("the disk answers again", "after", time.Since(since).Round(time.Second))
	}
	return goesOn
}

// findOverdue returns a volume with an operation whose time is up. The caller holds mu.
func (w *Detector) findOverdue() (overdue volume, found bool) {
	for _, o := range w.operations {
		if o.kind == unused {
			continue
		}
		waited := w.ticksWaited(o)
		if o.kind != quick && waited > probeTicks {
			w.startProbe(o.volume)
		}
		if waited > timeoutTicks || w.now-o.began > longestTicks {
			overdue, found, w.lastOverdue = o.volume, true, w.now
		}
	}
	return overdue, found
}

func (w *Detector) ticksWaited(o operation) int64 {
	if o.kind == quick {
		return w.now - o.began
	}
	return w.now - max(o.began, w.volumes[o.volume].lastSync)
}

// hasRecovered reports whether every volume has taken a write since an operation was
// last overdue, and tries those that have not. The caller holds mu.
func (w *Detector) hasRecovered() bool {
	recovered := true
	for v := range volumeCount {
		if w.volumes[v].probedFrom <= w.lastOverdue {
			recovered = false
			w.startProbe(v)
		}
	}
	return recovered
}
