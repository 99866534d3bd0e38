package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

// disk is a file system under test, with an empty directory to work in.
type disk struct {
	vfs.FS
	t    *testing.T
	root string
}

func onEveryFS(t *testing.T, test func(t *testing.T, d disk)) {
	for name, files := range map[string]vfs.FS{
		"os":           vfs.OS(),
		"memory":       memfs.New(),
		"without sync": vfs.WithoutSync(vfs.OS()),
		"cached os":    vfs.NewCache(vfs.OS(), 1),
		"cached":       vfs.NewCache(memfs.New(), 1),
	} {
		t.Run(name, func(t *testing.T) { test(t, newDisk(t, files)) })
	}
}

func newDisk(t *testing.T, files vfs.FS) disk {
	d := disk{FS: files, t: t, root: t.TempDir()}
	check(t, d.MkdirAll(d.root))
	return d
}

func (d disk) path(name string) string { return filepath.Join(d.root, name) }

// create returns an open file that is closed when the test ends.
func (d disk) create(name, contents string) vfs.File {
	d.t.Helper()
	file, err := d.Create(d.path(name))
	check(d.t, err)
	d.t.Cleanup(func() { _ = file.Close() })
	_, err = file.WriteAt([]byte(contents), 0)
	check(d.t, err)
	return file
}

func (d disk) wantContents(name, want string) {
	d.t.Helper()
	if got, err := vfs.ReadFile(d, d.path(name)); err != nil || string(got) != want {
		d.t.Fatalf("%s holds %q, %v; want %q", name, got, err, want)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestWritesTruncationAndGaps(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		file := d.create("a", "abcdef")
		d.create("other", "evicts a")
		check(t, file.Truncate(2))
		check(t, errorOf(file.WriteAt([]byte("z"), 4)))
		check(t, file.Truncate(6))
		check(t, file.Sync())
		d.wantContents("a", "ab\x00\x00z\x00")
		if size, err := file.Size(); size != 6 || err != nil {
			t.Fatalf("size %d, %v", size, err)
		}
		if n, err := file.ReadAt(make([]byte, 4), 4); n != 2 || !errors.Is(err, io.EOF) {
			t.Fatalf("reading past the end gave %d, %v", n, err)
		}
		check(t, file.Close())
		d.create("a", "")
		d.wantContents("a", "")
	})
}

func TestMissingNamesMatchErrNotExist(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		missing := d.path("missing")
		for _, err := range []error{
			errorOf(d.Open(missing)), errorOf(d.List(missing)), errorOf(d.Space(filepath.Join(missing, "a"))),
			errorOf(d.Create(filepath.Join(missing, "a"))), d.Remove(missing), d.Rename(missing, d.path("b")),
		} {
			wantError(t, err, fs.ErrNotExist)
		}
		check(t, d.RemoveAll(missing))
	})
}

func TestClosedFileFails(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		file := d.create("a", "x")
		check(t, file.Close())
		wantError(t, errorOf(file.ReadAt(make([]byte, 1), 0)), fs.ErrClosed)
		wantError(t, errorOf(file.WriteAt([]byte("y"), 0)), fs.ErrClosed)
		wantError(t, file.Close(), fs.ErrClosed)
	})
}

func TestNames(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		check(t, d.MkdirAll(d.path("m/n")))
		check(t, d.MkdirAll(d.path("m")))
		check(t, d.create("m/n/deep", "").Close())
		check(t, d.create("z", "old").Close())
		check(t, vfs.ReplaceFile(d, d.path("z"), []byte("newer")))
		check(t, d.create("a", "1").Close())
		entries, err := d.List(d.root)
		if want := []vfs.Entry{{Name: "a", SizeBytes: 1}, {Name: "m", IsDir: true}, {Name: "z", SizeBytes: 5}}; err != nil || !slices.Equal(entries, want) {
			t.Fatalf("listed %v, %v; want %v", entries, err, want)
		}
		if d.Remove(d.path("m")) == nil || d.MkdirAll(d.path("a/b")) == nil || errorOf(d.Open(d.path("m"))) == nil {
			t.Fatal("a file was taken for a directory, or a full directory was removed")
		}
		check(t, d.Rename(d.path("m"), d.path("moved")))
		d.wantContents("moved/n/deep", "")
		check(t, d.RemoveAll(d.path("moved")))
		wantError(t, errorOf(d.List(d.path("moved"))), fs.ErrNotExist)
	})
}

func TestLockExcludesUntilClosed(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		for range 2 {
			lock, err := d.Lock(d.path("lock"))
			check(t, err)
			wantError(t, errorOf(d.Lock(d.path("lock"))), vfs.ErrLocked)
			check(t, lock.Close())
		}
	})
}

func TestSpaceIsPlausible(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		if space, err := d.Space(d.root); err != nil || space.UsableBytes <= 0 || space.UsableBytes > space.TotalBytes {
			t.Fatalf("got %+v, %v", space, err)
		}
	})
}

func TestSendToWriter(t *testing.T) {
	onEveryFS(t, func(t *testing.T, d disk) {
		file := d.create("a", "0123456789")
		var sent bytes.Buffer
		check(t, file.SendTo(&sent, 3, 4))
		check(t, file.SendTo(&sent, 10, 0))
		if sent.String() != "3456" {
			t.Fatalf("sent %q", sent.String())
		}
		wantError(t, file.SendTo(io.Discard, 8, 3), io.ErrUnexpectedEOF)
	})
}

func TestVerifyChecksumNoticesEveryFlipAndCut(t *testing.T) {
	file := vfs.AddChecksum([]byte("payload"))
	if payload, err := vfs.VerifyChecksum(file); string(payload) != "payload" || err != nil {
		t.Fatalf("got %q, %v", payload, err)
	}
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 1
		wantError(t, errorOf(vfs.VerifyChecksum(flipped)), vfs.ErrCorrupt)
		wantError(t, errorOf(vfs.VerifyChecksum(file[:i])), vfs.ErrCorrupt)
	}
}
