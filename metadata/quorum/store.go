package quorum

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.etcd.io/raft/v3/raftpb"
)

// ErrNoSpace says that a change was not saved because the disk is full.
var ErrNoSpace = errors.New("the disk is full")

// Store is a Raft node's durable state. Only one goroutine uses it at a time.
type Store interface {
	// Load returns everything that was saved. An error caused by corruption matches
	// vfs.ErrCorrupt.
	Load() (State, error)
	// Save makes a change durable in one transaction. After an error, either all of the change
	// or none of it was saved, and the Store must not be written again unless the error is
	// ErrNoSpace.
	Save(change State) error
	// Close may be called more than once.
	Close() error
}

// State is the content of a Store, or a change to it. Its messages are never modified.
type State struct {
	// HardState is nil if there is none or, in a change, if it is unchanged.
	HardState *raftpb.HardState
	// Snapshot, in a change, replaces the earlier one and the whole log.
	Snapshot *raftpb.Snapshot
	// Entries are consecutive. In a change, they replace the log from the first entry's index
	// onward.
	Entries []*raftpb.Entry
}

func (s *State) isEmpty() bool {
	return s.HardState == nil && s.Snapshot == nil && len(s.Entries) == 0
}

// merge applies change to s.
func (s *State) merge(change State) {
	if change.HardState != nil {
		s.HardState = change.HardState
	}
	if change.Snapshot != nil {
		s.Snapshot, s.Entries = change.Snapshot, nil
	}
	if len(change.Entries) > 0 {
		kept := len(s.Entries)
		for kept > 0 && s.Entries[kept-1].GetIndex() >= change.Entries[0].GetIndex() {
			kept--
		}
		s.Entries = append(s.Entries[:kept], change.Entries...)
	}
}

// span is the range of indexes in a log: from snapshot+1 to last.
type span struct {
	snapshot, last uint64
}

// after returns the span after a change. It fails if the change would leave a gap.
func (s span) after(change State) (span, error) {
	if change.Snapshot != nil {
		index := change.Snapshot.GetMetadata().GetIndex()
		s = span{snapshot: index, last: index}
	}
	for position, entry := range change.Entries {
		index := entry.GetIndex()
		replaces := position == 0 && index > s.snapshot && index <= s.last
		if index != s.last+1 && !replaces {
			return s, fmt.Errorf("entry %d does not continue a log that runs from %d to %d", index, s.snapshot+1, s.last)
		}
		s.last = index
	}
	return s, nil
}

// NewMemory returns an in-memory Store. It keeps its content after Close, so a node can be
// restarted on it.
func NewMemory() Store { return &memoryStore{} }

type memoryStore struct {
	mu    sync.Mutex
	state State
	span  span
}

func (m *memoryStore) Load() (State, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.state
	state.Entries = slices.Clone(state.Entries)
	return state, nil
}

func (m *memoryStore) Save(change State) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, err := m.span.after(change)
	if err != nil {
		return err
	}
	m.span = next
	m.state.merge(change)
	return nil
}

func (m *memoryStore) Close() error { return nil }
