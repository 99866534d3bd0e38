package clientcmd

import (
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/admin"
)

func TestHealthWaitsForNodesThatMayStillRegisterAsBrokers(t *testing.T) {
	for name, test := range map[string]struct {
		wait, registeredAfter, wantDelay time.Duration
		wantBrokers                      int
	}{
		"the others register":             {time.Minute, time.Second, time.Second, 3},
		"the others are only controllers": {time.Minute, time.Hour, registrationWait, 1},
		"without --wait":                  {0, time.Second, 0, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			check := func() (admin.Health, error) {
				if time.Since(start) < test.registeredAfter {
					return admin.Health{Brokers: 1, MayGainBrokers: true}, nil
				}
				return admin.Health{Brokers: 3}, nil
			}
			isGood := func(admin.Health) bool { return true }
			health, err := awaitHealth(t.Context(), check, test.wait, isGood, cli.NewProgress(cli.Process{Stderr: io.Discard}))
			if err != nil || health.Brokers != test.wantBrokers || time.Since(start) != test.wantDelay {
				t.Errorf("%s: got %d brokers after %v, with the error %v", name, health.Brokers, time.Since(start), err)
			}
		})
	}
}
