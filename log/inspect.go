package log

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// InspectOptions says which partition to inspect. It must not be open.
type InspectOptions struct {
	FS   vfs.FS
	Root string
	// Topic may be empty, and is then what the directory says.
	Topic string
	Key   protocol.TopicIDPartition
	// Bounds is what the manifest promises: zero for an unlisted partition.
	Bounds datadir.Bounds
	// ManifestLost says that nothing is known of what was synced. A bad batch is
	// then taken for a torn write only if no sound one follows it.
	ManifestLost bool
	// IsCompacted says that the topic's cleanup policy includes compaction.
	IsCompacted bool
	// SkipUnreadable takes blocks that fail with an I/O error for damage.
	SkipUnreadable bool
	// UseCopy ignores the segments, and reads what SaveCopy has stored.
	UseCopy bool
	// Visit, unless nil, sees each sound batch, which it must not keep.
	Visit func(topic string, b batch.Batch)
}

// Fault is something wrong with one file.
type Fault struct {
	Path   string
	Detail string
	// Harmless marks what a crash leaves behind, and the next start tidies.
	Harmless bool
}

// Range is the offsets from First to Last, both included.
type Range struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (r Range) String() string {
	if r.First == r.Last {
		return fmt.Sprint(r.First)
	}
	return fmt.Sprintf("%d to %d", r.First, r.Last)
}

// Inspection is what reading all of a partition found. Offsets and epochs are
// those that the log has once it is recovered or repaired.
type Inspection struct {
	// Topic is empty if neither the options nor the directory name it.
	Topic string
	Shape TopicSize

	Start, End int64
	// StoredEnd is End without the markers that Repair appends.
	StoredEnd int64
	// Purged is the offset below which compaction may have removed tombstones and markers.
	Purged int64
	// LastEpoch and the greatest values are -1 if there is none.
	LastEpoch           int32
	MaxCoordinatorEpoch int32
	MaxProducerID       int64
	MaxTimestamp        int64
	Batches, Bytes      int64

	Faults []Fault
	// Lost lists the offsets that Repair gives up, rising.
	Lost []Range
	// Aborted lists the transactions that Repair aborts, since their markers may
	// be among the lost offsets and nothing else tells how they ended.
	Aborted []AbortedTransaction
	// Foreign says that the directory is another partition's. It was not read.
	Foreign bool
	// SegmentsDamaged says that a fault is in the segments, and not only in files
	// that can be made again from them.
	SegmentsDamaged bool

	log *Log
	// saved is the checkpoint, or nil without a sound one.
	saved  *snapshot
	sizes  map[segmentID]int64
	pieces []*piece
	// promised is the offset up to which the log is known to have been synced.
	promised int64
	// mark is that of the last sync, or nil.
	mark *datadir.SyncMark
	// epochs has those of the checkpoint and of the batches after it.
	epochs epochs
}

// Damaged reports whether any fault is not harmless.
func (n *Inspection) Damaged() bool {
	return slices.ContainsFunc(n.Faults, func(f Fault) bool { return !f.Harmless })
}

// piece is a segment as it was found, and what Repair is to make of it.
type piece struct {
	segmentID
	// listed is what the checkpoint says of the segment, or nil.
	listed *segment
	// closed says that it cannot have grown since the checkpoint.
	closed bool
	// ceiling is an offset that none of its batches reaches. Unless the piece is closed,
	// that rests on the next file's name, and bounds only a batch that follows a gap.
	ceiling int64

	end int64
	// size is how much of the file counts, holes included.
	size  int64
	holes []*hole
	// mends has the right header fields of batches, by position.
	mends map[int64]mend
	// seeks has a boundary for each seekBytes of sound batches.
	seeks []boundary

	// isSplit says that the piece stands for its file only from start on.
	isSplit bool
	start   boundary
	// isUnsynced has Repair write the piece anew although nothing in it changes.
	isUnsynced bool
}

// hole is a run of bytes that holds no sound batch, and the offsets that it held.
// Either may be empty.
type hole struct {
	from, to boundary
	// epoch is that of the last batch before it.
	epoch int32
	// inserted holds the batches that Repair puts in its place, by offset.
	inserted map[int64]batch.Batch
	// patch has the batches that it held, or is nil if they are lost.
	patch *patch
	// header is that of its only batch, and next the first sound batch after it. Either may be nil.
	header batch.Batch
	next   *EpochOffset
}

// mend is the two fields of a batch that its CRC does not cover.
type mend struct {
	baseOffset int64
	epoch      int32
}

// inspector is one call of Inspect.
type inspector struct {
	*Inspection
	options      InspectOptions
	transactions transactionWatch
	patches      []*patch
	// trailing has the holes since the last sound batch.
	trailing []*hole
	// unread has the pieces after the one that is being read.
	unread []*piece
}

// Inspect reads every batch, index and small file of a partition, and changes
// nothing. Damage is in the result; an error is a failure to read.
func Inspect(ctx context.Context, options InspectOptions) (*Inspection, error) {
	var salvaging *salvagingFS
	if options.SkipUnreadable {
		salvaging = &salvagingFS{FS: options.FS, unreadable: make(map[string]map[int64]bool)}
		options.FS = salvaging
	}
	n := &inspector{options: options, Inspection: &Inspection{
		LastEpoch: noEpoch, MaxCoordinatorEpoch: noEpoch, MaxProducerID: -1, MaxTimestamp: noTimestamp,
		log: &Log{fs: options.FS, root: options.Root, topic: options.Topic, key: options.Key}, sizes: make(map[segmentID]int64),
	}}
	n.log.turnEnded.L, n.mark = &n.log.mu, options.Bounds.Mark
	err := n.readDirectory()
	if n.Topic = n.log.topic; err == nil && !n.Foreign {
		err = n.readSegments(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("inspect %s: %w", n.log.directory(), err)
	}
	if salvaging != nil {
		for _, path := range slices.Sorted(maps.Keys(salvaging.unreadable)) {
			n.fault(filepath.Base(path), "%d blocks of %d bytes cannot be read", salvaging.count(path), blockBytes)
		}
	}
	return n.Inspection, nil
}

func (n *inspector) fault(name, format string, args ...any) {
	n.Faults = append(n.Faults, Fault{Path: n.log.path(name), Detail: fmt.Sprintf(format, args...)})
}

func (n *inspector) note(name, format string, args ...any) {
	n.fault(name, format, args...)
	n.Faults[len(n.Faults)-1].Harmless = true
}

func (n *inspector) readDirectory() error {
	l := n.log
	entries, err := l.fs.List(l.directory())
	if isNotExist(err) {
		n.fault("", "the directory is missing")
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if id, suffix, ok := parseFileName(entry.Name); ok && suffix == segmentSuffix {
			n.sizes[id] = entry.SizeBytes
		} else if entry.Name == condemnedName {
			n.fault(condemnedName, "the replica is marked as damaged, and stays offline until it is mended or repaired")
			n.SegmentsDamaged = true
		}
	}
	if n.patches = patchesIn(entries, patchSuffix); n.options.UseCopy {
		n.patches = patchesIn(entries, copySuffix)
	}
	if err := n.readIdentity(); err != nil {
		return err
	}
	data, err := readSealed(l.fs, l.path(checkpointName))
	if err == nil {
		n.saved, err = decodeSnapshot(data)
	}
	if errors.Is(err, vfs.ErrCorrupt) {
		n.fault(checkpointName, "it fails its checksum or is malformed")
	} else if !isNotExist(err) {
		return err
	}
	return nil
}

func (n *inspector) readIdentity() error {
	l := n.log
	text, err := readSealed(l.fs, l.path(identityName))
	switch {
	case isNotExist(err):
		n.note(identityName, "it is missing, and is written again at start-up")
	case errors.Is(err, vfs.ErrCorrupt):
		n.fault(identityName, "it fails its checksum")
	case err != nil:
		return err
	default:
		var topic string
		topic, n.Shape = parseIdentity(string(text))
		if l.topic, l.shape = cmp.Or(l.topic, topic), n.Shape; !l.isIdentifiedBy(text) {
			n.Foreign, l.topic = true, n.options.Topic
			n.fault(identityName, "the directory belongs to another partition, of topic %q", topic)
		}
	}
	return nil
}

// candidates returns the segments that may be part of the log, as recovery picks them.
func (n *inspector) candidates() []*piece {
	ids := slices.SortedFunc(maps.Keys(n.sizes), func(a, b segmentID) int {
		return cmp.Or(cmp.Compare(a.base, b.base), cmp.Compare(b.generation, a.generation))
	})
	var pieces []*piece
	if n.saved != nil {
		for i := range n.saved.segments {
			s := &n.saved.segments[i]
			_, present := n.sizes[s.segmentID]
			closed := s.sealed || i < len(n.saved.segments)-1
			if s.end > n.Start || present && !closed {
				pieces = append(pieces, &piece{segmentID: s.segmentID, listed: s, closed: closed})
			}
		}
		ids = slices.DeleteFunc(ids, func(id segmentID) bool {
			// The checkpoint may list a segment that had no batch yet.
			return id.generation > 0 || id.base < n.saved.end || len(pieces) > 0 && id == pieces[len(pieces)-1].segmentID
		})
	}
	ids = slices.CompactFunc(ids, func(a, b segmentID) bool { return a.base == b.base })
	for len(ids) > 1 && len(pieces) == 0 && ids[1].base <= n.Start {
		ids = ids[1:]
	}
	for _, id := range ids {
		// An empty file is a roll that got no further.
		if n.sizes[id] > 0 || id.generation > 0 {
			pieces = append(pieces, &piece{segmentID: id})
		}
	}
	for i, p := range pieces {
		switch p.ceiling = math.MaxInt64; {
		case p.closed:
			p.ceiling = p.listed.end
		case p.generation == 0 && i+1 < len(pieces):
			p.ceiling = pieces[i+1].base
		case p.generation > 0 && n.options.Bounds.Synced > 0:
			p.ceiling = n.promised
		}
	}
	return pieces
}

func (n *inspector) readSegments(ctx context.Context) error {
	n.Start, n.promised = n.options.Bounds.LogStart, max(n.options.Bounds.LogStart, n.options.Bounds.Synced)
	if n.saved != nil {
		n.Start, n.promised = max(n.Start, n.saved.start), max(n.promised, n.saved.end)
		n.log.config = &config.Topic{Compact: n.options.IsCompacted}
		n.log.restorePurged(n.saved)
		n.epochs, n.Purged = slices.Clone(n.saved.epochs), n.log.purged
		for id, p := range n.saved.producers {
			n.MaxProducerID, n.MaxCoordinatorEpoch = max(n.MaxProducerID, id), max(n.MaxCoordinatorEpoch, p.coordinatorEpoch)
		}
	}
	n.transactions = transactionWatch{saved: n.saved, open: make(map[int64]*watched)}
	pieces := n.candidates()
	if n.saved == nil && n.options.ManifestLost && len(pieces) > 0 {
		n.Start = pieces[0].base
	}
	if n.End = n.Start; len(pieces) > 0 {
		n.End = min(n.End, pieces[0].base)
	}
	if n.options.UseCopy {
		pieces = nil
		n.readCopy()
	}
	for i, p := range pieces {
		if n.unread = pieces[i+1:]; p.base < n.End {
			continue // A compaction has replaced it.
		}
		if p.base > n.End && !n.reach(p.base) {
			n.note(p.fileName(segmentSuffix), "it follows a write that was not completed, and is removed at start-up")
			continue
		}
		n.pieces = append(n.pieces, p)
		if err := n.readSegment(ctx, p); err != nil {
			return err
		}
	}
	if n.End < n.promised {
		n.reach(n.promised)
	}
	n.finish()
	return nil
}

// reach moves the log end up to an offset across segments that are not there. It
// reports false if they may never have been synced.
func (n *inspector) reach(offset int64) bool {
	var last *piece
	if len(n.pieces) > 0 {
		last = n.pieces[len(n.pieces)-1]
	}
	if last != nil && (offset <= n.Start || last.generation > 0 && last.listed == nil) {
		// Deletion or compaction has left the gap.
		last.end, n.End = offset, offset
		return true
	}
	if n.End >= n.promised && !n.options.ManifestLost {
		return false
	}
	n.fault("", "no segment holds offsets %s", Range{n.End, offset - 1})
	if last == nil || last.base < n.End {
		last = &piece{segmentID: segmentID{base: n.End}}
		n.pieces = append(n.pieces, last)
	}
	n.lose(last, boundary{n.End, last.size}, boundary{offset, last.size}, nil)
	return true
}

// giveUp records a hole that no patch covers.
func (n *inspector) giveUp(p *piece, from, to boundary, header batch.Batch) {
	h := &hole{from: from, to: to, epoch: max(n.LastEpoch, 0), inserted: make(map[int64]batch.Batch), header: header}
	p.holes, p.end, n.End, n.trailing = append(p.holes, h), to.offset, to.offset, append(n.trailing, h)
	n.transactions.cross(h, header)
	if n.mark != nil {
		if epoch, known := n.mark.EpochAt(min(to.offset, n.mark.End) - 1); known {
			n.LastEpoch = max(n.LastEpoch, epoch)
		}
	}
	lost := Range{max(from.offset, n.Start), to.offset - 1}
	if count := len(n.Lost); count > 0 && n.Lost[count-1].Last+1 == lost.First {
		n.Lost[count-1].Last = lost.Last
	} else if lost.First <= lost.Last {
		n.Lost = append(n.Lost, lost)
	}
}

// finish decides what goes into the holes.
func (n *inspector) finish() {
	n.pieces = slices.DeleteFunc(n.pieces, func(p *piece) bool { return p.end == p.base && len(p.holes) == 0 })
	if n.saved != nil && n.End > n.Start {
		n.LastEpoch = max(n.LastEpoch, n.saved.epochs.latest())
	}
	n.StoredEnd = n.End
	var late []batch.Batch
	if n.Aborted, late = n.transactions.finish(); len(late) > 0 {
		p := &piece{segmentID: segmentID{base: n.End}}
		h := &hole{from: boundary{offset: n.End}, epoch: max(n.LastEpoch, 0), inserted: make(map[int64]batch.Batch)}
		for _, marker := range late {
			h.inserted[n.End] = marker
			n.End++
		}
		h.to.offset, p.end, p.holes = n.End, n.End, []*hole{h}
		n.pieces = append(n.pieces, p)
	}
	// A consumer can reach the log end only by way of a batch that ends there.
	for _, p := range n.pieces {
		for _, h := range p.holes {
			if h.patch == nil && h.to.offset == n.End && h.from.offset < n.End && h.inserted[n.End-1] == nil {
				h.inserted[n.End-1] = emptyBatch(n.MaxTimestamp)
			}
		}
	}
}

// emptyBatch returns a batch that takes one offset and has no record, as
// compaction leaves them.
func emptyBatch(timestamp int64) batch.Batch {
	var full, emptied batch.Builder
	full.Reset(batch.Plain())
	full.Add(batch.Record{Timestamp: timestamp})
	b, _ := emptied.Filter(full.Finish(), noHorizon, func(*batch.Record) bool { return false }) // The source is sound.
	return b
}
