package classic

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
)

const (
	// RecordType is the number that starts the key of a classic group's record.
	RecordType = 2
	// valueVersion is the version that Kafka 4.4 writes.
	valueVersion = 3
)

func (g *Group) key() []byte {
	return (&kmsg.GroupMetadataKey{Version: RecordType, Group: g.id}).AppendTo(nil)
}

// writeRecord adds the record of the current generation. The step must not change the members
// afterwards, because Apply replaces them with those in the record.
func (g *Group) writeRecord(s *step.Step, assignment func(*member) []byte) {
	value := kmsg.GroupMetadataValue{
		Version:               valueVersion,
		ProtocolType:          g.protocolType,
		Generation:            g.generation,
		Protocol:              g.protocol,
		CurrentStateTimestamp: s.Now.Data.UnixMilli(),
	}
	if g.leader != nil {
		value.Leader = &g.leader.id
	}
	for _, m := range g.members {
		value.Members = append(value.Members, g.stored(m, assignment(m)))
	}
	s.Write(g.key(), value.AppendTo(nil))
}

func (g *Group) stored(m *member, assignment []byte) kmsg.GroupMetadataValueMember {
	return kmsg.GroupMetadataValueMember{
		MemberID:               m.id,
		InstanceID:             m.instanceID,
		ClientID:               m.clientID,
		ClientHost:             m.clientHost,
		RebalanceTimeoutMillis: m.rebalanceMillis,
		SessionTimeoutMillis:   m.sessionMillis,
		Subscription:           m.metadata(g.protocol),
		Assignment:             assignment,
	}
}

// WriteTombstone adds the record that deletes the group.
func (g *Group) WriteTombstone(s *step.Step) { s.Write(g.key(), nil) }

// Apply sets the group to the generation in a record's value, which makes it Stable or Empty.
// Existing members keep their sessions, and the protocols that the record does not store.
func (g *Group) Apply(encoded []byte) error {
	var value kmsg.GroupMetadataValue
	if err := value.ReadFrom(encoded); err != nil {
		return fmt.Errorf("decoding the record of group %q: %w", g.id, err)
	}
	if len(value.Members) > 0 && value.Protocol == nil {
		return errors.New("a group's record has members but no protocol")
	}
	g.applyMembers(&value)
	if value.Leader != nil && g.byID[*value.Leader] != nil {
		g.leader = g.byID[*value.Leader]
	}
	g.state, g.needsRebalance = stable, value.Leader == nil && len(g.members) > 0
	if len(g.members) == 0 {
		g.state = empty
	}
	g.generation, g.protocolType, g.protocol = value.Generation, value.ProtocolType, value.Protocol
	g.stateMillis = value.CurrentStateTimestamp
	g.subscribed = g.parseSubscriptions()
	return nil
}

func (g *Group) applyMembers(value *kmsg.GroupMetadataValue) {
	places := make(map[string]int, len(value.Members))
	for place, stored := range value.Members {
		places[stored.MemberID] = place
	}
	for _, m := range slices.Clone(g.members) {
		if _, recorded := places[m.id]; !recorded {
			g.forget(m)
		}
	}
	for _, stored := range value.Members {
		g.applyMember(stored, *value.Protocol)
	}
	slices.SortFunc(g.members, func(a, b *member) int { return places[a.id] - places[b.id] })
}

func (g *Group) applyMember(stored kmsg.GroupMetadataValueMember, protocolName string) {
	m := g.byID[stored.MemberID]
	if m == nil {
		m = &member{id: stored.MemberID, instanceID: stored.InstanceID, clientID: stored.ClientID, clientHost: stored.ClientHost}
		g.add(m)
	}
	m.sessionMillis, m.rebalanceMillis = stored.SessionTimeoutMillis, stored.RebalanceTimeoutMillis
	if m.rebalanceMillis == -1 {
		m.rebalanceMillis = m.sessionMillis
	}
	m.assignment = bytes.Clone(stored.Assignment)
	if !slices.ContainsFunc(m.protocols, func(p protocol) bool {
		return p.Name == protocolName && bytes.Equal(p.Metadata, stored.Subscription)
	}) {
		g.setProtocols(m, []protocol{{Name: protocolName, Metadata: bytes.Clone(stored.Subscription)}})
	}
}

// Resume starts the sessions of a group that has just been loaded, or has just
// changed protocol.
func (g *Group) Resume(s *step.Step) {
	g.phaseBegan = s.Now.Monotonic
	for _, m := range g.members {
		g.renewSession(s, m)
	}
	switch {
	case g.needsRebalance:
		g.rebalance(s, "it changed to the classic protocol")
	case len(g.members) > g.environment.MaxSize:
		g.rebalance(s, "the group is larger than group.max.size")
	}
}

// Refused handles the journal's rejection of the group's record. If that was an assignment, the
// group must rebalance again. The other records need nothing: a static member whose join failed
// will retry, and the members of a group that became empty would time out after a reload.
func (g *Group) Refused(s *step.Step) {
	if g.state == completingRebalance {
		g.rebalance(s, "its assignment could not be stored")
	}
}
