package budget

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const requestMemory = 4 << 20

// taker is an account with one lease.
type taker struct {
	Lease
	outcome chan error
	evicted chan time.Time
}

// take has a new account ask for bytes, and returns once it has them or waits.
func take(ctx context.Context, b *Budget, use Use, bytes int64) *taker {
	t := &taker{outcome: make(chan error, 1), evicted: make(chan time.Time, 1)}
	account := b.Open(func() { t.evicted <- time.Now() })
	go func() { t.outcome <- account.Take(ctx, &t.Lease, use, bytes) }()
	synctest.Wait()
	return t
}

func wantGranted(t *testing.T, takers []*taker, want ...int) {
	t.Helper()
	synctest.Wait()
	var got []int
	for _, one := range takers {
		got = append(got, len(one.outcome))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("granted %v, not %v", got, want)
	}
}

func TestLargeLeasesWaitInTurnWhileSmallOnesAndOtherUsesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(requestMemory)
		share := b.Share(Request)
		var takers []*taker
		for _, bytes := range []int64{100 * share, share, share / 4, share / 16, FreeBytes} {
			takers = append(takers, take(t.Context(), b, Request, bytes))
		}
		takers = append(takers, take(t.Context(), b, Response, share))
		wantGranted(t, takers, 1, 0, 0, 1, 1, 1)
		takers[0].Release()
		wantGranted(t, takers, 1, 1, 0, 1, 1, 1)
		takers[1].Shrink(share / 2)
		wantGranted(t, takers, 1, 1, 1, 1, 1, 1)
		for _, one := range takers {
			one.Release()
		}
		if b.HeldBytes() != 0 || b.large[Request].eviction != nil {
			t.Errorf("%d bytes are left behind, or a timer", b.HeldBytes())
		}
	})
}

func TestAnAccountsFreeBytesAreSharedByItsLeases(t *testing.T) {
	b := New(requestMemory)
	account, leases := b.Open(nil), make([]Lease, 3)
	for i := range leases {
		account.TryTake(&leases[i], Request, FreeBytes/2)
	}
	if b.HeldBytes() != FreeBytes/2 {
		t.Errorf("%d bytes are counted", b.HeldBytes())
	}
	leases[0].Release()
	if account.TryTake(&leases[2], Request, FreeBytes/2); b.HeldBytes() != 0 {
		t.Errorf("%d bytes are still counted", b.HeldBytes())
	}
}

func TestAWaiterThatLeavesTakesNothingAndHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(requestMemory)
		share := b.Share(Batch)
		ctx, cancel := context.WithCancel(t.Context())
		takers := []*taker{take(t.Context(), b, Batch, share/2), take(ctx, b, Batch, share), take(t.Context(), b, Batch, share/2)}
		wantGranted(t, takers, 1, 0, 0)
		cancel()
		wantGranted(t, takers, 1, 1, 1)
		if err := <-takers[1].outcome; !errors.Is(err, context.Canceled) || b.HeldBytes() != share {
			t.Errorf("got %v, with %d bytes held", err, b.HeldBytes())
		}
	})
}

func TestOnlyStalledHoldersAreEvictedAndOnlyAsManyAsWaitersNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(requestMemory)
		third, timeout := b.Share(Response)/3, Response.Timeout()
		moving, stalledLongest := take(t.Context(), b, Response, third), take(t.Context(), b, Response, third)
		<-time.After(time.Second)
		stalled := take(t.Context(), b, Response, third)
		if <-time.After(time.Hour); len(moving.evicted)+len(stalledLongest.evicted)+len(stalled.evicted) > 0 {
			t.Fatal("evicted with nobody waiting")
		}
		moving.Progress()
		waiter := take(t.Context(), b, Response, third)
		for range 10 {
			<-time.After(timeout - time.Second)
			moving.Progress()
		}
		if len(stalledLongest.evicted) != 1 || len(stalled.evicted)+len(moving.evicted) > 0 {
			t.Fatal("the holder that had stalled for longest was not the only one evicted")
		}
		stalledLongest.Release()
		began, last := time.Now(), take(t.Context(), b, Response, 3*third)
		if at := <-moving.evicted; at.Sub(began) != timeout {
			t.Errorf("evicted after %v", at.Sub(began))
		}
		for _, one := range []*taker{moving, stalled, waiter} {
			one.Release()
		}
		wantGranted(t, []*taker{last}, 1)
	})
}

func TestRequestsThatTakeUsesInOrderAllFinishWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(requestMemory)
		var requests sync.WaitGroup
		for seed := range uint64(200) {
			requests.Go(func() {
				random, account := rand.New(rand.NewPCG(seed, 0)), b.Open(func() {})
				var leases [useCount]Lease
				for use := range useCount {
					if err := account.Take(t.Context(), &leases[use], use, b.Share(use)>>random.IntN(8)); err != nil {
						t.Error(err)
					}
					defer leases[use].Release()
					if <-time.After(time.Duration(random.IntN(1000))); b.HeldBytes() > 33*requestMemory/4 {
						t.Errorf("%d bytes are held", b.HeldBytes())
					}
				}
			})
		}
		if requests.Wait(); b.HeldBytes() != 0 {
			t.Errorf("%d bytes are left behind", b.HeldBytes())
		}
	})
}
