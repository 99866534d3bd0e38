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
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// PatchOptions says how to finish mending a replica.
type PatchOptions struct {
	Config   *config.Topic
	Manifest Manifest
	// MayTruncate lets the log end where its first hole begins, for a replica that will copy
	// the rest from its leader. The bytes from there on stay, in files that end in ".quarantine".
	MayTruncate bool
	// Purged is the purged offset of the replica that InspectOptions.UseCopy stands for.
	Purged int64
}

// RepairFromPatches is Repair for a replica that gives up no offset: patches must cover its holes.
func (n *Inspection) RepairFromPatches(ctx context.Context, options PatchOptions) error {
	holes := n.Holes()
	if len(holes) > 0 && !options.MayTruncate {
		return damage("nothing replaces offsets %s of %s", Range{holes[0].From, holes[0].To - 1}, n.log.directory())
	}
	// Only the leader may append markers to a replica.
	n.pieces, n.End = slices.DeleteFunc(n.pieces, func(p *piece) bool { return p.base >= n.StoredEnd }), n.StoredEnd
	if len(holes) > 0 {
		if err := n.cutAt(holes[0].found); err != nil {
			return fmt.Errorf("set aside the end of %s: %w", n.log.directory(), err)
		}
	}
	n.Purged = max(n.Purged, options.Purged)
	for _, p := range n.pieces {
		// After a failed fsync, Linux serves bytes that it will never save.
		p.isUnsynced = p.end > n.promised
	}
	if err := n.Repair(ctx, options.Config); err != nil || len(holes) == 0 {
		return err
	}
	// Until this is durable, the next start finds the same hole at the log's end.
	options.Manifest.Put(n.log.key, datadir.Bounds{LogStart: n.Start, Synced: n.End})
	return options.Manifest.Flush()
}

// cutAt makes a hole the end of the log.
func (n *Inspection) cutAt(cut *hole) error {
	i := slices.IndexFunc(n.pieces, func(p *piece) bool { return slices.Contains(p.holes, cut) })
	p := n.pieces[i]
	err := n.setAside(p, cut.from)
	for _, later := range n.pieces[i+1:] {
		err = errors.Join(err, n.setAside(later, boundary{offset: later.base}))
	}
	p.holes, p.end, p.size = p.holes[:slices.Index(p.holes, cut)], cut.from.offset, cut.from.position
	if n.pieces = n.pieces[:i+1]; p.end == p.base {
		n.pieces = n.pieces[:i]
	}
	n.End = max(cut.from.offset, n.Start)
	return err
}

func (n *Inspection) setAside(p *piece, from boundary) error {
	if from.position == p.size {
		return nil
	}
	old := newSegment(p.segmentID)
	if err := n.log.openFile(old); err != nil {
		return err
	}
	return errors.Join(n.quarantine(old, &hole{from: from, to: boundary{p.end, p.size}}), old.close())
}

// splitLarge divides the pieces that their patches would make much larger than a
// segment, as when a whole directory was missing.
func (n *Inspection) splitLarge(segmentBytes int64) {
	var pieces []*piece
	for _, p := range n.pieces {
		limit := min(2*max(segmentBytes, p.size), math.MaxInt32)
		part, patchedBytes, first := *p, int64(0), 0
		for i, h := range p.holes {
			if h.patch == nil {
				continue
			}
			if size := h.from.position - part.start.position + patchedBytes; size > 0 && size+h.patch.sizeBytes > limit {
				before := part
				before.holes, before.end, before.size = p.holes[first:i], h.from.offset, h.from.position
				pieces = append(pieces, &before)
				part.start, part.holes, part.isSplit, patchedBytes, first = h.from, p.holes[i:], true, 0, i
			}
			patchedBytes += h.patch.sizeBytes
		}
		pieces = append(pieces, &part)
	}
	n.pieces = pieces
}

// history is what a repair learns from the batches that the checkpoint covers. A patch
// from a replica that was compacted less may bring back aborted transactions and
// leader epochs that the checkpoint does not list.
type history struct {
	producers    producers
	transactions transactions
	epochs       epochs
}

func (h *history) see(b batch.Batch, marker batch.Marker) {
	h.epochs.begin(b.LeaderEpoch(), b.BaseOffset())
	if b.IsTransactional() {
		h.producers.apply(b, marker, 0, &h.transactions)
		h.transactions.unsettled = nil
	}
}

// takeIn corrects the checkpoint's state of a log whose holes from an offset on were patched.
func (h *history) takeIn(l *Log, savedEnd, patchedFrom int64) {
	l.transactions.aborted = slices.Concat(h.transactions.aborted, l.transactions.aborted.from(savedEnd))
	for _, e := range l.epochs {
		if len(h.epochs) == 0 || e.offset > h.epochs[len(h.epochs)-1].offset {
			h.epochs.begin(e.epoch, e.offset)
		}
	}
	l.epochs, l.cleanedOffset = h.epochs, min(l.cleanedOffset, patchedFrom)
}

// firstPatched returns the offset at which the first patch begins.
func (n *Inspection) firstPatched() (offset int64, found bool) {
	for _, p := range n.pieces {
		if i := slices.IndexFunc(p.holes, func(h *hole) bool { return h.patch != nil }); i >= 0 {
			return p.holes[i].from.offset, true
		}
	}
	return 0, false
}

// MoveAside renames a partition's directory, which belongs to another, out of the way.
func MoveAside(files vfs.FS, root string, key protocol.TopicIDPartition) (string, error) {
	aside := Directory(root, key) + ".foreign"
	return aside, errors.Join(files.Rename(Directory(root, key), aside), files.SyncDir(root))
}
