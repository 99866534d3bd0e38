package quorum

import (
	"errors"
	"os"
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// Reading a mapped page that the file no longer has raises the same signal as
// a sector that the disk cannot read.
func TestFaultBecomesAnErrorThatClaimsNoDamage(t *testing.T) {
	s := newSample(t)
	store := openUnsynced(t, s.path)
	must(t, os.Truncate(s.path, 2*pageBytes))
	if _, err := store.Load(); err == nil || errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("Load returned %v", err)
	}
	if err := store.Save(State{HardState: hardState(3, 250)}); err == nil || errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("Save returned %v", err)
	}
	must(t, store.Close())
}

func TestFaultInTheMetaPagesDoesNotHangClose(t *testing.T) {
	s := newSample(t)
	store := openUnsynced(t, s.path)
	must(t, os.Truncate(s.path, 0))
	for range 2 {
		if err := store.Save(State{}); err == nil || errors.Is(err, vfs.ErrCorrupt) {
			t.Errorf("Save returned %v", err)
		}
	}
	if err := store.Close(); err == nil {
		t.Error("Close hides that the file is still open")
	}
}
