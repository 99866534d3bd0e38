package network

import (
	"runtime"
	"testing"
	"time"
)

func TestAClosedPipeIsFreedBeforeItsDeadlines(t *testing.T) {
	const pipes = 20_000
	heapBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, later := heapBytes(), time.Now().Add(time.Hour)
	for range pipes {
		near, far := newPipe()
		_, _ = near.SetDeadline(later), far.SetReadDeadline(later)
		_, _ = near.Close(), far.Close()
	}
	if kept := (heapBytes() - before) / pipes; kept > 300 {
		t.Errorf("each closed pipe still takes %d bytes", kept)
	}
}
