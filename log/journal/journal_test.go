package journal

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

const testFileBytes = 16 * PageBytes

// fixture is a journal on a disk that can lose power. It is also the user of its entries, and never needs them.
type fixture struct {
	*Journal
	t       *testing.T
	disk    *memfs.FS
	damage  *Damage
	hasRoom bool
	isFull  bool
}

func (*fixture) ReleaseJournal() {}

func open(t *testing.T, disk *memfs.FS) *fixture {
	t.Helper()
	f := &fixture{t: t, disk: disk, hasRoom: true}
	entries, err := disk.List(".")
	f.must(err)
	f.Journal, f.damage, err = Open(Location{FS: disk, Directory: ".", Entries: entries}, nil)
	f.must(err)
	f.Enable(Options{FileBytes: testFileBytes, HasRoom: func(int64) bool { return f.hasRoom }, OnFull: func() { f.isFull = true }})
	return f
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func key(partition int) protocol.TopicIDPartition {
	return protocol.TopicIDPartition{Partition: int32(partition)}
}

// commit writes a group with one entry of the given partition.
func (f *fixture) commit(partition int, data []byte) error {
	return f.Wait(f.Add(f, Entry{Key: key(partition), End: 1, Data: data}))
}

func (f *fixture) has(partition int) bool {
	entries, _, err := f.Unrecovered(key(partition))
	f.must(err)
	return len(entries) > 0
}

func (f *fixture) paths() (paths []string, totalBytes int64) {
	entries, err := f.disk.List(".")
	f.must(err)
	for _, entry := range entries {
		paths, totalBytes = append(paths, filepath.Clean(entry.Name)), totalBytes+entry.SizeBytes
	}
	return paths, totalBytes
}

func TestDamageIsToldFromATornWrite(t *testing.T) {
	const groups = 20
	f := open(t, memfs.New())
	for partition := range groups {
		f.must(f.commit(partition, []byte("records")))
	}
	paths, _ := f.paths()
	for victim := range groups {
		for _, position := range []int{0, 5, 15, 22, 30, groupHeaderBytes + entryHeaderBytes} {
			disk := f.disk.PowerCut(nil)
			page := victim % (testFileBytes / PageBytes)
			f.must(disk.FlipBit(paths[victim*PageBytes/testFileBytes], int64(page*PageBytes+position), 0))
			next := open(t, disk)
			// Only the last group may have been unsynced.
			if (next.damage != nil) != (victim < groups-1) {
				t.Errorf("a flip in byte %d of group %d gives the damage %v", position, victim, next.damage)
			}
			for partition := range groups {
				if next.has(partition) == (partition == victim) {
					t.Errorf("after a flip in group %d, group %d is kept: %t", victim, partition, next.has(partition))
				}
			}
		}
	}
}

func TestGarbledLastGroupIsNoDamage(t *testing.T) {
	for seed := range uint64(50) {
		f := open(t, memfs.New())
		f.must(f.commit(0, []byte("acknowledged")))
		f.disk.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Sync {
				f.disk.Kill()
			}
			return nil
		})
		if f.commit(1, make([]byte, 10_000*(1+seed%5))) == nil {
			t.Fatal("a group was acknowledged without its fsync")
		}
		if next := open(t, f.disk.GarblingPowerCut(rand.New(rand.NewPCG(seed, 0)), PageBytes)); next.damage != nil || !next.has(0) {
			t.Fatalf("seed %d: the damage is %v, and the first group is kept: %t", seed, next.damage, next.has(0))
		}
	}
}

func TestRecordThatImitatesAGroupIsIgnored(t *testing.T) {
	f := open(t, memfs.New())
	f.must(f.commit(0, nil))
	// The imitation even has the file's present salt. It begins the third page.
	imitation := finishGroup((&Entry{Key: key(9), End: 1}).appendTo(make([]byte, groupHeaderBytes)), f.files.active.salt, 7)
	f.must(f.commit(1, append(make([]byte, PageBytes-groupHeaderBytes-entryHeaderBytes), imitation...)))
	for range 2 {
		if next := open(t, f.disk.Copy()); next.damage != nil || next.has(9) {
			t.Fatalf("the damage is %v, and the imitation is taken: %t", next.damage, next.has(9))
		}
		f.must(f.Trim())
	}
}

func TestFailedGroupIsNeverWrittenAgain(t *testing.T) {
	f := open(t, memfs.New())
	f.must(f.commit(0, []byte("before")))
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			return syscall.EIO
		}
		return nil
	})
	failed := f.Add(f, Entry{Key: key(1), End: 1})
	first := f.Wait(failed)
	f.disk.Intercept(nil)
	if !errors.Is(first, syscall.EIO) || !errors.Is(f.Wait(failed), syscall.EIO) {
		t.Fatalf("the group ended with %v, and then %v", first, f.Wait(failed))
	}
	f.must(f.commit(2, []byte("after")))
	if next := open(t, f.disk.PowerCut(nil)); next.damage != nil || !next.has(0) || next.has(1) || !next.has(2) {
		t.Fatalf("the damage is %v, and the groups kept are %t, %t, %t", next.damage, next.has(0), next.has(1), next.has(2))
	}
}

func TestCancellationThatARecoveryHasSeenStays(t *testing.T) {
	f := open(t, memfs.New())
	f.must(f.commit(0, []byte("truncated")))
	f.disk.Intercept(func(op memfs.Op) error {
		if op.Kind == memfs.Sync {
			return syscall.EIO
		}
		return nil
	})
	if f.Forget(key(0)) == nil {
		t.Fatal("the cancellation did not fail")
	}
	f = open(t, f.disk.Kill())
	f.must(f.Confirm())
	if f.has(0) || open(t, f.disk.PowerCut(nil)).has(0) {
		t.Fatal("the entry is back")
	}
}

func TestFilesKeepToTheirSize(t *testing.T) {
	for _, hasRoom := range []bool{true, false} {
		f := open(t, memfs.New())
		f.hasRoom = hasRoom
		limit := int64(2 * testFileBytes)
		if !hasRoom {
			limit = 2 * minFileBytes
		}
		for range 200 {
			f.must(f.commit(0, bytes.Repeat([]byte{1}, 100)))
			if f.isFull {
				f.isFull = false
				f.must(f.Trim())
			}
			if paths, size := f.paths(); len(paths) > 2 || size > limit {
				t.Fatalf("with room %t, the journal has %d bytes in %v", hasRoom, size, paths)
			}
		}
		f.Release(key(0))
		f.must(f.Close())
		if paths, _ := f.paths(); len(paths) > 0 {
			t.Fatalf("a clean close leaves %v", paths)
		}
	}
}

func TestOverfullJournalTakesNoCopiesUntilItIsTrimmed(t *testing.T) {
	f := open(t, memfs.New())
	for groups := 0; f.Accepts(100); groups++ {
		if groups > 2*testFileBytes/PageBytes {
			t.Fatal("the journal grows without a limit")
		}
		f.must(f.commit(0, nil))
	}
	f.must(f.Trim())
	if !f.Accepts(100) {
		t.Fatal("the journal stays overfull")
	}
}

func FuzzGroup(fuzz *testing.F) {
	fuzz.Add((&Entry{Key: key(1), End: 5, Data: []byte("data"), Epochs: []EpochStart{{1, 2}}}).appendTo(nil))
	fuzz.Fuzz(func(t *testing.T, entries []byte) {
		disk, name := memfs.New(), (&file{number: 1, salt: 2}).name()
		if err := vfs.WriteFile(disk, name, finishGroup(append(make([]byte, groupHeaderBytes), entries...), 2, 0)); err != nil {
			t.Fatal(err)
		}
		f := open(t, disk)
		f.must(f.Trim())
		if next := open(t, disk.Kill()); next.damage != nil || len(next.UnrecoveredKeys()) != len(f.UnrecoveredKeys()) {
			t.Fatalf("after a trim the damage is %v, with %d partitions of %d", next.damage, len(next.UnrecoveredKeys()), len(f.UnrecoveredKeys()))
		}
	})
}
