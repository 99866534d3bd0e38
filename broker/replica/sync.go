package replica

import (
	"context"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/minnow/minnow/log"
)

// maxParallelSyncs bounds the threads that wait for an fsync. A file system commits concurrent fsyncs
// together, so many of them cost little more than one.
const maxParallelSyncs = 128

// maxKeptQueue is the longest queue of syncs whose memory an idle broker keeps.
const maxKeptQueue = 256

// planSync requests an fsync for an append that ends at end, or starts the timer for flush.ms. The
// caller holds mu.
func (p *Partition) planSync(end int64, isDelayed bool) {
	topicConfig := p.Config()
	switch {
	case p.needsSync(p.log.Offsets()):
		p.syncGoal = end
		p.requestSync(isDelayed)
	case topicConfig.FlushMillis < math.MaxInt64/int64(time.Millisecond) && !p.flushTimed:
		p.flushTimed = true
		time.AfterFunc(time.Duration(topicConfig.FlushMillis)*time.Millisecond, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.flushTimed = false
			p.requestSync(false)
		})
	}
}

// needsSync reports whether a log must be synced before its end counts as durable.
func (p *Partition) needsSync(offsets log.Offsets) bool {
	unsynced, topicConfig := offsets.End-offsets.Synced, p.Config()
	return unsynced > 0 && (p.topic.set.syncsEveryAppend || topicConfig.FlushMillis == 0 || unsynced >= topicConfig.FlushMessages)
}

// requestSync makes sure that a sync begins after this call or, if isDelayed is set, after the next
// StartSyncs. All appends that arrive during one fsync share the next, which is group commit. The
// caller holds mu.
func (p *Partition) requestSync(isDelayed bool) {
	syncer := &p.topic.set.syncer
	if !p.syncQueued && !p.syncRunning {
		syncer.add(p)
	}
	p.syncQueued = true
	if !isDelayed && !p.syncRunning {
		syncer.start()
	}
}

// StartSyncs begins the syncs of the appends that were made with Write.DelaysSync.
func (s *Set) StartSyncs() { s.syncer.start() }

// IsSyncing reports whether a sync of the partition is queued or running.
func (p *Partition) IsSyncing() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.syncQueued || p.syncRunning
}

func (p *Partition) beginSync() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.syncQueued, p.syncRunning = false, true
}

// endSync lets the high watermark advance after a sync.
func (p *Partition) endSync(began time.Time, err error) {
	set := p.topic.set
	set.Syncs.Observe(time.Since(began))
	_ = p.OfflineOnStorageError(err)
	p.update(func() {
		p.syncRunning = false
		if p.syncQueued {
			set.syncer.add(p)
			set.syncer.start()
		}
	})
}

// journalRound syncs partitions through the journal. Its memory is reused from one round to the next.
type journalRound struct {
	partitions []*Partition
	pending    []log.PendingSync
}

// sync makes the partitions durable with one fsync, and calls done for each. It passes those that must
// sync their own segments to other instead, before it waits.
func (r *journalRound) sync(partitions []*Partition, other func(*Partition), done func(*Partition, error)) {
	for _, p := range partitions {
		if pending, ok := p.log.BeginSync(); ok {
			r.partitions, r.pending = append(r.partitions, p), append(r.pending, pending)
		} else {
			other(p)
		}
	}
	for i, p := range r.partitions {
		done(p, r.pending[i].Wait())
	}
	clear(r.partitions)
	clear(r.pending)
	r.partitions, r.pending = r.partitions[:0], r.pending[:0]
}

// syncer runs the partitions' syncs. One goroutine takes all that are queued, and syncs them through
// the journal. It leaves those that sync their own segments to further goroutines, so that small
// produces do not wait for large ones. All of them exit when they have no work.
type syncer struct {
	workers sync.WaitGroup
	// taken and round belong to the goroutine that takes from queue.
	taken []*Partition
	round journalRound

	mu    sync.Mutex
	queue []*Partition
	// isRunning is set while a goroutine takes from queue.
	isRunning bool
	// segmentQueue waits for one of the segmentWorkers.
	segmentQueue   []*Partition
	segmentWorkers int
	closed         bool
}

func (s *syncer) add(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queue = append(s.queue, p)
}

func (s *syncer) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isRunning && !s.closed && len(s.queue) > 0 {
		s.isRunning = true
		s.workers.Go(s.run)
	}
}

func (s *syncer) run() {
	for {
		// Yield, so that requests which have already arrived can append and share this fsync.
		runtime.Gosched()
		if !s.take() {
			return
		}
		began := time.Now()
		for _, p := range s.taken {
			p.beginSync()
		}
		s.round.sync(s.taken, s.syncSegments, func(p *Partition, err error) { p.endSync(began, err) })
	}
}

// take moves the queue to taken. If it returns false there was none, and run must end.
func (s *syncer) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.taken)
	s.taken, s.queue = s.queue, s.taken[:0]
	s.isRunning = len(s.taken) > 0
	if !s.isRunning && max(cap(s.taken), cap(s.queue)) > maxKeptQueue {
		s.taken, s.queue, s.round = nil, nil, journalRound{}
	}
	return s.isRunning
}

// syncSegments has a partition synced by a goroutine of its own.
func (s *syncer) syncSegments(p *Partition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.segmentWorkers == maxParallelSyncs {
		s.segmentQueue = append(s.segmentQueue, p)
		return
	}
	s.segmentWorkers++
	s.workers.Go(func() {
		for next := p; next != nil; next = s.nextForSegments() {
			began := time.Now()
			_, err := next.log.Sync()
			next.endSync(began, err)
		}
	})
}

// nextForSegments returns a worker's next partition, or nil if it is to end.
func (s *syncer) nextForSegments() *Partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.segmentQueue) == 0 {
		s.segmentQueue = nil
		s.segmentWorkers--
		return nil
	}
	p := s.segmentQueue[0]
	s.segmentQueue = s.segmentQueue[1:]
	return p
}

// close refuses new work, and waits for the syncs that are under way.
func (s *syncer) close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	s.workers.Wait()
}

// trimJournalSoon frees the journal's space in the background.
func (s *Set) trimJournalSoon() { s.tasks.start(func(context.Context) { s.trimJournal() }) }

func (s *Set) trimJournal() {
	if err := s.Dir.Journal().Trim(); err != nil {
		s.warnings.Warn("cannot free the journal's space", "error", err)
	}
}
