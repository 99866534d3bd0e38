package log

import (
	"testing"

	"github.com/minnow/minnow/internal/platform/vfs"
)

// copyWithGap has a follower copy the offsets 0 and 10 from a log with a purged offset.
func copyWithGap(t *testing.T, sourcePurged int64) *fixture {
	f := newFixture(t, compactedConfig(1<<20))
	f.SetSourcePurged(sourcePurged)
	f.must(f.follow(placed(sized(200, 1), 0, 0), placed(sized(200, 1), 10, 0)))
	f.acknowledge()
	return f
}

func TestFollowerTakesOnThePurgedOffsetAsFarAsItHasCopiedGaps(t *testing.T) {
	for sourcePurged, want := range map[int64]int64{0: 0, 4: 4, 100: 10, UnknownPurged: 10} {
		f := copyWithGap(t, sourcePurged)
		f.restart()
		equal(t, "the purged offset", f.Purged(), want)
	}
}

func TestGapsCountAsPurgedAfterACrash(t *testing.T) {
	f := newFixture(t, compactedConfig(1<<20))
	f.SetSourcePurged(4)
	f.must(f.follow(placed(sized(200, 1), 0, 0), placed(sized(200, 1), 10, 0)))
	f.acquire(maintenanceLock) // The crash comes before the checkpoint that follows this sync.
	f.acknowledge()
	f.cutPower()
	equal(t, "the purged offset", f.Purged(), 10)
}

func TestTruncationLowersThePurgedOffset(t *testing.T) {
	f := copyWithGap(t, 4)
	f.must(f.TruncateTo(1))
	f.restart()
	equal(t, "the purged offset", f.Purged(), 1)
}

func TestCompactedLogOfFormat1MayHavePurgedAnything(t *testing.T) {
	f := copyWithGap(t, 0)
	path, disk := f.path(checkpointName), f.stop()
	data, err := vfs.ReadChecksummed(disk, path)
	f.must(err)
	state, err := decodeSnapshot(data)
	f.must(err)
	// Format 1 lacks the last four numbers: two for a segment without gaps, the purged offset, and the
	// length of the last page.
	state.segments[0].gaps, state.lastPage = gapChecks{}, nil
	data = state.encode()
	data[0] = 2 // The varint 1.
	f.must(vfs.ReplaceFile(disk, path, vfs.AddChecksum(data[:len(data)-4])))
	f.must(f.openOn(disk))
	equal(t, "the purged offset", f.Purged(), 11)
}
