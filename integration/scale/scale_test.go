//go:build linux

// Package scale runs the binary with many partitions, groups and connections, and for a long time. It reads what the
// broker uses from /proc and /metrics. Tests assert on memory and counts; only benchmarks speak of time.
package scale

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/minnow/minnow/integration/harness"
)

const mebibyte = 1 << 20

// subject is a lone broker that serves HTTP.
type subject struct {
	*harness.Broker
	t    testing.TB
	http string
}

func start(t testing.TB, overrides harness.Properties, flags ...string) *subject {
	t.Helper()
	properties := harness.Properties{"node.id": "1", "listeners": "PLAINTEXT://" + harness.FreeAddress(t), "log.dirs": t.TempDir()}
	maps.Copy(properties, overrides)
	address := harness.FreeAddress(t)
	return &subject{Broker: harness.StartMinnow(t, properties, append([]string{"--http", address}, flags...)...), t: t, http: address}
}

// numberAfter returns the number that follows prefix at the start of a line.
func (s *subject) numberAfter(text []byte, prefix string) int64 {
	s.t.Helper()
	_, rest, found := strings.Cut("\n"+string(text), "\n"+prefix)
	if !found {
		s.t.Fatalf("no line starts with %q", prefix)
	}
	line, _, _ := strings.Cut(rest, "\n")
	number, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
	harness.Must(s.t, err)
	return int64(number)
}

// memory returns a field of /proc/PID/status in bytes. RssAnon is what the process holds without its executable's pages,
// and VmHWM the most that was ever resident.
func (s *subject) memory(field string) int64 {
	s.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.PID()))
	harness.Must(s.t, err)
	return s.numberAfter(text, field+":") << 10
}

func (s *subject) descriptors() int64 {
	s.t.Helper()
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", s.PID()))
	harness.Must(s.t, err)
	return int64(len(open))
}

// cpuTime is exact, where /proc/PID/stat counts in hundredths of a second.
func (s *subject) cpuTime() (total time.Duration) {
	s.t.Helper()
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.PID()))
	harness.Must(s.t, err)
	for _, thread := range threads {
		text, err := os.ReadFile(thread)
		harness.Must(s.t, err)
		total += time.Duration(s.numberAfter(text, ""))
	}
	return total
}

// metric scrapes /metrics, and returns the value of one without labels.
func (s *subject) metric(name string) int64 {
	s.t.Helper()
	response, err := http.Get("http://" + s.http + "/metrics") //nolint:noctx // The test's timeout bounds it.
	harness.Must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	harness.Must(s.t, err)
	return s.numberAfter(text, name+" ")
}

// bytesWritten counts what went to sockets as well as files.
func (s *subject) bytesWritten() int64 {
	s.t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", s.PID()))
	harness.Must(s.t, err)
	return s.numberAfter(text, "wchar:")
}

func median[T cmp.Ordered](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
