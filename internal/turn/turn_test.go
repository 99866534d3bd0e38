package turn

import (
	"testing"
	"testing/synctest"
)

func TestWaiterIsDurablyBlockedUntilItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock Lock
		lock.Lock()
		entered := make(chan struct{}, 1)
		go func() {
			lock.Lock()
			defer lock.Unlock()
			entered <- struct{}{}
		}()
		if synctest.Wait(); len(entered) > 0 {
			t.Fatal("two held the lock")
		}
		lock.Unlock()
		<-entered
	})
}
