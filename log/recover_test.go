package log

import (
	"bytes"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

// readCounter counts the bytes read from segments.
type readCounter struct {
	vfs.FS
	bytes int
}

type countedFile struct {
	vfs.File
	counter *readCounter
}

func (c *readCounter) Open(path string) (vfs.File, error) {
	file, err := c.FS.Open(path)
	if err != nil || !strings.HasSuffix(path, segmentSuffix) {
		return file, err
	}
	return countedFile{file, c}, nil
}

func (f countedFile) ReadAt(data []byte, offset int64) (int, error) {
	f.counter.bytes += len(data)
	return f.File.ReadAt(data, offset)
}

func TestRecoveryReadsOnlyWhatFollowsTheCheckpoint(t *testing.T) {
	f := newFixture(t, segmentsOf(1000))
	f.fill(52)
	f.must(f.Close())
	reopen := func() (readBytes int) {
		counter := &readCounter{FS: f.disk}
		operations := f.operations(func() {
			var err error
			f.Log, err = Open(Options{FS: counter, Root: f.root, Topic: "orders", Key: testKey(), Manifest: f.manifest, Config: f.topic})
			f.must(err)
		})
		equal(t, "writes", describe(slices.DeleteFunc(operations, func(op memfs.Op) bool { return filepath.Ext(op.Path) == indexSuffix })), "")
		return counter.bytes
	}
	equal(t, "bytes read after a clean stop", reopen(), 0)
	f.fill(4)
	f.acknowledge()
	equal(t, "bytes read after a crash", reopen(), 800)
}

func TestTornTailIsCutAtEveryByte(t *testing.T) {
	for length := 401; length < 600; length++ {
		f := newFixture(t, testConfig())
		f.fill(2)
		f.acknowledge()
		f.fill(1)
		disk := f.disk.Kill()
		f.edit(disk, f.segmentPath(0), func(data []byte) []byte { return data[:length] })
		f.must(f.openOn(disk))
		equal(t, "reported", strings.Contains(f.warnings.String(), "cutting off"), true)
		f.cutPower()
		data, err := vfs.ReadFile(f.disk, f.segmentPath(0))
		f.must(err)
		equal(t, "size", len(data), 400)
		equal(t, "next offset", f.add(sized(200, testMillis)), 2)
	}
}

func TestSegmentAfterATornOneIsDroppedForGood(t *testing.T) {
	f := newFixture(t, segmentsOf(400))
	f.fill(1)
	f.acknowledge()
	f.fill(3)
	disk := f.disk.Kill()
	f.edit(disk, f.segmentPath(2), slices.Clone)
	f.must(disk.SyncDir(f.directory()))
	f.must(f.openOn(disk.PowerCut(nil)))
	equal(t, "end", f.Offsets().End, 1)

	// The first segment now ends where the dropped one began.
	f.fill(1)
	f.acknowledge()
	f.cutPower()
	equal(t, "end", f.Offsets().End, 2)
}

func contents(f *fixture, disk *memfs.FS) map[string]string {
	entries, _ := disk.List(f.directory()) // A missing directory has no contents.
	all := map[string]string{}
	for _, entry := range entries {
		data, err := vfs.ReadFile(disk, f.path(entry.Name))
		f.must(err)
		if filepath.Ext(entry.Name) != indexSuffix {
			all[entry.Name] = string(data)
		}
	}
	return all
}

func TestDamageIsReportedAndLeftAlone(t *testing.T) {
	remove := func(base int64) func(*fixture, *memfs.FS) {
		return func(f *fixture, disk *memfs.FS) { f.must(disk.Remove(f.segmentPath(base))) }
	}
	shorten := func(base int64, size int) func(*fixture, *memfs.FS) {
		return func(f *fixture, disk *memfs.FS) {
			f.edit(disk, f.segmentPath(base), func(data []byte) []byte { return data[:size] })
		}
	}
	faults := map[string]func(*fixture, *memfs.FS){
		"directory deleted": func(f *fixture, disk *memfs.FS) { f.must(disk.RemoveAll(f.directory())) },
		"directory emptied": func(f *fixture, disk *memfs.FS) {
			f.must(errors.Join(disk.RemoveAll(f.directory()), disk.MkdirAll(f.directory())))
		},
		"first segment missing":  remove(0),
		"middle segment missing": remove(2),
		"last segment missing":   remove(4),
		"middle segment cut":     shorten(2, 399),
		"last segment cut":       shorten(4, 300),
		"last batch missing":     shorten(4, 200),
		"last segment emptied":   shorten(4, 0),
		"another topic's records": func(f *fixture, disk *memfs.FS) {
			f.must(vfs.WriteFile(disk, f.path(identityName), vfs.AddChecksum([]byte("topic=other"))))
		},
	}
	stops := map[string]func(*fixture) *memfs.FS{
		"a clean stop": (*fixture).stop,
		"a kill":       (*fixture).crash,
	}
	for fault, apply := range faults {
		for how, stop := range stops {
			t.Run(fault+" after "+how, func(t *testing.T) {
				f := newFixture(t, segmentsOf(400))
				f.fill(6)
				f.acknowledge()
				disk := stop(f)
				apply(f, disk)
				before := contents(f, disk)
				err := successor(t, f).openOn(disk)
				if !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), "orders-3") || !strings.Contains(err.Error(), f.directory()) {
					t.Fatalf("got %v, want damage that names the partition and its directory", err)
				}
				equal(t, "files are untouched", maps.Equal(contents(f, disk), before), true)
			})
		}
	}
}

func TestFlippedBitInSyncedDataThatRecoveryReadsIsDamage(t *testing.T) {
	for _, position := range []int{7, 11, 16, 20, 150} {
		f := newFixture(t, testConfig())
		f.fill(3)
		disk := f.crash()
		f.edit(disk, f.segmentPath(0), func(data []byte) []byte { data[200+position] ^= 4; return data })
		if err := f.openOn(disk); !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), "byte 200, offset 1") {
			t.Fatalf("byte %d: got %v, want damage that names the place", position, err)
		}
	}
}

func TestDamageBelowTheCheckpointIsReportedByTheRead(t *testing.T) {
	f := newFixture(t, segmentsOf(400))
	f.fill(8)
	f.restart()
	f.edit(f.disk, f.segmentPath(0), func(data []byte) []byte { data[208] = 0x7f; return data })
	f.edit(f.disk, f.segmentPath(2), func(data []byte) []byte { return data[:100] })
	f.must(f.disk.Remove(f.segmentPath(4)))
	for _, offset := range []int64{1, 3, 4} {
		_, err := f.Read(offset, ToLogEnd, 1000, true)
		equal(t, "damage", errors.Is(err, vfs.ErrCorrupt), true)
	}
	batches, _ := f.fetch(6, ToLogEnd, 1000, true)
	equal(t, "intact batches", len(batches), 2)
}

func TestLostCheckpointAndIdentityAreRebuilt(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"flipped":   func(data []byte) []byte { data[12] ^= 1; return data },
		"malformed": func([]byte) []byte { return vfs.AddChecksum([]byte{2, 0, 9}) },
	} {
		t.Run(name, func(t *testing.T) {
			f, m, rng := newFixture(t, segmentsOf(1500)), &model{}, seeded(4)
			for range 40 {
				m.batches = append(m.batches, m.nextBatch(rng, testMillis))
				f.add(m.batches[len(m.batches)-1])
			}
			disk := f.stop()
			f.edit(disk, f.path(checkpointName), spoil)
			f.must(disk.Remove(f.path(identityName)))
			f.must(f.openOn(disk))
			m.compare(f)
			f.restart()
			equal(t, "warnings", strings.Count(f.warnings.String(), "checkpoint is damaged"), 1)
			equal(t, "identity files", len(f.files(identityName)), 1)
		})
	}
}

func TestLostCheckpointKeepsTheOffsetsOfDeletedRecords(t *testing.T) {
	for _, start := range []int64{2, 3, 6} {
		f := newFixture(t, segmentsOf(400))
		f.fill(6)
		f.acknowledge()
		f.must(f.DeleteBefore(start))
		disk := f.stop()
		f.must(disk.Remove(f.path(checkpointName)))
		f.must(f.openOn(disk))
		equal(t, "offsets", f.Offsets(), Offsets{Start: start, End: 6, Synced: 6, HighWatermark: start, LastStable: start})
		equal(t, "batches", int64(len(f.all())), 6-start)
	}
}

// FuzzRecovery puts arbitrary bytes behind a synced prefix, in a later segment and
// in the checkpoint. Recovery must report damage, or give a log that works.
func FuzzRecovery(fuzz *testing.F) {
	seed, m, rng := newFixture(fuzz, testConfig()), &model{}, seeded(5)
	seed.fill(2)
	seed.must(seed.Checkpoint())
	checkpoint, err := vfs.ReadChecksummed(seed.disk, seed.path(checkpointName))
	seed.must(err)
	var tail []byte
	for range 8 {
		b := m.nextBatch(rng, testMillis)
		seed.add(b)
		m.batches, tail = append(m.batches, b), append(tail, b...)
	}
	first := len(m.batches[0])
	fuzz.Add(tail, []byte{}, uint8(0), []byte{})
	fuzz.Add(tail[:len(tail)-9], make([]byte, 100), uint8(3), checkpoint)
	fuzz.Add(tail[:first], tail[first:], uint8(m.batches[1].BaseOffset()), checkpoint)

	fuzz.Fuzz(func(t *testing.T, tail, later []byte, laterBase uint8, checkpoint []byte) {
		f := newFixture(t, testConfig())
		f.fill(2)
		f.acknowledge()
		synced, disk := f.all(), f.disk.Kill()
		f.edit(disk, f.segmentPath(0), func(data []byte) []byte { return append(data, tail...) })
		f.must(vfs.WriteFile(disk, f.segmentPath(max(int64(laterBase), 2)), later))
		// A checkpoint that passes its checksum is believed, so only one that
		// fails to decode leaves the outcome certain.
		_, err := decodeSnapshot(checkpoint)
		believed := err == nil
		f.must(vfs.WriteFile(disk, f.path(checkpointName), vfs.AddChecksum(checkpoint)))

		if err := f.openOn(disk); believed && errors.Is(err, vfs.ErrCorrupt) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
		before := f.AdvanceHighWatermark(f.Offsets().End)
		if believed {
			fetched, readErr := f.Read(before.Start, ToLastStable, 300, true)
			fetched.Records.Release()
			_, _, timeErr := f.MaxTimestamp()
			for _, err := range []error{readErr, timeErr} {
				equal(t, "a read works or reports damage", err == nil || errors.Is(err, vfs.ErrCorrupt), true)
			}
		} else {
			all := f.all()
			equal(t, "the synced batches are kept", bytes.Equal(all[0], synced[0]) && bytes.Equal(all[1], synced[1]), true)
		}
		f.cutPower()
		equal(t, "offsets after a second recovery", f.AdvanceHighWatermark(before.End), before)
	})
}
