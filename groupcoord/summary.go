package groupcoord

import (
	"context"
	"slices"
	"strings"

	"github.com/minnow/minnow/groupcoord/groupstatus"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
)

// Summary is one group, for monitoring.
type Summary struct {
	ID string
	// Type and State are as in ListGroups.
	Type, State string
	// GroupStatus is zero for a share group.
	groupstatus.GroupStatus
	Offsets []Position
}

// Position is a committed offset.
type Position struct {
	Topic     string
	Partition int32
	Offset    int64
}

// Summaries returns the groups that this broker coordinates, sorted by id. It leaves out groups
// that are still loading.
func (s *Service) Summaries(ctx context.Context, withOffsets bool) (all []Summary) {
	for _, partition := range s.shards.Led() {
		groups, _ := coord.Call(ctx, s.shards.Runtime(partition), func(m *machine, now coord.Time, ticket coord.Ticket[[]Summary]) (output step.Output) {
			// Do not wait for the commit: monitoring is needed most when commits are stuck.
			output.ReplyNow(ticket.With(m.summaries(&step.Step{Now: now}, withOffsets)))
			return output
		})
		for _, group := range groups {
			s.markDisconnected(group.Members)
		}
		all = append(all, groups...)
	}
	slices.SortFunc(all, func(a, b Summary) int { return strings.Compare(a.ID, b.ID) })
	return all
}

func (m *machine) summaries(s *step.Step, withOffsets bool) []Summary {
	summaries := make([]Summary, 0, len(m.groups))
	for _, id := range m.groupIDs() {
		listed := m.groups[id].List()
		summary := Summary{ID: id, Type: listed.GroupType, State: listed.GroupState}
		if consumers, ok := m.groups[id].(interface {
			Status(*step.Step) groupstatus.GroupStatus
		}); ok {
			summary.GroupStatus = consumers.Status(s)
		}
		if withOffsets {
			for _, key := range m.offsets.partitions(id) {
				if found := m.offsets.of(id)[key]; found.hasCommitted {
					summary.Offsets = append(summary.Offsets, Position{key.Topic, key.Partition, found.committed.offset})
				}
			}
		}
		summaries = append(summaries, summary)
	}
	return summaries
}
