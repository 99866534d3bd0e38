package log

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol/batch"
)

// readUntilError returns the bytes that a consumer gets, from an offset to the log
// end or the first error.
func (f *fixture) readUntilError(offset int64, maxBytes int32) (data []byte, err error) {
	for offset < f.Offsets().End {
		fetched, err := f.Read(offset, ToLogEnd, maxBytes, true)
		if err != nil {
			return data, err
		}
		data, err = fetched.Records.AppendTo(data)
		fetched.Records.Release()
		f.must(err)
		equal(f.t, "the read gets on", fetched.Next > offset, true)
		offset = fetched.Next
	}
	return data, nil
}

// copyAt appends, as a follower, a batch of two records at each offset.
func (f *fixture) copyAt(epoch int32, offsets ...int64) {
	f.t.Helper()
	for _, offset := range offsets {
		_, err := f.AppendAsFollower(placed(stamped(batch.Plain(), testMillis, testMillis), offset, epoch), f.now)
		f.must(err)
	}
}

func joined(batches []batch.Batch) []byte { return slices.Concat(batches...) }

// layouts are the base offsets of logs without gaps, and with room for a batch to move.
func layouts() map[string][]int64 {
	return map[string][]int64{"no gaps": {0, 2, 4, 6}, "gaps": {0, 2, 40, 100}, "a gap first": {24, 64, 66, 300}}
}

func TestNoFlippedBitIsEverRead(t *testing.T) {
	for name, offsets := range layouts() {
		f := newFixture(t, testConfig())
		f.copyAt(1, offsets[:2]...)
		f.copyAt(5, offsets[2:]...)
		original := f.all()
		f.restart()
		intact, size := joined(original), len(original[0])
		for bit := range 8 * len(intact) {
			flipped, victim := bytes.Clone(intact), bit/8/size
			flipped[bit/8] ^= 1 << (bit % 8)
			f.must(vfs.WriteFile(f.disk, f.segmentPath(0), flipped))
			where := fmt.Sprintf("%s, batch %d, byte %d, bit %d", name, victim, bit/8%size, bit%8)
			for _, maxBytes := range []int32{1, math.MaxInt32} {
				data, err := f.readUntilError(0, maxBytes)
				equal(t, where+": damage is reported", isDamage(err), true)
				equal(t, where+": only intact batches are read", bytes.HasPrefix(intact[:victim*size], data), true)
				if name == "no gaps" || bit/8%size >= batch.HeaderSize {
					equal(t, where+": bytes before the damage", len(data), victim*size)
				}
			}
			_, err := f.readUntilError(original[victim].LastOffset(), 1)
			equal(t, where+": a reader that begins there does not skip it", isDamage(err), true)
			equal(t, where+": the scrub finds it", isDamage(scrubAll(f)), true)
			_, _, err = f.OffsetForTime(testMillis)
			equal(t, where+": a lookup by time finds it", isDamage(err) || victim > 0, true)
		}
	}
}

func TestRepairPutsAMovedBatchBack(t *testing.T) {
	for name, offsets := range layouts() {
		f := newFixture(t, testConfig())
		f.copyAt(1, offsets...)
		original := f.all()
		intact := f.stop()
		for victim := range original {
			for bit := range 64 {
				disk := intact.Kill()
				f.flip(disk, f.segmentPath(0), victim*len(original[0])*8+bit)
				found := f.repairAndOpen(disk)
				equal(t, fmt.Sprintf("%s, batch %d, bit %d: damage without a loss", name, victim, bit), found.Damaged() && found.Lost == nil, true)
				f.wantAllBut(original, nil)
			}
		}
	}
}

func TestRepairPutsBackAMovedBatchThatFollowsADamagedOne(t *testing.T) {
	f := newFixture(t, testConfig())
	f.copyAt(1, 24, 64, 100, 300)
	original := f.all()
	disk, size := f.stop(), len(original[0])
	f.flip(disk, f.segmentPath(0), (size-1)*8)
	f.flip(disk, f.segmentPath(0), (size+7)*8+1)
	lost := f.repairAndOpen(disk).Lost
	equalSlices(t, "the loss", lost, []Range{{0, 63}})
	f.wantAllBut(original, lost)
}

func TestOffsetsThatCannotBeToldAreGivenUp(t *testing.T) {
	f := newFixture(t, testConfig())
	f.copyAt(1, 0, 40, 100, 200)
	original := f.all()
	disk := f.stop()
	f.flip(disk, f.segmentPath(0), (len(original[0])+7)*8+1)
	f.flip(disk, f.segmentPath(0), (2*len(original[0])+7)*8+1)
	lost := f.repairAndOpen(disk).Lost
	equalSlices(t, "the loss", lost, []Range{{2, 201}})
	f.wantAllBut(original, lost)
}

func TestCompactionAndBackupDoNotCopyAMovedBatch(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	for _, record := range []string{"a=1", "b=1", "b=2", "b=3", "b=4", "c=1"} {
		f.put(batch.Plain(), record)
	}
	f.roll()
	f.compact()
	first := len(f.all()[0])
	f.flip(f.disk, f.path(segmentID{generation: 1}.fileName(segmentSuffix)), (first+7)*8+2) // Offset 4 becomes 0.
	f.flip(f.disk, f.path(segmentID{generation: 1}.fileName(segmentSuffix)), (first+7)*8+1) // And then 2, which is free.
	captures, err := CaptureTogether([]*Log{f.Log})
	f.must(err)
	err = captures[0].Export(t.Context(), discardExport)
	captures[0].Release()
	equal(t, "the backup reports damage", isDamage(err), true)
	f.segmentOf("a=2", "d=1", "e=1", "f=1", "g=1")
	equal(t, "compaction reports damage", isDamage(f.Compact(t.Context(), f.now, NewCleaner(0))), true)
}

func TestGapsAreCheckedAfterATruncation(t *testing.T) {
	f := newFixture(t, testConfig())
	f.copyAt(1, 0, 40, 100, 200)
	f.must(f.TruncateTo(150))
	f.copyAt(2, 160)
	original := f.all()
	f.restart()
	f.wantAllBut(original, nil)
	f.flip(f.disk, f.segmentPath(0), (len(original[0])+7)*8+1)
	equal(t, "damage", isDamage(scrubAll(f)), true)
}

func TestScrubLearnsTheGapsOfFormat1(t *testing.T) {
	f := newFixture(t, testConfig())
	f.copyAt(1, 0, 40, 100)
	f.last().gaps = gapChecks{unknownBytes: f.last().size}
	f.restart()
	f.copyAt(1, 200)
	original := f.all()
	f.must(scrubAll(f))
	f.restart()
	f.wantAllBut(original, nil)
	f.flip(f.disk, f.segmentPath(0), (len(original[0])+7)*8+1)
	_, err := f.readUntilError(0, 1)
	equal(t, "damage", isDamage(err), true)
}

func TestRecordsAreVerifiedOnceTheyAreNoLongerRecent(t *testing.T) {
	for name, age := range map[string]func(*fixture){
		"later appends": func(f *fixture) { f.now = f.now.Add(11 * time.Second); f.fill(1) },
		"a checkpoint":  func(f *fixture) { f.must(f.Checkpoint()) },
	} {
		f := newFixture(t, testConfig())
		f.fill(1)
		f.flip(f.disk, f.segmentPath(0), 100*8)
		age(f)
		_, err := f.readUntilError(0, 1)
		equal(t, "damage after "+name, isDamage(err), true)
	}
}

func TestVerifyingALargeBatchTakesLittleMemory(t *testing.T) {
	f := newFixture(t, testConfig())
	var builder batch.Builder
	builder.Reset(batch.Plain())
	builder.Add(batch.Record{Value: make([]byte, 8<<20)})
	f.add(builder.Finish())
	f.restart()
	v := f.Log.verify(f.last(), boundary{}, f.last().size)
	f.must(f.openFile(f.last()))
	_, err := v.check()
	f.must(err)
	equal(t, "the window is small", cap(v.window) <= scanWindowBytes, true)
	f.flip(f.disk, f.segmentPath(0), 8*(7<<20))
	_, err = f.readUntilError(0, 1)
	equal(t, "damage", isDamage(err), true)
}

func discardExport(string, int64) (io.Writer, error) { return io.Discard, nil }

func TestDamageJustBeforeAKillIsNoTornWrite(t *testing.T) {
	for name, harm := range map[string]func([]byte) []byte{
		"the records":      func(data []byte) []byte { data[550] ^= 1; return data },
		"the leader epoch": func(data []byte) []byte { data[415] ^= 4; return data },
		"the base offset":  func(data []byte) []byte { data[407] ^= 4; return data },
		"the last batch":   func(data []byte) []byte { return data[:400] },
	} {
		f := newFixture(t, testConfig())
		for range 3 {
			f.fill(1)
			f.acknowledge()
		}
		disk := f.crash()
		f.edit(disk, f.segmentPath(0), harm)
		equal(t, "damage to "+name, isDamage(successor(t, f).openOn(disk)), true)
		f.repairAndOpen(disk.Kill())
		equal(t, "the next offset", f.add(sized(200, testMillis)), 3)
	}
}

func TestAMovedBatchIsFoundAfterAFollowerIsKilled(t *testing.T) {
	f := newFixture(t, testConfig())
	f.copyAt(1, 0, 40, 100)
	f.acknowledge()
	size, disk := len(f.all()[0]), f.crash()
	f.flip(disk, f.segmentPath(0), (size+7)*8+1)
	f.must(f.openOn(disk))
	equal(t, "damage", isDamage(scrubAll(f)), true)
}

func TestAFlippedEpochThatWasNeverSyncedIsNotBelieved(t *testing.T) {
	for _, victim := range []int64{1, 2} {
		f := newFixture(t, testConfig())
		f.fill(3)
		f.flip(f.disk, f.segmentPath(0), (int(victim)*200+15)*8+2)
		// The next batch gives the first victim away, and the partition's own epoch the last.
		options := Options{FS: f.disk.Kill(), Root: f.root, Topic: "orders", Key: testKey(), OnDisk: true, Config: f.topic}
		dir, err := datadir.Open(options.FS, "data", datadir.OpenOptions{NodeID: 1, MetadataInMemory: true})
		f.must(err)
		options.Manifest, options.LeaderEpoch = dir.Manifest(), new(int32(9-3*victim))
		l, err := Open(options)
		f.must(err)
		equal(t, "the log end", l.Offsets().End, victim)
		equal(t, "the last epoch", l.LastEpoch(), 0)
	}
}

func isDamage(err error) bool { return errors.Is(err, vfs.ErrCorrupt) }
