package replica

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/datadir"
	"github.com/minnow/minnow/internal/peer"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// minFetchBackoff is short because the usual error is a leader that hears of
	// its election a moment after its follower. It doubles up to
	// replica.fetch.backoff.ms.
	minFetchBackoff = 2 * time.Millisecond
	// fetchGrace is how much longer than its wait a fetch may take.
	fetchGrace = 30 * time.Second
)

// fetcher copies the partitions that one other broker leads. A fetch offset is a
// promise that everything before it is durable here.
type fetcher struct {
	set    *Set
	leader int32

	mu      sync.Mutex
	targets map[datadir.Key]*target
	// interrupt ends the present round, so that a new target need not wait for it.
	// It is nil while no goroutine runs.
	interrupt context.CancelFunc

	// The rest belongs to the fetcher's goroutine.
	conn    *peer.Conn
	session fetchSession
	backoff backoff
}

// target is a partition to copy, in one leader epoch.
type target struct {
	partition *Partition
	epoch     int32
	// backoff belongs to the fetcher's goroutine.
	backoff backoff
}

type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) extend(limit time.Duration) {
	b.delay = max(min(2*b.delay, limit), minFetchBackoff)
	b.until = time.Now().Add(b.delay)
}

// copyFrom has a partition copied from its leader. Only the reconciler calls it.
func (s *Set) copyFrom(leader int32, p *Partition, epoch int32) {
	f := s.fetchers[leader]
	if f == nil {
		f = &fetcher{set: s, leader: leader, targets: make(map[datadir.Key]*target)}
		s.fetchers[leader] = f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.targets[p.key()] = &target{partition: p, epoch: epoch}
	if f.interrupt == nil {
		f.interrupt = func() {}
		s.tasks.start(f.run)
	}
	f.interrupt()
}

// stopCopying undoes copyFrom.
func (s *Set) stopCopying(leader int32, p *Partition) {
	if f := s.fetchers[leader]; f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.targets, p.key())
	}
}

func (f *fetcher) run(ctx context.Context) {
	for {
		round, cancel := context.WithCancel(ctx)
		targets := f.beginRound(round, cancel)
		if targets == nil {
			cancel()
			return
		}
		if err := f.fetch(round, targets); err == nil {
			f.backoff = backoff{}
		} else if f.disconnect(); round.Err() == nil {
			f.set.Logger.Debug("cannot fetch from a leader", "leader", f.leader, "error", err)
			f.backoff.extend(config.ReplicaFetchBackoffMs.Duration(f.set.Settings()))
			pause(round, f.backoff.delay)
		}
		cancel()
	}
}

// beginRound returns the targets, or nil if the goroutine is to end.
func (f *fetcher) beginRound(round context.Context, interrupt context.CancelFunc) []*target {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.targets) == 0 || round.Err() != nil {
		f.disconnect()
		f.interrupt, f.backoff = nil, backoff{}
		return nil
	}
	f.interrupt = interrupt
	return slices.Collect(maps.Values(f.targets))
}

func (f *fetcher) disconnect() {
	if f.conn != nil {
		f.conn.Close()
	}
	f.conn = nil
	f.session.reset()
}

// fetch makes one request and takes in its response.
func (f *fetcher) fetch(ctx context.Context, targets []*target) (err error) {
	settings := f.set.Settings()
	targets, wait := f.due(targets, config.ReplicaFetchWaitMaxMs.Duration(settings))
	makeDurable(targets)
	request := f.session.request(targets, config.ReplicaFetchMaxBytes.Get(settings))
	if request == nil {
		pause(ctx, wait)
		return nil
	}
	request.ReplicaState.ID, request.ReplicaState.Epoch = f.set.NodeID, f.set.brokerEpoch.Load()
	request.MinBytes, request.MaxBytes = 1, config.ReplicaFetchResponseMaxBytes.Get(settings)
	request.MaxWaitMillis = int32(wait.Milliseconds())

	if f.conn == nil {
		if f.conn, err = f.set.Peers.Connect(ctx, f.leader); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wait+fetchGrace)
	defer cancel()
	response, err := f.conn.RoundTrip(ctx, request)
	fetched, ok := response.(*kmsg.FetchResponse)
	if !ok {
		return err
	}
	if fetched.ErrorCode != errcode.None {
		return &errcode.Error{Code: fetched.ErrorCode}
	}
	f.takeIn(fetched, settings)
	f.session.answered(fetched.SessionID)
	return nil
}

// due returns the targets to fetch now, and how long the fetch may wait before
// another becomes due.
func (f *fetcher) due(targets []*target, wait time.Duration) ([]*target, time.Duration) {
	now := time.Now()
	overQuota := f.set.followerQuota.debt(config.FollowerReplicationThrottledRate.Get(f.set.Settings()), now)
	targets = slices.DeleteFunc(targets, func(t *target) bool {
		delay := t.backoff.until.Sub(now)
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

// makeDurable syncs, in parallel, the logs that owe the disk something.
func makeDurable(targets []*target) {
	var owing []*Partition
	for _, t := range targets {
		if p := t.partition; p.owesSync(p.log.Offsets()) {
			owing = append(owing, p)
		}
	}
	inParallel(owing, func(p *Partition) {
		_, err := p.log.Sync()
		_ = p.Vet(err)
	})
}

func (f *fetcher) takeIn(response *kmsg.FetchResponse, settings *config.Settings) {
	if len(response.Topics) == 0 {
		f.conn.Release() // An idle follower keeps no buffer.
	}
	for i := range response.Topics {
		for j := range response.Topics[i].Partitions {
			fetched := &response.Topics[i].Partitions[j]
			t := f.session.target(datadir.Key{TopicID: response.Topics[i].TopicID, Partition: fetched.Partition})
			if t == nil {
				continue
			}
			p := t.partition
			if p.Config().FollowerThrottled.Contains(p.index, f.set.NodeID) {
				f.set.followerQuota.spend(len(fetched.RecordBatches))
			}
			err := p.follow(t.epoch, fetched)
			if err == nil {
				t.backoff = backoff{}
				continue
			}
			t.backoff.extend(config.ReplicaFetchBackoffMs.Duration(settings))
			if code := errcode.Of(err); code == errcode.CorruptMessage || code == errcode.OffsetOutOfRange || code == errcode.UnknownServerError {
				f.set.complaints.Warn("cannot copy from the leader", "topic", p.topic.name, "partition", p.index, "leader", f.leader, "error", err)
			}
		}
	}
}
