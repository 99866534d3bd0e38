package log

// A replica is repaired from its peers in two steps. First the batches for its holes are fetched, and
// saved beside the segments as patches: checksummed files of whole batches, each named for the offsets
// that it covers. Then Inspect, which treats patches as part of the log, and RepairFromPatches write
// the new segments. No old file changes before that, and a crash loses no patch.

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol/batch"
)

const (
	patchSuffix = ".patch"
	// copySuffix marks the patches that together replace the whole log.
	copySuffix = ".copy"
)

// ErrCompactedDifferently refuses a patch that could bring back a deleted key or an
// aborted record, because one of the two replicas has purged a tombstone or a
// marker whose records the other may still have.
var ErrCompactedDifferently = errors.New("the replicas were compacted differently")

// Hole is a range of offsets whose batches a replica has lost.
type Hole struct {
	// To is exclusive.
	From, To int64
	found    *hole
	// isOneBatch says that the hole had a single batch. Any offsets after it were a gap.
	isOneBatch bool
}

// EpochOffset is an offset and the leader epoch that wrote it. Two logs that have the same EpochOffset
// are identical up to it.
type EpochOffset struct {
	Offset int64
	Epoch  int32
}

// Part is a range of offsets from another replica's log. It may have gaps, or no batch at all.
type Part struct {
	// To is exclusive.
	From, To int64
	Batches  []byte
	// Purged is the replica's purged offset.
	Purged int64
}

// Holes returns the ranges that neither the segments nor a patch have, rising.
func (n *Inspection) Holes() (holes []Hole) {
	for _, p := range n.segments {
		for _, h := range p.holes {
			if h.patch == nil && max(h.from.offset, n.Start) < h.to.offset && h.from.offset < n.StoredEnd {
				// A file that was shortened may have had more batches.
				isOneBatch := h.header != nil && (h.to.position < p.size || p.isFinal && p.size == p.listed.size)
				holes = append(holes, Hole{From: h.from.offset, To: h.to.offset, found: h, isOneBatch: isOneBatch})
			}
		}
	}
	return holes
}

// IsAtEnd reports whether no valid batch follows the hole.
func (h Hole) IsAtEnd() bool { return h.found.next == nil }

// EpochOffsetsFrom returns the known leader epochs of this log at an offset within a hole, or after
// it. A replica that has one of them has the right batches up to there.
func (n *Inspection) EpochOffsetsFrom(h Hole, offset int64) (known []EpochOffset) {
	if epoch, isKnown := n.savedEpoch(offset); isKnown {
		known = append(known, EpochOffset{offset, epoch})
	}
	if h.found.next != nil {
		known = append(known, *h.found.next)
	} else if epoch, isKnown := n.savedEpoch(h.found.to.offset - 1); isKnown {
		known = append(known, EpochOffset{h.found.to.offset - 1, epoch})
	}
	return known
}

// SavePatch durably stores another replica's batches for a hole. The caller has checked that the two
// logs have the same leader epochs.
func (n *Inspection) SavePatch(h Hole, part Part) error {
	if err := part.check(); err != nil {
		return err
	}
	lost := h.found
	lostBytes := lost.to.position - lost.from.position
	switch {
	case n.Purged <= lost.to.offset && part.Purged <= part.From:
		// This log has not purged a tombstone for any record in the part, and the part lacks no tombstone.
	case part.From != lost.from.offset && part.From != n.Start || part.To != lost.to.offset || lostBytes == 0:
		return ErrCompactedDifferently
	case int64(len(part.Batches)) != lostBytes:
		part.Batches = lost.pick(part.Batches)
		if part.Batches == nil {
			return ErrCompactedDifferently
		}
	}
	part.From = h.From
	return n.save(part, patchSuffix)
}

// Widen extends a part over the whole hole if it contains the hole's only batch. The offsets after
// that batch were a gap left by compaction, so a replica whose log ends within the gap can still
// supply the patch.
func (h Hole) Widen(part Part) Part {
	if h.isOneBatch && part.To < h.To && h.From == h.found.from.offset {
		if only := h.found.pick(part.Batches); only != nil {
			part.Batches, part.To = only, h.To
		}
	}
	return part
}

// pick returns the batch that matches the hole's damaged header, or nil.
func (h *hole) pick(batches []byte) []byte {
	for b := range batch.All(batches) {
		if h.header != nil && len(b) == h.header.Size() && b.BaseOffset() == h.header.BaseOffset() {
			return b
		}
	}
	return nil
}

// BeginCopy forgets the parts that SaveCopy has stored.
func (n *Inspection) BeginCopy() error {
	entries, err := n.log.fs.List(n.log.directory())
	if isNotExist(err) {
		return nil
	}
	var names []string
	for _, p := range patchesIn(entries, copySuffix) {
		names = append(names, p.name)
	}
	return errors.Join(err, n.log.removeDurably(names))
}

// SaveCopy durably stores the next part of another replica, for InspectOptions.UseCopy.
func (n *Inspection) SaveCopy(part Part) error {
	if err := part.check(); err != nil {
		return err
	}
	if len(part.Batches) > 0 {
		// The log may start inside a batch.
		part.From = min(part.From, batch.Batch(part.Batches).BaseOffset())
	}
	return n.save(part, copySuffix)
}

func (p Part) check() error {
	if err := checkFollowerBatches(p.Batches); err != nil {
		return err
	}
	for b := range batch.All(p.Batches) {
		if b.LastOffset() < p.From || b.LastOffset() >= p.To {
			return fmt.Errorf("the batch at offset %d is not within offsets %s", b.BaseOffset(), Range{p.From, p.To - 1})
		}
	}
	return nil
}

func (n *Inspection) save(part Part, suffix string) error {
	l := n.log
	if len(part.Batches) > 0 && batch.Batch(part.Batches).BaseOffset() < part.From {
		return fmt.Errorf("the other replica has no batch that begins at offset %d", part.From)
	}
	if err := l.fs.MkdirAll(l.directory()); err != nil {
		return err
	}
	return vfs.ReplaceChecksummed(l.fs, l.path(patchName(part.From, part.To, suffix)), part.Batches)
}

// patch is a file with the batches for a range of offsets. to is exclusive.
type patch struct {
	name      string
	from, to  int64
	sizeBytes int64
}

func patchName(from, to int64, suffix string) string {
	return fmt.Sprintf("%020d-%020d%s", from, to-1, suffix)
}

// patchesIn returns the patches among a directory's entries, by their first offset.
func patchesIn(entries []vfs.Entry, suffix string) (patches []*patch) {
	for _, entry := range entries {
		p := &patch{name: entry.Name, sizeBytes: entry.SizeBytes}
		_, err := fmt.Sscanf(entry.Name, "%20d-%20d", &p.from, &p.to)
		p.to++
		if err == nil && 0 <= p.from && p.from < p.to && patchName(p.from, p.to, suffix) == entry.Name {
			patches = append(patches, p)
		}
	}
	slices.SortFunc(patches, func(a, b *patch) int { return cmp.Compare(a.from, b.from) })
	return patches
}

func isPatchFile(name string) bool {
	name = strings.TrimSuffix(name, vfs.TemporarySuffix)
	return strings.HasSuffix(name, patchSuffix) || strings.HasSuffix(name, copySuffix)
}

// eachBatch visits the batches of a patch.
func (l *Log) eachBatch(p *patch, visit func(batch.Batch) error) error {
	data, err := vfs.ReadChecksummed(l.fs, l.path(p.name))
	for err == nil && len(data) > 0 {
		var b batch.Batch
		if b, data, err = batch.Next(data); err == nil {
			err = visit(b)
		}
	}
	return err
}

// addHole records that a segment lacks the batches between two boundaries, except for those that
// patches supply. header is the damaged header if the range held exactly one batch, and otherwise nil.
func (n *inspector) addHole(p *inspectedSegment, from, to boundary, header batch.Batch) {
	n.SegmentsDamaged = true
	isPatched := false
	for _, patch := range n.patches {
		if patch.from < from.offset || patch.to > to.offset {
			continue
		}
		// A damaged patch counts as none, and its offsets are fetched again.
		if n.log.eachBatch(patch, func(batch.Batch) error { return nil }) != nil {
			continue
		}
		if patch.from > from.offset {
			n.addLostHole(p, from, boundary{patch.from, to.position}, nil)
			from.position = to.position
		}
		h := &hole{from: boundary{patch.from, from.position}, to: boundary{patch.to, from.position}, patch: patch}
		if patch.to == to.offset {
			h.to = to
		}
		// If it cannot be read this time, the repair fails when it copies the batches.
		_ = n.log.eachBatch(patch, func(b batch.Batch) error { n.count(b); return nil })
		p.holes, p.end, n.End = append(p.holes, h), patch.to, patch.to
		from, header, isPatched = h.to, nil, true
	}
	if !isPatched || from != to {
		n.addLostHole(p, from, to, header)
	}
}

// readCopy treats the parts that SaveCopy has stored as the whole log.
func (n *inspector) readCopy() {
	if len(n.patches) > 0 {
		p := &inspectedSegment{segmentID: segmentID{base: n.patches[0].from}}
		n.segments = []*inspectedSegment{p}
		n.addHole(p, boundary{offset: p.base}, boundary{offset: n.patches[len(n.patches)-1].to}, nil)
	}
}
