//go:build synctests

package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/admin"
)

const (
	// healthDelay is how long a problem may last before health must show it.
	healthDelay    = 15 * time.Second
	healthInterval = time.Second
)

// healthMonitor asks what `minnow health` asks whenever the simulation knows of a problem,
// and fails the seed if the answer is "healthy". No partition cuts its client off.
type healthMonitor struct {
	world  *world
	client *admin.Client

	mu       sync.Mutex
	problems []*problem
}

type problem struct {
	what  string
	since time.Time
}

// expectProblem says that the cluster is not healthy until fixed is called.
func (h *healthMonitor) expectProblem(what string) (fixed func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	added := &problem{what, time.Now()}
	h.problems = append(h.problems, added)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.problems = slices.DeleteFunc(h.problems, func(p *problem) bool { return p == added })
	}
}

// overdue returns the oldest problem if health must show it by now, and otherwise nil.
func (h *healthMonitor) overdue() *problem {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.problems) > 0 && time.Since(h.problems[0].since) >= healthDelay {
		return h.problems[0]
	}
	return nil
}

func (h *healthMonitor) watch() {
	w := h.world
	for pause(w.ctx, healthInterval) {
		known := h.overdue()
		if known == nil {
			continue
		}
		err := h.checkHealthy(w.ctx)
		if w.count("health checks during a problem", 1); err == nil && h.overdue() == known {
			w.fail("health is %q, although %s since %v", admin.Healthy, known.what, time.Since(known.since))
		}
	}
}

func (h *healthMonitor) checkHealthy(ctx context.Context) error {
	health, err := h.client.Health(ctx)
	if err == nil && health.Status != admin.Healthy {
		err = fmt.Errorf("the cluster is %s: %q", health.Status, health.Problems)
	}
	return err
}

// acknowledgeLosses does what an operator does about the lost ranges of a topic.
func (w *world) acknowledgeLosses(topic string) {
	w.eventually("the losses are acknowledged", func(ctx context.Context) error {
		found, err := w.health.client.Losses(ctx)
		var ids []string
		for _, loss := range found.Losses {
			if loss.Topic == topic {
				ids = append(ids, loss.ID)
			}
		}
		if err != nil || len(ids) == 0 {
			return err
		}
		return w.health.client.AcknowledgeLosses(ctx, ids)
	})
}
