// Package eviction deletes old segments to make room when a broker's disk or disk budget is full.
// Kafka has no equivalent. A topic's minnow.drop setting says which of its records may be dropped,
// and minnow.priority in which order. Only committed records are dropped, a segment at a time.
//
// An Evictor is safe for concurrent use. Its space.Limiter lets only one eviction run at a time.
package eviction

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/replica/forwarding"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/log/datadir/space"
	"github.com/minnow/minnow/metadata"
)

const (
	// During an eviction, an active segment is rolled once it holds a quarter of its partition and at
	// least minRollBytes. Otherwise the newest records would be dropped along with the oldest.
	minRollBytes = 64 << 10
	// The active segment of a compacted partition is rolled from minCompactedRollBytes, even if the
	// topic allows no drops. Compaction never touches an active segment, and a full disk takes no write
	// that would roll it.
	minCompactedRollBytes = 16 << 10
	// A drop waits for the records that it has chosen to be committed: for followerTimeout if that is up
	// to other brokers, which may be waiting for room themselves, and for syncTimeout if it is up to this
	// broker's disk.
	followerTimeout = 250 * time.Millisecond
	syncTimeout     = 10 * time.Second
	// keptDrops is how many of the latest drops are remembered.
	keptDrops = 100
)

// Drop is a range of records that was deleted to make room.
type Drop struct {
	Time      time.Time `json:"time"`
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	// The range is the offsets from Start up to, and not including, End.
	Start int64 `json:"startOffset"`
	End   int64 `json:"endOffset"`
	Bytes int64 `json:"bytes"`
	// Forwarded says that the uplink had delivered all of it.
	Forwarded bool `json:"forwarded"`
}

// Drops is what has been dropped. The totals outlast a restart.
type Drops struct {
	Forwarded   datadir.DropTotals `json:"forwarded"`
	Unforwarded datadir.DropTotals `json:"unforwarded"`
	// Latest lists the most recent drops since the broker started, oldest first.
	Latest []Drop `json:"latest"`
}

// Evictor is a space.Limiter that drops records before it refuses new ones. It implements replica.DiskSpace.
type Evictor struct {
	*space.Limiter
	replicas *replica.Set
	uplink   *forwarding.Tracker
	// dropper is the method evict, bound once so that Admit does not allocate.
	dropper space.Dropper

	mu     sync.Mutex
	latest []Drop
}

// New returns an Evictor for a broker's replicas.
func New(limiter *space.Limiter, replicas *replica.Set, uplink *forwarding.Tracker) *Evictor {
	e := &Evictor{Limiter: limiter, replicas: replicas, uplink: uplink}
	e.dropper = e.evict
	return e
}

// Admit reports whether there is room for an append, after dropping old records if necessary.
func (e *Evictor) Admit(bytes int64, isFollower bool) bool {
	return e.Limiter.Admit(bytes, isFollower, e.dropper)
}

// Enforce brings the broker under its disk budget even if no producer writes to it.
func (e *Evictor) Enforce() { e.Limiter.Enforce(e.dropper) }

func (e *Evictor) record(drop Drop) {
	e.replicas.Logger.Warn("dropped records to make room on the disk", "topic", drop.Topic, "partition", drop.Partition,
		"from", drop.Start, "to", drop.End-1, "bytes", drop.Bytes, "forwarded", drop.Forwarded)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.latest = append(e.latest[max(0, len(e.latest)+1-keptDrops):], drop)
	e.uplink.UpdateTotals(func(all *datadir.ForwardingTotals) {
		totals := &all.DroppedUnforwarded
		if drop.Forwarded {
			totals = &all.DroppedForwarded
		}
		totals.Ranges++
		totals.Offsets += drop.End - drop.Start
		totals.Bytes += drop.Bytes
	})
}

// Drops returns what has been deleted to make room.
func (e *Evictor) Drops() Drops {
	e.mu.Lock()
	defer e.mu.Unlock()
	totals := e.uplink.Totals()
	return Drops{Forwarded: totals.DroppedForwarded, Unforwarded: totals.DroppedUnforwarded, Latest: append([]Drop{}, e.latest...)}
}

// candidate is a segment that may be dropped.
type candidate struct {
	log.SegmentInfo
	partition *replica.Partition
}

// evict drops segments until they add up to wantedBytes. Forwarded segments go first, and then the
// oldest of the others. Within each of the two, topics of lower priority go first.
func (e *Evictor) evict(wantedBytes int64) (droppedBytes int64) {
	// Only committed records are dropped, and the request that waits here may have delayed its syncs.
	e.replicas.StartSyncs()
	byPriority := make(map[int32][]*replica.Partition)
	for _, p := range e.replicas.Online() {
		topic := p.Config()
		if topic.Compact {
			e.rollIfLarge(p, minCompactedRollBytes)
		}
		if topic.Drop != config.DropNever && !metadata.IsInternal(p.TopicName()) {
			byPriority[topic.Priority] = append(byPriority[topic.Priority], p)
			e.rollIfLarge(p, minRollBytes)
		}
	}
	if len(byPriority) > 0 {
		e.uplink.Save()       // A stale mark would count forwarded records as lost after a crash.
		defer e.uplink.Save() // for the totals
	}
	for _, forwardedOnly := range []bool{true, false} {
		for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
			droppedBytes += e.dropOldest(e.candidates(byPriority[priority], forwardedOnly), wantedBytes-droppedBytes, forwardedOnly)
			if droppedBytes >= wantedBytes {
				return droppedBytes
			}
		}
	}
	return droppedBytes
}

func (e *Evictor) rollIfLarge(p *replica.Partition, minBytes int64) {
	segments := p.Log().Segments(e.replicas.DataClock.Now())
	if len(segments) > 0 && segments[len(segments)-1].SizeBytes >= max(minBytes, p.Log().SizeBytes()/4) {
		p.Log().Roll()
	}
}

// candidates returns the segments of some partitions that may be dropped, oldest first.
func (e *Evictor) candidates(partitions []*replica.Partition, forwardedOnly bool) (found []candidate) {
	now := e.replicas.DataClock.Now()
	for _, p := range partitions {
		limit := int64(math.MaxInt64)
		if forwardedOnly {
			next, isForwarded := e.uplink.Forwarded(p)
			if !isForwarded {
				continue
			}
			limit = next
		} else if p.Config().Drop != config.DropOldest {
			continue
		}
		for _, segment := range p.Log().Segments(now) {
			if segment.End <= limit {
				found = append(found, candidate{segment, p})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(b.AgeMillis, a.AgeMillis) })
	return found
}

// dropOldest deletes the first candidates, until they come to wantedBytes.
func (e *Evictor) dropOldest(candidates []candidate, wantedBytes int64, forwarded bool) (droppedBytes int64) {
	chosen := make(map[*replica.Partition]*Drop)
	began := time.Now()
	for _, c := range candidates {
		if wantedBytes <= 0 {
			break
		}
		p := c.partition
		if c.IsActive {
			p.Log().Roll()
		}
		for p.Log().Offsets().HighWatermark < c.End && time.Since(began) < commitTimeout(p) {
			time.Sleep(time.Millisecond)
		}
		offsets := p.Log().Offsets()
		if offsets.HighWatermark < c.End {
			continue
		}
		if chosen[p] == nil {
			chosen[p] = &Drop{Topic: p.TopicName(), Partition: p.Key().Partition, Start: offsets.Start, Forwarded: forwarded}
		}
		chosen[p].End = c.End
		chosen[p].Bytes += c.SizeBytes
		wantedBytes -= c.SizeBytes
	}

	var dropped atomic.Int64
	replica.InParallel(slices.Collect(maps.Keys(chosen)), func(p *replica.Partition) {
		drop := chosen[p]
		drop.Time = e.replicas.DataClock.Now()
		parts := e.splitAtForwarded(p, *drop)
		if drop.End <= drop.Start || p.OfflineOnStorageError(p.Log().DeleteBefore(drop.End)) != nil {
			return
		}
		for _, part := range parts {
			e.record(part)
		}
		dropped.Add(drop.Bytes)
	})
	return dropped.Load()
}

func commitTimeout(p *replica.Partition) time.Duration {
	if p.IsSyncing() {
		return syncTimeout
	}
	return followerTimeout
}

// splitAtForwarded divides a drop into the part that the uplink has delivered and the rest. Whole
// segments are dropped, and the uplink's position is usually inside one.
func (e *Evictor) splitAtForwarded(p *replica.Partition, drop Drop) []Drop {
	next, isForwarded := e.uplink.Forwarded(p)
	if !isForwarded || next <= drop.Start {
		return []Drop{drop}
	}
	delivered, rest := drop, drop
	delivered.Forwarded = true
	if next >= drop.End {
		return []Drop{delivered}
	}
	// Errors are ignored here: if the log cannot be read, the deletion that follows fails too.
	fromNext, _ := p.Log().BacklogFrom(next)
	fromStart, _ := p.Log().BacklogFrom(drop.Start)
	delivered.End, delivered.Bytes = next, min(max(fromStart.Bytes-fromNext.Bytes, 0), drop.Bytes)
	rest.Start, rest.Bytes, rest.Forwarded = next, drop.Bytes-delivered.Bytes, false
	return []Drop{delivered, rest}
}
