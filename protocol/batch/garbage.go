package batch

import (
	"runtime"
	"runtime/metrics"
)

// collectGarbageFor runs a garbage collection if a large allocation would exceed the runtime's memory
// limit. The runtime itself allocates first and collects afterwards. So the previous batch's buffer,
// whose lease has ended, would otherwise still be in memory beside the new one.
func collectGarbageFor(bytes int) {
	if bytes <= maxPooledBytes {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/gomemlimit:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
	}
	metrics.Read(samples)
	limit, used := samples[0].Value.Uint64(), samples[1].Value.Uint64()-samples[2].Value.Uint64()-samples[3].Value.Uint64()
	if used+uint64(bytes) > limit {
		runtime.GC()
	}
}

// resize gives a buffer a length, and replaces it if it is too small. The contents are not kept.
func resize(buffer *[]byte, size int) {
	if size > cap(*buffer) {
		*buffer = nil // so that collectGarbageFor can free it
		collectGarbageFor(size)
		*buffer = make([]byte, size)
	}
	*buffer = (*buffer)[:size]
}
