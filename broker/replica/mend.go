package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/internal/platform/fifo"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxMendDelay is the longest pause between two attempts to mend a replica.
const maxMendDelay = 8 * time.Second

// mending is how far an offline replica has come. It is closed and read whole, each
// of its holes is fetched from whichever replica has it sound, and then it is opened
// again. Until then it gives its own sound batches to the others, which may be
// waiting for them just as it waits for theirs.
type mending struct {
	// files is held while the replica's files are worked on.
	files fifo.Mutex
	// found is nil until the replica has been read.
	found atomic.Pointer[log.Inspection]
	// mendAttempts belongs to Set.mend. It is nil before the first, which keeps a sound replica small.
	*mendAttempts
}

// mendAttempts is what one attempt to mend a replica leaves for the next.
type mendAttempts struct {
	holes   []log.Hole
	backoff backoff
	// hasFailedWrite says that the log may have lost batches that followers have.
	hasFailedWrite, isClosed bool
	lastComplaint            string
}

// mender is one attempt to mend a replica.
type mender struct {
	*Partition
	found *log.Inspection
	// assignment is the partition's state when the attempt began.
	assignment metadata.Partition
	// silent has the brokers that did not answer, and are not asked again in this round.
	silent map[int32]bool
}

// mend returns the replicas that must wait, for a source or for their disk.
func (s *Set) mend(ctx context.Context, broken []*Partition) (again []*Partition) {
	silent := make(map[int32]bool)
	for _, p := range broken {
		if p.mending.mendAttempts == nil {
			p.mending.mendAttempts = new(mendAttempts)
		}
		if time.Now().Before(p.mending.backoff.until) {
			again = append(again, p)
			continue
		}
		p.mending.files.Lock()
		p.mu.Lock()
		m, role := &mender{Partition: p, assignment: p.state, silent: silent}, p.role
		p.mu.Unlock()
		var err error
		if role == offline {
			err = m.run(ctx)
		}
		p.mending.files.Unlock()
		if err == nil {
			s.reopen(p)
			continue
		}
		if err.Error() != p.mending.lastComplaint && ctx.Err() == nil {
			p.mending.lastComplaint = err.Error()
			s.complaints.Warn("keeping a damaged replica as it is, and trying again", "topic", p.topic.name, "partition", p.index, "error", err)
		}
		if m.isCountedOn() {
			// Another complete replica may have returned since, and can take over.
			reporting, cancel := context.WithTimeout(ctx, controllerTimeout)
			_ = s.Controller.ReportDamage(reporting, p.topic.id, p.index) // The next attempt asks again.
			cancel()
		}
		p.mending.backoff.delay = max(p.mending.backoff.delay, repairDelay/4)
		p.mending.backoff.extend(maxMendDelay)
		again = append(again, p)
	}
	return again
}

// reopen puts a mended replica back in service.
func (s *Set) reopen(p *Partition) {
	s.reconciling.Lock()
	defer s.reconciling.Unlock()
	description := s.image.Load().TopicByID(p.topic.id)
	if p.currentRole() != offline || description == nil {
		return
	}
	s.retire(p, closed)
	s.place(p.topic, p.index, nil)
	s.host([]*metadata.Topic{description}, map[protocol.TopicIDPartition]bool{p.key(): true})
}

func (m *mender) run(ctx context.Context) error {
	if err := m.inspectOnce(ctx); err != nil {
		return err
	}
	switch {
	case m.mending.hasFailedWrite && m.isCountedOn():
		// It could lead again in the same epoch, and give out offsets that followers already have.
		return errors.New("a write has failed and no other replica is in sync: restart the broker once its disk works")
	case m.found.Foreign:
		return m.moveAside(ctx)
	case !m.found.Damaged():
		m.closeForGood()
		return nil
	}
	options := log.PatchOptions{Config: m.Config(), Manifest: m.topic.set.Dir.Manifest()}
	useCopy, err := false, m.fetchHoles(ctx)
	if errors.Is(err, log.ErrCompactedDifferently) {
		var copyErr error
		if options.Purged, copyErr = m.fetchCopy(ctx); copyErr == nil {
			useCopy, err = true, nil
		} else {
			err = errors.Join(err, copyErr)
		}
	}
	if options.MayTruncate = errors.Is(err, errLeaderHasTheRest) && !m.wouldCutCommitted(); err != nil && !options.MayTruncate {
		return err
	}
	patched, err := m.inspect(ctx, useCopy)
	if err != nil {
		return err
	}
	m.closeForGood()
	// After a failure, the next attempt must see the files as they then are.
	m.mending.found.Store(nil)
	if err := patched.RepairFromPatches(ctx, options); err != nil {
		return err
	}
	m.topic.set.Logger.Warn("mended a replica", "topic", m.topic.name, "partition", m.index, "logEnd", patched.End)
	return nil
}

// wouldCutCommitted reports whether committed records follow the first hole. As in any
// truncation, those go only after an unclean election.
func (m *mender) wouldCutCommitted() bool {
	set, first := m.topic.set, m.mending.holes[0]
	return !first.IsAtEnd() && first.To < set.Dir.Manifest().HighWatermark(m.key()) &&
		set.image.Load().FormatLevel() >= metadata.VerifiedReplicasLevel && m.found.LastEpoch >= m.assignment.UncleanEpoch()
}

// closeForGood waits for the fetches that are still being sent from the old files.
func (m *mender) closeForGood() {
	if m.log != nil {
		_ = m.log.CloseForRepair() // It is closed already.
	}
}

func (m *mender) inspectOnce(ctx context.Context) (err error) {
	state := &m.mending
	if m.found = state.found.Load(); m.found != nil {
		return nil
	}
	if !state.isClosed && m.log != nil {
		state.isClosed, state.hasFailedWrite = true, m.log.Close() != nil
	}
	if m.found, err = m.inspect(ctx, false); err != nil {
		return err
	}
	state.holes = m.found.Holes()
	state.found.Store(m.found)
	if m.found.SegmentsDamaged {
		// A start does not read old batches, so without this mark it would forget the damage.
		return m.found.MarkDamaged()
	}
	return nil
}

func (m *mender) inspect(ctx context.Context, useCopy bool) (*log.Inspection, error) {
	set := m.topic.set
	bounds, _ := set.Dir.Manifest().Get(m.key())
	return log.Inspect(ctx, log.InspectOptions{
		FS: set.FS, Root: set.Dir.PartitionsPath(), Topic: m.topic.name, Key: m.key(), Bounds: bounds,
		IsCompacted: m.Config().Compact, SkipUnreadable: true, UseCopy: useCopy,
	})
}

// isCountedOn reports whether the controller takes this replica to have all that is committed.
func (m *mender) isCountedOn() bool {
	self := m.topic.set.NodeID
	return slices.Contains(m.assignment.ISR, self) || slices.Contains(m.assignment.Eligible(), self)
}

// canFollow reports whether another replica leads and serves. The metadata alone does
// not tell: it goes on naming a leader that is damaged, if that is the last in the ISR.
func (m *mender) canFollow(ctx context.Context) bool {
	if m.isCountedOn() || m.assignment.Leader == metadata.NoLeader {
		return false
	}
	got, err := m.askSource(ctx, m.assignment.Leader, 0, 0)
	return err == nil && got.IsOnline
}

// sources returns the other replicas, the leader first.
func (m *mender) sources() []int32 {
	others := slices.DeleteFunc(slices.Clone(m.assignment.Replicas), func(id int32) bool { return id == m.topic.set.NodeID })
	if i := slices.Index(others, m.assignment.Leader); i > 0 {
		others[0], others[i] = others[i], others[0]
	}
	return others
}

// moveAside gets another partition's directory out of the way, which leaves a missing one to mend.
func (m *mender) moveAside(ctx context.Context) error {
	if !m.canFollow(ctx) {
		return errors.New("its directory belongs to another partition, and no other replica serves")
	}
	set := m.topic.set
	aside, err := log.MoveAside(set.FS, set.Dir.PartitionsPath(), m.key())
	if err == nil {
		set.Logger.Warn("moved away a directory that belongs to another partition", "topic", m.topic.name, "partition", m.index, "to", aside)
	}
	return err
}

// errLeaderHasTheRest says that the log should end at its first remaining hole, and go
// on as a follower's does: nothing sound comes after it, or only what the leader never had.
var errLeaderHasTheRest = errors.New("the rest of the log is to be copied from the leader")

// fetchHoles saves a patch for every range that some replica has. It returns nil once none is left.
func (m *mender) fetchHoles(ctx context.Context) (err error) {
	var left []log.Hole
	for i, hole := range m.mending.holes {
		if len(left) == 0 && hole.IsAtEnd() && m.canFollow(ctx) {
			m.mending.holes = m.mending.holes[i:]
			return errLeaderHasTheRest
		}
		for hole.From < hole.To {
			next, partErr := m.fetchPart(ctx, hole)
			if partErr != nil {
				lacking := hole
				lacking.To = next
				// The first error counts, since only the first hole that is left can become the log's end.
				left, err = append(left, lacking), cmp.Or(err, partErr)
			}
			hole.From = next
		}
	}
	m.mending.holes = left
	return err
}

// fetchPart saves a patch for the start of a hole, and returns where it ends. With an
// error, it returns the next offset that a replica may have.
func (m *mender) fetchPart(ctx context.Context, hole log.Hole) (next int64, err error) {
	from := max(hole.From, m.found.Start)
	if next = hole.To; m.currentRole() != offline || ctx.Err() != nil {
		return next, errOffline
	}
	var refusals []error
	for _, source := range m.sources() {
		got, err := m.askSource(ctx, source, from, AnyEpoch)
		part := got.part(from, hole.To)
		switch {
		case err != nil:
		case m.isDeleted(source, got, from):
			part.Purged = 0
			err = m.found.SavePatch(hole, part)
		case got.ErrorCode != errcode.None || part.To <= from:
			if part.To > from {
				next = min(next, part.To)
			}
			if err = errors.New("it does not have them sound"); got.IsOnline && got.ErrorCode != errcode.KafkaStorageError && part.To <= from {
				err = errDiverged // Its log ends earlier.
			}
		default:
			part, err = m.savePatch(ctx, source, hole, got, part)
		}
		if err == nil {
			return part.To, nil
		}
		if errors.Is(err, errDiverged) && source == m.assignment.Leader && got.IsOnline && !m.isCountedOn() {
			err = errLeaderHasTheRest
		}
		refusals = append(refusals, fmt.Errorf("broker %d: %w", source, err))
	}
	return next, fmt.Errorf("no replica has given offsets %s; if none has them, stop the broker that leads and run minnow check --repair there: %w",
		log.Range{First: from, Last: next - 1}, errors.Join(refusals...))
}

// isDeleted reports whether the leader's log starts above an offset. This one's will too, once it follows.
func (m *mender) isDeleted(source int32, got answer, offset int64) bool {
	return source == m.assignment.Leader && got.ErrorCode == errcode.OffsetOutOfRange && got.LogStartOffset > offset && !m.isCountedOn()
}

// savePatch returns the part as it was saved.
func (m *mender) savePatch(ctx context.Context, source int32, hole log.Hole, got answer, part log.Part) (log.Part, error) {
	// Where nothing is left of this log's history, only what is committed is surely part of it.
	if positions := m.found.EpochOffsetsFrom(hole, part.To-1); len(positions) > 0 || part.To > got.HighWatermark {
		if err := m.checkShared(ctx, source, got, positions); err != nil {
			return part, err
		}
	}
	part = hole.Widen(part)
	return part, m.found.SavePatch(hole, part)
}

// fetchCopy saves all of one sound replica's batches, for a log that cannot be mixed
// with the others. It returns that replica's purged offset.
func (m *mender) fetchCopy(ctx context.Context) (purged int64, err error) {
	var refusals []error
	for _, source := range m.sources() {
		if purged, err = m.fetchCopyFrom(ctx, source); err == nil {
			return purged, nil
		}
		if errors.Is(err, errDiverged) && source == m.assignment.Leader && m.canFollow(ctx) {
			err = errLeaderHasTheRest
		}
		refusals = append(refusals, fmt.Errorf("a whole copy from broker %d: %w", source, err))
	}
	return 0, errors.Join(refusals...)
}

func (m *mender) fetchCopyFrom(ctx context.Context, source int32) (purged int64, err error) {
	from, end := m.found.Start, m.found.StoredEnd
	first, err := m.askSource(ctx, source, from, AnyEpoch)
	if err == nil && (!first.IsOnline || first.isOldRelease && !m.Config().Compact) {
		err = errors.New("it is not known to be sound")
	}
	if err == nil {
		err = m.checkShared(ctx, source, first, []log.EpochOffset{{Offset: end - 1, Epoch: m.found.LastEpoch}})
	}
	if err == nil {
		err = m.found.BeginCopy()
	}
	for got := first; err == nil; {
		part := got.part(from, end)
		switch {
		case got.Version != first.Version || got.Purged > first.Purged || m.currentRole() != offline:
			return 0, errors.New("its log has changed meanwhile")
		case got.ErrorCode != errcode.None && !m.isDeleted(source, got, from) || part.To <= from:
			return 0, errors.New("it does not have all of the log sound")
		}
		if err, from = m.found.SaveCopy(part), part.To; err != nil || from == end {
			break
		}
		got, err = m.askSource(ctx, source, from, AnyEpoch)
	}
	return min(first.Purged, end), err
}
