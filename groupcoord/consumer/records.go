package consumer

import (
	"bytes"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/assign"
	"github.com/minnow/minnow/groupcoord/internal/codec"
	"github.com/minnow/minnow/groupcoord/internal/plan"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/protocol"
)

// The types of a consumer group's records.
const (
	// EpochRecord holds the group epoch. Its tombstone deletes the group.
	EpochRecord           = 3
	subscriptionRecord    = 5
	assignmentEpochRecord = 6
	targetRecord          = 7
	progressRecord        = 8
	regexRecord           = 16
)

func planFormat() plan.Format {
	return plan.Format{
		EpochRecord: EpochRecord, AssignmentEpochRecord: assignmentEpochRecord, MetadataHashIsTagged: true,
		SubscriptionRecord: subscriptionRecord, TargetRecord: targetRecord, ProgressRecord: progressRecord,
	}
}

// IsRecordType reports whether records of a type are a consumer group's.
func IsRecordType(recordType int16) bool {
	return recordType == EpochRecord || recordType == regexRecord || recordType >= subscriptionRecord && recordType <= progressRecord
}

func (g *Group) writeSubscription(s *step.Step, memberID string, sub *subscription) {
	var classicTag codec.Writer
	if sub.isClassic {
		const present = 1
		classicTag = classicTag.Int8(present).Int32(sub.sessionMillis).Count(len(sub.protocols))
		for _, protocol := range sub.protocols {
			classicTag = classicTag.Text(protocol.Name).Bytes(protocol.Metadata).End(nil)
		}
		classicTag = classicTag.End(nil)
	}
	s.Write(codec.Key(subscriptionRecord, g.id, memberID), codec.NewValue().
		OptionalText(sub.instanceID).OptionalText(sub.rackID).Text(sub.clientID).Text(sub.clientHost).
		Texts(sub.topics).Text(sub.regex).Int32(sub.rebalanceMillis).OptionalText(sub.assignor).End(classicTag))
}

func readSubscription(r *codec.Reader) subscription {
	var sub subscription
	sub.instanceID, sub.rackID, sub.clientID, sub.clientHost = r.Text(), r.Text(), r.Text(), r.Text()
	sub.topics, sub.regex, sub.rebalanceMillis, sub.assignor = assign.SortedNames(r.Texts()), r.Text(), r.Int32(), r.Text()
	if tag := r.End(); tag.Int8() > 0 {
		sub.sessionMillis = tag.Int32()
		for range tag.CompactArrayLen() {
			sub.protocols = append(sub.protocols, kmsg.JoinGroupRequestProtocol{Name: tag.Text(), Metadata: bytes.Clone(tag.CompactBytes())})
			tag.End()
		}
		sub.isClassic = len(sub.protocols) > 0
	}
	return sub
}

func (g *Group) writeProgress(s *step.Step, memberID string, p *progress) {
	s.Write(codec.Key(progressRecord, g.id, memberID), codec.NewValue().
		Int32(p.epoch).Int32(p.previousEpoch).Int8(int8(p.state)).
		Partitions(p.assigned, p.assignedEpochs).Partitions(p.revoking, p.assignedEpochs).End(nil))
}

func readProgress(r *codec.Reader) progress {
	p := progress{epoch: r.Int32(), previousEpoch: r.Int32(), state: memberState(r.Int8()), assignedEpochs: make(map[protocol.TopicIDPartition]int32)}
	p.assigned, p.revoking = r.Partitions(p.assignedEpochs), r.Partitions(p.assignedEpochs)
	return p
}

func (g *Group) writeRegex(s *step.Step, regex string, topics []string) {
	// Kafka stores the metadata offset here, to decide when to resolve the regex again. Minnow
	// does not use it.
	const metadataVersion = 0
	s.Write(codec.Key(regexRecord, g.id, regex), codec.NewValue().Texts(topics).Int64(metadataVersion).Int64(s.Now.Data.UnixMilli()).End(nil))
}

func (g *Group) writeRegexTombstone(s *step.Step, regex string) {
	s.Write(codec.Key(regexRecord, g.id, regex), nil)
}

// WriteTombstone adds the records that delete the group.
func (g *Group) WriteTombstone(s *step.Step) {
	for _, m := range g.sortedMembers() {
		g.plan.WriteMemberTombstones(s, m.id)
	}
	for _, regex := range slices.Sorted(maps.Keys(g.resolved)) {
		g.writeRegexTombstone(s, regex)
	}
	g.plan.WriteTombstones(s)
}

// Apply applies one of the group's records. name is the member id or the regex, if the record
// is about one. After compaction, a member's records may come in any order.
func (g *Group) Apply(recordType int16, name string, value []byte) error {
	if value == nil {
		g.applyTombstone(recordType, name)
		return nil
	}
	r := codec.ReadValue(value)
	switch recordType {
	case subscriptionRecord:
		g.setSubscription(g.ensureMember(name), readSubscription(r))
	case progressRecord:
		g.setProgress(g.ensureMember(name), readProgress(r))
	case regexRecord:
		g.summary.topics.add(-1, g.resolved[name]...)
		g.resolved[name] = assign.SortedNames(r.Texts())
		g.summary.topics.add(+1, g.resolved[name]...)
	default:
		g.plan.Apply(recordType, name, r)
	}
	return r.Err()
}

func (g *Group) applyTombstone(recordType int16, name string) {
	switch m := g.members[name]; {
	case recordType == targetRecord:
		delete(g.plan.Targets, name)
	case recordType == regexRecord:
		g.summary.topics.add(-1, g.resolved[name]...)
		delete(g.resolved, name)
	case recordType == progressRecord && m != nil:
		g.setProgress(m, newProgress())
	case recordType == subscriptionRecord && m != nil:
		g.setProgress(m, newProgress())
		g.setSubscription(m, subscription{})
		g.stopTimers(m)
		delete(g.members, name)
	}
}

func (g *Group) ensureMember(id string) *member {
	if g.members[id] == nil {
		g.members[id] = g.newMember(id)
	}
	return g.members[id]
}

func (g *Group) setSubscription(m *member, next subscription) {
	g.summary.count(&m.subscription, -1)
	if g.byInstance[m.instanceID] == m {
		delete(g.byInstance, m.instanceID)
	}
	m.subscription = next
	g.summary.count(&m.subscription, +1)
	if m.instanceID != "" {
		g.byInstance[m.instanceID] = m
	}
}

func (g *Group) setProgress(m *member, next progress) {
	for _, partition := range slices.Concat(m.assigned, m.revoking) {
		g.owners[partition]--
		if g.owners[partition] == 0 {
			delete(g.owners, partition)
		}
	}
	m.progress = next
	for _, partition := range slices.Concat(m.assigned, m.revoking) {
		g.owners[partition]++
	}
}
