package replica

import (
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/minnow/minnow/log"
)

// maxParallelSyncs bounds the threads that wait for an fsync. A file system commits concurrent fsyncs
// together, so many of them cost little more than one.
const maxParallelSyncs = 128

// planSync requests an fsync for an append that ends at end, or starts the timer for flush.ms. The
// caller holds mu.
func (p *Partition) planSync(end int64) {
	topicConfig := p.Config()
	switch {
	case p.needsSync(p.log.Offsets()):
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

// needsSync reports whether a log must be synced before its end counts as durable.
func (p *Partition) needsSync(offsets log.Offsets) bool {
	unsynced, topicConfig := offsets.End-offsets.Synced, p.Config()
	return unsynced > 0 && (p.topic.set.syncsEveryAppend || topicConfig.FlushMillis == 0 || unsynced >= topicConfig.FlushMessages)
}

// requestSync makes sure that an fsync begins after this call. All appends that arrive during one
// fsync share the next, which is group commit. The caller holds mu.
func (p *Partition) requestSync() {
	if p.syncQueued {
		return
	}
	p.syncQueued = true
	if !p.syncRunning {
		p.topic.set.syncer.add(p)
	}
}

// sync runs one fsync of the partition, and then lets the high watermark advance.
func (p *Partition) sync() {
	// Yield, so that requests which have already arrived can append and share this fsync.
	runtime.Gosched()
	p.mu.Lock()
	p.syncQueued, p.syncRunning = false, true
	p.mu.Unlock()

	began := time.Now()
	_, err := p.log.Sync()
	p.topic.set.Syncs.Observe(time.Since(began))
	_ = p.OfflineOnStorageError(err)

	p.update(func() {
		p.syncRunning = false
		if p.syncQueued {
			p.topic.set.syncer.add(p)
		}
	})
}

// syncer runs the partitions' fsyncs in the order of their requests. Its goroutines exit when the
// queue is empty.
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

// close refuses new work, and waits for the queued fsyncs.
func (s *syncer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.workers.Wait()
}
