package fifo

import (
	"testing"
	"testing/synctest"
)

func TestWaiterIsDurablyBlockedUntilItHasTheLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock Mutex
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

func TestWaitersGetTheLockInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock Mutex
		lock.Lock()
		entered := make(chan int)
		for number := range 3 {
			go func() {
				lock.Lock()
				defer lock.Unlock()
				entered <- number
			}()
			synctest.Wait()
		}
		lock.Unlock()
		for want := range 3 {
			if got := <-entered; got != want {
				t.Errorf("waiter %d was next, but %d got the lock", want, got)
			}
		}
		lock.Lock()
	})
}
