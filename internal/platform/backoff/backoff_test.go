package backoff

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleUpToTheMaximumAndStartAgainAfterReset(t *testing.T) {
	b := Backoff{Min: 2, Max: 10}
	for _, want := range []time.Duration{2, 4, 8, 10, 10} {
		if got := b.Next(); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
	b.Reset()
	if got := b.Next(); got != 2 {
		t.Fatalf("after Reset: got %d, want 2", got)
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		b, start := Backoff{Min: time.Minute, Max: time.Hour}, time.Now()
		if err := b.Wait(ctx); err != nil || time.Since(start) != time.Minute {
			t.Fatalf("the first wait ended after %v with %v", time.Since(start), err)
		}
		if err := b.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 90*time.Second {
			t.Fatalf("the second wait ended after %v with %v", time.Since(start), err)
		}
	})
}
