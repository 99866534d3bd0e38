//go:build soak

package log

import (
	"fmt"
	"testing"
)

func TestSoakCrashesAndErrors(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			t.Log(crashEverywhere(t, 100+seed, 2*workloadSteps), "recoveries")
			failEverywhere(t, 100+seed, 2*workloadSteps)
			crashRepeatedly(t, 100+seed, 150)
			crashFollowerEverywhere(t, 100+seed, 2*workloadSteps)
		})
	}
}
