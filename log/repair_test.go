package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol/batch"
)

// inspect reads the stopped partition on a disk and, if asked, repairs it.
func (f *fixture) inspect(disk *memfs.FS, repair bool) (found *Inspection, err error) {
	dir, err := datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	bounds, _ := dir.Manifest().Get(testKey())
	found, err = Inspect(f.t.Context(), InspectOptions{FS: disk, Root: dir.PartitionsPath(), Topic: "orders", Key: testKey(), Bounds: bounds, Journal: dir.Journal()})
	if err == nil && repair {
		err = found.Repair(f.t.Context(), f.topic)
	}
	return found, err
}

// repairAndOpen also demands that the repair leaves nothing to be found.
func (f *fixture) repairAndOpen(disk *memfs.FS) *Inspection {
	f.t.Helper()
	found, err := f.inspect(disk, true)
	f.must(err)
	disk = disk.PowerCut(nil)
	again, err := f.inspect(disk, false)
	f.must(err)
	if again.Damaged() {
		f.t.Fatalf("after the repair of %+v: %+v", found.Faults, again.Faults)
	}
	f.must(f.openOn(disk))
	f.acknowledge()
	return found
}

func (f *fixture) flip(disk *memfs.FS, path string, bit int) {
	f.t.Helper()
	f.edit(disk, path, func(data []byte) []byte {
		data[bit/8] ^= 1 << (bit % 8)
		return data
	})
}

// crash acknowledges everything, and returns the disk as kill -9 leaves it, but with no second copy of
// any byte. So it is with all but the last page of a large segment.
func (f *fixture) crash() *memfs.FS {
	f.must(f.syncSegments(true))
	f.acknowledge()
	last, copies := f.last(), f.dir.Journal()
	f.must(copies.Wait(copies.Add((*journalUser)(f.Log), journal.Entry{
		Key: f.key, Replaces: true, Segment: last.base, Position: last.size, End: last.end, Epochs: f.epochs.lastBelow(last.end),
	})))
	if data, err := vfs.ReadChecksummed(f.disk, f.path(checkpointName)); err == nil {
		state, err := decodeSnapshot(data)
		f.must(err)
		state.lastPage = nil
		f.must(vfs.ReplaceChecksummed(f.disk, f.path(checkpointName), state.encode()))
	}
	return f.disk.Kill()
}

// wantAllBut demands that the log has the original's records apart from the lost ones.
func (f *fixture) wantAllBut(original []batch.Batch, lost []Range) {
	f.t.Helper()
	want := slices.DeleteFunc(slices.Clone(original), func(b batch.Batch) bool {
		return slices.ContainsFunc(lost, func(r Range) bool { return r.First <= b.BaseOffset() && b.LastOffset() <= r.Last })
	})
	got := slices.DeleteFunc(f.all(), func(b batch.Batch) bool { return b.Count() == 0 })
	if !slices.EqualFunc(got, want, func(a, b batch.Batch) bool { return bytes.Equal(a, b) }) {
		f.t.Fatalf("having lost %v, the log has batches at %v, want %v", lost, baseOffsets(got), baseOffsets(want))
	}
	equal(f.t, "the log end", f.Offsets().End, original[len(original)-1].LastOffset()+1)
}

func TestAFlippedBitCostsItsBatchAtMost(t *testing.T) {
	// A power of two makes a flipped length point at a later batch.
	const size, perSegment, count = 256, 4, 8
	for _, clean := range []bool{true, false} {
		f := newFixture(t, segmentsOf(size*perSegment))
		for range count {
			f.add(sized(size, testMillis))
		}
		original := f.all()
		if clean {
			f.must(f.Checkpoint())
		}
		intact := f.crash()
		for _, victim := range []int64{0, 3, 5, 7} {
			for bit := int(victim); bit < 70*8; bit += 5 {
				disk := intact.Kill()
				f.flip(disk, f.segmentPath(victim/perSegment*perSegment), int(victim%perSegment)*size*8+bit)
				found := f.repairAndOpen(disk)
				inEpoch := bit/8 >= 12 && bit/8 < 16
				want := []Range{{victim, victim}}
				if bit/8 < 8 || inEpoch {
					want = nil
				}
				equal(t, fmt.Sprintf("damage from bit %d of batch %d", bit, victim), found.Damaged(), true)
				equalSlices(t, fmt.Sprintf("the loss from bit %d of batch %d", bit, victim), found.Lost, want)
				f.wantAllBut(original, want)
				equal(t, "quarantine files", len(f.files(quarantineSuffix)), len(want))
			}
		}
	}
}

func TestRepairGivesUpOnlyWhatIsGone(t *testing.T) {
	cut := func(base int64, size int) func(*fixture, *memfs.FS) {
		return func(f *fixture, disk *memfs.FS) {
			f.edit(disk, f.segmentPath(base), func(data []byte) []byte { return data[:size] })
		}
	}
	remove := func(base int64) func(*fixture, *memfs.FS) {
		return func(f *fixture, disk *memfs.FS) { f.must(disk.Remove(f.segmentPath(base))) }
	}
	for name, test := range map[string]struct {
		harm func(*fixture, *memfs.FS)
		lost Range
	}{
		"the first segment":   {remove(0), Range{0, 4}},
		"a middle segment":    {remove(5), Range{5, 9}},
		"the last segment":    {remove(10), Range{10, 12}},
		"an emptied segment":  {cut(5, 0), Range{5, 9}},
		"half a batch":        {cut(5, 500), Range{7, 9}},
		"whole batches":       {cut(10, 200), Range{11, 12}},
		"the whole directory": {func(f *fixture, disk *memfs.FS) { f.must(disk.RemoveAll(f.directory())) }, Range{0, 12}},
		"zeros across batches": {func(f *fixture, disk *memfs.FS) {
			f.edit(disk, f.segmentPath(5), func(data []byte) []byte { clear(data[250:650]); return data })
		}, Range{6, 8}},
	} {
		for _, clean := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, checkpoint %t", name, clean), func(t *testing.T) {
				f := newFixture(t, segmentsOf(1000))
				f.fill(13)
				original := f.all()
				if clean {
					f.must(f.Checkpoint())
				}
				disk := f.crash()
				test.harm(f, disk)
				equalSlices(t, "the loss", f.repairAndOpen(disk).Lost, []Range{test.lost})
				f.wantAllBut(original, []Range{test.lost})
				all := f.all()
				equal(t, "where a consumer ends", all[len(all)-1].LastOffset(), 12)
				equal(t, "the next offset", f.add(sized(200, testMillis)), 13)
			})
		}
	}
}

func TestATornWriteIsNoDamage(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(3)
	disk := f.crash()
	f.edit(disk, f.segmentPath(0), func(data []byte) []byte { return append(data, data[:100]...) })
	found := f.repairAndOpen(disk)
	equal(t, "damaged", found.Damaged(), false)
	equal(t, "notes", len(found.Faults), 1)
	equal(t, "the log end", f.Offsets().End, 3)
}

func TestBatchesInsideARecordAreNotTakenForTheLogs(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(1)
	inner := sized(200, testMillis)
	headerFix{2, 0}.applyTo(inner)
	var builder batch.Builder
	builder.Reset(batch.Plain())
	for range 3 {
		builder.Add(batch.Record{Timestamp: testMillis, Value: inner})
	}
	f.add(builder.Finish())
	f.fill(2)
	original := f.all()
	disk := f.stop()
	f.flip(disk, f.segmentPath(0), (200+30)*8)
	equalSlices(t, "the loss", f.repairAndOpen(disk).Lost, []Range{{1, 3}})
	f.wantAllBut(original, []Range{{1, 3}})
}

// committed returns the offsets of the data that a read_committed consumer gets.
func (f *fixture) committed() (offsets []int64) {
	f.t.Helper()
	equal(f.t, "the last stable offset", f.Offsets().LastStable, f.Offsets().End)
	for offset := f.Offsets().Start; offset < f.Offsets().End; {
		batches, fetched := f.fetch(offset, ToLastStable, math.MaxInt32, true)
		aborting := map[int64]bool{}
		for _, b := range batches {
			for ; len(fetched.Aborted) > 0 && fetched.Aborted[0].FirstOffset <= b.LastOffset(); fetched.Aborted = fetched.Aborted[1:] {
				aborting[fetched.Aborted[0].ProducerID] = true
			}
			if marker, _ := markerOf(b); b.IsControl() && !marker.Commit {
				delete(aborting, b.ProducerID())
			} else if !b.IsControl() && b.Count() > 0 && !aborting[b.ProducerID()] {
				offsets = append(offsets, b.BaseOffset())
			}
		}
		offset = fetched.Next
	}
	return offsets
}

func TestALostMarkerNeitherExposesAbortedRecordsNorStopsConsumers(t *testing.T) {
	script := []batch.Batch{
		transactional(1, 0, 0), transactional(2, 0, 0), abortMarker(1, 0), transactional(1, 0, 1), commitMarker(1, 0),
		transactional(2, 0, 1), transactional(1, 0, 2), commitMarker(2, 0), abortMarker(1, 0),
	}
	for _, test := range []struct {
		victim     int
		checkpoint bool
		want       []int64
		aborted    []AbortedTransaction
	}{
		{2, true, []int64{1, 3, 5}, nil},
		{4, true, []int64{1, 3, 5}, nil},
		{7, true, []int64{1, 3, 5}, nil},
		{8, true, []int64{1, 3, 5}, nil},
		{3, true, []int64{1, 5}, nil},
		{2, false, []int64{1, 3, 5}, []AbortedTransaction{{1, 0}}},
		{4, false, []int64{1, 5}, []AbortedTransaction{{1, 3}}},
		{7, false, []int64{3}, []AbortedTransaction{{2, 1}}},
		{8, false, []int64{1, 3, 5}, []AbortedTransaction{{1, 6}}},
	} {
		t.Run(fmt.Sprintf("batch %d, checkpoint %t", test.victim, test.checkpoint), func(t *testing.T) {
			f := newFixture(t, testConfig())
			position := 0
			for i, b := range script {
				if f.add(slices.Clone(b)); i < test.victim {
					position += len(b)
				}
			}
			equal(t, "the size of a marker", len(script[2]), markerBytes)
			if test.checkpoint {
				f.must(f.Checkpoint())
			}
			disk := f.crash()
			f.flip(disk, f.segmentPath(0), (position+70)*8)
			equalSlices(t, "aborted by the repair", f.repairAndOpen(disk).Aborted, test.aborted)
			equalSlices(t, "committed", f.committed(), test.want)

			// A follower or a coordinator has only the segments to go by.
			disk = f.stop()
			f.must(disk.Remove(f.path(checkpointName)))
			f.must(f.openOn(disk))
			f.acknowledge()
			equalSlices(t, "committed after a replay", f.committed(), test.want)
		})
	}
}

func TestAnInterruptedRepairLosesNothingMore(t *testing.T) {
	for _, clean := range []bool{true, false} {
		f := newFixture(t, segmentsOf(1000))
		f.fill(13)
		original := f.all()
		if clean {
			f.must(f.Checkpoint())
		}
		damaged := f.crash()
		f.flip(damaged, f.segmentPath(0), 300*8)
		f.flip(damaged, f.segmentPath(10), 500*8)
		f.must(errors.Join(damaged.Remove(f.segmentPath(5)), damaged.SyncDir(f.directory())))
		for step, finished := 0, false; !finished; step++ {
			disk, left := damaged.Kill(), step
			disk.Intercept(func(memfs.Op) error {
				if left--; left == -1 {
					disk.Kill()
				}
				return nil
			})
			_, err := f.inspect(disk, true)
			finished = err == nil
			for _, rng := range []*rand.Rand{nil, seeded(uint64(step)), seeded(uint64(step) + 1000)} {
				f.repairAndOpen(disk.PowerCut(rng))
				f.wantAllBut(original, []Range{{1, 1}, {5, 9}, {12, 12}})
				equal(t, "quarantine files", len(f.files(quarantineSuffix)), 2)
			}
		}
	}
}

func TestAMarkedDamagedReplicaDoesNotOpenUntilItIsRepaired(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(3)
	disk := f.stop()
	found, err := f.inspect(disk, false)
	f.must(errors.Join(err, found.MarkDamaged()))
	if err := f.openOn(disk.PowerCut(nil)); !errors.Is(err, vfs.ErrCorrupt) {
		t.Fatalf("got %v, want damage", err)
	}
	f.repairAndOpen(disk.PowerCut(nil))
	equal(t, "batches", len(f.all()), 3)
}

func TestACaptureOutlivesAppendsAndDeletion(t *testing.T) {
	f := newFixture(t, segmentsOf(1000))
	f.fill(12)
	f.add(transactional(7, 0, 0))
	f.acknowledge()
	original := f.all()
	captures, err := CaptureTogether([]*Log{f.Log})
	f.must(err)
	f.add(commitMarker(7, 0))
	f.acknowledge()
	f.must(f.DeleteBefore(14))

	files := map[string]*bytes.Buffer{}
	f.must(captures[0].Export(t.Context(), func(path string, _ int64) (io.Writer, error) {
		files[path] = &bytes.Buffer{}
		return files[path], nil
	}))
	equal(t, "segments left by the export", len(f.files(segmentSuffix)), 0)

	restored := newFixture(t, f.topic)
	disk := restored.stop()
	for path, contents := range files {
		f.must(Import(disk, f.root, path, contents))
	}
	equal(t, "damaged", restored.repairAndOpen(disk).Damaged(), false)
	restored.wantAllBut(original, nil)
	equal(t, "the last stable offset", restored.Offsets().LastStable, 12)
}

func TestNoExportedPathLeadsOutOfTheRoot(t *testing.T) {
	directory := directoryName(testKey())
	for _, path := range []string{"", "checkpoint", "../" + directory + "/checkpoint", directory + "/../checkpoint", directory + "/a/checkpoint", "/" + directory + "/checkpoint", directory + `/..\checkpoint`} {
		if _, err := ParseExported(path); err == nil {
			t.Errorf("%q was accepted", path)
		}
	}
}

// Whatever a crash leaves of appends, truncations and compactions is no damage, and
// a repair of it keeps all that recovery would.
func TestInspectAndRepairAgreeWithRecoveryAfterAnyCrash(t *testing.T) {
	for seed := range uint64(12) {
		f, m, rng := newFixture(t, workloadConfig()), &model{}, seeded(seed)
		for range 25 {
			happened := killAt(f.disk, rng.IntN(40))
			if err := m.run(f, rng, 30); !happened() {
				f.must(err)
			}
			disk := f.disk.Kill()
			if rng.IntN(3) > 0 {
				disk = disk.PowerCut(rng)
			}
			recovered := successor(t, f)
			f.must(recovered.openOn(disk.Kill()))
			disk = disk.Kill()
			if recovered.hasDirectory {
				found, err := f.inspect(disk, true)
				if f.must(err); found.SegmentsDamaged {
					t.Fatalf("seed %d: %+v", seed, found.Faults)
				}
			}
			f.must(f.openOn(disk))
			equal(t, "the offsets after a repair", f.Offsets(), recovered.Offsets())
			f.epoch++
			m = m.recovered(f)
		}
	}
}

func TestStrayBytesDoNotCostTheSegmentsAfterThem(t *testing.T) {
	f := newFixture(t, segmentsOf(1000))
	f.fill(8)
	original := f.all()
	disk := f.crash()
	f.edit(disk, f.segmentPath(0), func(data []byte) []byte { return append(data, data[:100]...) })
	equal(t, "damaged", f.repairAndOpen(disk).Damaged(), false)
	f.wantAllBut(original, nil)
}

func TestAnIndexIsTrueAfterATruncationAtOneOfItsEntries(t *testing.T) {
	f := newFixture(t, testConfig())
	f.fill(8)
	f.must(f.TruncateTo(6))
	for range 2 {
		disk := f.stop()
		found, err := f.inspect(disk, false)
		f.must(err)
		equalSlices(t, "faults", found.Faults, nil)
		f.must(f.openOn(disk))
		f.fill(1)
	}
}

func TestRepairKeepsTheGapsOfCompaction(t *testing.T) {
	for _, checkpoint := range []bool{true, false} {
		f := newFixture(t, compactedConfig(1<<20))
		for _, record := range []string{"a=1", "b=1", "a=2", "c=1", "b=2", "d=1", "c=2", "e=1"} {
			f.put(batch.Plain(), record)
		}
		f.roll()
		f.compact()
		original := f.all()
		equalSlices(t, "what compaction left", baseOffsets(original[:5]), []int64{2, 4, 5, 6, 7})
		disk := f.stop()
		if !checkpoint {
			f.must(disk.Remove(f.path(checkpointName)))
		}
		f.flip(disk, f.path(segmentID{generation: 1}.fileName(segmentSuffix)), (len(original[0])+30)*8)
		// Nothing tells whether offset 3 still had a record.
		equalSlices(t, "the loss", f.repairAndOpen(disk).Lost, []Range{{3, 4}})
		f.wantAllBut(original, []Range{{3, 4}})
	}
}

func TestNoDamageDefeatsARepair(t *testing.T) {
	for seed := range uint64(150) {
		f, m, rng := newFixture(t, workloadConfig()), &model{}, seeded(seed)
		f.must(m.run(f, rng, 40))
		f.fill(1)
		names, original, end := f.files(""), f.all(), f.Offsets().End
		disk := f.crash()
		for range 1 + rng.IntN(4) {
			f.edit(disk, f.path(names[rng.IntN(len(names))]), func(data []byte) []byte {
				from := rng.IntN(len(data) + 1)
				if rng.IntN(4) == 0 {
					return data[:from]
				}
				for i := range data[from:min(len(data), from+1<<rng.IntN(10))] {
					data[from+i] = byte(rng.Uint32())
				}
				return data
			})
		}
		lost := f.repairAndOpen(disk).Lost
		kept := f.all()
		for _, b := range original {
			// The CRC stands for the batch, whose leader epoch may be beyond telling.
			isKept := slices.ContainsFunc(kept, func(k batch.Batch) bool { return k.BaseOffset() == b.BaseOffset() && k.CRC() == b.CRC() })
			isLost := slices.ContainsFunc(lost, func(r Range) bool { return r.First <= b.LastOffset() && b.LastOffset() <= r.Last })
			if !isKept && !isLost || f.Offsets().End < end {
				t.Fatalf("seed %d: the batch at %d is gone, or the log end %d; the repair gave up %v", seed, b.BaseOffset(), end, lost)
			}
		}
	}
}

// BenchmarkCaptureTogether bounds how long a backup holds up a broker with 10,000 partitions in use.
func BenchmarkCaptureTogether(b *testing.B) {
	logs := make([]*Log, 10_000)
	for i := range logs {
		f := newFixture(b, testConfig())
		f.add(idempotent(1, 0, 0, 1))
		logs[i] = f.Log
	}
	for b.Loop() {
		captures, err := CaptureTogether(logs)
		if err != nil {
			b.Fatal(err)
		}
		for _, c := range captures {
			c.Release()
		}
	}
}
