package replica

import (
	"context"
	"encoding/binary"
	"maps"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

// In these tagged fields of a Fetch response's partition a leader tells a follower, and
// no client, how far the partition is upstream, as in datadir.Forwarded.
const (
	// forwardedTag has an int64 offset and an int32 leader epoch.
	forwardedTag = 10_001
	// forwardedLostTag has the int64 count of lost offsets, and is left out for none.
	forwardedLostTag = 10_030

	forwardedTagBytes = 12
)

// markSaveDelay is how far the stored marks may lag. A stale mark only holds more
// than it need, so they are saved seldom, which spares a flash card.
const markSaveDelay = 5 * time.Second

// forwarding is how far the uplink has taken the partitions of this broker,
// whether it leads or follows them.
type forwarding struct {
	// reassigned is signalled after each change of the replicas or their roles.
	reassigned chan struct{}
	// saving is held while the file is written, and is taken before mu.
	saving fifo.Mutex

	mu                     sync.Mutex
	marks                  map[protocol.TopicIDPartition]datadir.ForwardingMark
	totals                 datadir.ForwardingTotals
	isUnsaved, isSaveTimed bool
}

// Forwarded returns the first offset of a partition that is not safely upstream,
// and whether the uplink covers the partition at all. Retention and compaction
// leave alone what is held; whoever deletes it anyway makes a gap upstream.
func (s *Set) Forwarded(p *Partition) (next int64, held bool) {
	if !p.topic.isForwarded || p.log == nil {
		return 0, p.topic.isForwarded
	}
	mark := p.ForwardingMark()
	offsets := p.log.Offsets()
	return min(max(mark.Next, offsets.Start), offsets.End), true
}

// ForwardingMark returns what SetForwardingMark was last given, here or on a
// leader, less any records that the log has lost since. It may be below the log start.
func (p *Partition) ForwardingMark() datadir.ForwardingMark {
	f := &p.topic.set.forwarding
	f.mu.Lock()
	mark := f.marks[p.key()]
	f.mu.Unlock()
	if epoch, end := p.log.EndOfEpoch(mark.LeaderEpoch); end >= 0 && end < mark.Next {
		mark.Next, mark.LeaderEpoch = end, epoch
	}
	return mark
}

// beginMark gives a replica that has been opened its first mark. From then on,
// records that leave the log before they are forwarded show as a gap.
func (p *Partition) beginMark() {
	if !p.topic.isForwarded || p.log == nil {
		return
	}
	f := &p.topic.set.forwarding
	f.mu.Lock()
	_, found := f.marks[p.key()]
	f.mu.Unlock()
	if !found {
		p.SetForwardingMark(datadir.ForwardingMark{Next: p.log.Offsets().Start, LeaderEpoch: AnyEpoch})
	}
}

// SetForwardingMark records how far the partition is upstream. It does not wait for the disk.
func (p *Partition) SetForwardingMark(mark datadir.ForwardingMark) {
	s := p.topic.set
	f := &s.forwarding
	f.mu.Lock()
	defer f.mu.Unlock()
	if old, found := f.marks[p.key()]; !p.topic.isForwarded || found && old == mark {
		return
	}
	f.marks[p.key()], f.isUnsaved = mark, true
	if f.isSaveTimed {
		return
	}
	f.isSaveTimed = true
	s.tasks.start(func(ctx context.Context) {
		pause(ctx, markSaveDelay)
		f.mu.Lock()
		f.isSaveTimed = false
		f.mu.Unlock()
		s.SaveForwarded()
	})
}

// SaveForwarded stores the marks and totals, if they have changed. It should precede the
// deletion of forwarded records, which a stale mark would later take for a gap.
// A failure, as on a full disk, is logged and must not hold up that deletion.
func (s *Set) SaveForwarded() {
	f := &s.forwarding
	f.saving.Lock()
	defer f.saving.Unlock()
	f.mu.Lock()
	if !f.isUnsaved {
		f.mu.Unlock()
		return
	}
	image := s.image.Load()
	maps.DeleteFunc(f.marks, func(key protocol.TopicIDPartition, _ datadir.ForwardingMark) bool {
		return image.TopicByID(key.TopicID) == nil
	})
	marks, totals := maps.Clone(f.marks), f.totals
	f.isUnsaved = false
	f.mu.Unlock()

	if err := s.Dir.WriteForwarded(marks, totals); err != nil {
		s.complaints.Warn("cannot store how far the uplink has come", "error", err)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.isUnsaved = true
	}
}

func (s *Set) loadForwarded() {
	var err error
	if s.forwarding.marks, s.forwarding.totals, err = s.Dir.ReadForwarded(); err != nil {
		s.Logger.Warn("cannot read how far the uplink has come; keeping all records until it reloads its positions", "error", err)
	}
}

// ForwardingTotals returns the counts since the data directory was made.
func (s *Set) ForwardingTotals() datadir.ForwardingTotals {
	s.forwarding.mu.Lock()
	defer s.forwarding.mu.Unlock()
	return s.forwarding.totals
}

// changeTotals leaves it to the caller to call SaveForwarded.
func (s *Set) changeTotals(change func(*datadir.ForwardingTotals)) {
	s.forwarding.mu.Lock()
	defer s.forwarding.mu.Unlock()
	change(&s.forwarding.totals)
	s.forwarding.isUnsaved = true
}

// AddLostWithDeletedTopics durably counts offsets of deleted topics that were never forwarded.
func (s *Set) AddLostWithDeletedTopics(offsets int64) {
	s.changeTotals(func(totals *datadir.ForwardingTotals) { totals.LostWithDeletedTopics += offsets })
	s.SaveForwarded()
}

// holdForUplink tells the log what retention and compaction must leave alone.
func (p *Partition) holdForUplink() {
	next, held := p.topic.set.Forwarded(p)
	if !held {
		next = math.MaxInt64
	}
	p.log.RetainFrom(next)
}

// ForwardedField returns the forwarding mark for SetForwardedTags, or "" if there is nothing to tell.
func (p *Partition) ForwardedField() string {
	if !p.topic.isForwarded {
		return ""
	}
	mark := p.ForwardingMark()
	field := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(mark.Next)), uint32(mark.LeaderEpoch))
	if mark.Lost > 0 {
		field = binary.BigEndian.AppendUint64(field, uint64(mark.Lost))
	}
	return string(field)
}

// SetForwardedTags puts a result of ForwardedField into a response to a follower.
func SetForwardedTags(tags *kmsg.Tags, field string) {
	tags.Set(forwardedTag, []byte(field[:forwardedTagBytes]))
	if len(field) > forwardedTagBytes {
		tags.Set(forwardedLostTag, []byte(field[forwardedTagBytes:]))
	}
}

func (p *Partition) takeForwardedTags(tags *kmsg.Tags) {
	var mark datadir.ForwardingMark
	isTold := false
	tags.Each(func(tag uint32, value []byte) {
		switch {
		case tag == forwardedTag && len(value) == forwardedTagBytes:
			mark.Next, mark.LeaderEpoch, isTold = int64(binary.BigEndian.Uint64(value)), int32(binary.BigEndian.Uint32(value[8:])), true
		case tag == forwardedLostTag && len(value) == 8:
			mark.Lost = int64(binary.BigEndian.Uint64(value))
		}
	})
	if isTold {
		p.SetForwardingMark(mark)
	}
}

// Led is a partition that this broker leads, in one leader epoch.
type Led struct {
	*Partition
	Topic string
	Key   protocol.TopicIDPartition
	Epoch int32
}

// ToForward returns the partitions that this broker leads and the uplink covers.
// It waits for a change of leaders that is under way.
func (s *Set) ToForward() []Led {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	var led []Led
	for _, p := range s.all() {
		if epoch, err := p.LeaderEpoch(AnyEpoch); err == nil && p.topic.isForwarded {
			led = append(led, Led{Partition: p, Topic: p.topic.name, Key: p.key(), Epoch: epoch})
		}
	}
	return led
}

// Reassigned is signalled when ToForward, a topic's configuration or the broker's
// may have changed. It is for one receiver.
func (s *Set) Reassigned() <-chan struct{} { return s.forwarding.reassigned }

func (s *Set) signalReassigned() {
	select {
	case s.forwarding.reassigned <- struct{}{}:
	default:
	}
}
