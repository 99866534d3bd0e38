// Package repair restores the damaged parts of an offline replica from the partition's other
// replicas. Kafka has no equivalent: there an operator deletes the replica, and it is copied in full.
//
// An attempt has three steps. It closes the log and inspects all of it, to find the holes: ranges of
// offsets without valid batches. It fetches each hole from any replica that has those batches intact
// and the same leader epochs. Then it rewrites the damaged segments. An offline replica also serves its
// intact batches to the others, so replicas that are damaged in different places repair each other.
//
// A repair never gives up a committed record. If no replica has a hole's batches, the attempt fails
// and the replica stays offline.
//
// Attempts on one replica must not overlap. Serve may run at the same time as an attempt.
package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/minnow/minnow/broker/peer"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Replica is a replica on this broker, and the means to reach the partition's other replicas.
type Replica struct {
	NodeID      int32
	BrokerEpoch int64
	Topic       string
	Key         protocol.TopicIDPartition
	// Assignment is the partition's state when the attempt began.
	Assignment metadata.Partition
	// Log is nil if the log could not be opened.
	Log    *log.Log
	Config func() *config.Topic
	Image  func() *metadata.Image
	// IsOffline turns false if the replica is closed or deleted, which ends the attempt.
	IsOffline func() bool
	FS        vfs.FS
	Dir       *datadir.Dir
	Peers     *peer.Pool
	Logger    *slog.Logger
	// Unreachable collects the brokers that did not answer, so that they are not asked again.
	Unreachable map[int32]bool
}

// Progress is the state that one attempt leaves for the next. The zero value is that of a new repair.
type Progress struct {
	// inspection is nil until the replica has been read.
	inspection atomic.Pointer[log.Inspection]
	holes      []log.Hole
	// hasFailedWrite is set if the log may have lost batches that followers already have.
	hasFailedWrite, isClosed bool
}

// attempt is one call of Attempt.
type attempt struct {
	Replica
	progress *Progress
	found    *log.Inspection
}

// Attempt tries to repair a replica. If it returns nil, the caller opens the log again.
func Attempt(ctx context.Context, replica Replica, progress *Progress) error {
	return (&attempt{Replica: replica, progress: progress}).run(ctx)
}

func (r *attempt) run(ctx context.Context) error {
	if err := r.inspectOnce(ctx); err != nil {
		return err
	}
	switch {
	case r.progress.hasFailedWrite && r.IsElectable():
		// The replica could lead again in the same epoch, and reuse offsets that its followers already
		// have.
		return errors.New("a write has failed and no other replica is in sync: restart the broker once its disk works")
	case r.found.Foreign:
		return r.moveAside(ctx)
	case !r.found.Damaged():
		r.awaitReaders()
		return nil
	}
	options := log.PatchOptions{Config: r.Config(), Manifest: r.Dir.Manifest()}
	useCopy, err := false, r.fetchHoles(ctx)
	if errors.Is(err, log.ErrCompactedDifferently) {
		var copyErr error
		options.Purged, copyErr = r.fetchCopy(ctx)
		if copyErr == nil {
			useCopy, err = true, nil
		} else {
			err = errors.Join(err, copyErr)
		}
	}
	options.MayTruncate = errors.Is(err, errLeaderHasTheRest) && !r.wouldCutCommitted()
	if err != nil && !options.MayTruncate {
		return err
	}
	patched, err := r.inspect(ctx, useCopy)
	if err != nil {
		return err
	}
	r.awaitReaders()
	// If the rewrite fails, the next attempt must inspect the files again.
	r.progress.inspection.Store(nil)
	if err := patched.RepairFromPatches(ctx, options); err != nil {
		return err
	}
	r.Logger.Warn("repaired a replica from other replicas", "topic", r.Topic, "partition", r.Key.Partition, "logEnd", patched.End)
	return nil
}

// wouldCutCommitted reports whether ending the log at its first hole would remove committed records.
// As in any truncation, that is allowed only after an unclean election.
func (r *attempt) wouldCutCommitted() bool {
	first := r.progress.holes[0]
	return !first.IsAtEnd() && first.To < r.Dir.Manifest().HighWatermark(r.Key) &&
		r.Image().FormatLevel() >= metadata.VerifiedReplicasLevel && r.found.LastEpoch >= r.Assignment.UncleanEpoch()
}

// awaitReaders waits for the fetch responses that are still being sent from the old files.
func (r *attempt) awaitReaders() {
	if r.Log != nil {
		_ = r.Log.CloseForRepair() // It is closed already.
	}
}

func (r *attempt) inspectOnce(ctx context.Context) (err error) {
	state := r.progress
	r.found = state.inspection.Load()
	if r.found != nil {
		return nil
	}
	if !state.isClosed && r.Log != nil {
		state.isClosed, state.hasFailedWrite = true, r.Log.Close() != nil
	}
	r.found, err = r.inspect(ctx, false)
	if err != nil {
		return err
	}
	state.holes = r.found.Holes()
	state.inspection.Store(r.found)
	if r.found.SegmentsDamaged {
		// Start-up does not read old batches, so without this mark a restart would hide the damage.
		return r.found.MarkDamaged()
	}
	return nil
}

func (r *attempt) inspect(ctx context.Context, useCopy bool) (*log.Inspection, error) {
	bounds, _ := r.Dir.Manifest().Get(r.Key)
	return log.Inspect(ctx, log.InspectOptions{
		FS: r.FS, Root: r.Dir.PartitionsPath(), Topic: r.Topic, Key: r.Key, Bounds: bounds, Journal: r.Dir.Journal(),
		IsCompacted: r.Config().Compact, SkipUnreadable: true, UseCopy: useCopy,
	})
}

// canFollow reports whether another replica is the leader and is online. The metadata alone cannot
// tell, because it keeps a damaged leader if that is the last replica in the ISR.
func (r *attempt) canFollow(ctx context.Context) bool {
	if r.IsElectable() || r.Assignment.Leader == metadata.NoLeader {
		return false
	}
	got, err := r.fetch(ctx, r.Assignment.Leader, 0, 0)
	return err == nil && got.IsOnline
}

// sources returns the other replicas, the leader first.
func (r *attempt) sources() []int32 {
	others := slices.DeleteFunc(slices.Clone(r.Assignment.Replicas), func(id int32) bool { return id == r.NodeID })
	if i := slices.Index(others, r.Assignment.Leader); i > 0 {
		others[0], others[i] = others[i], others[0]
	}
	return others
}

// moveAside renames a directory that holds another partition's files. The next attempt then finds the
// directory missing, and copies the whole log.
func (r *attempt) moveAside(ctx context.Context) error {
	if !r.canFollow(ctx) {
		return errors.New("its directory belongs to another partition, and no other replica serves")
	}
	aside, err := log.MoveAside(r.FS, r.Dir.PartitionsPath(), r.Key)
	if err == nil {
		r.Logger.Warn("moved away a directory that belongs to another partition", "topic", r.Topic, "partition", r.Key.Partition, "to", aside)
	}
	return err
}

// errLeaderHasTheRest means that the log should be truncated at its first remaining hole, and the rest
// fetched by ordinary replication. Either no valid batch follows the hole, or only batches that the
// leader does not have.
var errLeaderHasTheRest = errors.New("the rest of the log is to be copied from the leader")

// fetchHoles saves a patch for every missing range that some replica has. It returns nil once no hole
// is left.
func (r *attempt) fetchHoles(ctx context.Context) (err error) {
	var left []log.Hole
	for i, hole := range r.progress.holes {
		if len(left) == 0 && hole.IsAtEnd() && r.canFollow(ctx) {
			r.progress.holes = r.progress.holes[i:]
			return errLeaderHasTheRest
		}
		for hole.From < hole.To {
			next, partErr := r.fetchPart(ctx, hole)
			if partErr != nil {
				lacking := hole
				lacking.To = next
				// Keep the first error, since the log can only be truncated at the first remaining hole.
				left, err = append(left, lacking), cmp.Or(err, partErr)
			}
			hole.From = next
		}
	}
	r.progress.holes = left
	return err
}

// fetchPart saves a patch for the start of a hole, and returns where it ends. With an
// error, it returns the next offset that a replica may have.
func (r *attempt) fetchPart(ctx context.Context, hole log.Hole) (next int64, err error) {
	from := max(hole.From, r.found.Start)
	next = hole.To
	if !r.IsOffline() || ctx.Err() != nil {
		return next, errOffline
	}
	var refusals []error
	for _, source := range r.sources() {
		got, err := r.fetch(ctx, source, from, noProbe)
		part := got.part(from, hole.To)
		switch {
		case err != nil:
		case r.isDeleted(source, got, from):
			part.Purged = 0
			err = r.found.SavePatch(hole, part)
		case got.ErrorCode != errcode.None || part.To <= from:
			if part.To > from {
				next = min(next, part.To)
			}
			err = errors.New("it has no intact copy of them")
			if got.IsOnline && got.ErrorCode != errcode.KafkaStorageError && part.To <= from {
				err = errDiverged // Its log ends earlier.
			}
		default:
			part, err = r.savePatch(ctx, source, hole, got, part)
		}
		if err == nil {
			return part.To, nil
		}
		if errors.Is(err, errDiverged) && source == r.Assignment.Leader && got.IsOnline && !r.IsElectable() {
			err = errLeaderHasTheRest
		}
		refusals = append(refusals, fmt.Errorf("broker %d: %w", source, err))
	}
	return next, fmt.Errorf("no replica has given offsets %s; if none has them, stop the broker that leads and run minnow check --repair there: %w",
		log.Range{First: from, Last: next - 1}, errors.Join(refusals...))
}

// isDeleted reports whether the leader has deleted an offset. There is then no need to fetch it: this
// replica will delete it too, once it follows the leader.
func (r *attempt) isDeleted(source int32, got answer, offset int64) bool {
	return source == r.Assignment.Leader && got.ErrorCode == errcode.OffsetOutOfRange && got.LogStartOffset > offset && !r.IsElectable()
}

// savePatch checks that the source has the same history as this log, saves the part, and returns the
// part as it was saved.
func (r *attempt) savePatch(ctx context.Context, source int32, hole log.Hole, got answer, part log.Part) (log.Part, error) {
	// If no leader epoch of this log is known at the hole, only committed records are sure to belong
	// there.
	if positions := r.found.EpochOffsetsFrom(hole, part.To-1); len(positions) > 0 || part.To > got.HighWatermark {
		if err := r.checkSameHistory(ctx, source, got, positions); err != nil {
			return part, err
		}
	}
	part = hole.Widen(part)
	return part, r.found.SavePatch(hole, part)
}

// fetchCopy saves a full copy of one intact replica, and returns that replica's purged offset. It is
// needed when the replicas were compacted differently, so that their batches cannot be mixed.
func (r *attempt) fetchCopy(ctx context.Context) (purged int64, err error) {
	var refusals []error
	for _, source := range r.sources() {
		if purged, err = r.fetchCopyFrom(ctx, source); err == nil {
			return purged, nil
		}
		if errors.Is(err, errDiverged) && source == r.Assignment.Leader && r.canFollow(ctx) {
			err = errLeaderHasTheRest
		}
		refusals = append(refusals, fmt.Errorf("a whole copy from broker %d: %w", source, err))
	}
	return 0, errors.Join(refusals...)
}

func (r *attempt) fetchCopyFrom(ctx context.Context, source int32) (purged int64, err error) {
	from, end := r.found.Start, r.found.StoredEnd
	first, err := r.fetch(ctx, source, from, noProbe)
	if err == nil && (!first.IsOnline || first.isOldRelease && !r.Config().Compact) {
		err = errors.New("its log is not known to be intact")
	}
	if err == nil {
		err = r.checkSameHistory(ctx, source, first, []log.EpochOffset{{Offset: end - 1, Epoch: r.found.LastEpoch}})
	}
	if err == nil {
		err = r.found.BeginCopy()
	}
	for got := first; err == nil; {
		part := got.part(from, end)
		switch {
		case got.Version != first.Version || got.Purged > first.Purged || !r.IsOffline():
			return 0, errors.New("its log has changed meanwhile")
		case got.ErrorCode != errcode.None && !r.isDeleted(source, got, from) || part.To <= from:
			return 0, errors.New("it has no intact copy of the whole log")
		}
		err, from = r.found.SaveCopy(part), part.To
		if err != nil || from == end {
			break
		}
		got, err = r.fetch(ctx, source, from, noProbe)
	}
	return min(first.Purged, end), err
}

// IsElectable reports whether the controller counts on this replica to have every committed record:
// it is in the ISR, or among the eligible leader replicas (KIP-966).
func (r *Replica) IsElectable() bool {
	return slices.Contains(r.Assignment.ISR, r.NodeID) || slices.Contains(r.Assignment.Eligible(), r.NodeID)
}
