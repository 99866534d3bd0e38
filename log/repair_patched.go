package log

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// PatchOptions has the parameters of RepairFromPatches.
type PatchOptions struct {
	Config   *config.Topic
	Manifest Manifest
	// MayTruncate allows the log to be truncated at its first hole, for a replica that will fetch the
	// rest from its leader. The removed bytes are kept in files that end in ".quarantine".
	MayTruncate bool
	// Purged is the purged offset of the replica that was copied, if InspectOptions.UseCopy was set.
	Purged int64
}

// RepairFromPatches is like Repair, but gives up no offset. It fails unless patches cover every hole,
// or MayTruncate is set.
func (n *Inspection) RepairFromPatches(ctx context.Context, options PatchOptions) error {
	holes := n.Holes()
	if len(holes) > 0 && !options.MayTruncate {
		return damage("nothing replaces offsets %s of %s", Range{holes[0].From, holes[0].To - 1}, n.log.directory())
	}
	// Only the leader may append markers to a replica.
	n.segments, n.End = slices.DeleteFunc(n.segments, func(p *inspectedSegment) bool { return p.base >= n.StoredEnd }), n.StoredEnd
	if len(holes) > 0 {
		if err := n.truncateAt(holes[0].found); err != nil {
			return fmt.Errorf("set aside the end of %s: %w", n.log.directory(), err)
		}
	}
	n.Purged = max(n.Purged, options.Purged)
	for _, p := range n.segments {
		// After a failed fsync, Linux still serves the bytes from memory but never writes them. So they
		// must be written again.
		p.isUnsynced = p.end > n.syncedEnd
	}
	if err := n.Repair(ctx, options.Config); err != nil || len(holes) == 0 {
		return err
	}
	// Until this is durable, the next start finds the same hole at the log's end.
	if err := n.journal.Forget(n.log.key); err != nil {
		return err
	}
	options.Manifest.Put(n.log.key, datadir.Bounds{LogStart: n.Start, Synced: n.End})
	return options.Manifest.Flush()
}

// truncateAt makes a hole the end of the log.
func (n *Inspection) truncateAt(cut *hole) error {
	i := slices.IndexFunc(n.segments, func(p *inspectedSegment) bool { return slices.Contains(p.holes, cut) })
	p := n.segments[i]
	err := n.quarantineFrom(p, cut.from)
	for _, later := range n.segments[i+1:] {
		err = errors.Join(err, n.quarantineFrom(later, boundary{offset: later.base}))
	}
	p.holes, p.end, p.size = p.holes[:slices.Index(p.holes, cut)], cut.from.offset, cut.from.position
	n.segments = n.segments[:i+1]
	if p.end == p.base {
		n.segments = n.segments[:i]
	}
	n.End = max(cut.from.offset, n.Start)
	return err
}

func (n *Inspection) quarantineFrom(p *inspectedSegment, from boundary) error {
	if from.position == p.size {
		return nil
	}
	old := newSegment(p.segmentID)
	if err := n.log.openFile(old); err != nil {
		return err
	}
	return errors.Join(n.quarantine(old, &hole{from: from, to: boundary{p.end, p.size}}), old.close())
}

// splitLarge divides the segments that their patches would make much larger than a
// segment, as when a whole directory was missing.
func (n *Inspection) splitLarge(segmentBytes int64) {
	var segments []*inspectedSegment
	for _, p := range n.segments {
		limit := min(2*max(segmentBytes, p.size), math.MaxInt32)
		part, patchedBytes, first := *p, int64(0), 0
		for i, h := range p.holes {
			if h.patch == nil {
				continue
			}
			if size := h.from.position - part.start.position + patchedBytes; size > 0 && size+h.patch.sizeBytes > limit {
				before := part
				before.holes, before.end, before.size = p.holes[first:i], h.from.offset, h.from.position
				segments = append(segments, &before)
				part.start, part.holes, part.isSplit, patchedBytes, first = h.from, p.holes[i:], true, 0, i
			}
			patchedBytes += h.patch.sizeBytes
		}
		segments = append(segments, &part)
	}
	n.segments = segments
}

// replayedState is the state that a repair rebuilds from the batches below the checkpoint's end. A
// patch from a less compacted replica may bring back aborted transactions and leader epochs that the
// checkpoint does not list.
type replayedState struct {
	producers    producer.State
	transactions producer.Transactions
	epochs       epochs
}

func (h *replayedState) addBatch(b batch.Batch, marker batch.Marker) {
	h.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
	if b.IsTransactional() {
		h.producers.Apply(b, marker, 0, &h.transactions)
		h.transactions.LastStableOffset(math.MaxInt64) // This frees the memory of the ended transactions.
	}
}

// mergeInto corrects the state that l got from its checkpoint. patchedFrom is the offset of the first
// patch.
func (h *replayedState) mergeInto(l *Log, savedEnd, patchedFrom int64) {
	l.transactions.Aborted = slices.Concat(h.transactions.Aborted, l.transactions.Aborted.From(savedEnd))
	for _, e := range l.epochs {
		if len(h.epochs) == 0 || e.Offset > h.epochs[len(h.epochs)-1].Offset {
			h.epochs.begin(e.Epoch, e.Offset)
		}
	}
	l.epochs, l.cleanedOffset = h.epochs, min(l.cleanedOffset, patchedFrom)
}

// firstPatched returns the offset at which the first patch begins.
func (n *Inspection) firstPatched() (offset int64, found bool) {
	for _, p := range n.segments {
		if i := slices.IndexFunc(p.holes, func(h *hole) bool { return h.patch != nil }); i >= 0 {
			return p.holes[i].from.offset, true
		}
	}
	return 0, false
}

// MoveAside renames a partition's directory because it holds another partition's files, and returns
// the new path.
func MoveAside(files vfs.FS, root string, key protocol.TopicIDPartition) (string, error) {
	aside := Directory(root, key) + ".foreign"
	return aside, errors.Join(files.Rename(Directory(root, key), aside), files.SyncDir(root))
}
