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
	"github.com/minnow/minnow/log/internal/salvage"
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
)

// InspectOptions says which partition to inspect. It must not be open.
type InspectOptions struct {
	FS   vfs.FS
	Root string
	// Topic may be empty. The name is then read from the directory.
	Topic string
	Key   protocol.TopicIDPartition
	// Bounds is the manifest's entry for the partition, or zero if it has none.
	Bounds datadir.Bounds
	// Journal is that of the data directory. It may be nil only if there is none.
	Journal *journal.Journal
	// ManifestLost is set if the synced offset is unknown. A bad batch then counts as a torn write only
	// if no valid batch follows it.
	ManifestLost bool
	// IsCompacted says that the topic's cleanup policy includes compaction.
	IsCompacted bool
	// SkipUnreadable treats blocks that fail with an I/O error as damaged data.
	SkipUnreadable bool
	// UseCopy ignores the segments, and reads what SaveCopy has stored.
	UseCopy bool
	// Visit, if set, is called with each valid batch. It must not keep the batch.
	Visit func(topic string, b batch.Batch)
}

// Fault is something wrong with one file.
type Fault struct {
	Path   string
	Detail string
	// Harmless is set for the normal remains of a crash, which the next start cleans up.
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

// Inspection is the result of reading a whole partition. Its offsets and epochs are those that the log
// will have after recovery or repair.
type Inspection struct {
	// Topic is empty if neither the options nor the directory name it.
	Topic     string
	TopicSize TopicSize

	Start, End int64
	// StoredEnd is End without the markers that Repair appends.
	StoredEnd int64
	// Purged is the offset below which compaction may have removed tombstones and markers.
	Purged int64
	// LastEpoch and the three maximums are -1 if the log has no such value.
	LastEpoch           int32
	MaxCoordinatorEpoch int32
	MaxProducerID       int64
	MaxTimestamp        int64
	Batches, Bytes      int64

	Faults []Fault
	// Lost lists the offsets that Repair gives up, rising.
	Lost []Range
	// Aborted lists the transactions that Repair aborts, because their markers may be among the lost
	// offsets and their outcome is not recorded anywhere else.
	Aborted []AbortedTransaction
	// Foreign is set if the directory belongs to another partition. Its segments were not read.
	Foreign bool
	// SegmentsDamaged is set if a segment has a fault, and not only a file that can be rebuilt from the
	// segments.
	SegmentsDamaged bool
	// NeedsReplay is set if the next start writes records from the journal to the segments, as is normal
	// after a crash.
	NeedsReplay bool

	log *Log
	// saved is the checkpoint, or nil without a valid one.
	saved    *snapshot
	sizes    map[segmentID]int64
	segments []*inspectedSegment
	// syncedEnd is the offset up to which the log is known to have been synced.
	syncedEnd int64
	// journaled is what the journal has of the log. Until a repair writes that, log reads through a replayedFS.
	journaled replay
	journal   *journal.Journal
	// epochs has the leader epochs from the checkpoint and from the batches after it.
	epochs epochs
}

// Damaged reports whether any fault is not harmless.
func (n *Inspection) Damaged() bool {
	return slices.ContainsFunc(n.Faults, func(f Fault) bool { return !f.Harmless })
}

// inspectedSegment is a segment as it was found, with the changes that Repair must make to it.
type inspectedSegment struct {
	segmentID
	// listed is what the checkpoint says of the segment, or nil.
	listed *segment
	// isFinal is set if the segment cannot have grown since the checkpoint.
	isFinal bool
	// ceiling is an upper bound on the segment's offsets. Unless isFinal is set, it comes from the next
	// file's name, and is applied only to a batch that follows a gap.
	ceiling int64

	end int64
	// size is how much of the file counts, holes included.
	size  int64
	holes []*hole
	// fixes has the correct header fields for batches whose headers are damaged, by position.
	fixes map[int64]headerFix
	// seeks has a boundary for each seekBytes of valid batches.
	seeks []boundary

	// isSplit is set if this is a later part of a split segment, which begins at start.
	isSplit bool
	start   boundary
	// isUnsynced makes Repair rewrite the segment even if nothing in it changes.
	isUnsynced bool
}

// hole is a range of bytes without a valid batch, and the range of offsets that it held. Either range
// may be empty.
type hole struct {
	from, to boundary
	// epoch is the leader epoch of the last batch before the hole.
	epoch int32
	// inserted holds the batches that Repair puts in its place, by offset.
	inserted map[int64]batch.Batch
	// patch has the hole's batches from another replica, or is nil if they are lost.
	patch *patch
	// header is the damaged header, if the hole held exactly one batch. next identifies the first valid
	// batch after the hole. Either may be nil.
	header batch.Batch
	next   *EpochOffset
}

// headerFix has the correct values for the two header fields that a batch's CRC does not cover.
type headerFix struct {
	baseOffset int64
	epoch      int32
}

// inspector is one call of Inspect.
type inspector struct {
	*Inspection
	options      InspectOptions
	transactions markerFinder
	patches      []*patch
	// trailing has the holes since the last valid batch.
	trailing []*hole
	// unread has the segments after the one that is being read.
	unread         []*inspectedSegment
	lacksDirectory bool
}

// Inspect reads every batch, index and small file of a partition, and changes
// nothing. Damage is in the result; an error is a failure to read.
func Inspect(ctx context.Context, options InspectOptions) (*Inspection, error) {
	var salvaging *salvage.FS
	if options.SkipUnreadable {
		salvaging = salvage.New(options.FS, func(path string) string {
			if !IsSegment(path) {
				return ""
			}
			return path + quarantineSuffix
		})
		options.FS = salvaging
	}
	n := &inspector{options: options, Inspection: &Inspection{
		LastEpoch: noEpoch, MaxCoordinatorEpoch: noEpoch, MaxProducerID: -1, MaxTimestamp: noTimestamp,
		log: &Log{fs: options.FS, root: options.Root, topic: options.Topic, key: options.Key}, sizes: make(map[segmentID]int64),
	}}
	n.log.released.L, n.journal = &n.log.mu, options.Journal
	err := n.readDirectory()
	n.Topic = n.log.topic
	if err == nil && !n.Foreign {
		err = n.readJournal()
	}
	if err == nil && !n.Foreign {
		err = n.readSegments(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("inspect %s: %w", n.log.directory(), err)
	}
	if salvaging != nil {
		for _, path := range salvaging.Paths() {
			n.fault(filepath.Base(path), "%d blocks of %d bytes cannot be read", salvaging.Count(path), salvage.BlockBytes)
		}
	}
	return n.Inspection, nil
}

func (n *inspector) fault(name, format string, args ...any) {
	n.Faults = append(n.Faults, Fault{Path: n.log.path(name), Detail: fmt.Sprintf(format, args...)})
}

func (n *inspector) harmless(name, format string, args ...any) {
	n.fault(name, format, args...)
	n.Faults[len(n.Faults)-1].Harmless = true
}

func (n *inspector) readDirectory() error {
	l := n.log
	entries, err := l.fs.List(l.directory())
	if isNotExist(err) {
		n.lacksDirectory = true
		return nil
	}
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if id, suffix, ok := parseFileName(entry.Name); ok && suffix == segmentSuffix {
			n.sizes[id] = entry.SizeBytes
		} else if entry.Name == damagedName {
			n.fault(damagedName, "the replica is marked as damaged, and stays offline until it is repaired")
			n.SegmentsDamaged = true
		}
	}
	n.patches = patchesIn(entries, patchSuffix)
	if n.options.UseCopy {
		n.patches = patchesIn(entries, copySuffix)
	}
	if err := n.readIdentity(); err != nil {
		return err
	}
	data, err := vfs.ReadChecksummed(l.fs, l.path(checkpointName))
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

// readJournal makes the segments read as they will after a recovery has replayed the journal.
func (n *inspector) readJournal() (err error) {
	l := n.log
	if n.journaled, err = l.readJournal(n.journal); err != nil {
		return err
	}
	l.planReplay(&n.journaled, n.saved, n.sizes, n.options.Bounds.Synced)
	if len(n.journaled.writes) > 0 {
		l.fs = replayedFS{FS: l.fs, writes: n.journaled.writes}
		n.NeedsReplay = true
	} else if n.lacksDirectory {
		n.fault("", "the directory is missing")
	}
	return nil
}

func (n *inspector) readIdentity() error {
	l := n.log
	text, err := vfs.ReadChecksummed(l.fs, l.path(identityName))
	switch {
	case isNotExist(err):
		n.harmless(identityName, "it is missing, and is written again at start-up")
	case errors.Is(err, vfs.ErrCorrupt):
		n.fault(identityName, "it fails its checksum")
	case err != nil:
		return err
	default:
		var topic string
		topic, n.TopicSize = parseIdentity(string(text))
		l.topic, l.topicSize = cmp.Or(l.topic, topic), n.TopicSize
		if !l.isIdentifiedBy(text) {
			n.Foreign, l.topic = true, n.options.Topic
			n.fault(identityName, "the directory belongs to another partition, of topic %q", topic)
		}
	}
	return nil
}

// candidates returns the segments that may be part of the log, by the same rules as recovery.
func (n *inspector) candidates() []*inspectedSegment {
	ids := slices.SortedFunc(maps.Keys(n.sizes), compareSegmentIDs)
	var segments []*inspectedSegment
	if n.saved != nil {
		for i := range n.saved.segments {
			s := &n.saved.segments[i]
			_, present := n.sizes[s.segmentID]
			closed := s.rolled || i < len(n.saved.segments)-1
			if s.end > n.Start || present && !closed {
				segments = append(segments, &inspectedSegment{segmentID: s.segmentID, listed: s, isFinal: closed})
			}
		}
		ids = slices.DeleteFunc(ids, func(id segmentID) bool {
			// The checkpoint may list a segment that had no batch yet.
			return id.generation > 0 || id.base < n.saved.end || len(segments) > 0 && id == segments[len(segments)-1].segmentID
		})
	}
	ids = slices.CompactFunc(ids, func(a, b segmentID) bool { return a.base == b.base })
	for len(ids) > 1 && len(segments) == 0 && ids[1].base <= n.Start {
		ids = ids[1:]
	}
	for _, id := range ids {
		// An empty file is left by a roll that was interrupted before its first write.
		if n.sizes[id] > 0 || id.generation > 0 {
			segments = append(segments, &inspectedSegment{segmentID: id})
		}
	}
	for i, p := range segments {
		p.ceiling = math.MaxInt64
		switch {
		case p.isFinal:
			p.ceiling = p.listed.end
		case p.generation == 0 && i+1 < len(segments):
			p.ceiling = segments[i+1].base
		case p.generation > 0 && n.options.Bounds.Synced > 0:
			p.ceiling = n.syncedEnd
		}
	}
	return segments
}

func (n *inspector) readSegments(ctx context.Context) error {
	n.Start, n.syncedEnd = n.options.Bounds.LogStart, max(n.options.Bounds.LogStart, n.options.Bounds.Synced, n.journaled.syncedEnd())
	if n.saved != nil {
		n.Start, n.syncedEnd = max(n.Start, n.saved.start), max(n.syncedEnd, n.saved.end)
		n.log.config = &config.Topic{Compact: n.options.IsCompacted}
		n.log.restorePurged(n.saved)
		n.epochs, n.Purged = slices.Clone(n.saved.epochs), n.log.purged
		for id, p := range n.saved.producers {
			n.MaxProducerID, n.MaxCoordinatorEpoch = max(n.MaxProducerID, id), max(n.MaxCoordinatorEpoch, p.CoordinatorEpoch)
		}
	}
	n.transactions = markerFinder{saved: n.saved, open: make(map[int64]*openTransaction)}
	segments := n.candidates()
	if n.saved == nil && n.options.ManifestLost && len(segments) > 0 {
		n.Start = segments[0].base
	}
	n.End = n.Start
	if len(segments) > 0 {
		n.End = min(n.End, segments[0].base)
	}
	if n.options.UseCopy {
		segments = nil
		n.readCopy()
	}
	for i, p := range segments {
		n.unread = segments[i+1:]
		if p.base < n.End {
			continue // A compaction has replaced it.
		}
		if p.base > n.End && !n.extendTo(p.base) {
			n.harmless(p.fileName(segmentSuffix), "it follows a write that was not completed, and is removed at start-up")
			continue
		}
		n.segments = append(n.segments, p)
		if err := n.readSegment(ctx, p); err != nil {
			return err
		}
	}
	if n.End < n.syncedEnd {
		n.extendTo(n.syncedEnd)
	}
	n.finish()
	return nil
}

// extendTo moves the log end up to an offset, across segments that are missing. It returns false if
// those may never have been synced, so that their absence is not damage.
func (n *inspector) extendTo(offset int64) bool {
	var last *inspectedSegment
	if len(n.segments) > 0 {
		last = n.segments[len(n.segments)-1]
	}
	if last != nil && (offset <= n.Start || last.generation > 0 && last.listed == nil) {
		// Deletion or compaction has left the gap.
		last.end, n.End = offset, offset
		return true
	}
	if n.End >= n.syncedEnd && !n.options.ManifestLost {
		return false
	}
	n.fault("", "no segment holds offsets %s", Range{n.End, offset - 1})
	if last == nil || last.base < n.End {
		last = &inspectedSegment{segmentID: segmentID{base: n.End}}
		n.segments = append(n.segments, last)
	}
	n.addHole(last, boundary{n.End, last.size}, boundary{offset, last.size}, nil)
	return true
}

// addLostHole records a hole that no patch covers.
func (n *inspector) addLostHole(p *inspectedSegment, from, to boundary, header batch.Batch) {
	h := &hole{from: from, to: to, epoch: max(n.LastEpoch, 0), inserted: make(map[int64]batch.Batch), header: header}
	p.holes, p.end, n.End, n.trailing = append(p.holes, h), to.offset, to.offset, append(n.trailing, h)
	n.transactions.addHole(h, header)
	if entries := n.journaled.entries; len(entries) > 0 {
		if epoch, known := entries[0].EpochAt(min(to.offset, entries[0].End) - 1); known {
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

// finish decides which markers and empty batches Repair puts into the holes.
func (n *inspector) finish() {
	n.segments = slices.DeleteFunc(n.segments, func(p *inspectedSegment) bool { return p.end == p.base && len(p.holes) == 0 })
	if n.saved != nil && n.End > n.Start {
		n.LastEpoch = max(n.LastEpoch, n.saved.epochs.latest())
	}
	n.StoredEnd = n.End
	var late []batch.Batch
	n.Aborted, late = n.transactions.finish()
	if len(late) > 0 {
		p := &inspectedSegment{segmentID: segmentID{base: n.End}}
		h := &hole{from: boundary{offset: n.End}, epoch: max(n.LastEpoch, 0), inserted: make(map[int64]batch.Batch)}
		for _, marker := range late {
			h.inserted[n.End] = marker
			n.End++
		}
		h.to.offset, p.end, p.holes = n.End, n.End, []*hole{h}
		n.segments = append(n.segments, p)
	}
	// A consumer reaches the log end only by reading a batch that ends there, so a hole at the end gets
	// an empty batch.
	for _, p := range n.segments {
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
	b, _ := emptied.Filter(full.Finish(), noHorizon, func(*batch.Record) bool { return false }) // The source is valid.
	return b
}
