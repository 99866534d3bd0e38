// Package stall notices a disk that has stopped answering, as a frozen volume or a
// lost network disk does. Such a disk returns no error: its calls never return.
//
// A Detector tracks the file operations in flight. The disk has stalled when a read, a write or an
// open has taken the whole timeout. A sync or a removal can take longer on a slow but working disk, so
// its timeout restarts whenever another sync finishes on the same volume. To make sure that there is
// such a sync, the Detector runs a probe: it writes and syncs a small file. The stall ends once a
// probe has finished on every volume.
//
// Time is counted in ticks of the Detector's own goroutine, so a process that was paused does not
// report a stall. There are no ticks while nothing is in flight.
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
	// probeTicks is how long a sync or a removal may take before the Detector starts a probe.
	probeTicks = timeoutTicks / 4
	// longestTicks is the limit for a sync or a removal, even if other syncs keep finishing.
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
	// syncing is like lengthy, and its completion also shows that the volume accepts writes.
	syncing
)

type operation struct {
	kind   kind
	volume volume
	// sequence numbers the operations in the order of their start, and began is the tick at which this one started.
	sequence, began int64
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
	// operations has a slot for each operation in flight. freeSlots holds the indexes of the unused slots.
	operations   []operation
	freeSlots    []int
	startedCount int64
	isTicking    bool
	isClosed     bool
	// now is the current tick, and lastOverdue is the last tick at which an operation was overdue.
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
	// lastProbeStart is the tick at which the last completed probe began.
	lastProbeStart        int64
	isProbing, isTouching bool
}

// NewDetector returns a Detector that must be closed.
func NewDetector(options Options) *Detector {
	d := &Detector{options: options, wake: make(chan struct{}, 1), closed: make(chan struct{})}
	d.volumes[dataVolume].path, d.volumes[partitionsVolume].path = options.DataPath, options.PartitionsPath
	d.nextStall, d.announceStall = context.WithCancel(context.Background())
	d.tasks.Go(d.run)
	return d
}

// Close ends the Detector's own work. Unlike the other methods, it waits for a probe in flight.
func (d *Detector) Close() {
	d.mu.Lock()
	d.isClosed = true
	d.mu.Unlock()
	close(d.closed)
	d.tasks.Wait()
}

// IsStalled reports whether the disk has stopped answering.
func (d *Detector) IsStalled() bool { return d.isStalled.Load() }

// NextStall returns a context that ends when the next stall begins.
func (d *Detector) NextStall() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.nextStall
}

// Sync times a sync in the data directory that does not go through Files.
func (d *Detector) Sync(run func() error) error {
	defer d.end(d.begin(syncing, dataVolume))
	return run()
}

func (d *Detector) volumeOf(path string) volume {
	if strings.HasPrefix(path, d.options.PartitionsPath) {
		return partitionsVolume
	}
	return dataVolume
}

// begin starts timing an operation. It returns the operation's slot, which the caller passes to end.
func (d *Detector) begin(k kind, v volume) (slot int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if last := len(d.freeSlots) - 1; last >= 0 {
		slot, d.freeSlots = d.freeSlots[last], d.freeSlots[:last]
	} else {
		slot, d.operations = len(d.operations), append(d.operations, operation{})
	}
	d.startedCount++
	d.operations[slot] = operation{kind: k, volume: v, sequence: d.startedCount, began: d.now}
	if !d.isTicking {
		d.isTicking = true
		d.wake <- struct{}{} // This never blocks: isTicking is cleared only after run has received the previous signal.
	}
	return slot
}

func (d *Detector) end(slot int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if ended := d.operations[slot]; ended.kind == syncing {
		d.volumes[ended.volume].lastSync = d.now
	}
	d.operations[slot].kind, d.freeSlots = unused, append(d.freeSlots, slot)
}

func (d *Detector) run() {
	for wake, tick := d.wake, (<-chan time.Time)(nil); ; {
		select {
		case <-wake:
		case <-tick:
			if !d.tick() {
				tick = nil
				continue
			}
		case <-d.closed:
			return
		}
		tick = time.After(d.options.Timeout / timeoutTicks)
	}
}

// tick advances the time by one tick, and begins or ends a stall. It reports whether more ticks are needed.
func (d *Detector) tick() (keepTicking bool) {
	d.mu.Lock()
	d.now++
	overdue, isOverdue := d.findOverdue()
	wasStalled, since := d.IsStalled(), d.stalledSince
	switch {
	case isOverdue && !wasStalled:
		d.isStalled.Store(true)
		d.stalledSince = time.Now().Add(-d.options.Timeout)
		d.announceStall()
		d.nextStall, d.announceStall = context.WithCancel(context.Background())
	case !isOverdue && wasStalled && d.hasRecovered():
		d.isStalled.Store(false)
	}
	keepTicking = d.IsStalled() || len(d.freeSlots) < len(d.operations)
	d.isTicking = keepTicking
	d.mu.Unlock()

	// Log last, and without the lock, because the broker's log file may be on the stalled disk.
	if isOverdue && !wasStalled {
		d.options.Logger.Error("the disk has stopped answering: this node cannot serve until it answers again, "+
			"and other brokers take over what they have replicas of", "directory", d.volumes[overdue].path, "waited", d.options.Timeout)
	} else if wasStalled && !d.IsStalled() {
		d.options.Logger.Info("the disk answers again", "after", time.Since(since).Round(time.Second))
	}
	return keepTicking
}

// findOverdue returns a volume with an operation whose time is up. The caller holds mu.
func (d *Detector) findOverdue() (overdue volume, found bool) {
	for _, o := range d.operations {
		if o.kind == unused {
			continue
		}
		waited := d.ticksWaited(o)
		if o.kind != quick && waited > probeTicks {
			d.startProbe(o.volume)
		}
		if waited > timeoutTicks || d.now-o.began > longestTicks {
			overdue, found, d.lastOverdue = o.volume, true, d.now
		}
	}
	return overdue, found
}

func (d *Detector) ticksWaited(o operation) int64 {
	if o.kind == quick {
		return d.now - o.began
	}
	return d.now - max(o.began, d.volumes[o.volume].lastSync)
}

// hasRecovered reports whether every volume has completed a probe since an operation was last overdue.
// It starts a probe on each volume that has not. The caller holds mu.
func (d *Detector) hasRecovered() bool {
	recovered := true
	for v := range volumeCount {
		if d.volumes[v].lastProbeStart <= d.lastOverdue {
			recovered = false
			d.startProbe(v)
		}
	}
	return recovered
}
