// Package plan holds what consumer groups and share groups have in common: the
// group's epoch, the target assignment that follows it, and the records of both.
//
// A step writes records and leaves the Plan as it is, until Apply takes them in.
// Nothing here is safe for concurrent use.
package plan

import (
	"iter"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

const (
	// initialEpoch is that of a group and its empty target before any record.
	initialEpoch = 1
	// unchecked stands for a count of topic changes that is never current.
	unchecked = -1
)

// Watch counts the changes of the cluster's topics, so that a group looks at its
// own only after one.
type Watch struct{ changes int64 }

// TopicsChanged notes that topics were created, deleted or given more partitions.
func (w *Watch) TopicsChanged() { w.changes++ }

// Plan is the epochs of one group, and the partitions that each member is to have.
type Plan struct {
	// Epoch rises when the members, their subscriptions or their topics change.
	Epoch int32
	// Fingerprint sums up the subscribed topics as they were at that epoch.
	Fingerprint int64
	// AssignmentEpoch is the epoch for which Targets was computed.
	AssignmentEpoch int32
	// AssignedMillis is when that was, on the data clock, or zero.
	AssignedMillis int64
	// Targets is by member id.
	Targets map[string]assign.Set

	group   string
	format  Format
	catalog assign.Catalog
	watch   *Watch
	// checkedAt is the count of topic changes at which Fingerprint was last confirmed.
	checkedAt int64
}

// New returns the plan of a group without members.
func New(group string, format Format, catalog assign.Catalog, watch *Watch) *Plan {
	return &Plan{
		Epoch: initialEpoch, AssignmentEpoch: initialEpoch, Targets: make(map[string]assign.Set),
		group: group, format: format, catalog: catalog, watch: watch, checkedAt: unchecked,
	}
}

// IsUnchecked reports whether any topic may have changed since the last AdvanceEpoch.
func (p *Plan) IsUnchecked() bool { return p.checkedAt != p.watch.changes }

// AdvanceEpoch raises the epoch if it must, or if the subscribed topics have
// changed, and returns the epoch.
func (p *Plan) AdvanceEpoch(s *step.Step, subscribed iter.Seq[string], must bool) int32 {
	s.Then(func() { p.checkedAt = p.watch.changes })
	fingerprint := assign.Fingerprint(p.catalog, subscribed)
	if !must && fingerprint == p.Fingerprint {
		return p.Epoch
	}
	p.WriteEpoch(s, p.Epoch+1, fingerprint)
	return p.Epoch + 1
}

// IsTargetStale reports whether the target is behind the epoch, or would be after AdvanceEpoch.
func (p *Plan) IsTargetStale(subscribed iter.Seq[string]) bool {
	return p.Epoch > p.AssignmentEpoch || p.IsUnchecked() && p.Fingerprint != assign.Fingerprint(p.catalog, subscribed)
}

// HastenTarget keeps the next target from being put off for the last one being recent.
func (p *Plan) HastenTarget(s *step.Step) { p.WriteAssignmentEpoch(s, p.AssignmentEpoch, 0) }
