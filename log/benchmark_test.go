package log

import (
	"errors"
	"testing"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/batch"
)

// openOnDisk opens a log on real files that are never synced.
func openOnDisk(t testing.TB, topic *config.Topic, maxOpen int) (*Log, *vfs.Cache) {
	t.Helper()
	disk := vfs.WithoutSync(vfs.OS())
	dir, err := datadir.Open(disk, t.TempDir(), datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
	equal(t, "open the directory", err, nil)
	files := vfs.NewCache(disk, maxOpen)
	l, err := Open(Options{FS: files, Root: dir.PartitionsPath(), Topic: "orders", Key: testKey(), Manifest: dir.Manifest(), Config: topic})
	equal(t, "open the log", err, nil)
	t.Cleanup(func() { equal(t, "close", errors.Join(l.Close(), dir.Close()), nil) })
	return l, files
}

func benchmarkConfig() *config.Topic {
	topic := segmentsOf(64 << 20)
	topic.IndexIntervalBytes, topic.RetentionBytes = 4096, 0
	return topic
}

func appendAndSync(t testing.TB, l *Log, b batch.Batch) {
	_, err := l.Append(b, AppendOptions{})
	equal(t, "append", err, nil)
	synced, err := l.Sync()
	equal(t, "sync", err, nil)
	l.AdvanceHighWatermark(synced)
}

func readAndRelease(t testing.TB, l *Log, offset int64) {
	fetched, err := l.Read(offset, ToLastStable, 64<<10, true)
	equal(t, "read", err == nil && fetched.Records.Len() > 0, true)
	fetched.Records.Release()
}

func TestAppendSyncAndTailReadDoNotAllocate(t *testing.T) {
	l, _ := openOnDisk(t, benchmarkConfig(), 16)
	batches := make([]batch.Batch, 1001)
	for sequence := range batches {
		batches[sequence] = idempotent(1, 0, int32(sequence), 1)
	}
	var offset int64
	allocations := testing.AllocsPerRun(1000, func() {
		appendAndSync(t, l, batches[offset])
		readAndRelease(t, l, offset)
		offset++
	})
	equal(t, "allocations", allocations, 0)
}

// BenchmarkAppend includes Sync's bookkeeping, but not the disk's wait.
func BenchmarkAppend(b *testing.B) {
	l, _ := openOnDisk(b, benchmarkConfig(), 16)
	records := sized(1024, testMillis)
	b.SetBytes(int64(len(records)))
	b.ReportAllocs()
	for n := 1; b.Loop(); n++ {
		appendAndSync(b, l, records)
		if n%100_000 == 0 {
			equal(b, "delete", l.DeleteBefore(int64(n)), nil)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	const batches = 50_000
	l, _ := openOnDisk(b, benchmarkConfig(), 16)
	records := sized(1024, testMillis)
	for range batches {
		appendAndSync(b, l, records)
	}
	b.Run("tail", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			readAndRelease(b, l, batches-10)
		}
	})
	b.Run("anywhere", func(b *testing.B) {
		b.ReportAllocs()
		for rng := seeded(1); b.Loop(); {
			readAndRelease(b, l, rng.Int64N(batches))
		}
	})
}
