// Package forwarding tracks how far the uplink has forwarded each partition of one broker to the
// upstream cluster. That position is the partition's mark.
//
// The uplink sets the marks of the partitions that the broker leads. Leaders send their marks to
// followers in tagged fields of the Fetch response, so that every replica keeps the records that
// have not been forwarded. The stored marks may lag, which only keeps more records than necessary.
//
// A Tracker is safe for concurrent use.
package forwarding

import (
	"context"
	"encoding/binary"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

const (
	// saveDelay is how long a changed mark may stay unsaved. Saving seldom reduces wear on flash storage.
	saveDelay = 5 * time.Second
	// tagBytes is the size of protocol.ForwardedTag: an int64 offset and an int32 leader epoch.
	tagBytes = 12
)

// Tracker holds the marks of a broker's replicas, both leaders and followers. It implements replica.Uplink.
type Tracker struct {
	replicas   *replica.Set
	warnings   *lograte.Logger
	reassigned chan struct{}

	// saving is held while the file is written. It is taken before mu.
	saving fifo.Mutex

	mu                         sync.Mutex
	marks                      map[protocol.TopicIDPartition]datadir.ForwardingMark
	totals                     datadir.ForwardingTotals
	isUnsaved, isSaveScheduled bool
}

// NewTracker returns a Tracker with the marks that the replicas' data directory has stored.
func NewTracker(replicas *replica.Set) *Tracker {
	marks, totals, err := replicas.Dir.ReadForwarded()
	if err != nil {
		replicas.Logger.Warn("cannot read how far the uplink has come; keeping all records until it reloads its positions", "error", err)
	}
	return &Tracker{replicas: replicas, warnings: lograte.New(replicas.Logger), reassigned: make(chan struct{}, 1), marks: marks, totals: totals}
}

// Forwarded returns the first offset of a partition that is not safely upstream, and whether the
// topic is forwarded at all. Deleting records from that offset on leaves a gap upstream.
func (t *Tracker) Forwarded(p *replica.Partition) (next int64, isForwarded bool) {
	if !p.IsForwarded() || p.Log() == nil {
		return 0, p.IsForwarded()
	}
	mark := t.Mark(p)
	offsets := p.Log().Offsets()
	return min(max(mark.Next, offsets.Start), offsets.End), true
}

// Mark returns a partition's mark, lowered if the log has been truncated since the mark was set.
// It may be below the log start offset.
func (t *Tracker) Mark(p *replica.Partition) datadir.ForwardingMark {
	t.mu.Lock()
	mark := t.marks[p.Key()]
	t.mu.Unlock()
	if epoch, end := p.Log().EndOfEpoch(mark.LeaderEpoch); end >= 0 && end < mark.Next {
		mark.Next, mark.LeaderEpoch = end, epoch
	}
	return mark
}

// Opened gives a replica that has no mark one at its log start. From then on, records that are
// deleted before they are forwarded count as lost.
func (t *Tracker) Opened(p *replica.Partition) {
	t.mu.Lock()
	_, found := t.marks[p.Key()]
	t.mu.Unlock()
	if !found {
		t.SetMark(p, datadir.ForwardingMark{Next: p.Log().Offsets().Start, LeaderEpoch: replica.AnyEpoch})
	}
}

// SetMark records how far a partition has been forwarded. It does not wait for the disk.
func (t *Tracker) SetMark(p *replica.Partition, mark datadir.ForwardingMark) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if old, found := t.marks[p.Key()]; found && old == mark {
		return
	}
	t.marks[p.Key()], t.isUnsaved = mark, true
	if t.isSaveScheduled {
		return
	}
	t.isSaveScheduled = true
	t.replicas.Go(func(ctx context.Context) {
		_ = backoff.Sleep(ctx, saveDelay) // At shutdown the marks are saved at once.
		t.mu.Lock()
		t.isSaveScheduled = false
		t.mu.Unlock()
		t.Save()
	})
}

// Save stores the marks and totals if they have changed. Call it before deleting forwarded records:
// after a crash, a stale mark would count them as lost. A failure, as on a full disk, is only logged,
// because it must not prevent that deletion.
func (t *Tracker) Save() {
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	if !t.isUnsaved {
		t.mu.Unlock()
		return
	}
	image := t.replicas.Image()
	maps.DeleteFunc(t.marks, func(key protocol.TopicIDPartition, _ datadir.ForwardingMark) bool {
		return image.TopicByID(key.TopicID) == nil
	})
	marks, totals := maps.Clone(t.marks), t.totals
	t.isUnsaved = false
	t.mu.Unlock()

	if err := t.replicas.Dir.WriteForwarded(marks, totals); err != nil {
		t.warnings.Warn("cannot store how far the uplink has come", "error", err)
		t.mu.Lock()
		defer t.mu.Unlock()
		t.isUnsaved = true
	}
}

// Totals returns the counts since the data directory was created.
func (t *Tracker) Totals() datadir.ForwardingTotals {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.totals
}

// UpdateTotals changes the totals in memory. The caller then calls Save.
func (t *Tracker) UpdateTotals(update func(*datadir.ForwardingTotals)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update(&t.totals)
	t.isUnsaved = true
}

// AddLostWithDeletedTopics durably counts offsets of deleted topics that were never forwarded.
func (t *Tracker) AddLostWithDeletedTopics(offsets int64) {
	t.UpdateTotals(func(totals *datadir.ForwardingTotals) { totals.LostWithDeletedTopics += offsets })
	t.Save()
}

// EncodedMark returns a partition's mark for WriteTags, or "" if its topic is not forwarded. It is a
// string so that a fetch session can compare it with the one that it last sent.
func (t *Tracker) EncodedMark(p *replica.Partition) string {
	if !p.IsForwarded() {
		return ""
	}
	mark := t.Mark(p)
	field := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(mark.Next)), uint32(mark.LeaderEpoch))
	if mark.Lost > 0 {
		field = binary.BigEndian.AppendUint64(field, uint64(mark.Lost))
	}
	return string(field)
}

// WriteTags puts a result of EncodedMark into a response to a follower.
func WriteTags(tags *kmsg.Tags, encoded string) {
	tags.Set(protocol.ForwardedTag, []byte(encoded[:tagBytes]))
	if len(encoded) > tagBytes {
		tags.Set(protocol.ForwardedLostTag, []byte(encoded[tagBytes:]))
	}
}

// ReadTags sets a follower's mark to the one in its leader's response, if there is one.
func (t *Tracker) ReadTags(p *replica.Partition, tags *kmsg.Tags) {
	if value, _ := protocol.Tag(tags, protocol.ForwardedTag); len(value) == tagBytes {
		lost, _ := protocol.Int64Tag(tags, protocol.ForwardedLostTag)
		t.SetMark(p, datadir.ForwardingMark{Next: int64(binary.BigEndian.Uint64(value)), LeaderEpoch: int32(binary.BigEndian.Uint32(value[8:])), Lost: lost})
	}
}

// Leader is a forwarded partition that this broker leads, in one leader epoch.
type Leader struct {
	*replica.Partition
	Topic string
	Key   protocol.TopicIDPartition
	Epoch int32
}

// Leaders returns the partitions that this broker has to forward. It waits for a change of leaders
// that is in progress.
func (t *Tracker) Leaders() (leaders []Leader) {
	t.replicas.Freeze(func(replicas []*replica.Partition, _ int) {
		for _, p := range replicas {
			if epoch, err := p.LeaderEpoch(replica.AnyEpoch); err == nil && p.IsForwarded() {
				leaders = append(leaders, Leader{Partition: p, Topic: p.TopicName(), Key: p.Key(), Epoch: epoch})
			}
		}
	})
	return leaders
}

// Reassigned is signalled when Leaders, a topic's configuration or the broker's may have changed.
// Only one goroutine may receive from it.
func (t *Tracker) Reassigned() <-chan struct{} { return t.reassigned }

// Reconciled signals Reassigned.
func (t *Tracker) Reconciled() {
	select {
	case t.reassigned <- struct{}{}:
	default:
	}
}
