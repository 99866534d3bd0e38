package datadir

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

func key(partition int) protocol.TopicIDPartition {
	return protocol.TopicIDPartition{TopicID: [16]byte{7}, Partition: int32(partition)}
}

func listed(m *Manifest) map[protocol.TopicIDPartition]Bounds {
	entries := map[protocol.TopicIDPartition]Bounds{}
	for _, key := range m.Keys() {
		entries[key], _ = m.Get(key)
	}
	return entries
}

func TestFlushWritesOnlyWhatChanged(t *testing.T) {
	files := memfs.New()
	m := open(t, files).Manifest()
	for partition := range 100 {
		m.Put(key(partition), Bounds{Synced: 1})
	}
	check(t, m.Flush())
	before, syncs := m.file.length, countSyncs(files)
	m.Put(key(1), Bounds{Synced: 1})
	m.Delete(key(500))
	check(t, m.Flush())
	m.Put(key(1), Bounds{Synced: 2})
	check(t, m.Flush())
	if grown := m.file.length - before; *syncs != 1 || grown != pageBytes {
		t.Fatalf("one change took %d syncs and %d bytes", *syncs, grown)
	}
}

func TestConcurrentFlushesShareASync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := memfs.New()
		m := open(t, files).Manifest()
		syncs, slowDisk := 0, make(chan struct{})
		files.Intercept(func(op memfs.Op) error {
			if op.Kind == memfs.Sync {
				syncs++
				<-slowDisk
			}
			return nil
		})
		var group sync.WaitGroup
		returned := make(chan error, 20)
		for _, partition := range []int{0, 0, 1, 2, 3, 4} { // The second changes nothing, but must wait for the first.
			m.Put(key(partition), Bounds{})
			group.Go(func() { returned <- m.Flush() })
			synctest.Wait()
		}
		if len(returned) > 0 {
			t.Fatal("a flush returned before the disk did")
		}
		close(slowDisk)
		group.Wait()
		if got := open(t, files.PowerCut(nil)).Manifest().Keys(); syncs != 2 || len(got) != 5 {
			t.Fatalf("%d syncs saved %v", syncs, got)
		}
	})
}

func TestFailedFlushIsFinal(t *testing.T) {
	files := memfs.New()
	m := open(t, files).Manifest()
	files.Intercept(func(memfs.Op) error { return fs.ErrPermission })
	m.Put(key(0), Bounds{})
	for range 2 {
		if err := m.Flush(); !errors.Is(err, fs.ErrPermission) {
			t.Fatalf("got %v", err)
		}
		files.Intercept(nil)
	}
}

func TestDamageIsNeverTakenForATornTail(t *testing.T) {
	files := memfs.New()
	d := open(t, files)
	for partition := range 3 {
		d.Manifest().Put(key(partition), Bounds{LogStart: 1, Synced: 2})
		check(t, d.Manifest().Flush())
	}
	want := listed(d.Manifest())
	validEnd, err := vfs.ReadFile(files, filepath.Join(root, manifestName))
	check(t, err)
	reopen := func(contents []byte) error {
		next := files.Kill()
		put(t, next, manifestName, contents)
		d, err := Open(next, root, OpenOptions{NodeID: 1, MetadataInMemory: true})
		if err == nil && !maps.Equal(listed(d.Manifest()), want) {
			t.Fatalf("the manifest opened as %v", listed(d.Manifest()))
		}
		return err
	}
	for i := range validEnd {
		if inPage := i % pageBytes; inPage > 100 && inPage%101 != 0 && inPage < pageBytes-2 {
			continue // A sample of the padding is enough.
		}
		flipped := slices.Clone(validEnd)
		flipped[i] ^= 0x80
		if err := reopen(flipped); errors.Is(err, vfs.ErrCorrupt) != (i >= headerBytes) {
			t.Errorf("a flip in byte %d gave %v", i, err)
		}
		if err := reopen(validEnd[:i]); !errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("a cut at byte %d gave %v", i, err)
		}
	}
	check(t, reopen(append(slices.Clone(validEnd), make([]byte, 100)...)))
	check(t, reopen(append(slices.Clone(validEnd), "a frame that was never finished"...)))
}

func TestGarbledPageLosesNoFlush(t *testing.T) {
	// The three operations of a flush are the frame's write, the sync and the mark's write.
	for operation := range 4 {
		for flushes := range 3 {
			files := memfs.New()
			m := open(t, files).Manifest()
			for partition := range flushes {
				m.Put(key(partition), Bounds{Synced: 1})
				check(t, m.Flush())
			}
			killAt(files, operation)
			m.Put(key(flushes), Bounds{Synced: 1})
			if m.Flush() == nil {
				flushes++
			}
			next := files.GarblingPowerCut(rand.New(rand.NewPCG(1, 0)), pageBytes)
			if got := open(t, next).Manifest().Keys(); len(got) < flushes {
				t.Errorf("%d flushes and a tear at operation %d left %v", flushes, operation, got)
			}
		}
	}
}

// promises is what a broker has been told about its directory.
type promises struct {
	raftID uint64
	// The manifest must hold flushed, or else flushing if a flush was under way.
	flushed, flushing map[protocol.TopicIDPartition]Bounds
}

// live opens the directory, checks the promises, and flushes until done or crashed.
func (p *promises) live(t *testing.T, files *memfs.FS, flushes int) (crashed bool) {
	d, err := Open(files, root, OpenOptions{NodeID: 1, MetadataInMemory: true})
	if errors.Is(err, memfs.ErrCrashed) {
		return true
	}
	check(t, err)
	m := d.Manifest()
	found := listed(m)
	if p.raftID != 0 && p.raftID != d.RaftID() || !maps.Equal(found, p.flushed) && !maps.Equal(found, p.flushing) {
		t.Fatalf("reopened with Raft id %d and %d partitions; promised %d and %d or %d", d.RaftID(), len(found), p.raftID, len(p.flushed), len(p.flushing))
	}
	if _, err := files.List(d.PartitionsPath()); err != nil {
		t.Fatal(err)
	}
	p.raftID, p.flushed, p.flushing = d.RaftID(), found, found
	for round := range flushes {
		for partition := range 250 {
			m.Put(key(partition), Bounds{Synced: found[key(partition)].Synced + int64(round) + 1})
		}
		m.Delete(key(round))
		if p.flushing = listed(m); m.Flush() != nil {
			return true
		}
		p.flushed = p.flushing
	}
	if flushes > 8 && m.file.length > minRewriteBytes+3*pageBytes {
		t.Fatal("the file was never rewritten")
	}
	return d.Close() != nil
}

func killAt(files *memfs.FS, operation int) *memfs.FS {
	files.Intercept(func(memfs.Op) error {
		if operation--; operation < 0 {
			files.Kill()
		}
		return nil
	})
	return files
}

// Each crash is followed by another during or after the recovery, since what a
// killed broker left in the page cache is only found out by a later power cut.
func TestCrashAtEveryOperation(t *testing.T) {
	for first, crashed := 0, true; crashed; first++ {
		var before promises
		files := killAt(memfs.New(), first)
		crashed = before.live(t, files, 10)
		for second := range 16 {
			rng := rand.New(rand.NewPCG(uint64(first), uint64(second)))
			for _, next := range []*memfs.FS{files.Kill(), files.PowerCut(rng)} {
				p := before
				p.live(t, killAt(next, second), 1)
				lost := p
				lost.live(t, next.PowerCut(nil), 0)
				p.live(t, next.PowerCut(rng), 0)
			}
		}
	}
}

func TestRestartAfterAFailedOperationKeepsThePromises(t *testing.T) {
	for failAt, failed := 0, true; failed; failAt++ {
		files, remaining := memfs.New(), failAt
		files.Intercept(func(memfs.Op) error {
			if remaining--; remaining == -1 {
				return memfs.ErrCrashed // The disk lives on, with a failed sync's pages readable but clean.
			}
			return nil
		})
		var p promises
		failed = p.live(t, files, 10)
		next := files.Kill()
		p.live(t, next, 1)
		p.live(t, next.PowerCut(nil), 0)
	}
}
