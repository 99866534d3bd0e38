package datadir

import (
	"encoding/hex"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/minnow/minnow/internal/platform/memfs"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

func TestForwardingMarksOfFormat1AreReadAndWrittenAgain(t *testing.T) {
	// The first topic id begins with the byte that is the version in the current format.
	entries, err := hex.DecodeString(strings.Join(strings.Fields(`
		02000000000000000000000000000000 00000003 0000000100000064 00000005
		07000000000000000000000000000000 00000000 0000000000000000 ffffffff`), ""))
	check(t, err)
	want := map[protocol.TopicIDPartition]ForwardingMark{
		{TopicID: [16]byte{2}, Partition: 3}: {Next: 1<<32 + 100, LeaderEpoch: 5},
		{TopicID: [16]byte{7}}:               {LeaderEpoch: -1},
	}
	var wantTotals ForwardingTotals
	files := memfs.New()
	dir := open(t, files)
	wantStored := func() {
		t.Helper()
		marks, totals, err := dir.ReadForwarded()
		if check(t, err); !maps.Equal(marks, want) || totals != wantTotals {
			t.Errorf("read %v and %v, want %v and %v", marks, totals, want, wantTotals)
		}
	}
	check(t, vfs.ReplaceFile(files, dir.join(forwardedName), vfs.AddChecksum(entries)))
	wantStored()

	want[protocol.TopicIDPartition{TopicID: [16]byte{9}}] = ForwardingMark{Next: 8, Lost: 6}
	wantTotals = ForwardingTotals{LostWithDeletedTopics: 1, DroppedForwarded: DropTotals{2, 3, 4}, DroppedUnforwarded: DropTotals{5, 6, 7}}
	check(t, dir.WriteForwarded(want, wantTotals))
	wantStored()

	check(t, vfs.ReplaceFile(files, dir.join(forwardedName), vfs.AddChecksum(entries[:len(entries)-1])))
	if marks, _, err := dir.ReadForwarded(); !errors.Is(err, vfs.ErrCorrupt) || len(marks) > 0 {
		t.Errorf("a file that is cut short gives %v and %v", marks, err)
	}
}
