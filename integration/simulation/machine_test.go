//go:build synctests

package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/node"
	"github.com/minnow/minnow/internal/sim"
	"github.com/minnow/minnow/internal/vfs/memfs"
	"github.com/minnow/minnow/metadata/quorum"
)

const (
	dataDirectory = "data"
	// syncLatency leaves a power cut something to take.
	syncLatency = 3 * time.Millisecond
)

// machine is one node's hardware. Only the goroutine that injects faults uses it.
type machine struct {
	world *world
	id    int32
	files *memfs.FS
	store quorum.Store
	// run is nil while the machine is down.
	run *run
}

func (m *machine) name() string { return fmt.Sprint("node", m.id) }

// run is one life of a broker process.
type run struct {
	process *sim.Process
	store   quorum.Store
	stop    context.CancelFunc
	ready   chan struct{}
	done    chan struct{}
	dead    chan struct{}

	// storeMu is held for a transaction, so that none lands after the process's death.
	storeMu sync.Mutex

	mu sync.Mutex
	// stalledUntil holds back every sync, and delay is added to each.
	stalledUntil time.Time
	delay        time.Duration
	// failIn counts the operations before the disk fails, if it is going to.
	failIn  int
	failing bool
	// dieIn counts the operations before die is called, if there is one.
	dieIn int
	die   func()
}

func (m *machine) wipe() { m.files, m.store = memfs.New(), quorum.NewMemory() }

// start begins a broker, and does not wait for it.
func (m *machine) start() {
	w := m.world
	ctx, stop := context.WithCancel(context.Background())
	r := &run{
		process: w.network.Start(m.name()), store: m.store, stop: stop,
		ready: make(chan struct{}), done: make(chan struct{}), dead: make(chan struct{}),
	}
	m.run = r
	m.files.Intercept(func(op memfs.Op) error { return r.operate(op.Kind == memfs.Sync || op.Kind == memfs.SyncDir) })
	settings, err := config.Resolve(config.Layer{Values: w.settings(m.id)})
	if err != nil {
		panic(err)
	}
	options := node.Options{
		Settings: settings,
		Disk:     &node.Disk{Files: m.files, Metadata: r},
		Logger:   slog.New(&recorder{world: w, node: m.id, source: m.name(), muted: r.dead}),
		Listen:   r.process.Listen,
		Dial:     r.process.Dial,
	}
	w.processes.Go(func() {
		defer close(r.done)
		b, err := node.Start(ctx, options)
		if err == nil {
			close(r.ready)
			select {
			case <-ctx.Done():
			case <-b.Done():
			}
			err = b.Close()
		}
		if err != nil && !errors.Is(err, context.Canceled) && !r.hasExcuse() {
			w.fail("%s has stopped: %v", m.name(), err)
		}
		if !isClosed(r.dead) {
			r.process.Kill()
		}
	})
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (r *run) hasExcuse() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failing || isClosed(r.dead)
}

// operate comes before each change to the disk. Only a sync waits: a write may
// be made under a mutex, and the fake clock stands still while anybody waits for one.
func (r *run) operate(isSync bool) error {
	r.mu.Lock()
	wait := max(syncLatency+r.delay, time.Until(r.stalledUntil))
	r.failIn--
	fails := r.failing && r.failIn < 0
	var die func()
	if r.dieIn--; r.dieIn < 0 {
		die, r.die = r.die, nil
	}
	r.mu.Unlock()
	if die != nil {
		die()
	}
	if isSync {
		select {
		case <-time.After(wait):
		case <-r.dead:
		}
	}
	if isClosed(r.dead) {
		return memfs.ErrCrashed
	}
	if fails {
		return syscall.EIO
	}
	return nil
}

func (r *run) set(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// Load, Save and Close make a run the metadata store of its broker.
func (r *run) Load() (quorum.State, error) {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	if isClosed(r.dead) {
		return quorum.State{}, memfs.ErrCrashed
	}
	return r.store.Load()
}

func (r *run) Save(change quorum.State) error {
	if err := r.operate(true); err != nil {
		return err
	}
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	if isClosed(r.dead) {
		return memfs.ErrCrashed
	}
	return r.store.Save(change)
}

func (r *run) Close() error { return nil }

// end cuts a process off from the network and its disk. Its goroutines then wind
// down unseen. It may be called more than once.
func (r *run) end(losesPower bool) {
	r.storeMu.Lock()
	defer r.storeMu.Unlock()
	if isClosed(r.dead) {
		return
	}
	close(r.dead)
	if losesPower {
		r.process.CutPower()
	} else {
		r.process.Kill()
	}
	r.stop()
}

// crash kills the broker or cuts the machine's power, in the middle of one of its
// next few disk operations.
func (m *machine) crash(rng *rand.Rand, losesPower bool) {
	r, operations := m.run, rng.IntN(12)
	r.set(func() { r.dieIn, r.die = operations, func() { r.end(losesPower) } })
	select {
	case <-r.dead:
	case <-time.After(300 * time.Millisecond):
	}
	m.crashNow(rng, losesPower)
}

func (m *machine) crashNow(rng *rand.Rand, losesPower bool) {
	m.run.end(losesPower)
	m.run, m.files = nil, m.files.Kill()
	if losesPower {
		m.files = m.files.PowerCut(rand.New(rand.NewPCG(rng.Uint64(), 0)))
	}
}

// shutDown stops the broker gracefully.
func (m *machine) shutDown() {
	m.run.stop()
	select {
	case <-m.run.done:
	case <-time.After(patience):
		m.world.fail("%s does not shut down", m.name())
	}
	m.crashNow(nil, false)
}
