package txn

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWithoutAControllerNobodyWaitsLongForAProducerID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ids := newProducerIDs(func(ctx context.Context) (int64, int32, error) {
			<-ctx.Done()
			return 0, 0, ctx.Err()
		})
		began := time.Now()
		var producers sync.WaitGroup
		for range 10 {
			producers.Go(func() {
				if id, err := ids.next(t.Context()); err == nil || id != noProducerID || time.Since(began) != allocationTimeout {
					t.Errorf("got %d and %v after %v", id, err, time.Since(began))
				}
			})
		}
		producers.Wait()
	})
}
