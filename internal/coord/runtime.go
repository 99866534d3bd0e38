package coord

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// loadPatience is how long a request waits for a load before it is told to
	// retry. Most loads end sooner, and a client's back-off takes longer.
	loadPatience = 500 * time.Millisecond

	defaultCommitTimeout = 5 * time.Second
	minReloadDelay       = 50 * time.Millisecond
	maxReloadDelay       = 30 * time.Second
)

var (
	errNotCoordinator = &errcode.Error{Code: errcode.NotCoordinator}
	errLoading        = &errcode.Error{Code: errcode.CoordinatorLoadInProgress}
	errCommitTimeout  = &errcode.Error{Code: errcode.RequestTimedOut}
)

// Config describes a Runtime.
type Config struct {
	Journal Journal
	// Epoch is the journal's leader epoch.
	Epoch int32
	// NewMachine returns an empty machine, once for each load.
	NewMachine func() Machine
	// Perform carries out an effect, on a goroutine of its own. Its context ends
	// when the machine is discarded. A result other than nil becomes an input of
	// the machine that asked for the effect, and of no later one.
	Perform func(ctx context.Context, effect any) (followUp any)
	// DataClock defaults to the wall clock.
	DataClock *dataclock.Clock
	// CommitTimeout bounds how long a reply is held. It defaults to 5 s.
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Runtime runs one machine on one journal, and loads it again whenever it has
// to be discarded. Between requests it has no goroutine.
type Runtime struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc
	ready  chan struct{}
	tasks  sync.WaitGroup

	mu sync.Mutex
	// current is nil during a load, which closes loaded when it ends.
	current *instance
	loaded  chan struct{}
	// backlog holds what Tell was given during a load.
	backlog []any
}

// Start begins to load a machine, and returns at once.
func Start(config Config) *Runtime {

	if config.CommitTimeout <= 0 {
		config.CommitTimeout = defaultCommitTimeout
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	r := &Runtime{config: config, ready: make(chan struct{})}
	r.loaded = r.ready
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.spawn(func() { r.load(0) })
	return r
}

// Ready is closed when the first load has ended.
func (r *Runtime) Ready() <-chan struct{} { return r.ready }

// Call gives the machine a request and waits for its reply. The machine gets
// the request even if ctx has ended, unless it is still loading or is cut off.
func (r *Runtime) Call(ctx context.Context, caller Client, message any) (any, error) {
	// A heartbeat or a read needs no commit, so nothing else would stop a stale answer.
	if journal, ok := r.config.Journal.(CutOffJournal); ok && journal.IsCutOff() {
		return nil, errNotCoordinator
	}
	current, err := r.awaitInstance(ctx)
	if err != nil {
		return nil, err
	}
	waiting := current.outbox.expect()
	current.step(Input{Ticket: waiting.ticket, Client: caller, Message: message})
	return current.outbox.await(ctx, waiting, r.config.CommitTimeout)
}

// Tell gives the machine an input that has no reply. One that arrives during a
// load is kept for its end, up to maxBacklog of them.
func (r *Runtime) Tell(message any) {
	r.mu.Lock()
	current := r.current
	if current == nil && len(r.backlog) < maxBacklog {
		r.backlog = append(r.backlog, message)
	}
	r.mu.Unlock()
	if current != nil {
		current.step(Input{Message: message})
	}
}

// maxBacklog bounds the memory behind a journal that cannot be loaded.
const maxBacklog = 10_000

// Close fails every waiting request with NOT_COORDINATOR, and returns when the
// load and all effects have stopped.
func (r *Runtime) Close() {
	r.mu.Lock()
	r.cancel()
	current := r.current
	r.current = nil
	r.mu.Unlock()
	if current != nil {
		current.stop()
	}
	r.tasks.Wait()
}

func (r *Runtime) awaitInstance(ctx context.Context) (*instance, error) {
	var patience <-chan time.Time
	for {
		r.mu.Lock()
		current, loaded := r.current, r.loaded
		r.mu.Unlock()
		if current != nil {
			return current, nil
		}
		if r.ctx.Err() != nil {
			return nil, errNotCoordinator
		}
		if patience == nil {
			patience = time.After(loadPatience)
		}
		select {
		case <-loaded:
		case <-r.ctx.Done():
		case <-patience:
			return nil, errLoading
		case <-ctx.Done():
			return nil, errLoading
		}
	}
}

// spawn runs task on a goroutine that Close waits for, unless Close has begun.
func (r *Runtime) spawn(task func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.tasks.Go(task)
	}
}

// load replays the journal into a new machine, until that works.
func (r *Runtime) load(delay time.Duration) {
	for ; ; delay = min(max(2*delay, minReloadDelay), maxReloadDelay) {
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-r.ctx.Done():
				return
			}
		}
		machine := r.config.NewMachine()
		end, err := r.config.Journal.Replay(func(record Record) error {
			if err := r.ctx.Err(); err != nil {
				return err
			}
			return machine.Apply(record)
		})
		if r.ctx.Err() != nil {
			return
		}
		if err != nil {
			r.config.Logger.Error("cannot load the coordinator's log; trying again", "error", err)
			continue
		}
		loaded := newInstance(r, machine, end)
		loaded.step(Input{Message: Loaded{Epoch: r.config.Epoch}})
		if r.install(loaded) {
			return
		}
		loaded.stop()
	}
}

// install lets a loaded machine serve, unless it or the runtime has stopped.
func (r *Runtime) install(loaded *instance) bool {
	r.mu.Lock()
	if loaded.ctx.Err() != nil {
		r.mu.Unlock()
		return false
	}
	r.current = loaded
	close(r.loaded)
	backlog := r.backlog
	r.backlog = nil
	r.mu.Unlock()
	for _, message := range backlog {
		loaded.step(Input{Message: message})
	}
	return true
}

// discard replaces a machine that may no longer match its journal.
func (r *Runtime) discard(failed *instance, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	failed.cancel()
	if r.current != failed {
		return
	}
	if errcode.Of(cause) == errcode.UnknownServerError {
		r.config.Logger.Error("reloading the coordinator", "error", cause)
	}
	r.current, r.loaded = nil, make(chan struct{})
	r.tasks.Go(func() {
		failed.stop()
		r.load(minReloadDelay)
	})
}
