// Package plan holds what consumer groups (KIP-848) and share groups (KIP-932) have in common:
// the group epoch, the target assignment that is computed for it, and the records of both.
//
// The methods only add records to a step. A Plan changes when those records are passed to
// Apply. Nothing here is safe for concurrent use.
package plan

import (
	"iter"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

const (
	// initialEpoch is the group epoch and assignment epoch of a group that has no records.
	initialEpoch = 1
	// unchecked never equals the count in a TopicChanges.
	unchecked = -1
)

// TopicChanges counts changes to the cluster's topics, so that a group checks its subscribed
// topics only after a change.
type TopicChanges struct{ changes int64 }

// TopicsChanged notes that topics were created, deleted or given more partitions.
func (c *TopicChanges) TopicsChanged() { c.changes++ }

// Plan is a group's epochs and its target assignment.
type Plan struct {
	// Epoch is the group epoch. It increases when the members, their subscriptions or the
	// subscribed topics change.
	Epoch int32
	// MetadataHash is a hash of the subscribed topics at that epoch (KIP-1101).
	MetadataHash int64
	// AssignmentEpoch is the epoch for which Targets was computed.
	AssignmentEpoch int32
	// AssignedMillis is when Targets was computed, on the data clock, or zero.
	AssignedMillis int64
	// Targets is each member's target assignment, by member id.
	Targets map[string]assign.Set

	group   string
	format  Format
	catalog assign.Catalog
	watch   *TopicChanges
	// checkedAt is the count of topic changes at which MetadataHash was last checked.
	checkedAt int64
}

// New returns the plan of a group without members.
func New(group string, format Format, catalog assign.Catalog, watch *TopicChanges) *Plan {
	return &Plan{
		Epoch: initialEpoch, AssignmentEpoch: initialEpoch, Targets: make(map[string]assign.Set),
		group: group, format: format, catalog: catalog, watch: watch, checkedAt: unchecked,
	}
}

// TopicsMayHaveChanged reports whether any topic may have changed since the last AdvanceEpoch.
func (p *Plan) TopicsMayHaveChanged() bool { return p.checkedAt != p.watch.changes }

// AdvanceEpoch increases the group epoch if force is set or the subscribed topics have changed.
// It returns the resulting epoch.
func (p *Plan) AdvanceEpoch(s *step.Step, subscribed iter.Seq[string], force bool) int32 {
	s.Then(func() { p.checkedAt = p.watch.changes })
	metadataHash := assign.MetadataHash(p.catalog, subscribed)
	if !force && metadataHash == p.MetadataHash {
		return p.Epoch
	}
	p.WriteEpoch(s, p.Epoch+1, metadataHash)
	return p.Epoch + 1
}

// IsTargetStale reports whether the target assignment is behind the group epoch, or would be
// after AdvanceEpoch.
func (p *Plan) IsTargetStale(subscribed iter.Seq[string]) bool {
	return p.Epoch > p.AssignmentEpoch || p.TopicsMayHaveChanged() && p.MetadataHash != assign.MetadataHash(p.catalog, subscribed)
}

// SkipAssignmentInterval lets the next target assignment be computed at once, however recent
// the last one is.
func (p *Plan) SkipAssignmentInterval(s *step.Step) { p.WriteAssignmentEpoch(s, p.AssignmentEpoch, 0) }

// IsAssignmentDue reports whether a target assignment should now be computed for epoch.
// Assignments are at least interval apart, so that a burst of joins causes only a few.
func (p *Plan) IsAssignmentDue(s *step.Step, epoch int32, interval time.Duration) bool {
	return epoch > p.AssignmentEpoch && !s.IsWithin(p.AssignedMillis, interval)
}

// WriteAssignment adds the records of a new target assignment. targets[i] is for members[i].
func (p *Plan) WriteAssignment(s *step.Step, epoch int32, members []assign.Member, targets []assign.Set) {
	for i, m := range members {
		p.WriteTargetIfChanged(s, m.ID, targets[i])
	}
	p.WriteAssignmentEpoch(s, epoch, s.Now.Data.UnixMilli())
}

// AdvanceEpochAfterRemoval increases the group epoch after members were removed.
// subscribed is the topics of the remaining members.
func (p *Plan) AdvanceEpochAfterRemoval(s *step.Step, subscribed iter.Seq[string], isEmpty bool) {
	epoch := p.AdvanceEpoch(s, subscribed, true)
	if isEmpty {
		// No member is left whose heartbeat would compute the empty assignment.
		p.WriteAssignmentEpoch(s, epoch, 0)
	}
}
