//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

// field returns what follows "name:" in a file of /proc.
func field(t harness.T, path, name string) string {
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func megabytes(t harness.T, path, name string) float64 {
	kibibytes, err := strconv.ParseFloat(strings.TrimSuffix(field(t, path, name), " kB"), 64)
	harness.Must(t, err)
	return kibibytes * 1024 / 1e6
}

// memory returns VmRSS or VmHWM of the first node, in MB.
func (d *deployment) memory(name string) float64 {
	return megabytes(d.t, fmt.Sprintf("/proc/%d/status", d.processes[0].PID()), name)
}

// cpu returns the seconds that the nodes have run for, in user and kernel mode.
func (d *deployment) cpu() (seconds float64) {
	const userTime, systemTime, ticksPerSecond = 11, 12, 100
	for _, process := range d.processes {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", process.PID()))
		harness.Must(d.t, err)
		_, rest, _ := strings.Cut(string(text), ") ")
		for _, place := range []int{userTime, systemTime} {
			ticks, err := strconv.ParseFloat(strings.Fields(rest)[place], 64)
			harness.Must(d.t, err)
			seconds += ticks / ticksPerSecond
		}
	}
	return seconds
}

// settle gives each measurement the same machine: nothing waits to be written, and the memory that the page cache will
// take has just been used. On a virtual machine, memory that has lain free is several times slower to fill.
func settle(t harness.T, bytes int) {
	time.Sleep(500 * time.Millisecond) // For the deletion of the last measurement's topic.
	syscall.Sync()
	path := filepath.Join(t.TempDir(), "primer")
	file, err := os.Create(path)
	harness.Must(t, err)
	block := make([]byte, 1<<20)
	for written := 0; written < bytes+bytes/4; written += len(block) {
		_, err := file.Write(block)
		harness.Must(t, err)
	}
	harness.Must(t, file.Close())
	harness.Must(t, os.Remove(path))
}

func describeMachine(t harness.T) string {
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	harness.Must(t, err)
	return fmt.Sprintf("%d cores (%s), %.0f GB, Linux %s, %s", runtime.NumCPU(), field(t, "/proc/cpuinfo", "model name"),
		megabytes(t, "/proc/meminfo", "MemTotal")/1000, strings.TrimSpace(string(kernel)), runtime.Version())
}
