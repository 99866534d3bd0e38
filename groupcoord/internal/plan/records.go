package plan

import (
	"slices"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// Format holds the record types with which Kafka stores one type of group.
type Format struct {
	EpochRecord, AssignmentEpochRecord int16
	// Each member has one record of each of these types.
	SubscriptionRecord, TargetRecord, ProgressRecord int16
	// MetadataHashIsTagged means that the epoch record has the hash in a tagged field.
	MetadataHashIsTagged bool
}

// WriteEpoch adds the record of the group's epoch.
func (p *Plan) WriteEpoch(s *step.Step, epoch int32, metadataHash int64) {
	value := codec.NewValue().Int32(epoch)
	if p.format.MetadataHashIsTagged {
		value = value.End(codec.Int64Tag(metadataHash))
	} else {
		value = value.Int64(metadataHash).End(nil)
	}
	s.Write(codec.Key(p.format.EpochRecord, p.group), value)
}

// WriteAssignmentEpoch adds the record of the epoch for which the target assignment was
// computed.
func (p *Plan) WriteAssignmentEpoch(s *step.Step, epoch int32, assignedMillis int64) {
	s.Write(codec.Key(p.format.AssignmentEpochRecord, p.group), codec.NewValue().Int32(epoch).End(codec.Int64Tag(assignedMillis)))
}

// WriteTarget adds the record of one member's target.
func (p *Plan) WriteTarget(s *step.Step, memberID string, target assign.Set) {
	s.Write(codec.Key(p.format.TargetRecord, p.group, memberID), codec.NewValue().Partitions(target, nil).End(nil))
}

// WriteTargetIfChanged is WriteTarget, unless the member has that target already.
func (p *Plan) WriteTargetIfChanged(s *step.Step, memberID string, target assign.Set) {
	if !slices.Equal(target, p.Targets[memberID]) {
		p.WriteTarget(s, memberID, target)
	}
}

// WriteMemberTombstones adds the records that remove a member.
func (p *Plan) WriteMemberTombstones(s *step.Step, memberID string) {
	for _, recordType := range []int16{p.format.ProgressRecord, p.format.TargetRecord, p.format.SubscriptionRecord} {
		s.Write(codec.Key(recordType, p.group, memberID), nil)
	}
}

// WriteTombstones adds the records that delete the group. They must follow the tombstones of
// its members.
func (p *Plan) WriteTombstones(s *step.Step) {
	s.Write(codec.Key(p.format.AssignmentEpochRecord, p.group), nil)
	s.Write(codec.Key(p.format.EpochRecord, p.group), nil)
}

// Apply applies the value of an epoch, assignment epoch or target record, and ignores other
// types.
func (p *Plan) Apply(recordType int16, memberID string, r *codec.Reader) {
	switch recordType {
	case p.format.EpochRecord:
		p.Epoch = r.Int32()
		if p.format.MetadataHashIsTagged {
			r = r.End()
		}
		p.MetadataHash = r.Int64()
	case p.format.AssignmentEpochRecord:
		p.AssignmentEpoch, p.AssignedMillis = r.Int32(), r.End().Int64()
	case p.format.TargetRecord:
		p.Targets[memberID] = r.Partitions(nil)
	}
}
