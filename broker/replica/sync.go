package replica

import (
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/minnow/minnow/log"
)

// maxParallelSyncs bounds the threads that wait for the disk. File systems
// commit the syncs that wait together as one, so many in parallel cost little
// more than one.
const maxParallelSyncs = 128

// planSync decides what an append up to end owes the disk.
func (p *Partition) planSync(end int64) {
	topicConfig := p.Config()
	switch {
	case p.owesSync(p.log.Offsets()):
		p.syncGoal = end
		p.requestSync()
	case topicConfig.FlushMillis < math.MaxInt64/int64(time.Millisecond) && !p.flushTimed:
		p.flushTimed = true
		time.AfterFunc(time.Duration(topicConfig.FlushMillis)*time.Millisecond, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.flushTimed = false
			p.requestSync()
		})
	}
}

// owesSync reports whether a log must be synced before its end counts as durable.
func (p *Partition) owesSync(offsets log.Offsets) bool {
	unsynced, topicConfig := offsets.End-offsets.Synced, p.Config()
	return unsynced > 0 && (p.topic.set.syncsEveryAppend || topicConfig.FlushMillis == 0 || unsynced >= topicConfig.FlushMessages)
}

// requestSync sees to it that a sync begins after this call. All the appends
// that arrive during one sync share the next.
func (p *Partition) requestSync() {
	if p.syncQueued {
		return
	}
	p.syncQueued = true
	if !p.syncRunning {
		p.topic.set.syncer.add(p)
	}
}

// sync takes the partition's turn at the disk.
func (p *Partition) sync() {
	// Requests that have arrived are appended first, and share this sync.
	runtime.Gosched()
	p.mu.Lock()
	p.syncQueued, p.syncRunning = false, true
	p.mu.Unlock()

	began := time.Now()
	_, err := p.log.Sync()
	p.topic.set.Syncs.Observe(time.Since(began))
	_ = p.OfflineOnStorageError(err)

	p.update(func() {
		if p.syncRunning = false; p.syncQueued {
			p.topic.set.syncer.add(p)
		}
	})
}

// syncer syncs partitions in the order in which they ask, on goroutines that
// last only as long as there is work.
type syncer struct {
	workers sync.WaitGroup

	mu      sync.Mutex
	queue   []*Partition
	running int
	closed  bool
}

func (s *syncer) add(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
	case s.running == maxParallelSyncs:
		s.queue = append(s.queue, p)
	default:
		s.running++
		s.workers.Go(func() {
			for next := p; next != nil; next = s.next() {
				next.sync()
			}
		})
	}
}

// next returns a worker's next partition, or nil if it is to end.
func (s *syncer) next() *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.queue) == 0 {
		s.queue = nil
		s.running--
		return nil
	}
	p := s.queue[0]
	s.queue = s.queue[1:]
	return p
}

// close takes no more work, and waits for what it has.
func (s *syncer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.workers.Wait()
}
