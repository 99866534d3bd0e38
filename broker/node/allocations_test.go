package node_test

import (
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/node/nodetest"
	"github.com/minnow/minnow/protocol/batch"
)

// leastAllocations returns the least of many counts. A periodic task adds to some, and so does a pool that drops what it was
// given, as the race detector has pools do.
func leastAllocations(run func()) int {
	least := math.MaxInt
	for range 100 {
		least = min(least, int(testing.AllocsPerRun(1, run)))
	}
	return least
}

func TestProduceAndFetchKeepTheirAllocationCounts(t *testing.T) {
	// With the race detector, the compiler keeps the temporary in append(list, make(...)...), and kmsg decodes
	// a fetch's two lists that way.
	temporaries := 0
	if build, _ := debug.ReadBuildInfo(); slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		temporaries = 2
	}
	for _, test := range []struct {
		valueBytes, fetchAllocations int
	}{{100, 2 + temporaries}, {100_000, 6 + temporaries}} {
		w := nodetest.Start(t, "minnow.topics", "t", "minnow.durability", "os").Dial()
		records := nodetest.BatchOf(batch.Plain(), strings.Repeat("x", test.valueBytes))
		w.Produce("t", 0, records)
		if got := leastAllocations(roundTrips(w, nodetest.FetchRequest("t", 0), 1)); got > test.fetchAllocations {
			t.Errorf("a fetch of %d bytes makes %d allocations, not %d", test.valueBytes, got, test.fetchAllocations)
		}
		if got := leastAllocations(roundTrips(w, nodetest.ProduceRequest("t", 0, records), 1)); got > 0 {
			t.Errorf("a produce of %d bytes makes %d allocations", test.valueBytes, got)
		}
	}
}
