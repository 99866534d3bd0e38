package clientcmd

import (
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestAFullDiskIsNamedByProduceAndFailsTheHealthCheck(t *testing.T) {
	t.Parallel()
	s := startCluster(t, 1, "minnow.disk.budget=16MiB")
	s.ok("topic create bulk")
	s.ok("topic create small")
	s.ok("health", "healthy: 1 broker")

	megabytes := strings.Repeat(strings.Repeat("x", 100_000)+"\n", 200)
	s.with(megabytes).expect(cli.ExitUnavailable, "produce bulk --timeout 1s", "the disk of broker 1, or its disk budget, is full", "minnow.drop")
	s.expect(cli.ExitFailure, "health --allow-degraded", "unhealthy:", "broker 1 refuses records, because its disk or its disk budget is full")

	s.ok("topic delete bulk --yes")
	s.with("x\n").ok("produce small")
	s.ok("health", "healthy: 1 broker")
}
