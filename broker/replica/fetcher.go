package replica

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// minFetchBackoff is short, because the usual error is a leader that learns of its election just
	// after its follower does. The delay doubles up to replica.fetch.backoff.ms.
	minFetchBackoff = 2 * time.Millisecond
	// fetchIdleTimeout is how long a fetch may receive nothing, on top of its wait at the leader. A
	// fetch as a whole has no timeout, because it can take very long on a slow link.
	fetchIdleTimeout = 30 * time.Second
	// shortFetchWait replaces replica.fetch.wait.max.ms while a fetcher has new partitions.
	shortFetchWait = 10 * time.Millisecond
)

// fetcher replicates the partitions that one other broker leads, like Kafka's ReplicaFetcherThread.
// The leader takes a fetch offset to mean that all earlier records are durable here, so the fetcher
// syncs before it fetches.
//
// A fetch in flight is never cancelled to add a partition: on a slow link, a steady stream of new
// partitions would keep every fetch from finishing. A new partition cannot wait for that fetch either.
// So it starts in a second loop, the starter, on its own connection. Both loops then use short waits,
// and the partition moves to the main loop once that has begun a new round.
type fetcher struct {
	set    *Set
	leader int32
	// applying keeps the two loops from changing one log at the same time.
	applying fifo.Mutex

	mu sync.Mutex
	// starter fetches the new partitions, and main all others.
	main, starter fetchLoop
}

// fetchLoop is a goroutine that fetches some of a fetcher's partitions on one connection.
type fetchLoop struct {
	*fetcher
	// The fetcher's mutex guards these three.
	targets   map[protocol.TopicIDPartition]*target
	isRunning bool
	rounds    uint64

	// The rest belongs to the loop's goroutine.
	conn    *peer.Conn
	session fetchSession
	retry   retry
}

// target is a partition to copy, in one leader epoch.
type target struct {
	partition *Partition
	epoch     int32
	// addedInRound is the round of the main loop during which the target was added.
	addedInRound uint64
	// retry belongs to the loop that has the target.
	retry retry
}

// startFetching adds a partition to its leader's fetcher. The caller holds reconciling.
func (s *Set) startFetching(leader int32, p *Partition, epoch int32) {
	f := s.fetchers[leader]
	if f == nil {
		f = &fetcher{set: s, leader: leader}
		f.main = fetchLoop{fetcher: f, targets: make(map[protocol.TopicIDPartition]*target)}
		f.starter = fetchLoop{fetcher: f, targets: make(map[protocol.TopicIDPartition]*target)}
		s.fetchers[leader] = f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	loop := &f.main
	if loop.isRunning {
		loop = &f.starter
	}
	loop.targets[p.Key()] = &target{partition: p, epoch: epoch, addedInRound: f.main.rounds}
	if !loop.isRunning {
		loop.isRunning = true
		s.tasks.start(loop.run)
	}
}

// stopFetching undoes startFetching.
func (s *Set) stopFetching(leader int32, p *Partition) {
	if f := s.fetchers[leader]; f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.main.targets, p.Key())
		delete(f.starter.targets, p.Key())
	}
}

// currentTarget returns the target that a partition has now, or nil.
func (f *fetcher) currentTarget(key protocol.TopicIDPartition) *target {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.main.targets[key], f.starter.targets[key])
}

func (l *fetchLoop) run(ctx context.Context) {
	for {
		targets, hasNew, continues := l.beginRound(ctx)
		if !continues {
			return
		}
		settings := l.set.Settings()
		wait, maxBackoff := config.ReplicaFetchWaitMaxMs.Duration(settings), config.ReplicaFetchBackoffMs.Duration(settings)
		if hasNew {
			wait, maxBackoff = min(wait, shortFetchWait), min(maxBackoff, shortFetchWait)
		}
		if err := l.fetch(ctx, targets, wait); err == nil {
			l.retry = retry{}
		} else {
			l.disconnect()
			l.set.Logger.Debug("cannot fetch from a leader", "leader", l.leader, "error", err)
			l.retry.schedule(minFetchBackoff, maxBackoff)
			_ = backoff.Sleep(ctx, time.Until(l.retry.at))
		}
	}
}

// beginRound returns the loop's targets, whether the fetcher has new partitions, and whether the loop
// should continue.
func (l *fetchLoop) beginRound(ctx context.Context) (targets []*target, hasNew, continues bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l == &l.starter {
		// Hand a target over once the main loop has begun a new round, since that round has a short wait.
		for key, t := range l.targets {
			if t.addedInRound < l.main.rounds {
				l.main.targets[key] = t
				delete(l.targets, key)
			}
		}
	}
	hasNew = len(l.starter.targets) > 0
	if len(l.targets) == 0 && !hasNew || ctx.Err() != nil {
		l.disconnect()
		l.isRunning, l.retry = false, retry{}
		return nil, false, false
	}
	l.rounds++
	return slices.Collect(maps.Values(l.targets)), hasNew, true
}

func (l *fetchLoop) disconnect() {
	if l.conn != nil {
		l.conn.Close()
	}
	l.conn = nil
	l.session.reset()
}

// fetch makes one request and applies its response.
func (l *fetchLoop) fetch(ctx context.Context, targets []*target, wait time.Duration) (err error) {
	settings := l.set.Settings()
	targets, wait = l.due(targets, wait)
	makeDurable(targets)
	request := l.session.request(targets, config.ReplicaFetchMaxBytes.Get(settings))
	if request == nil {
		_ = backoff.Sleep(ctx, wait)
		return nil
	}
	request.ReplicaState.ID, request.ReplicaState.Epoch = l.set.NodeID, l.set.brokerEpoch.Load()
	request.MinBytes, request.MaxBytes = 1, config.ReplicaFetchResponseMaxBytes.Get(settings)
	request.MaxWaitMillis = int32(wait.Milliseconds())
	if l == &l.starter {
		request.SessionEpoch = -1 // The leader would keep a session long after its partitions have moved over.
	}

	if l.conn == nil {
		l.conn, err = l.set.Peers.Connect(ctx, l.leader)
		if err != nil {
			return err
		}
	}
	l.conn.SilenceTimeout = wait + fetchIdleTimeout
	response, err := l.conn.RoundTrip(ctx, request)
	fetched, ok := response.(*kmsg.FetchResponse)
	if !ok {
		return err
	}
	if fetched.ErrorCode != errcode.None {
		return &errcode.Error{Code: fetched.ErrorCode}
	}
	l.applyResponse(ctx, fetched, settings)
	l.session.advance(fetched.SessionID)
	return nil
}

// due returns the targets to fetch now, and how long the fetch may wait before
// another becomes due.
func (f *fetcher) due(targets []*target, wait time.Duration) ([]*target, time.Duration) {
	now := time.Now()
	overQuota := f.set.followerQuota.delay(config.FollowerReplicationThrottledRate.Get(f.set.Settings()), now)
	targets = slices.DeleteFunc(targets, func(t *target) bool {
		delay := t.retry.at.Sub(now)
		if overQuota > 0 && t.partition.isThrottledHere() {
			delay = max(delay, overQuota)
		}
		if delay > 0 {
			wait = min(wait, delay+time.Millisecond)
		}
		return delay > 0
	})
	return targets, max(wait, time.Millisecond)
}

// makeDurable syncs the logs that must be synced before their next fetch.
func makeDurable(targets []*target) {
	var unsynced []*Partition
	for _, t := range targets {
		if p := t.partition; p.needsSync(p.log.Offsets()) {
			unsynced = append(unsynced, p)
		}
	}
	var others []*Partition
	new(journalRound).sync(unsynced, func(p *Partition) { others = append(others, p) }, func(p *Partition, err error) { _ = p.OfflineOnStorageError(err) })
	InParallel(others, func(p *Partition) {
		_, err := p.log.Sync()
		_ = p.OfflineOnStorageError(err)
	})
}

func (l *fetchLoop) applyResponse(ctx context.Context, response *kmsg.FetchResponse, settings *config.Settings) {
	if len(response.Topics) == 0 {
		l.conn.Release() // An idle follower keeps no buffer.
	}
	for i := range response.Topics {
		for j := range response.Topics[i].Partitions {
			fetched := &response.Topics[i].Partitions[j]
			request := l.session.partitions[protocol.TopicIDPartition{TopicID: response.Topics[i].TopicID, Partition: fetched.Partition}]
			if request == nil {
				continue
			}
			t, p := request.target, request.target.partition
			if p.Config().FollowerThrottled.Contains(p.index, l.set.NodeID) {
				l.set.followerQuota.spend(len(fetched.RecordBatches))
			}
			err := l.apply(ctx, request, fetched)
			if err == nil {
				t.retry = retry{}
				continue
			}
			t.retry.schedule(minFetchBackoff, config.ReplicaFetchBackoffMs.Duration(settings))
			if code := errcode.Of(err); code == errcode.CorruptMessage || code == errcode.OffsetOutOfRange || code == errcode.UnknownServerError {
				l.set.warnings.Warn("cannot copy from the leader", "topic", p.topic.name, "partition", p.index, "leader", l.leader, "error", err)
			}
		}
	}
}

// apply applies the leader's response for one partition.
func (f *fetcher) apply(ctx context.Context, request *sessionPartition, fetched *kmsg.FetchResponseTopicPartition) error {
	f.applying.Lock()
	defer f.applying.Unlock()
	p, epoch := request.target.partition, request.leaderEpoch
	current, offsets := f.currentTarget(p.Key()), p.log.Offsets()
	if current == nil || current.partition != p || offsets.End != request.end || p.epochToCheck(offsets.End) != request.lastEpoch {
		return nil // The log or its leader has changed since the request was sent.
	}
	if current.epoch != epoch && len(fetched.RecordBatches) > 0 {
		// A reassignment raises the epoch under the same leader. The records still continue
		// this log, and the next fetch checks them as it does any others.
		epoch, fetched.HighWatermark = current.epoch, min(fetched.HighWatermark, offsets.HighWatermark)
	}
	return p.followOrRestart(ctx, epoch, request.leaderEpoch, fetched)
}
