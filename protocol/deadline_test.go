package protocol

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestADeadlineMovesOnlyWhenItWouldBeLateOrNoticeablyEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const never = -1
		start := time.Now()
		var got []time.Duration
		deadline := NewDeadline(func(at time.Time) error {
			if got = append(got, at.Sub(start)); at.IsZero() {
				got[len(got)-1] = never
			}
			return nil
		})
		for _, step := range []struct{ pause, timeout time.Duration }{
			{0, 0}, {0, time.Minute}, {50 * time.Millisecond, time.Minute}, {50 * time.Millisecond, time.Minute}, {0, time.Second}, {0, 0}, {0, 0},
		} {
			time.Sleep(step.pause)
			if err := deadline.Extend(step.timeout); err != nil {
				t.Fatal(err)
			}
		}
		if want := []time.Duration{time.Minute, time.Minute + 100*time.Millisecond, 1100 * time.Millisecond, never}; !slices.Equal(got, want) {
			t.Errorf("the socket was given %v, want %v", got, want)
		}
	})
}
