package main

import (
	"runtime/debug"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/config"
)

// programBytes is what the binary's own pages add to the memory that the Go runtime counts.
const programBytes = 28 << 20

// limitRuntime has the garbage collector work harder near the memory limit. The
// runtime is the whole process's, so an embedded broker leaves it alone.
func limitRuntime(settings *config.Settings, environment []string) {
	limit := config.MemoryLimit.Get(settings)
	if limit > 0 && !slices.ContainsFunc(environment, func(entry string) bool { return strings.HasPrefix(entry, "GOMEMLIMIT=") }) {
		// The runtime's limit is soft. A tenth is left for what is allocated while the collector catches up.
		debug.SetMemoryLimit(limit - programBytes - limit/10)
	}
}
