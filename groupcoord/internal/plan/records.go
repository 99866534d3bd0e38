package plan

import (
	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/step"
)

// Format is how Kafka stores the plan of one kind of group.
type Format struct {
	EpochRecord, AssignmentEpochRecord, TargetRecord int16
	// FingerprintIsTagged says that the fingerprint is a tagged field, and not a plain one.
	FingerprintIsTagged bool
}

// WriteEpoch adds the record of the group's epoch.
func (p *Plan) WriteEpoch(s *step.Step, epoch int32, fingerprint int64) {
	value := codec.NewValue().Int32(epoch)
	if p.format.FingerprintIsTagged {
		value = value.End(codec.Int64Tag(fingerprint))
	} else {
		value = value.Int64(fingerprint).End(nil)
	}
	s.Write(codec.Key(p.format.EpochRecord, p.group), value)
}

// WriteAssignmentEpoch adds the record that says for which epoch the targets are.
func (p *Plan) WriteAssignmentEpoch(s *step.Step, epoch int32, assignedMillis int64) {
	s.Write(codec.Key(p.format.AssignmentEpochRecord, p.group), codec.NewValue().Int32(epoch).End(codec.Int64Tag(assignedMillis)))
}

// WriteTarget adds the record of one member's target.
func (p *Plan) WriteTarget(s *step.Step, memberID string, target assign.Set) {
	s.Write(codec.Key(p.format.TargetRecord, p.group, memberID), codec.NewValue().Partitions(target, nil).End(nil))
}

// WriteTombstones adds the last records of a group, after those of its members.
func (p *Plan) WriteTombstones(s *step.Step) {
	s.Write(codec.Key(p.format.AssignmentEpochRecord, p.group), nil)
	s.Write(codec.Key(p.format.EpochRecord, p.group), nil)
}

// Apply takes in the value of a record, if its type is one of the plan's.
func (p *Plan) Apply(recordType int16, memberID string, r *codec.Reader) {
	switch recordType {
	case p.format.EpochRecord:
		if p.Epoch = r.Int32(); p.format.FingerprintIsTagged {
			r = r.End()
		}
		p.Fingerprint = r.Int64()
	case p.format.AssignmentEpochRecord:
		p.AssignmentEpoch, p.AssignedMillis = r.Int32(), r.End().Int64()
	case p.format.TargetRecord:
		p.Targets[memberID] = r.Partitions(nil)
	}
}
