//go:build soak

package log

import (
	"encoding/binary"
	"runtime"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/batch"
)

func TestSoakCompactionAgainstItsModel(t *testing.T) {
	for seed := range uint64(200) {
		holdToModel(t, 100+seed, 120)
	}
	for seed := range uint64(3) {
		faultEverywhere(t, 100+seed, cutPowerAt)
		faultEverywhere(t, 100+seed, failAt)
	}
}

func TestSoakTenMillionKeysFitTheCleanersMemory(t *testing.T) {
	const keys, rewritten, batchRecords = 10_000_000, 2_000_000, 1000
	const keyBytes = 128 << 20 // the default of log.cleaner.dedupe.buffer.size
	// bufferBytes allows for all that is not keys: buffers, indexes and checkpoints.
	const bufferBytes = 4 << 20

	disk := vfs.OS()
	f := &fixture{t: t, now: time.UnixMilli(testMillis)}
	dir, err := datadir.Open(disk, t.TempDir(), datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
	f.must(err)
	defer func() { f.must(dir.Close()) }()
	f.Log, err = Open(Options{FS: disk, Root: dir.PartitionsPath(), Key: testKey(), Manifest: dir.Manifest(), Config: compactedConfig(32 << 20)})
	f.must(err)
	defer func() { f.must(f.Close()) }()

	// Every key is written once, and then every fifth again.
	keyAt := func(offset int64) uint64 {
		if offset < keys {
			return uint64(offset)
		}
		return uint64(offset-keys) * keys / rewritten
	}
	var builder batch.Builder
	for offset := int64(0); offset < keys+rewritten; {
		builder.Reset(batch.Plain())
		for range batchRecords {
			builder.Add(batch.Record{Timestamp: testMillis, Key: binary.BigEndian.AppendUint64(nil, keyAt(offset)), Value: []byte("value")})
			offset++
		}
		f.add(builder.Finish())
	}
	f.roll()

	began := time.Now()
	peak := peakLiveBytes(func() { f.must(f.Compact(t.Context(), f.now, NewCleaner(keyBytes))) })
	t.Logf("%d keys in %v, with at most %.1f MiB live for a budget of %d MiB", keys, time.Since(began), float64(peak)/(1<<20), keyBytes>>20)
	if peak > keyBytes+bufferBytes || peak < keyBytes/2 {
		t.Errorf("the heap grew by %d bytes", peak)
	}

	count := 0
	for offset := int64(0); offset < f.Offsets().End; {
		batches, fetched := f.fetch(offset, ToLogEnd, 1<<20, true)
		for _, b := range batches {
			f.must(batch.Scan(b, func(r *batch.Record) bool {
				key := binary.BigEndian.Uint64(r.Key)
				if count++; key != keyAt(r.Offset) || r.Offset < keys && key%(keys/rewritten) == 0 {
					t.Fatalf("offset %d holds key %d", r.Offset, key)
				}
				return true
			}))
		}
		offset = fetched.Next
	}
	equal(t, "records", count, keys)
}

// peakLiveBytes samples, while action runs, how much the heap has grown after a collection.
func peakLiveBytes(action func()) int64 {
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, done, result := live(), make(chan struct{}), make(chan int64, 1)
	go func() {
		ticker := time.NewTicker(50 * time.Millisecond)
		defer ticker.Stop()
		for peak := int64(0); ; {
			select {
			case <-ticker.C:
				peak = max(peak, live()-before)
			case <-done:
				result <- peak
				return
			}
		}
	}()
	func() {
		defer close(done)
		action()
	}()
	return <-result
}
