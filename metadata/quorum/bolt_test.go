package quorum

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

func TestFileInUseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata.db")
	first := openUnsynced(t, path)
	if _, err := OpenBolt(path, Keys{}); !errors.Is(err, vfs.ErrLocked) {
		t.Errorf("the second open returned %v", err)
	}
	must(t, first.Close())
}

func TestInterruptedCreationStartsAfresh(t *testing.T) {
	path := filepath.Join(t.TempDir(), "metadata.db")
	must(t, os.WriteFile(path+vfs.TemporarySuffix, []byte("half a page"), 0o600))
	store := openUnsynced(t, path)
	wantState(t, store, State{})
	must(t, store.Close())
	if names, _ := filepath.Glob(path + "*"); !slices.Equal(names, []string{path}) {
		t.Errorf("the directory has %q", names)
	}
}

// sample is a file with branches, overflow pages, free pages and stale copies
// of live ones, cut to the pages in use.
type sample struct {
	path  string
	bytes []byte
	state State
}

func newSample(t *testing.T) sample {
	s := sample{path: filepath.Join(t.TempDir(), "metadata.db")}
	store := openUnsynced(t, s.path)
	must(t, store.Save(State{HardState: hardState(1, 1), Snapshot: snapshotAt(1, 10), Entries: entries(1, 2, 50)}))
	must(t, store.Save(State{HardState: hardState(2, 50), Snapshot: snapshotAt(50, 5000)}))
	for last := uint64(50); last < 250; last += 20 {
		must(t, store.Save(State{HardState: hardState(2, last+20), Entries: entries(2, last+1, last+20)}))
	}
	var err error
	s.state, err = store.Load()
	must(t, err)
	must(t, store.Close())
	s.bytes, err = os.ReadFile(s.path)
	must(t, err)
	meta, _, err := newestMeta(s.bytes)
	must(t, err)
	s.bytes = s.bytes[:uint64At(meta, 40)*pageBytes]
	return s
}

// judge opens a damaged copy. It must be reported, or else hold the very same
// state, and still hold it after another write.
func (s sample) judge(t *testing.T, damaged []byte, what string, at int) (reported bool) {
	t.Helper()
	file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.Write(damaged)
	must(t, errors.Join(err, file.Truncate(int64(len(damaged))), file.Close()))

	want := s.state
	for _, change := range []State{{Entries: entries(3, 251, 252)}, {}} {
		store, err := OpenBolt(s.path, Keys{})
		var got State
		if err == nil {
			db := store.(*boltStore).db
			db.NoSync, db.NoGrowSync = true, true
			if got, err = store.Load(); err == nil {
				must(t, store.Save(change))
			}
			must(t, store.Close())
		}
		if errors.Is(err, vfs.ErrCorrupt) && !change.isEmpty() {
			return true
		}
		if err != nil || !sameState(got, want) {
			t.Fatalf("%s at %d went unnoticed and changed the state; error: %v", what, at, err)
		}
		want.Entries = slices.Concat(want.Entries, change.Entries)
	}
	return false
}

func TestFlippedBitIsReportedOrHarmless(t *testing.T) {
	s := newSample(t)
	random := rand.New(rand.NewPCG(3, 4))
	reported := 0
	for at := range s.bytes {
		// The start of each page holds its structure. The rest is sampled.
		if at%pageBytes >= 80 && random.IntN(100) != 0 {
			continue
		}
		damaged := slices.Clone(s.bytes)
		damaged[at] ^= 1 << random.IntN(8)
		if s.judge(t, damaged, "a flipped bit", at) {
			reported++
		}
	}
	if reported < 400 {
		t.Errorf("only %d flips were reported, so the test misses the live pages", reported)
	}
}

func TestMisplacedPageIsReportedOrHarmless(t *testing.T) {
	s := newSample(t)
	pages := len(s.bytes) / pageBytes
	for to := range pages {
		zeroed := slices.Clone(s.bytes)
		clear(zeroed[to*pageBytes:][:pageBytes])
		s.judge(t, zeroed, "a zeroed page", to)
		// With its id put right, a copy looks like a write that the disk lost,
		// and one of a parent makes a cycle.
		for from := 2; from < pages; from++ {
			damaged := slices.Clone(s.bytes)
			copy(damaged[to*pageBytes:], s.bytes[from*pageBytes:][:pageBytes])
			binary.NativeEndian.PutUint64(damaged[to*pageBytes:], uint64(to))
			s.judge(t, damaged, "a copy of another page", to)
		}
	}
}

func TestShortenedFileIsReported(t *testing.T) {
	s := newSample(t)
	for size := 0; size < len(s.bytes); size += pageBytes / 2 {
		if !s.judge(t, s.bytes[:size], "the end of the file", size) {
			t.Errorf("a file cut to %d of %d bytes was accepted", size, len(s.bytes))
		}
	}
}
