// Package log stores one partition on disk: its segments and their indexes, its leader epochs, and its
// producer state. Log corresponds to Kafka's UnifiedLog. docs/storage.md describes the files. The
// package is internal to Minnow and may change in any release.
//
// The main paths are append.go, sync.go, read.go, truncate.go, recover.go and replay.go. The compact
// files are the log cleaner. The inspect and repair files work on a partition that is not open: they
// find damage, and rewrite the log around it.
//
// # Invariants
//
//   - Start <= LastStable <= HighWatermark <= End, and Start <= Synced <= End.
//   - Each segment begins at the offset where the previous one ends, and only the last one grows.
//     Only TruncateTo and ResetTo change bytes in a segment, and they make every held Slice fail.
//   - The log is durable up to Synced, in its segments or in the journal. The manifest is never ahead
//     of that. The checkpoint and the index files are never ahead of the synced segments.
//   - With a journal, a page that holds bytes below Synced is written again only while those bytes
//     have a durable copy, in the journal or in the checkpoint.
//   - A segment is removed only after the checkpoint has its producer state, and after a durable
//     log start offset or checkpoint excludes it.
//   - After a failed write or fsync the log accepts no more writes, because only recovery can tell
//     what is on disk. The exception is a write that finds the disk full, which is undone.
//
// # Concurrency
//
// A Log is safe for concurrent use and starts no goroutine. One mutex guards its memory. The only I/O
// under that mutex is an append's write and the opening of a file: a reader pins its segment and
// releases the mutex. Slow work uses the locks in locks.go.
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
	"github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// ErrClosed is the error of a log that was closed or removed. Its code makes a client refresh its
// metadata.
var ErrClosed error = errcode.New(errcode.NotLeaderForPartition, "the partition is closed on this broker")

// Manifest is the data directory's list of partitions that hold records.
type Manifest interface {
	Get(protocol.TopicIDPartition) (datadir.Bounds, bool)
	Put(protocol.TopicIDPartition, datadir.Bounds)
	Delete(protocol.TopicIDPartition)
	Flush() error
}

// Options says which partition to open, and where.
type Options struct {
	FS vfs.FS
	// Root holds the directories of all partitions. Its own name must be durable.
	Root     string
	Topic    string
	Key      protocol.TopicIDPartition
	Manifest Manifest
	// Journal is that of the data directory. It may be nil only if there is none.
	Journal *journal.Journal
	// OnDisk is set if ListStored found a directory for Key.
	OnDisk    bool
	Config    *config.Topic
	TopicSize TopicSize
	// LeaderEpoch, unless nil, is the partition's latest. No batch can have a later one.
	LeaderEpoch *int32
	// DataClock measures ages across jumps of the wall clock. It may be nil.
	DataClock *dataclock.Clock
	// Logger may be nil.
	Logger *slog.Logger
}

// Offsets is a consistent view of a log's offsets. Start is the log start offset and End the log end
// offset. All but Start are exclusive.
type Offsets struct {
	Start         int64
	End           int64
	Synced        int64
	HighWatermark int64
	LastStable    int64
}

// Log is one partition.
type Log struct {
	fs        vfs.FS
	root      string
	topic     string
	key       protocol.TopicIDPartition
	topicSize TopicSize
	// truncations counts truncations and resets.
	truncations atomic.Uint32

	manifest Manifest
	journal  *journal.Journal
	logger   *slog.Logger
	clock    *dataclock.Clock

	mu       sync.Mutex
	released sync.Cond

	config   *config.Topic
	offsets  Offsets
	segments []*segment
	// recent has the positions of the newest batches in the last segment.
	recent []boundary
	// Batches from the offset recentFrom on were written so recently that a read does not verify them.
	// The first of them was written at recentSinceMillis.
	recentFrom, recentSinceMillis int64
	// headerBuffer is a buffer for reading batch headers, kept between reads.
	headerBuffer []byte
	// pinnedDiscards holds the discarded segments that are still pinned.
	pinnedDiscards []*segment
	// pins counts the pins on all segments, discarded ones included. slices counts the pins that belong
	// to a Slice.
	pins, slices int32

	epochs       epochs
	producers    producer.State
	transactions producer.Transactions
	// cleanedOffset is the first dirty offset: compaction has not yet seen the log from there on.
	cleanedOffset int64
	purgeLimit    int64
	// purged and sourcePurged are explained in compact_purged.go.
	purged, sourcePurged int64
	// retainFrom is the offset from which retention and compaction change nothing.
	retainFrom int64
	// checkpointed is the end offset of the checkpoint known to be durable.
	checkpointed int64

	held          lockSet
	hasDirectory  bool
	lacksIdentity bool // the directory was made on a disk too full for that file
	listed        bool // the manifest durably lists the partition, and its directory's name is durable
	namesDirty    bool // the directory may hold names that are not durable
	stateDirty    bool // the checkpoint is out of date
	gapUnsynced   bool // a follower has appended across a gap since the last sync
	closed        bool
	failure       error
}

// Open recovers and syncs a partition's log. The high watermark starts at the log start offset.
// Opening a partition that never held a record touches no file. An error that matches vfs.ErrCorrupt
// means that synced data is damaged, and the segments are then left unchanged, apart from getting the
// bytes that the journal has for them.
func Open(options Options) (*Log, error) {
	l := &Log{
		fs:        options.FS,
		root:      options.Root,
		topic:     options.Topic,
		key:       options.Key,
		topicSize: options.TopicSize,
		manifest:  options.Manifest,
		journal:   options.Journal,
		logger:    options.Logger,
		clock:     options.DataClock,
		config:    options.Config,

		purgeLimit:   math.MaxInt64,
		sourcePurged: UnknownPurged,
		retainFrom:   math.MaxInt64,
		recentFrom:   math.MaxInt64,
	}
	l.released.L = &l.mu
	// Once the recovery has added an entry, a trim of the journal can reach the log.
	l.acquire(syncLock)
	defer l.release(syncLock)
	bounds, listed := l.manifest.Get(l.key)
	journaled, err := l.readJournal(l.journal)
	if err == nil && (listed || options.OnDisk || len(journaled.entries) > 0) {
		l.listed = listed
		err = l.recover(bounds, journaled, options.LeaderEpoch)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open partition %s: %w", l.name(), err), l.closeFiles())
	}
	l.journal.MarkRecovered(l.key)
	return l, nil
}

// Offsets returns the log's offsets as they are now.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.offsets
}

// SetConfig replaces the topic's configuration for later calls.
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
	offset = min(offset, l.offsets.End)
	if offset > l.offsets.HighWatermark {
		l.offsets.HighWatermark = offset
		l.updateLastStable()
	}
	return l.offsets
}

func (l *Log) updateLastStable() {
	l.offsets.LastStable = max(l.offsets.Start, l.transactions.LastStableOffset(l.offsets.HighWatermark))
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
	l.acquire(maintenanceLock)
	defer l.release(maintenanceLock)
	err := l.checkpoint()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	if errors.Is(err, ErrNoSpace) {
		err = nil // The records are synced, and recovery will read them.
	}
	return errors.Join(err, l.markClosed())
}

// Remove closes the log and deletes it. It first waits for the slices that are
// still held to be released. Once it returns, the partition may be opened again.
func (l *Log) Remove() error {
	l.acquire(maintenanceLock)
	// An error in closing a file that is about to go costs nothing.
	_ = l.markClosed()
	l.release(maintenanceLock)

	l.mu.Lock()
	for l.pins > 0 {
		l.released.Wait()
	}
	hasDirectory := l.hasDirectory
	l.mu.Unlock()
	// Remove the manifest's entry first. After a crash, an entry without files would count as damage.
	if _, listed := l.manifest.Get(l.key); listed {
		l.manifest.Delete(l.key)
		if err := l.manifest.Flush(); err != nil {
			return fmt.Errorf("remove partition %s: %w", l.name(), err)
		}
	}
	if !hasDirectory {
		l.journal.MarkRecovered(l.key)
		return nil
	}
	if err := l.journal.Forget(l.key); err != nil {
		return fmt.Errorf("remove partition %s: %w", l.name(), err)
	}
	return RemoveStored(l.fs, l.root, l.key)
}

// markClosed waits for a sync in progress, marks the log as closed, and closes its files.
func (l *Log) markClosed() error {
	l.acquire(syncLock)
	defer l.release(syncLock)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
	case l.failure != nil || l.stateDirty:
		l.journal.Retain(l.key)
	default:
		l.journal.Release(l.key)
	}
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

// writable returns an error if the log is closed or has failed. The caller holds mu.
func (l *Log) writable() error {
	if l.closed {
		return ErrClosed
	}
	return l.failure
}

// failLocked makes all later writes fail, and returns the log's first failure.
func (l *Log) failLocked(doing string, err error) error {
	if errors.Is(err, ErrNoSpace) {
		err = syscall.ENOSPC // The log has failed, so replace ErrNoSpace, which means that the log is unchanged.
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

// damage returns an error that matches vfs.ErrCorrupt.
func damage(format string, args ...any) error {
	return fmt.Errorf("%w: %s", vfs.ErrCorrupt, fmt.Sprintf(format, args...))
}
