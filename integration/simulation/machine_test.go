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

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/simnet"
	"github.com/minnow/minnow/metadata/quorum"
)

const (
	dataDirectory       = "data"
	partitionsDirectory = dataDirectory + "/partitions"
	// syncLatency leaves a power cut something to take.
	syncLatency = 3 * time.Millisecond
)

// machine is one node's hardware. Only the goroutine that injects faults uses it.
type machine struct {
	world *world
	id    int32
	// host is the machine's name on the network, and advertised the one in its settings.
	host, advertised string
	// knowsPeers gives the first node of a grown cluster the addresses of the others.
	knowsPeers bool
	files      *memfs.FS
	store      quorum.Store
	// lastStopped is the disk as it was when a broker last stopped on it, or nil.
	lastStopped *diskCopy
	// operatorFix, if set, allows the broker to stop with an error. It is what the operator
	// does before starting the broker again.
	operatorFix func()
	// run is nil while the machine is down, and cameUp is called when that ends.
	run    *run
	cameUp func()
}

func (m *machine) name() string { return m.host }

// run is one life of a broker process.
type run struct {
	process *simnet.Process
	store   quorum.Store
	stop    context.CancelFunc
	ready   chan struct{}
	done    chan struct{}
	dead    chan struct{}
	// mayStop says that an error is no failure.
	mayStop bool

	// storeMu is held for a transaction, so that none lands after the process's death.
	storeMu sync.Mutex

	mu sync.Mutex
	// stalledUntil holds back every sync, and delay is added to each.
	stalledUntil time.Time
	delay        time.Duration
	// hangs holds a function that ends each hang of the disk. While metadataThawed is
	// open, the metadata store hangs too.
	hangs          []func()
	metadataThawed chan struct{}
	// failIn counts the operations before the disk fails, if it is going to.
	failIn  int
	failing bool
	// dieIn counts the operations before die is called, if there is one.
	dieIn int
	die   func()
}

func (m *machine) wipe() { m.files, m.store, m.lastStopped = memfs.New(), quorum.NewMemory(), nil }

// diskCopy is all that a machine has stored at one instant.
type diskCopy struct {
	origin   string
	files    *memfs.FS
	metadata quorum.State
}

func (m *machine) copyDisk(how string) diskCopy {
	if m.run != nil {
		m.run.storeMu.Lock()
		defer m.run.storeMu.Unlock()
	}
	metadata, _ := m.store.Load() // A store in memory cannot fail.
	return diskCopy{fmt.Sprintf("%s at %.3f", how, time.Since(m.world.began).Seconds()), m.files.Copy(), metadata}
}

func (m *machine) restore(copied diskCopy) {
	m.files, m.store = copied.files.Copy(), quorum.NewMemory()
	if err := m.store.Save(copied.metadata); err != nil {
		panic(err) // It was loaded from a store of the same kind.
	}
}

func (m *machine) ensureUp() {
	if m.run == nil {
		m.start()
	}
}

// start begins a broker, and does not wait for it.
func (m *machine) start() {
	w := m.world
	ctx, stop := context.WithCancel(context.Background())
	r := &run{
		process: w.network.Start(m.name()), store: m.store, stop: stop, mayStop: m.operatorFix != nil,
		ready: make(chan struct{}), done: make(chan struct{}), dead: make(chan struct{}),
	}
	if m.run = r; m.cameUp != nil {
		m.cameUp()
	}
	m.files.Intercept(func(op memfs.Op) error { return r.operate(op.Kind == memfs.Sync || op.Kind == memfs.SyncDir) })
	settings, err := config.Resolve(config.Layer{Values: w.settings(m)})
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
		switch {
		case err == nil || errors.Is(err, context.Canceled) || isClosed(r.dead):
		case r.isAllowedToStop():
			w.note("%s has stopped, as it may: %v", m.name(), err)
		default:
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

func (r *run) isAllowedToStop() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failing || r.mayStop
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
	var thawed chan struct{}
	if r.set(func() { thawed = r.metadataThawed }); thawed != nil {
		select {
		case <-thawed:
		case <-r.dead:
		}
	}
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

// hang holds up every sync until thaw is called or the process ends.
func (m *machine) hang(withMetadata bool) (thaw func()) {
	r, thawFiles, thawed := m.run, m.files.Hang(memfs.Sync, memfs.SyncDir), make(chan struct{})
	thaw = sync.OnceFunc(func() {
		thawFiles()
		close(thawed)
	})
	r.set(func() {
		if r.hangs = append(r.hangs, thaw); withMetadata {
			r.metadataThawed = thawed
		}
	})
	return thaw
}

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
	m.awaitDeath(rng, losesPower)
	m.crashNow(rng, losesPower)
}

// crashDuring is crash for a caller that decides itself what becomes of the unsynced writes.
func (m *machine) crashDuring(rng *rand.Rand, losesPower bool) {
	m.awaitDeath(rng, losesPower)
	m.run.end(losesPower)
	m.stopped("after a kill")
}

func (m *machine) awaitDeath(rng *rand.Rand, losesPower bool) {
	r, operations := m.run, rng.IntN(12)
	r.set(func() { r.dieIn, r.die = operations, func() { r.end(losesPower) } })
	select {
	case <-r.dead:
	case <-time.After(300 * time.Millisecond):
	}
}

func (m *machine) crashNow(rng *rand.Rand, losesPower bool) {
	m.run.end(losesPower)
	if losesPower {
		// Under --durability sync, a disk that garbles the pages that it was writing must cost nothing.
		if fate := rand.New(rand.NewPCG(rng.Uint64(), 0)); m.world.isDurable() && fate.IntN(2) == 0 {
			m.files = m.files.GarblingPowerCut(fate, 4096)
		} else {
			m.files = m.files.PowerCut(fate)
		}
	}
	m.stopped("after a crash")
}

// stopped follows the end of the process.
func (m *machine) stopped(how string) {
	m.run, m.files = nil, m.files.Kill()
	copied := m.copyDisk(how)
	m.lastStopped = &copied
	if m.host == fmt.Sprint("node", m.id) {
		m.cameUp = m.world.health.expectProblem(m.name() + " is down")
	}
}

// shutDown stops the broker gracefully.
func (m *machine) shutDown() { shutDownTogether([]*machine{m}) }

func shutDownTogether(machines []*machine) {
	for _, m := range machines {
		m.run.set(func() { callAll(m.run.hangs) })
		m.run.stop()
	}
	for _, m := range machines {
		select {
		case <-m.run.done:
		case <-time.After(healTimeout):
			m.world.fail("%s does not shut down", m.name())
		}
		m.run.end(false)
		m.stopped("after a shutdown")
	}
}
