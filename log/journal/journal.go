// Package journal makes the appends of all of a node's partitions durable with one fsync. It is a
// write-ahead log of segment bytes. docs/storage.md describes it for users.
//
// A log writes its batches to a segment's page cache. To make them durable, it copies the same bytes
// into the journal as an Entry, and waits for the entry's Group to be synced. Segments are synced
// later, in bulk, by Trim or a checkpoint. After a crash, each log writes its entries into its segments
// again.
//
// # Garbled pages
//
// A disk that loses power may garble the whole page that it was writing. An append usually begins in
// the page in which acknowledged batches end, and the kernel may write that page at any time. So the
// logs keep this invariant: an acknowledged byte is either in a synced page that will never be written
// again, or has a durable copy. The copy is in the journal or in the log's checkpoint. The journal's
// own pages are written once, and reused only after Trim has made their entries unnecessary.
//
// # Failures
//
// If a group cannot be written or synced, all its entries fail, and are never written again. The next
// group begins a new file. A log that cannot sync its segments calls Retain, and its entries then stay
// in the journal until it has been recovered or removed.
//
// A Journal is safe for concurrent use.
package journal

import (
	"sync"
	"sync/atomic"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/protocol"
)

const (
	// MaxEntryBytes is the most that a log copies into the journal for one sync. It syncs its segments
	// for more, so that bulk data is written only once.
	MaxEntryBytes = 64 << 10
	// maxGroupBytes is the size at which a group is written without waiting for more entries. A small
	// journal has smaller groups.
	maxGroupBytes = 1 << 20
)

// User is a log that has entries in the journal.
type User interface {
	// ReleaseJournal ends the log's need for the entries that it has added so far. It may do so by adding
	// one that replaces them. If it fails, it calls Retain.
	ReleaseJournal()
}

// Options are the settings of a journal that takes appends.
type Options struct {
	// FileBytes is the size up to which each of the journal's two files grows.
	FileBytes int64
	// HasRoom reports whether the disk can spare that many more bytes.
	HasRoom func(bytes int64) bool
	// OnFull must have Trim called, and must not wait for it.
	OnFull func()
}

// Group is the entries that share one write and one fsync.
type Group struct {
	data   []byte
	isDone bool
	err    error
}

// Journal is the journal of one data directory.
type Journal struct {
	options Options
	// isOverfull is set while the journal is larger than it should be, and waits for a Trim to end.
	isOverfull atomic.Bool

	mu      sync.Mutex
	changed sync.Cond
	// collecting is the group that takes new entries, or nil.
	collecting *Group
	// buffer is the memory of an earlier group, for the next one.
	buffer []byte
	// users has the logs that have added an entry since the last Trim began.
	users map[protocol.TopicIDPartition]User
	// unrecovered has the partitions that need recovery, with their entries. The entries of those in
	// unread have yet to be read from the files.
	unrecovered map[protocol.TopicIDPartition][]Entry
	unread      map[protocol.TopicIDPartition]bool
	// unconfirmed is what Open found for Confirm to do.
	unconfirmed []protocol.TopicIDPartition
	// mayHaveEntries is false until the first entry, unless the last run left files.
	mayHaveEntries bool
	isTrimming     bool
	// err is set if the names of the files are uncertain, or the journal is closed.
	err error

	// isBusy is set while a goroutine uses files, which it does without holding mu.
	isBusy bool
	files  files
}

// Enable lets logs use the journal for their appends. It must be called before any log is opened. A
// journal that is not enabled only serves to recover the last run's entries.
func (j *Journal) Enable(options Options) { j.options = options }

// IsEnabled reports whether Enable was called. The journal may be nil.
func (j *Journal) IsEnabled() bool { return j != nil && j.options.FileBytes > 0 }

// Accepts reports whether a log should copy that many bytes into the journal, and not sync its
// segments. The journal may be nil.
func (j *Journal) Accepts(bytes int64) bool {
	return j.IsEnabled() && bytes <= MaxEntryBytes && !j.isOverfull.Load()
}

// Add copies entries of one partition into the next group, and returns that. The user must wait for the
// group before it adds more.
func (j *Journal) Add(user User, entries ...Entry) *Group {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.collecting != nil && int64(len(j.collecting.data)) >= min(maxGroupBytes, max(MaxEntryBytes, j.options.FileBytes/8)) {
		_ = j.wait(j.collecting) // The error is for the users of that group.
	}
	key := entries[0].Key
	j.users[key] = user
	if entries[0].Replaces {
		j.markRecovered(key)
	}
	return j.add(entries...)
}

// add is Add for a caller that holds mu, with no limit on the group's size.
func (j *Journal) add(entries ...Entry) *Group {
	if j.collecting == nil {
		j.collecting = &Group{data: append(j.buffer[:0], make([]byte, groupHeaderBytes)...)}
		j.buffer, j.mayHaveEntries = nil, true
	}
	for i := range entries {
		j.collecting.data = entries[i].appendTo(j.collecting.data)
	}
	return j.collecting
}

// Wait returns once a group is durable. An error for which vfs.IsNoSpace is true means that the group
// was not written. After any other error, its entries may or may not be found by a recovery.
func (j *Journal) Wait(group *Group) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.wait(group)
}

// wait writes the group itself, unless another goroutine does. Entries that arrive meanwhile share the
// next group. The caller holds mu.
func (j *Journal) wait(group *Group) error {
	for !group.isDone {
		if j.isBusy {
			j.changed.Wait()
			continue
		}
		j.collecting = nil
		group.err = j.useFiles(func() (err error) {
			group.data, err = j.write(group.data)
			return err
		})
		group.isDone, j.buffer, group.data = true, group.data, nil
	}
	return group.err
}

// useFiles runs action as the only user of the files. The caller holds mu, which is released meanwhile.
func (j *Journal) useFiles(action func() error) error {
	for j.isBusy {
		j.changed.Wait()
	}
	defer j.changed.Broadcast()
	if j.err != nil {
		return j.err
	}
	j.isBusy = true
	j.mu.Unlock()
	err := action()
	j.mu.Lock()
	j.isBusy = false
	return err
}

// write writes and syncs a group, and returns its buffer. The caller is the user of the files.
func (j *Journal) write(group []byte) ([]byte, error) {
	preallocate := j.makeRoom(vfs.Blocks(int64(len(group))))
	hadOld := len(j.files.old) > 0
	group, err := j.files.append(group, preallocate)
	if !hadOld && len(j.files.old) > 0 && j.IsEnabled() {
		j.options.OnFull() // A failure has ended the file.
	}
	return group, err
}

// makeRoom moves on to the other file if the active one is full. It returns by how much the file should
// grow beyond a group of the given size. A group never waits for room, since a Trim needs to write too.
func (j *Journal) makeRoom(groupBytes int64) (preallocate int64) {
	f := j.files.active
	switch {
	case !j.IsEnabled() || f != nil && f.position+groupBytes <= f.size:
		return 0
	case f == nil:
		return max(0, minFileBytes-groupBytes)
	case f.position+groupBytes <= minFileBytes:
		return minFileBytes - f.position - groupBytes
	}
	step := min(f.size, maxGrowthBytes, j.options.FileBytes-f.position-groupBytes)
	switch {
	case step >= 0 && j.options.HasRoom(groupBytes+step):
		return step
	case len(j.files.old) > 0:
		j.isOverfull.Store(true)
	case f.position > 2*f.positionAfterTrim:
		// Otherwise the file has little but what the last Trim wrote, and the next would write that again.
		j.files.endActive()
		j.options.OnFull()
	}
	return 0
}

// Prepare makes sure that the journal has a file, which tells the next start that this run did not end
// cleanly. A log calls it before it may write to a page that has a copy only in its checkpoint.
func (j *Journal) Prepare() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.useFiles(j.files.begin)
}

// Forget durably cancels all entries of a partition. The journal may be nil.
func (j *Journal) Forget(keys ...protocol.TopicIDPartition) error {
	if j == nil {
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, key := range keys {
		j.markRecovered(key)
		delete(j.users, key)
	}
	if !j.mayHaveEntries || len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		j.add(Entry{Key: key, Replaces: true})
	}
	err := j.wait(j.collecting)
	if err != nil {
		for _, key := range keys {
			j.retain(key)
		}
	}
	return err
}

// Err returns the failure after which the journal takes no more entries, or nil.
func (j *Journal) Err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.err
}
