// Package log keeps one partition on disk: its segments and their indexes, its
// leader epochs, and what it knows of producers and their transactions. It is
// internal to Minnow and may change in any release. docs/storage.md describes
// the files.
//
// # Invariants
//
//   - Start <= LastStable <= HighWatermark <= End, and Start <= Synced <= End.
//   - Each segment begins at the offset where the one before it ends, and only
//     the last one grows. Bytes in a segment change only by TruncateTo and
//     ResetTo, which fail the slices that are held.
//   - The checkpoint, the manifest and the index files describe synced data
//     only, so none of them is ever ahead of the segments.
//   - A segment is removed only once the checkpoint holds the producer state
//     that came from it, and a durable log start or checkpoint disowns it.
//   - After a failed write or fsync the log accepts nothing more: only recovery
//     can tell what the disk holds. A write that finds no space is taken back instead.
//
// # Concurrency
//
// A Log is safe for concurrent use, starts no goroutine and reads no clock. One
// mutex guards its memory. The only I/O under it is an append's write and the
// opening of a file; readers pin a segment and let go of the mutex. Slow work
// takes turns instead, always in the order cut, compaction, maintenance, sync,
// index.
package log

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ErrClosed refuses work on a log that was closed or removed. A client that
// meets it should look for the partition elsewhere.
var ErrClosed error = errcode.New(errcode.NotLeaderForPartition, "the partition is closed on this broker")

// Manifest is the data directory's list of partitions that hold records.
type Manifest interface {
	Get(protocol.TopicIDPartition) (datadir.Bounds, bool)
	Put(protocol.TopicIDPartition, datadir.Bounds)
	Delete(protocol.TopicIDPartition)
	Flush() error
	MarkSynced(key protocol.TopicIDPartition, end int64, epochs [datadir.MaxMarkedEpochs]datadir.EpochStart, epochCount int)
}

// Options says which partition to open, and where.
type Options struct {
	FS vfs.FS
	// Root holds the directories of all partitions. Its own name must be durable.
	Root     string
	Topic    string
	Key      protocol.TopicIDPartition
	Manifest Manifest
	// OnDisk says that Stored found a directory for Key.
	OnDisk bool
	Config *config.Topic
	Shape  TopicSize
	// LeaderEpoch, unless nil, is the partition's latest. No batch can have a later one.
	LeaderEpoch *int32
	// DataClock measures ages across jumps of the wall clock. It may be nil.
	DataClock *dataclock.Clock
	// Logger may be nil.
	Logger *slog.Logger
}

// Offsets is one consistent view of a log. All but Start are exclusive ends.
type Offsets struct {
	Start         int64
	End           int64
	Synced        int64
	HighWatermark int64
	LastStable    int64
}

// Log is one partition.
type Log struct {
	fs       vfs.FS
	root     string
	topic    string
	key      protocol.TopicIDPartition
	shape    TopicSize
	manifest Manifest
	logger   *slog.Logger
	clock    *dataclock.Clock

	mu        sync.Mutex
	turnEnded sync.Cond

	config   *config.Topic
	offsets  Offsets
	segments []*segment
	// recent holds where the newest batches of the last segment begin.
	recent []boundary
	// recentFrom is the offset from which batches were written so recently that a
	// read does not verify them. The first of them was written at recentSinceMillis.
	recentFrom, recentSinceMillis int64
	// spare is a buffer for reading batch headers, kept between reads.
	spare []byte
	// lingering holds the discarded segments that are still pinned.
	lingering []*segment
	// pins counts the pins of all segments, listed or not, and slices those of
	// them that callers hold.
	pins, slices int32
	// cuts counts truncations and resets.
	cuts atomic.Uint32

	epochs       epochs
	producers    producers
	transactions transactions
	// cleanedOffset is where the part that compaction has not yet seen begins.
	cleanedOffset int64
	purgeLimit    int64
	// purged and sourcePurged are explained in purged.go.
	purged, sourcePurged int64
	// heldFrom is the offset from which retention and compaction change nothing.
	heldFrom int64
	// checkpointed is the end offset of the checkpoint known to be durable.
	checkpointed int64

	turns         turn
	hasDirectory  bool
	lacksIdentity bool // the directory was made on a disk too full for that file
	listed        bool // the manifest durably lists the partition
	namesDirty    bool // the directory may hold names that are not durable
	stateDirty    bool // the checkpoint is out of date
	gapUnsynced   bool // a follower has appended across a gap since the last sync
	closed        bool
	failure       error
}

// Open returns the partition's log, recovered and synced, with its high
// watermark at its start. A partition that never held a record costs no file
// operation. An error that matches vfs.ErrCorrupt reports damage to synced
// data; the segments are then left as they were found.
func Open(options Options) (*Log, error) {
	l := &Log{
		fs:       options.FS,
		root:     options.Root,
		topic:    options.Topic,
		key:      options.Key,
		shape:    options.Shape,
		manifest: options.Manifest,
		logger:   options.Logger,
		clock:    options.DataClock,
		config:   options.Config,

		purgeLimit:   math.MaxInt64,
		sourcePurged: UnknownPurged,
		heldFrom:     math.MaxInt64,
		recentFrom:   math.MaxInt64,
	}
	l.turnEnded.L = &l.mu
	bounds, listed := l.manifest.Get(l.key)
	if !listed && !options.OnDisk {
		return l, nil
	}
	l.listed = listed
	if err := l.recover(bounds, options.LeaderEpoch); err != nil {
		return nil, errors.Join(fmt.Errorf("open partition %s: %w", l.name(), err), l.closeFiles())
	}
	return l, nil
}

// Offsets returns the log's offsets as they are now.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets
}

// SetConfig replaces the topic's configuration, which acts from the next call.
func (l *Log) SetConfig(topic *config.Topic) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config = topic
}

// AdvanceHighWatermark raises the high watermark to offset, or to the log end
// if that is lower. It never lowers it.
func (l *Log) AdvanceHighWatermark(offset int64) Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset = min(offset, l.offsets.End); offset > l.offsets.HighWatermark {
		l.offsets.HighWatermark = offset
		l.updateLastStable()
	}
	return l.offsets
}

func (l *Log) updateLastStable() {
	l.offsets.LastStable = max(l.offsets.Start, l.transactions.stableBelow(l.offsets.HighWatermark))
}

// SizeBytes returns the size of the log's segments.
func (l *Log) SizeBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sizeBytes()
}

func (l *Log) sizeBytes() int64 {
	var total int64
	for _, s := range l.segments {
		total += s.size
	}
	return total
}

// Close writes a last checkpoint, after which the caller flushes the manifest.
// Slices that are still held stay readable until they are released.
func (l *Log) Close() error {
	l.takeTurn(maintenanceTurn)
	defer l.endTurn(maintenanceTurn)
	err := l.checkpoint()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	if errors.Is(err, ErrNoSpace) {
		err = nil // The records are synced, and recovery will read them.
	}
	return errors.Join(err, l.shut())
}

// Remove closes the log and deletes it. It first waits for the slices that are
// still held to be released. Once it returns, the partition may be opened anew.
func (l *Log) Remove() error {
	l.takeTurn(maintenanceTurn)
	// An error in closing a file that is about to go costs nothing.
	_ = l.shut()
	l.endTurn(maintenanceTurn)

	l.mu.Lock()
	for l.pins > 0 {
		l.turnEnded.Wait()
	}
	hasDirectory := l.hasDirectory
	l.mu.Unlock()
	// Unlist first: a listed partition with files missing would be damage.
	if _, listed := l.manifest.Get(l.key); listed {
		l.manifest.Delete(l.key)
		if err := l.manifest.Flush(); err != nil {
			return fmt.Errorf("remove partition %s: %w", l.name(), err)
		}
	}
	if !hasDirectory {
		return nil
	}
	return RemoveStored(l.fs, l.root, l.key)
}

// shut waits for a sync in progress, and refuses all later work.
func (l *Log) shut() error {
	l.takeTurn(syncTurn)
	defer l.endTurn(syncTurn)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	return l.closeFiles()
}

// closeFiles closes the segments that nobody has pinned.
func (l *Log) closeFiles() error {
	var err error
	for _, s := range l.segments {
		if s.pins == 0 {
			err = errors.Join(err, s.close())
		}
	}
	return err
}

// writable says why the log cannot change, if it cannot. The caller holds mu.
func (l *Log) writable() error {
	if l.closed {
		return ErrClosed
	}
	return l.failure
}

// failLocked ends the log's writing life, and returns the first cause.
func (l *Log) failLocked(doing string, err error) error {
	if errors.Is(err, ErrNoSpace) {
		err = syscall.ENOSPC // This is no longer a refusal.
	}
	if l.failure == nil {
		l.failure = fmt.Errorf("%s of partition %s: %w", doing, l.name(), err)
	}
	return l.failure
}

func (l *Log) fail(doing string, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failLocked(doing, err)
}

func (l *Log) name() string {
	return fmt.Sprintf("%s-%d", l.topic, l.key.Partition)
}

func (l *Log) warn(message string, args ...any) {
	if l.logger != nil {
		l.logger.Warn(message, append([]any{"topic", l.topic, "partition", l.key.Partition}, args...)...)
	}
}

// damage returns an error of the corruption class.
func damage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", vfs.ErrCorrupt, fmt.Sprintf(format, args...))
}

// A turn is the right to do one kind of slow work, without holding the mutex.
type turn uint8

const (
	// maintenanceTurn covers writing the checkpoint and taking segments off the list.
	maintenanceTurn turn = 1 << iota
	// syncTurn covers syncing segments and telling the manifest.
	syncTurn
	// indexTurn covers writing index files.
	indexTurn
	// cutTurn covers truncation and reset, and is the one that appends and reads wait for.
	cutTurn
	// compactionTurn covers a whole compaction, which takes the others as it goes.
	compactionTurn
)

func (l *Log) takeTurn(t turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.turns&t != 0 {
		l.turnEnded.Wait()
	}
	l.turns |= t
}

// tryTurn takes a turn if it is free.
func (l *Log) tryTurn(t turn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := l.turns&t == 0
	l.turns |= t
	return free
}

func (l *Log) endTurn(t turn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turns &^= t
	l.turnEnded.Broadcast()
}
