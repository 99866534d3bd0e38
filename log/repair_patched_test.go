package log

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/internal/salvage"
	"github.com/minnow/minnow/protocol/batch"
)

// repairFrom repairs the stopped replica on a disk from one that is open, a batch at a time.
func (f *fixture) repairFrom(disk vfs.FS, source *fixture) (err error) {
	dir, err := datadir.Open(disk, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	options := InspectOptions{FS: disk, Root: dir.PartitionsPath(), Topic: "orders", Key: testKey(), SkipUnreadable: true, Journal: dir.Journal()}
	options.Bounds, _ = dir.Manifest().Get(testKey())
	found, err := Inspect(f.t.Context(), options)
	if err != nil {
		return err
	}
	if err := found.MarkDamaged(); err != nil {
		return err
	}
	for _, hole := range found.Holes() {
		for hole.From < hole.To {
			part, err := source.ReadPart(hole.From, 1)
			f.must(err)
			if part.To = min(part.To, hole.To); batch.Batch(part.Batches).BaseOffset() >= hole.To {
				part.Batches = nil
			}
			if err := found.SavePatch(hole, part); err != nil {
				return err
			}
			hole.From = part.To
		}
	}
	if found, err = Inspect(f.t.Context(), options); err != nil {
		return err
	}
	return found.RepairFromPatches(f.t.Context(), PatchOptions{Config: f.topic, Manifest: dir.Manifest()})
}

// replicaOf returns a log with a source's batches, in segments of its own size.
func replicaOf(source *fixture, segmentBytes int64) *fixture {
	topic := *source.topic
	topic.SegmentBytes = segmentBytes
	f := newFixture(source.t, &topic)
	for _, b := range source.all() {
		_, err := f.AppendAsFollower(b, f.now)
		f.must(err)
	}
	f.acknowledge()
	return f
}

func (f *fixture) wantRepaired(disk *memfs.FS, source *fixture) {
	f.t.Helper()
	disk = disk.PowerCut(nil)
	found, err := f.inspect(disk, false)
	f.must(err)
	equal(f.t, fmt.Sprintf("damage is left: %+v", found.Faults), found.Damaged(), false)
	f.must(f.openOn(disk))
	f.acknowledge()
	f.wantAllBut(source.all(), nil)
	equal(f.t, "patches left", len(f.files(patchSuffix)), 0)
}

func TestACrashWhileRepairLosesNothing(t *testing.T) {
	for name, harm := range map[string]func(*fixture, *memfs.FS){
		"two flipped bits": func(f *fixture, disk *memfs.FS) {
			f.flip(disk, f.segmentPath(0), 300*8)
			f.flip(disk, f.segmentPath(6), 9*8)
		},
		"a missing segment": func(f *fixture, disk *memfs.FS) { f.must(disk.Remove(f.segmentPath(3))) },
		"a short segment": func(f *fixture, disk *memfs.FS) {
			f.edit(disk, f.segmentPath(6), func(data []byte) []byte { return data[:250] })
		},
		"a missing directory": func(f *fixture, disk *memfs.FS) { f.must(disk.RemoveAll(f.directory())) },
	} {
		t.Run(name, func(t *testing.T) {
			source := newFixture(t, segmentsOf(1000))
			source.fill(9)
			f := replicaOf(source, 600)
			damaged := f.stop()
			harm(f, damaged)
			f.must(errors.Join(damaged.SyncDir(f.root), damaged.MkdirAll(f.directory()), damaged.SyncDir(f.directory())))
			for step, isDone := 0, false; !isDone; step++ {
				disk := damaged.Kill()
				happened := killAt(disk, step)
				err := f.repairFrom(disk, source)
				if isDone = !happened(); isDone {
					f.must(err)
				}
				disk = disk.PowerCut(seeded(uint64(step)))
				f.must(f.repairFrom(disk, source))
				f.wantRepaired(disk, source)
				for _, s := range f.segments {
					equal(t, "no segment is much too large", s.size <= 1200, true)
				}
			}
		})
	}
}

func TestADamagedReplicaGivesItsValidBatches(t *testing.T) {
	f := newFixture(t, segmentsOf(1000))
	f.fill(8)
	original := f.all()
	disk := f.stop()
	f.flip(disk, f.segmentPath(0), 500*8)   // The records of offset 2.
	f.flip(disk, f.segmentPath(5), 207*8+6) // The base offset of offset 6.
	found, err := f.inspect(disk, false)
	f.must(err)
	var given []byte
	for offset := int64(0); offset < 8; {
		part, err := found.ReadPart(offset, 500)
		equal(t, fmt.Sprint("offset ", offset, " is lost"), errors.Is(err, ErrAlsoLost), offset == 2)
		given, offset = append(given, part.Batches...), part.To
	}
	equal(t, "all but the damaged batch", bytes.Equal(given, append(joined(original[:2]), joined(original[3:])...)), true)
}

func TestAFlippedEpochDoesNotSpreadPastDamageOrASegmentsEnd(t *testing.T) {
	const epochByte = 15
	for name, test := range map[string]struct{ flipped, broken int }{
		"a segment's end":            {flipped: 4, broken: 7},
		"damage":                     {flipped: 1, broken: 2},
		"a segment's end and damage": {flipped: 4, broken: 5},
	} {
		t.Run(name, func(t *testing.T) {
			source := newFixture(t, segmentsOf(1000))
			source.fill(9)
			f := replicaOf(source, 1000)
			// The manifest promises every batch, and nothing has their epochs.
			f.must(errors.Join(f.syncSegments(false), f.dir.Manifest().Flush(), f.dir.Journal().Forget(f.key)))
			disk := f.disk.PowerCut(nil)
			f.flip(disk, f.segmentPath(0), (test.flipped*200+epochByte)*8+2)
			f.flip(disk, f.segmentPath(int64(test.broken/5*5)), (test.broken%5*200+magicPosition)*8)
			found, err := f.inspect(disk, false)
			f.must(err)
			hole := found.Holes()[0]
			equalSlices(t, "what a source must share", found.EpochOffsetsFrom(hole, hole.From), []EpochOffset{{Offset: hole.To}})
			f.must(f.repairFrom(disk, source))
			f.wantRepaired(disk, source)
		})
	}
}

func TestABatchThatMovedOntoADamagedOneIsRepairedWithIt(t *testing.T) {
	const offsetByte, batchBytes = 7, 200
	source := newFixture(t, segmentsOf(1<<20))
	source.fill(9)
	f := replicaOf(source, 1<<20)
	disk := f.crash()
	f.flip(disk, f.segmentPath(0), (6*batchBytes+offsetByte)*8)
	f.flip(disk, f.segmentPath(0), (7*batchBytes+magicPosition)*8)
	f.must(f.repairFrom(disk, source))
	f.wantRepaired(disk, source)
}

func TestAPatchBringsBackNoAbortedRecordAsCommitted(t *testing.T) {
	source := newFixture(t, compactedConfig(1<<20))
	source.put(batch.Plain(), "a=1")
	source.put(batch.Header{ProducerID: 1, Transactional: true}, "b=aborted")
	source.put(batch.Plain(), "c=1")
	source.add(abortMarker(1, 0))
	source.put(batch.Header{ProducerID: 1, ProducerEpoch: 1}, "d=1")
	f := replicaOf(source, 1<<20)
	f.roll()
	f.compact()
	equalSlices(t, "what compaction left", baseOffsets(f.all())[:2], []int64{0, 2})
	first := len(f.all()[0])
	disk := f.stop()
	f.flip(disk, f.path(segmentID{generation: 1}.fileName(segmentSuffix)), (first+65)*8)
	f.must(f.repairFrom(disk, source))
	f.must(f.openOn(disk.Kill()))
	f.acknowledge()
	batches, fetched := f.fetch(0, ToLastStable, 1<<20, true)
	equalSlices(t, "the batches", baseOffsets(batches)[:3], []int64{0, 1, 2})
	equalSlices(t, "the aborted transactions", fetched.Aborted, []AbortedTransaction{{1, 1}})
}

func TestAPatchBringsBackNoDeletedKey(t *testing.T) {
	source := newFixture(t, compactedConfig(1<<20))
	for _, record := range []string{"a=1", "b=deleted", "c=1", "d=1", "b", "e=1"} {
		source.put(batch.Plain(), record)
	}
	f := replicaOf(source, 1<<20)
	for range 3 {
		f.now = f.now.Add(2 * time.Hour)
		f.segmentOf("f=1")
		f.must(f.Compact(t.Context(), f.now, NewCleaner(0)))
	}
	original := f.all()
	equalSlices(t, "what compaction left", baseOffsets(original)[:4], []int64{0, 2, 3, 5})
	path, intact := f.path(f.segments[0].fileName(segmentSuffix)), f.stop()
	whole, err := source.ReadPart(1, 2*int32(len(original[0]))+20)
	f.must(err)
	equal(t, "the other replica has the deleted key", whole.To, 3)

	// One damaged batch is picked from the other's. If its header is gone too, nothing tells which it was.
	for position, want := range map[int]error{65: nil, 9: ErrCompactedDifferently} {
		disk := intact.Kill()
		f.flip(disk, path, (len(original[0])+position)*8)
		found, err := f.inspect(disk, false)
		f.must(err)
		equal(t, "the patch", found.SavePatch(found.Holes()[0], whole), want)
		if want == nil {
			equal(t, "lost ranges", len(f.repairAndOpen(disk).Lost), 0)
			f.wantAllBut(original, nil)
		}
	}
}

// badSector fails every read of a segment that touches one block.
type badSector struct {
	vfs.FS
	path  string
	block int64
}

type badSectorFile struct {
	vfs.File
	block int64
}

func (b badSector) Open(path string) (vfs.File, error) {
	file, err := b.FS.Open(path)
	if err == nil && path == b.path {
		file = badSectorFile{file, b.block}
	}
	return file, err
}

func (f badSectorFile) ReadAt(data []byte, position int64) (int, error) {
	if position/salvage.BlockBytes <= f.block && f.block <= (position+int64(len(data))-1)/salvage.BlockBytes {
		return 0, syscall.EIO
	}
	return f.File.ReadAt(data, position)
}

func TestABadSectorIsRepairedLikeOtherDamage(t *testing.T) {
	source := newFixture(t, testConfig())
	source.fill(70)
	f := replicaOf(source, 1<<20)
	disk := f.stop()
	f.must(f.repairFrom(badSector{disk, f.segmentPath(0), 1}, source))
	f.wantRepaired(disk, source)
	equal(t, "the unreadable file is kept", strings.Join(f.files(quarantineSuffix), ""), "00000000000000000000.log.quarantine")
}
