package activity

import (
	"fmt"
	"os"
	"runtime/metrics"
)

// ProcessUsage returns the processor time that this process has had, and its memory.
// That is the resident set on Linux, and elsewhere what the Go runtime holds.
func ProcessUsage() (cpuSeconds float64, memoryBytes int64) {
	if pages, err := os.ReadFile("/proc/self/statm"); err == nil {
		var mapped, resident int64
		if _, err := fmt.Sscan(string(pages), &mapped, &resident); err == nil {
			return cpuTime().Seconds(), resident * int64(os.Getpagesize())
		}
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return cpuTime().Seconds(), int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}
