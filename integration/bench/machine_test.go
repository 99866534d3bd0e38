//go:build linux

package main

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestTheCPUClockOfAProcessIsTheOneThatItReadsItself(t *testing.T) {
	own := func() time.Duration {
		var spent unix.Timespec
		if err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &spent); err != nil {
			t.Fatal(err)
		}
		return time.Duration(spent.Nano())
	}
	before := own()
	got, err := cpuTime(os.Getpid())
	if after := own(); err != nil || got < before || got > after {
		t.Errorf("got %v, want between %v and %v: %v", got, before, after, err)
	}
}
