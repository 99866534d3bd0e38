//go:build linux

// Package edge runs the binary as a small unattended machine would: short of disk, short of memory, and mostly idle.
package edge

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

const mebibyte = 1 << 20

// startEdge starts a lone broker with the edge profile, on overrides.
func startEdge(t *testing.T, overrides harness.Properties, flags ...string) *harness.Broker {
	t.Helper()
	properties := harness.Properties{
		"node.id": "1", "listeners": "PLAINTEXT://" + harness.FreeAddress(t), "log.dirs": t.TempDir(), "group.initial.rebalance.delay.ms": "0",
	}
	maps.Copy(properties, overrides)
	return harness.StartMinnow(t, properties, append([]string{"--profile", "edge"}, flags...)...)
}

// noise returns bytes that do not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// procField returns the first number after "name:" in a file of /proc/PID.
func procField(t *testing.T, broker *harness.Broker, file, name string) int64 {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", broker.PID(), file))
	harness.Must(t, err)
	_, rest, _ := strings.Cut("\n"+string(text), "\n"+name+":")
	number, err := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
	harness.Must(t, err)
	return number
}
