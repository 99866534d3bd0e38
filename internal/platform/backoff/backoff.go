// Package backoff spaces out the retries of an operation that keeps failing.
package backoff

import (
	"context"
	"time"
)

// Backoff yields delays that start at Min and double up to Max. It is not safe for
// concurrent use.
type Backoff struct {
	Min, Max time.Duration
	last     time.Duration
}

// Next returns the delay before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.last = max(min(2*b.last, b.Max), b.Min)
	return b.last
}

// Reset makes the next delay Min again. Call it after a success.
func (b *Backoff) Reset() { b.last = 0 }

// Wait sleeps for the next delay. It returns ctx's error if ctx ends first.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Sleep waits for d. It returns ctx's error if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
