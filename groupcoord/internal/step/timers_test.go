package step

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/coord"
)

func TestTimersFireByDeadlineAndThenInTheOrderSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var timers Timers
	var fired, want []int
	all := make([]Timer, 100)
	due := make([]time.Time, len(all))
	for range 1000 {
		i := random.IntN(len(all))
		want = slices.DeleteFunc(want, func(other int) bool { return other == i })
		if random.IntN(4) == 0 {
			timers.Stop(&all[i])
			continue
		}
		all[i].Fire = func(*Step) { fired = append(fired, i) }
		due[i] = time.Unix(1+random.Int64N(10), 0)
		timers.Set(&all[i], due[i])
		want = append(want, i)
	}
	slices.SortStableFunc(want, func(a, b int) int { return due[a].Compare(due[b]) })

	for !timers.Next().IsZero() {
		before := len(fired)
		timers.FireNext(&Step{Now: coord.Time{Monotonic: timers.Next().Add(-1)}})
		timers.FireNext(&Step{Now: coord.Time{Monotonic: timers.Next()}})
		if len(fired) != before+1 {
			t.Fatalf("%d timers fired, want the one that was due", len(fired)-before)
		}
	}
	if !slices.Equal(fired, want) {
		t.Errorf("fired %v, want %v", fired, want)
	}
}
