package registrytest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/registry"
)

// Journal is a journal in memory, which commits at once.
type Journal struct {
	mu      sync.Mutex
	records []coord.Record
}

// Replay implements coord.Journal.
func (j *Journal) Replay(apply func(coord.Record) error) (int64, error) {
	records := j.Records()
	for _, record := range records {
		if err := apply(record); err != nil {
			return 0, err
		}
	}
	return int64(len(records)), nil
}

// Append implements coord.Journal.
func (j *Journal) Append(records []coord.Record, _ time.Time) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, records...)
	return int64(len(j.records)), nil
}

// Await implements coord.Journal.
func (j *Journal) Await(_ int64, done func(error)) { done(nil) }

// Records returns all that was appended.
func (j *Journal) Records() []coord.Record {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.records)
}

// Backend is a registry.Backend of one Store.
type Backend struct{ *registry.Store }

// NewBackend returns an empty registry in memory, without a memory limit or ACLs.
func NewBackend() Backend {
	return Backend{registry.NewStore(new(Journal), registry.Options{Limits: registry.LimitsFor(0)})}
}

// Do implements registry.Backend.
func (b Backend) Do(ctx context.Context, request registry.Request) registry.Response {
	response, err := b.Serve(ctx, request)
	if err != nil {
		return registry.ErrorResponse(err)
	}
	return response
}
