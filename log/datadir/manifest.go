package datadir

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

// Bounds is the range of offsets that a partition's log must cover.
type Bounds struct {
	LogStart int64
	// Synced is a lower bound on the offset up to which the log is on disk, in its segments or the journal.
	Synced int64
}

// Manifest lists the partitions that have data, so that a missing or shortened
// log is never taken for an empty one. It also holds their high watermarks. Changes are in memory until Flush.
type Manifest struct {
	mu sync.Mutex
	manifestState
	// changed holds the keys that no flush has picked up yet.
	changed map[protocol.TopicIDPartition]struct{}
	// started and finished count flushes. They differ while one is writing, and
	// only that one may use file.
	started, finished uint64
	flushEnded        sync.Cond
	// err is the first failure to write. What the file holds is unknown after it.
	err  error
	file *manifestFile
}

func openManifest(files vfs.FS, path string) (*Manifest, error) {
	file, state, err := openManifestFile(files, path)
	if err != nil {
		return nil, err
	}
	m := &Manifest{manifestState: state, changed: map[protocol.TopicIDPartition]struct{}{}, file: file}
	m.flushEnded.L = &m.mu
	return m, nil
}

// Get returns a partition's bounds, if it is listed.
func (m *Manifest) Get(key protocol.TopicIDPartition) (Bounds, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	bounds, listed := m.entries[key]
	return bounds, listed
}

// Put lists a partition, or changes its bounds. Lowering the synced offset also lowers the stored high
// watermark.
func (m *Manifest) Put(key protocol.TopicIDPartition, bounds Bounds) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old, listed := m.entries[key]
	if listed && old == bounds {
		return
	}
	m.entries[key] = bounds
	m.changed[key] = struct{}{}
	if bounds.Synced < old.Synced && bounds.Synced < m.highWatermarks[key] {
		m.highWatermarks[key] = bounds.Synced
	}
}

// Delete forgets a partition.
func (m *Manifest) Delete(key protocol.TopicIDPartition) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if _, listed := m.entries[key]; listed || m.highWatermarks[key] > 0 {
		m.changed[key] = struct{}{}
	}
	delete(m.entries, key)
	delete(m.highWatermarks, key)
}

// HighWatermark returns a partition's high watermark, or zero if it has none.
func (m *Manifest) HighWatermark(key protocol.TopicIDPartition) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.highWatermarks[key]
}

// SetHighWatermark changes a partition's high watermark.
func (m *Manifest) SetHighWatermark(key protocol.TopicIDPartition, offset int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.highWatermarks[key] != offset {
		m.highWatermarks[key] = offset
		m.changed[key] = struct{}{}
	}
}

// Keys returns the listed partitions in order.
func (m *Manifest) Keys() []protocol.TopicIDPartition {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Keys(m.entries), protocol.TopicIDPartition.Compare)
}

// Flush makes every earlier Put and Delete durable. Concurrent callers share
// one write and one sync. After a failure it fails for good.
func (m *Manifest) Flush() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	needed := m.started
	if len(m.changed) > 0 {
		needed++
	}
	for m.err == nil && m.finished < needed {
		if m.started > m.finished {
			m.flushEnded.Wait()
		} else {
			m.writeChanges()
		}
	}
	return m.err
}

// writeChanges is called with m.mu held, and lets go of it while it writes.
func (m *Manifest) writeChanges() {
	changes, write := m.changes(maps.Keys(m.changed)), m.file.append
	if m.file.hasOutgrown(len(m.entries) + len(m.highWatermarks)) {
		changes, write = m.all(), m.file.rewrite
	}
	m.changed = map[protocol.TopicIDPartition]struct{}{}
	m.started++

	m.mu.Unlock()
	err := write(changes)
	m.mu.Lock()

	if err != nil {
		m.err = fmt.Errorf("writing the manifest: %w", err)
	}
	m.finished++
	m.flushEnded.Broadcast()
}

func (m *Manifest) close() error {
	err := m.Flush()
	m.mu.Lock()
	for m.started > m.finished {
		m.flushEnded.Wait()
	}
	m.err = errors.New("the manifest is closed")
	m.mu.Unlock()
	return errors.Join(err, m.file.close())
}
