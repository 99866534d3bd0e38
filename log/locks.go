package log

// lockSet is a set of locks, one for each kind of slow work. They are bits under Log.mu, so they cost
// an idle partition one byte, and mu is free while the work runs.
//
// Lock order: truncation, compaction, maintenance, sync, index.
type lockSet uint8

const (
	// maintenanceLock is held to write the checkpoint or remove segments from the list.
	maintenanceLock lockSet = 1 << iota
	// syncLock is held to sync segments and update the manifest.
	syncLock
	// indexLock is held to write index files.
	indexLock
	// truncationLock is held to truncate or reset the log. It is the only lock that appends and reads
	// wait for.
	truncationLock
	// compactionLock is held for a whole compaction.
	compactionLock
)

func (l *Log) acquire(t lockSet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held&t != 0 {
		l.released.Wait()
	}
	l.held |= t
}

// tryAcquire takes a lock if it is free, and reports whether it did.
func (l *Log) tryAcquire(t lockSet) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	free := l.held&t == 0
	l.held |= t
	return free
}

func (l *Log) release(t lockSet) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held &^= t
	l.released.Broadcast()
}
