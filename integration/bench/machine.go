//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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
	for _, process := range d.processes {
		spent, err := cpuTime(process.PID())
		harness.Must(d.t, err)
		seconds += spent.Seconds()
	}
	return seconds
}

// cpuTime reads a process's CPU clock. /proc counts in ticks of 10 ms, of which a whole fetch takes only a few dozen.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2
	var spent unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &spent) // The id is that of clock_getcpuclockid(3).
	return time.Duration(spent.Nano()), err
}

// checkDisk refuses a directory in memory, where an fsync does nothing.
func checkDisk(directory string) error {
	var system unix.Statfs_t
	if err := unix.Statfs(directory, &system); err != nil {
		return fmt.Errorf("%s: %w: set TMPDIR to a directory on a disk", directory, err)
	}
	if system.Type == unix.TMPFS_MAGIC {
		return fmt.Errorf("%s is in memory, where an fsync does nothing: set TMPDIR to a directory on a disk", directory)
	}
	return nil
}

// quiesce gives each measurement the same machine: nothing waits to be written, and the memory that the page cache will
// take has just been used. On a virtual machine, memory that has lain free is several times slower to fill.
func quiesce(t harness.T, bytes int) {
	time.Sleep(500 * time.Millisecond) // For the deletion of the last measurement's topic.
	unix.Sync()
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
