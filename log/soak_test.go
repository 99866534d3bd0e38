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
			t.Log(crashEverywhere(t, newFixture, 100+seed, 2*workloadSteps), "recoveries")
			crashEverywhere(t, newFixtureWithoutJournal, 100+seed, workloadSteps)
			failEverywhere(t, 100+seed, 2*workloadSteps)
			crashRepeatedly(t, 100+seed, 150)
			crashFollowerEverywhere(t, 100+seed, 2*workloadSteps)
		})
	}
}

func TestSoakGarbledPages(t *testing.T) {
	for name, w := range garblingWorkloads() {
		for seed := range uint64(6) {
			t.Run(fmt.Sprint(name, " seed ", seed), func(t *testing.T) {
				t.Parallel()
				garbleEverywhere(t, w, 100+seed, w.rounds+1, 1)
				for round := range uint64(20) {
					garbleRepeatedly(t, w, 1000*seed+round, 25)
				}
			})
		}
	}
}
