package budget

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

const limit = 10 * FreeBytes

// await has a new account ask for bytes, and returns it once it has them or waits.
func await(ctx context.Context, b *Budget, bytes int64) (*Account, <-chan error) {
	account, outcome := b.Open(func() {}), make(chan error, 1)
	go func() { outcome <- account.Await(ctx, bytes) }()
	synctest.Wait()
	return account, outcome
}

func TestTakersWaitInTurnOnceTheBudgetIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		huge, hugeOutcome := await(t.Context(), b, 100*limit)
		first, firstOutcome := await(t.Context(), b, limit)
		second, secondOutcome := await(t.Context(), b, FreeBytes+1)
		_, smallOutcome := await(t.Context(), b, FreeBytes)
		want := func(granted ...int) {
			t.Helper()
			synctest.Wait()
			if got := []int{len(hugeOutcome), len(firstOutcome), len(secondOutcome), len(smallOutcome)}; !slices.Equal(got, granted) {
				t.Fatalf("granted %v, not %v", got, granted)
			}
		}
		want(1, 0, 0, 1)
		if err := huge.Await(t.Context(), 200*limit); err != nil || !second.IsSpent() {
			t.Fatalf("a holder that asked for more got %v", err)
		}
		huge.Release()
		want(1, 1, 0, 1)
		first.Hold(limit - 1)
		want(1, 1, 1, 1)
		first.Release()
		second.Hold(FreeBytes)
		if b.heldBytes.Load() != 0 || b.holders.Len() != 0 || b.eviction != nil {
			t.Errorf("left behind: %d bytes of %d holders", b.heldBytes.Load(), b.holders.Len())
		}
	})
}

func TestAWaiterThatLeavesTakesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(limit)
		holder, _ := await(t.Context(), b, limit)
		ctx, cancel := context.WithCancel(t.Context())
		_, outcome := await(ctx, b, limit)
		cancel()
		if err := <-outcome; !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
		if holder.Release(); holder.IsSpent() {
			t.Error("the budget is still spent")
		}
	})
}

func TestOnlyAStalledHolderIsEvictedAndOnlyForAWaiter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, evicted := New(limit), make(chan string, 2)
		stalled, slow := b.Open(func() { evicted <- "stalled" }), b.Open(func() { evicted <- "slow" })
		slow.Hold(limit)
		stalled.Hold(limit)
		if <-time.After(time.Hour); len(evicted) > 0 {
			t.Fatal("evicted with nobody waiting")
		}
		slow.Hold(limit)
		_, outcome := await(t.Context(), b, limit)
		for range 10 {
			<-time.After(Patience - 1)
			slow.Hold(limit)
		}
		if len(evicted) != 1 || <-evicted != "stalled" {
			t.Fatal("the stalled holder was not the one evicted")
		}
		stalled.Release()
		start := time.Now()
		if <-evicted; time.Since(start) != Patience {
			t.Errorf("evicted after %v", time.Since(start))
		}
		slow.Release()
		if err := <-outcome; err != nil {
			t.Error(err)
		}
	})
}
