package coord

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// loadWait is how long a request waits for a load before it gets
	// COORDINATOR_LOAD_IN_PROGRESS. Most loads finish sooner, and a client's retry backoff is
	// longer.
	loadWait = 500 * time.Millisecond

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
type Config[M, E any] struct {
	Journal Journal
	// Epoch is the journal's leader epoch.
	Epoch int32
	// NewMachine returns an empty machine. It is called once for each load.
	NewMachine func() M
	// Perform carries out an effect on its own goroutine. ctx ends when the machine is
	// discarded. If followUp is not nil it runs on the machine that produced the effect,
	// never on a later one.
	Perform func(ctx context.Context, effect E) (followUp Operation[M, E])
	// DataClock defaults to the wall clock.
	DataClock *dataclock.Clock
	// CommitTimeout bounds how long a reply is held. It defaults to 5 s.
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Runtime runs one machine on one journal, and reloads the machine whenever it has to be
// discarded. Steps run on the caller's goroutine, so an idle Runtime has no goroutine.
type Runtime[M Machine[E], E any] struct {
	config Config[M, E]
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu sync.Mutex
	// current is nil during a load. loaded is closed when that load ends.
	current *instance[M, E]
	loaded  chan struct{}
	// backlog holds the operations passed to Tell during a load.
	backlog []Operation[M, E]
}

// Start begins to load a machine, and returns at once.
func Start[M Machine[E], E any](config Config[M, E]) *Runtime[M, E] {

	if config.CommitTimeout <= 0 {
		config.CommitTimeout = defaultCommitTimeout
	}
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	r := &Runtime[M, E]{config: config, loaded: make(chan struct{})}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.spawn(func() { r.load(false) })
	return r
}

// Call runs request on the machine and waits for the reply to its ticket. The request
// runs even if ctx has ended, unless the machine is still loading or its journal is cut
// off. A nil runtime returns NOT_COORDINATOR.
func Call[R any, M Machine[E], E any](
	ctx context.Context, r *Runtime[M, E], request func(machine M, now Time, ticket Ticket[R]) Output[E],
) (response R, err error) {
	current, err := r.awaitInstance(ctx)
	if err != nil {
		return response, err
	}
	waiting := current.outbox.register()
	current.step(func(machine M, now Time) Output[E] { return request(machine, now, Ticket[R](waiting.ticket)) })
	reply, err := current.outbox.await(ctx, waiting, r.config.CommitTimeout)
	if reply != nil {
		response = reply.(R) // Ticket[R].With made the reply.
	}
	return response, err
}

// Tell runs an operation that has no reply. During a load, up to maxBacklog operations
// are queued and run when the load ends.
func (r *Runtime[M, E]) Tell(operation Operation[M, E]) {
	r.mu.Lock()
	current := r.current
	if current == nil && len(r.backlog) < maxBacklog {
		r.backlog = append(r.backlog, operation)
	}
	r.mu.Unlock()
	if current != nil {
		current.step(operation)
	}
}

// maxBacklog bounds the memory used while a journal cannot be loaded.
const maxBacklog = 10_000

// Close fails every waiting request with NOT_COORDINATOR, and returns when the
// load and all effects have stopped.
func (r *Runtime[M, E]) Close() {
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

// awaitInstance returns the machine that may serve a request, waiting briefly for a load.
func (r *Runtime[M, E]) awaitInstance(ctx context.Context) (*instance[M, E], error) {
	if r == nil {
		return nil, errNotCoordinator
	}
	// Heartbeats and reads do not wait for a commit, so only this check stops a
	// replaced leader from giving stale answers.
	if journal, ok := r.config.Journal.(CutOffJournal); ok && journal.IsCutOff() {
		return nil, errNotCoordinator
	}
	var timeout <-chan time.Time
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
		if timeout == nil {
			timeout = time.After(loadWait)
		}
		select {
		case <-loaded:
		case <-r.ctx.Done():
		case <-timeout:
			return nil, errLoading
		case <-ctx.Done():
			return nil, errLoading
		}
	}
}

// spawn runs task on a goroutine that Close waits for, unless Close has begun.
func (r *Runtime[M, E]) spawn(task func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.tasks.Go(task)
	}
}

// load replays the journal into a new machine, and retries until that succeeds. A reload
// waits before its first attempt too, so that a machine that keeps failing cannot spin.
func (r *Runtime[M, E]) load(isReload bool) {
	retry := backoff.Backoff{Min: minReloadDelay, Max: maxReloadDelay}
	for mustWait := isReload; ; mustWait = true {
		if mustWait && retry.Wait(r.ctx) != nil {
			return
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
		loaded.step(func(machine M, now Time) Output[E] { return machine.Loaded(now, r.config.Epoch) })
		if r.install(loaded) {
			return
		}
		loaded.stop()
	}
}

// install makes a loaded machine the current one, unless it or the runtime has stopped.
func (r *Runtime[M, E]) install(loaded *instance[M, E]) bool {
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
	for _, operation := range backlog {
		loaded.step(operation)
	}
	return true
}

// discard replaces a machine that may no longer match its journal.
func (r *Runtime[M, E]) discard(failed *instance[M, E], cause error) {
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
		r.load(true)
	})
}
