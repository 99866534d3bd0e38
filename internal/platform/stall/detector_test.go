package stall

import (
	"io"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
)

const timeout = 8 * time.Second

// slowFile takes some time over each sync.
type slowFile struct {
	vfs.File
	delay time.Duration
}

func (f slowFile) Sync() error {
	<-time.After(f.delay)
	return f.File.Sync()
}

func withWatch(t *testing.T, test func(t *testing.T, w *Detector, disk *memfs.FS, file vfs.File)) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		w := NewDetector(Options{Files: disk, DataPath: "data", PartitionsPath: "data/partitions", Timeout: timeout, Logger: slog.New(slog.DiscardHandler)})
		defer w.Close()
		if err := disk.MkdirAll("data/partitions"); err != nil {
			t.Fatal(err)
		}
		if err := vfs.WriteFile(disk, "data/partitions/segment", []byte("records")); err != nil {
			t.Fatal(err)
		}
		file, err := w.Files().Open("data/partitions/segment")
		if err != nil {
			t.Fatal(err)
		}
		test(t, w, disk, file)
	})
}

func wantStalledAfter(t *testing.T, w *Detector, wait time.Duration, want bool) {
	t.Helper()
	<-time.After(wait)
	if w.IsStalled() != want {
		t.Fatalf("after another %v, stalled is %t", wait, !want)
	}
}

func TestHungOperationIsAStallUntilTheDiskAnswers(t *testing.T) {
	for name, operate := range map[string]func(*Detector, vfs.File){
		"read":  func(_ *Detector, file vfs.File) { _, _ = file.ReadAt(make([]byte, 1), 0) },
		"send":  func(_ *Detector, file vfs.File) { _ = file.SendTo(io.Discard, 0, 1) },
		"write": func(_ *Detector, file vfs.File) { _, _ = file.WriteAt([]byte("x"), 0) },
		"sync":  func(_ *Detector, file vfs.File) { _ = file.Sync() },
		"touch": func(w *Detector, _ vfs.File) { w.Touch() },
	} {
		t.Run(name, func(t *testing.T) {
			withWatch(t, func(t *testing.T, w *Detector, disk *memfs.FS, file vfs.File) {
				thaw := disk.Hang()
				go operate(w, file)
				if state := w.Check(t.Context()); state != (State{Waited: checkTimeout}) {
					t.Fatalf("at first the state is %+v", state)
				}
				wantStalledAfter(t, w, timeout-checkTimeout-time.Second, false)
				wantStalledAfter(t, w, 2*time.Second, true)
				thaw()
				wantStalledAfter(t, w, time.Second, false)
				if entries, _ := disk.List("data/partitions"); len(entries) != 1 || w.Check(t.Context()) != (State{}) {
					t.Fatalf("afterwards the directory holds %v", entries)
				}
			})
		})
	}
}

func TestLongSyncIsNoStallWhileShortOnesFinish(t *testing.T) {
	withWatch(t, func(t *testing.T, w *Detector, _ *memfs.FS, file vfs.File) {
		next := w.NextStall()
		large := &watchedFile{slowFile{file.(*watchedFile).File, 5 * timeout}, w, partitionsVolume}
		if err := large.Sync(); err != nil || next.Err() != nil {
			t.Fatalf("the sync returned %v, and the stall %v", err, next.Err())
		}
	})
}

func TestSlowClientIsNoStall(t *testing.T) {
	withWatch(t, func(t *testing.T, w *Detector, _ *memfs.FS, file vfs.File) {
		client, socket := io.Pipe()
		go func() { _ = file.SendTo(socket, 0, 1) }()
		wantStalledAfter(t, w, 20*timeout, false)
		_ = client.Close()
	})
}
