package journal

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/minnow/minnow/protocol"
)

// maxParallelReleases bounds the logs that sync their segments at once for a Trim.
const maxParallelReleases = 32

var errClosed = errors.New("the journal is closed")

// Trim frees the space of all entries so far. It has the logs sync their segments, and copies the
// entries of unrecovered partitions forward. Meanwhile new entries go to the other file. If nothing was
// added since the last Trim, it does nothing. After a failure the files stay, and Err tells whether
// it is permanent.
func (j *Journal) Trim() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.isTrimming {
		j.changed.Wait()
	}
	j.isTrimming = true
	defer func() {
		j.isTrimming = false
		j.changed.Broadcast()
	}()

	// No group is written between the end of useFiles and the change of users, since mu is held. So every
	// entry in the old files belongs to one of these users.
	oldCount, hasUsers := 0, len(j.users) > 0
	err := j.useFiles(func() error {
		if len(j.files.old) == 0 && hasUsers {
			j.files.endActive()
		}
		oldCount = len(j.files.old)
		return nil
	})
	if err != nil || oldCount == 0 {
		return err
	}
	users := slices.Collect(maps.Values(j.users))
	j.users, j.buffer = make(map[protocol.TopicIDPartition]User), nil
	j.mu.Unlock()
	release(users)
	j.mu.Lock()

	if err := j.copyUnrecovered(); err != nil {
		return err
	}
	return j.dropOld(oldCount)
}

func release(users []User) {
	var workers sync.WaitGroup
	for worker := range min(len(users), maxParallelReleases) {
		workers.Go(func() {
			for i := worker; i < len(users); i += maxParallelReleases {
				users[i].ReleaseJournal()
			}
		})
	}
	workers.Wait()
}

// copyUnrecovered durably writes the entries of the unrecovered partitions again, along with any
// others that wait. The caller holds mu.
func (j *Journal) copyUnrecovered() error {
	if err := j.readRetained(); err != nil {
		return err
	}
	var keys []protocol.TopicIDPartition
	for key, entries := range j.unrecovered {
		if len(entries) > 0 {
			keys = append(keys, key)
		}
	}
	return j.writeAgain(keys)
}

// writeAgain durably replaces the entries of some partitions by those that are in unrecovered, if any.
// The caller holds mu.
func (j *Journal) writeAgain(keys []protocol.TopicIDPartition) error {
	slices.SortFunc(keys, protocol.TopicIDPartition.Compare)
	for _, key := range slices.Compact(keys) {
		entries := slices.Clone(j.unrecovered[key])
		if len(entries) == 0 {
			entries = []Entry{{Key: key}}
		}
		entries[0].Replaces = true
		j.add(entries...)
	}
	if j.collecting == nil {
		return nil
	}
	return j.wait(j.collecting)
}

// dropOld removes the oldest files. The caller holds mu.
func (j *Journal) dropOld(count int) error {
	// A file must remain while a partition is unrecovered, so that the next start knows of the crash.
	needsFile, hasMoreOld := j.IsEnabled() || len(j.unrecovered) > 0, false
	var dropErr error
	err := j.useFiles(func() error {
		s := &j.files
		if needsFile {
			if err := s.begin(); err != nil {
				return err
			}
		}
		dropErr = s.dropOld(count, j.options.FileBytes)
		if s.active != nil {
			s.active.positionAfterTrim = s.active.position
		}
		hasMoreOld = len(s.old) > 0
		return dropErr
	})
	if dropErr != nil {
		j.err = dropErr
	}
	j.isOverfull.Store(false)
	if err == nil && hasMoreOld && j.IsEnabled() {
		j.options.OnFull()
	}
	return err
}

// Close ends the journal's use. If every log has been closed with a checkpoint, it removes the files.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for j.isTrimming || j.isBusy {
		j.changed.Wait()
	}
	s, failure := &j.files, j.err
	j.err = errClosed
	s.endActive()
	if failure != nil || len(j.users)+len(j.unrecovered) > 0 {
		return nil
	}
	if s.spare != nil {
		s.old, s.spare = append(s.old, s.spare), nil
	}
	// Nothing else uses the files now that err is set.
	j.mu.Unlock()
	defer j.mu.Lock()
	return s.dropOld(len(s.old), 0)
}
