package replica

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
)

const (
	// While data is being dropped, an active segment is ended once it has a quarter of
	// its partition and minRollBytes. So the newest records do not go with the oldest.
	minRollBytes = 64 << 10
	// A compacted partition's is ended from minCompactedRollBytes, whether or not it may
	// lose records. Compaction never touches an active segment, and no refused write ends one.
	minCompactedRollBytes = 16 << 10
	// commitPatience is how long a drop waits for the records that it has chosen to be committed.
	commitPatience = 250 * time.Millisecond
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

// DropTotals adds up drops.
type DropTotals = datadir.DropTotals

// Drops is what has been dropped. The totals outlast a restart.
type Drops struct {
	Forwarded   DropTotals `json:"forwarded"`
	Unforwarded DropTotals `json:"unforwarded"`
	// Latest has the oldest first, and none from before the broker's start.
	Latest []Drop `json:"latest"`
}

type dropLedger struct {
	mu     sync.Mutex
	latest []Drop
}

func (s *Set) noteDrop(drop Drop) {
	s.Logger.Warn("dropped records to make room on the disk", "topic", drop.Topic, "partition", drop.Partition,
		"from", drop.Start, "to", drop.End-1, "bytes", drop.Bytes, "forwarded", drop.Forwarded)
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	s.ledger.latest = append(s.ledger.latest[max(0, len(s.ledger.latest)+1-keptDrops):], drop)
	s.changeTotals(func(all *datadir.ForwardingTotals) {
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
func (s *Set) Drops() Drops {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	totals := s.ForwardingTotals()
	return Drops{Forwarded: totals.DroppedForwarded, Unforwarded: totals.DroppedUnforwarded, Latest: append([]Drop{}, s.ledger.latest...)}
}

// TendSpace brings a broker that no producer writes to under its disk budget.
func (s *Set) TendSpace() { s.Space.Enforce(s.dropper) }

// candidate is a segment that may be dropped.
type candidate struct {
	log.SegmentInfo
	partition *Partition
}

// shed is the space.Dropper. Forwarded data goes first and then the oldest, each
// by rising priority.
func (s *Set) shed(wantedBytes int64) (droppedBytes int64) {
	byPriority := make(map[int32][]*Partition)
	for _, p := range s.healthy() {
		topic := p.Config()
		if topic.Compact {
			p.rollIfLarge(minCompactedRollBytes)
		}
		if topic.Drop != config.DropNever && !metadata.IsInternal(p.topic.name) {
			byPriority[topic.Priority] = append(byPriority[topic.Priority], p)
			p.rollIfLarge(minRollBytes)
		}
	}
	if len(byPriority) > 0 {
		s.SaveForwarded()       // Or after a crash the uplink could take what goes now for a gap.
		defer s.SaveForwarded() // for the totals
	}
	for _, forwardedOnly := range []bool{true, false} {
		for _, priority := range slices.Sorted(maps.Keys(byPriority)) {
			droppedBytes += s.dropOldest(s.candidates(byPriority[priority], forwardedOnly), wantedBytes-droppedBytes, forwardedOnly)
			if droppedBytes >= wantedBytes {
				return droppedBytes
			}
		}
	}
	return droppedBytes
}

func (p *Partition) rollIfLarge(minBytes int64) {
	extents := p.log.Segments(p.topic.set.DataClock.Now())
	if len(extents) > 0 && extents[len(extents)-1].SizeBytes >= max(minBytes, p.log.SizeBytes()/4) {
		p.log.Roll()
	}
}

// candidates returns the segments of some partitions that may go, in the order in which they should.
func (s *Set) candidates(partitions []*Partition, forwardedOnly bool) (found []candidate) {
	now := s.DataClock.Now()
	for _, p := range partitions {
		limit := int64(math.MaxInt64)
		if forwardedOnly {
			next, held := s.Forwarded(p)
			if limit = next; !held {
				continue
			}
		} else if p.Config().Drop != config.DropOldest {
			continue
		}
		for _, extent := range p.log.Segments(now) {
			if extent.End <= limit {
				found = append(found, candidate{extent, p})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b candidate) int { return cmp.Compare(b.AgeMillis, a.AgeMillis) })
	return found
}

// dropOldest deletes the first candidates, until they come to wantedBytes.
func (s *Set) dropOldest(candidates []candidate, wantedBytes int64, forwarded bool) (droppedBytes int64) {
	chosen := make(map[*Partition]*Drop)
	deadline := time.Now().Add(commitPatience)
	for _, c := range candidates {
		if wantedBytes <= 0 {
			break
		}
		p := c.partition
		if c.IsActive {
			p.log.Roll()
		}
		for p.log.Offsets().HighWatermark < c.End && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		offsets := p.log.Offsets()
		if offsets.HighWatermark < c.End {
			continue
		}
		if chosen[p] == nil {
			chosen[p] = &Drop{Topic: p.topic.name, Partition: p.index, Start: offsets.Start, Forwarded: forwarded}
		}
		chosen[p].End = c.End
		chosen[p].Bytes += c.SizeBytes
		wantedBytes -= c.SizeBytes
	}

	var mu sync.Mutex
	inParallel(slices.Collect(maps.Keys(chosen)), func(p *Partition) {
		drop := chosen[p]
		drop.Time = s.DataClock.Now()
		parts := s.splitAtForwarded(p, *drop)
		if drop.End <= drop.Start || p.OfflineOnStorageError(p.log.DeleteBefore(drop.End)) != nil {
			return
		}
		for _, part := range parts {
			s.noteDrop(part)
		}
		mu.Lock()
		defer mu.Unlock()
		droppedBytes += drop.Bytes
	})
	return droppedBytes
}

// splitAtForwarded divides a drop into what the uplink has delivered and what it has
// not. Whole segments are dropped, and the uplink is seldom at the start of one.
func (s *Set) splitAtForwarded(p *Partition, drop Drop) []Drop {
	next, held := s.Forwarded(p)
	if !held || next <= drop.Start {
		return []Drop{drop}
	}
	delivered, rest := drop, drop
	if delivered.Forwarded = true; next >= drop.End {
		return []Drop{delivered}
	}
	// A log that cannot be read fails the deletion as well.
	fromNext, _ := p.log.BacklogFrom(next)
	fromStart, _ := p.log.BacklogFrom(drop.Start)
	delivered.End, delivered.Bytes = next, min(max(fromStart.Bytes-fromNext.Bytes, 0), drop.Bytes)
	rest.Start, rest.Bytes, rest.Forwarded = next, drop.Bytes-delivered.Bytes, false
	return []Drop{delivered, rest}
}
