package memfs

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// withFile returns a file system that has the durable file "a", still open.
func withFile(t *testing.T, contents string) (*FS, vfs.File) {
	m := New()
	check(t, vfs.ReplaceFile(m, "a", []byte(contents)))
	file, err := m.Open("a")
	check(t, err)
	return m, file
}

func write(t *testing.T, file vfs.File, offset int64, data string) {
	_, err := file.WriteAt([]byte(data), offset)
	check(t, err)
}

func read(m *FS, path string) string {
	data, err := vfs.ReadFile(m, path)
	if errors.Is(err, fs.ErrNotExist) {
		return "-"
	}
	return string(data)
}

// wantOutcomes checks all that observe can see after a power cut.
func wantOutcomes(t *testing.T, m *FS, observe func(*FS) string, want ...string) {
	t.Helper()
	seen := map[string]bool{}
	for seed := range uint64(1000) {
		seen[observe(m.PowerCut(rand.New(rand.NewPCG(seed, 0))))] = true
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("outcomes are %q, want %q", got, want)
	}
}

func TestUnsyncedWritesAreLostKeptTornOrReordered(t *testing.T) {
	m, file := withFile(t, "s")
	write(t, file, 1, "ab")
	write(t, file, 3, "c")
	wantOutcomes(t, m, func(m *FS) string { return strings.ReplaceAll(read(m, "a"), "\x00", "0") },
		"s", "sa", "sab", "sabc", "s00", "s000", "s00c", "sab0")
	if got := read(m.PowerCut(nil), "a"); got != "s" {
		t.Fatalf("without an rng the file holds %q", got)
	}
}

func TestSyncedFileNeedsItsNameSynced(t *testing.T) {
	m := New()
	check(t, m.MkdirAll("d"))
	check(t, vfs.WriteFile(m, "d/a", []byte("x")))
	check(t, m.SyncDir("d"))
	observe := func(m *FS) string { return read(m, "d/a") }
	next := m.Kill()
	wantOutcomes(t, m, observe, "-", "x")
	check(t, next.SyncDir("."))
	wantOutcomes(t, next, observe, "x")
}

func TestNamesAreOrderedOnlyWhereTheyMeet(t *testing.T) {
	m, file := withFile(t, "1")
	check(t, file.Close())
	check(t, m.Rename("a", "b"))
	check(t, vfs.WriteFile(m, "a", []byte("2")))
	check(t, vfs.WriteFile(m, "c", []byte("3")))
	wantOutcomes(t, m, func(m *FS) string { return read(m, "a") + read(m, "b") + read(m, "c") },
		"1--", "-1-", "21-", "1-3", "-13", "213")
}

func TestRenameBetweenDirectoriesIsAtomic(t *testing.T) {
	m := New()
	check(t, errors.Join(m.MkdirAll("x"), m.MkdirAll("y"), m.SyncDir(".")))
	check(t, errors.Join(vfs.WriteFile(m, "x/a", []byte("1")), m.Rename("x/a", "y/a"), m.SyncDir("y")))
	wantOutcomes(t, m, func(m *FS) string { return read(m, "x/a") + read(m, "y/a") }, "-1")
}

func TestKillKeepsWritesUnsyncedAndFreesLocks(t *testing.T) {
	m, file := withFile(t, "s")
	_, err := m.Lock("lock")
	check(t, err)
	write(t, file, 1, "u")
	next := m.Kill()
	if err := file.Sync(); !errors.Is(err, ErrCrashed) {
		t.Fatalf("the dead process synced: %v", err)
	}
	_, err = next.Lock("lock")
	check(t, err)
	if got := read(next, "a") + " " + read(next.PowerCut(nil), "a"); got != "su s" {
		t.Fatalf("after the kill and a later power cut the file held %q", got)
	}
}

func TestLaterSyncDoesNotSaveWhatAFailedOneCovered(t *testing.T) {
	m, file := withFile(t, "s")
	write(t, file, 1, "a")
	m.Intercept(func(Op) error { return fs.ErrInvalid })
	if err := file.Sync(); !errors.Is(err, fs.ErrInvalid) {
		t.Fatalf("the hook's error became %v", err)
	}
	m.Intercept(nil)
	write(t, file, 2, "b")
	check(t, file.Sync())
	wantOutcomes(t, m, func(m *FS) string { return read(m, "a") }, "s\x00b")
}

func TestOpenFileCannotLoseItsName(t *testing.T) {
	m, _ := withFile(t, "s")
	check(t, vfs.WriteFile(m, "b", nil))
	for _, err := range []error{m.Remove("a"), m.RemoveAll("a"), m.Rename("a", "c"), m.Rename("b", "a")} {
		if !errors.Is(err, vfs.ErrInUse) {
			t.Errorf("got %v, want ErrInUse", err)
		}
	}
}

func TestReplaceFileIsAtomicAtEveryOperation(t *testing.T) {
	for cutAt, done := 0, false; !done; cutAt++ {
		m, file := withFile(t, "old")
		check(t, file.Close())
		remaining, want := cutAt, []string{"new"}
		m.Intercept(func(op Op) error {
			if remaining--; remaining < 0 {
				m.Kill()
				if want = []string{"old"}; op.Kind == SyncDir {
					want = append(want, "new")
				}
			}
			return nil
		})
		done = vfs.ReplaceFile(m, "a", []byte("new")) == nil
		wantOutcomes(t, m, func(m *FS) string { return read(m, "a") }, want...)
	}
}
