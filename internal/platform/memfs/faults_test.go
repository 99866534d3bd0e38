package memfs

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func TestCopyLeavesTheOriginalRunning(t *testing.T) {
	m, file := withFile(t, "s")
	write(t, file, 1, "u")
	copied := m.Copy()
	write(t, file, 2, "v")
	if got := read(m, "a") + " " + read(copied, "a") + " " + read(copied.PowerCut(nil), "a"); got != "suv su s" {
		t.Fatalf("the original, the copy and the copy's disk hold %q", got)
	}
}

func TestHungOperationWaitsForThawOrKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, file := withFile(t, "s")
		results := make(chan error, 1)
		hangSync := func() (resume func()) {
			resume = m.Hang(Sync)
			write(t, file, 1, "u")
			go func() { results <- file.Sync() }()
			if synctest.Wait(); len(results) > 0 {
				t.Fatal("the sync did not wait")
			}
			return resume
		}
		hangSync()()
		check(t, <-results)

		defer hangSync()()
		m.Kill()
		if err := <-results; !errors.Is(err, ErrCrashed) {
			t.Fatalf("the dead process's sync returned %v", err)
		}
	})
}

func TestFlippedBitSurvivesAPowerCut(t *testing.T) {
	m, _ := withFile(t, "1000")
	check(t, m.FlipBit("a", 3, 0))
	if got := read(m, "a") + " " + read(m.PowerCut(nil), "a"); got != "1001 1001" {
		t.Fatalf("before and after the power cut the file holds %q", got)
	}
}

func TestTearingPowerCutDestroysSyncedBytesOfTheSectorBeingWritten(t *testing.T) {
	synced := strings.Repeat("s", sectorBytes+100)
	m, file := withFile(t, synced)
	write(t, file, int64(len(synced)), "u")
	next, torn := m.TearingPowerCut(rand.New(rand.NewPCG(1, 0)))
	got := read(next, "a")
	if got[:sectorBytes] != synced[:sectorBytes] || strings.HasPrefix(got, synced) {
		t.Fatalf("the file holds %q", got)
	}
	if want := []Range{{"a", sectorBytes, int64(len(got) - sectorBytes)}}; !slices.Equal(torn, want) {
		t.Fatalf("the torn ranges are %v, want %v", torn, want)
	}
}
