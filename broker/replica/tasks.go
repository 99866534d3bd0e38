package replica

import (
	"context"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/platform/backoff"
)

// tasks tracks the background goroutines of a Set.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	running sync.WaitGroup
}

// start runs task on a goroutine that stop waits for, unless stop has begun.
func (t *tasks) start(task func(ctx context.Context)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ctx.Err() == nil {
		t.running.Go(func() { task(t.ctx) })
	}
}

func (t *tasks) stop() {
	t.mu.Lock()
	t.cancel()
	t.mu.Unlock()
	t.running.Wait()
}

// workQueue processes items in batches, on a goroutine that exits when the queue is empty.
type workQueue[T any] struct {
	tasks *tasks
	// work returns the items to try again after retryDelay.
	work       func(ctx context.Context, items []T) (again []T)
	retryDelay time.Duration

	mu      sync.Mutex
	items   []T
	running bool
}

func (q *workQueue[T]) add(items ...T) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.items = append(q.items, items...)
	if !q.running {
		q.running = true
		q.tasks.start(q.drain)
	}
}

func (q *workQueue[T]) drain(ctx context.Context) {
	var items []T
	for ctx.Err() == nil {
		q.mu.Lock()
		items, q.items = append(items, q.items...), nil
		q.running = len(items) > 0
		q.mu.Unlock()
		if len(items) == 0 {
			return
		}
		items = q.work(ctx, items)
		if len(items) > 0 {
			_ = backoff.Sleep(ctx, q.retryDelay)
		}
	}
}

// retry is the time of the next attempt at something that keeps failing. The zero value means now.
type retry struct {
	delays backoff.Backoff
	at     time.Time
}

// schedule sets the next attempt after a delay that doubles with each failure.
func (r *retry) schedule(minDelay, maxDelay time.Duration) {
	r.delays.Min, r.delays.Max = minDelay, maxDelay
	r.at = time.Now().Add(r.delays.Next())
}
