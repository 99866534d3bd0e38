package groupcoord

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/protocol/errcode"
)

// DescribeGroups describes classic groups, in the order of the request.
func (s *Service) DescribeGroups(ctx context.Context, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	response := &kmsg.DescribeGroupsResponse{}
	for _, id := range request.Groups {
		described, err := describe(ctx, s, id, "classic", (*classic.Group).Describe)
		if err != nil {
			described.Default()
			described.Group, described.ErrorCode, described.ErrorMessage = id, codeFor(err), messageFor(err)
		}
		if described.ErrorCode == errcode.GroupIDNotFound {
			described.State = "Dead"
			if request.Version < 6 {
				described.ErrorCode = errcode.None
			}
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// ConsumerGroupDescribe describes consumer groups, in the order of the request.
func (s *Service) ConsumerGroupDescribe(ctx context.Context, request *kmsg.ConsumerGroupDescribeRequest) *kmsg.ConsumerGroupDescribeResponse {
	response := &kmsg.ConsumerGroupDescribeResponse{}
	for _, id := range request.Groups {
		described, err := describe(ctx, s, id, "consumer", (*consumer.Group).Describe)
		if err != nil {
			described.Default()
			described.Group, described.ErrorCode, described.ErrorMessage = id, codeFor(err), messageFor(err)
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// ShareGroupDescribe describes share groups, in the order of the request.
func (s *Service) ShareGroupDescribe(ctx context.Context, request *kmsg.ShareGroupDescribeRequest) *kmsg.ShareGroupDescribeResponse {
	response := &kmsg.ShareGroupDescribeResponse{}
	for _, id := range request.GroupIDs {
		described, err := describe(ctx, s, id, "share", (*share.Group).Describe)
		if err != nil {
			described.Default()
			described.GroupID, described.ErrorCode, described.ErrorMessage = id, codeFor(err), messageFor(err)
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// describe describes a group, which must be of type G. Only a classic group can have the empty id.
func describe[G group, R any](ctx context.Context, s *Service, id, groupType string, describeGroup func(G) R) (none R, err error) {
	if id == "" && groupType != "classic" {
		return none, &errcode.Error{Code: errcode.InvalidGroupID}
	}
	return call(ctx, s, s.partitionFor(id), func(m *machine, _ *step.Step, id string) (R, error) {
		if found, ok := m.groups[id].(G); ok {
			return describeGroup(found), nil
		}
		return none, m.notFound(id, groupType)
	}, id)
}

// listGroups holds the filters of a ListGroups request.
type listGroups struct{ states, types filter }

// filter is a set of lower-case names. An empty filter matches everything.
type filter map[string]bool

func (f filter) passes(name string) bool { return len(f) == 0 || f[strings.ToLower(name)] }

// ListGroups lists the groups of every partition that this broker leads, by id.
func (s *Service) ListGroups(ctx context.Context, request *kmsg.ListGroupsRequest) *kmsg.ListGroupsResponse {
	message := listGroups{states: filter{}, types: filter{}}
	for _, state := range request.StatesFilter {
		message.states[strings.ToLower(strings.TrimSpace(state))] = true
	}
	for _, kind := range request.TypesFilter {
		message.types[strings.ToLower(kind)] = true
	}
	response := &kmsg.ListGroupsResponse{}
	for _, partition := range s.shards.Led() {
		groups, err := call(ctx, s, partition, (*machine).list, message)
		// Skip a partition that has just moved to another broker, which now lists its groups.
		if code := codeFor(err); code != errcode.None && code != errcode.NotCoordinator {
			return &kmsg.ListGroupsResponse{ErrorCode: code}
		}
		response.Groups = append(response.Groups, groups...)
	}
	slices.SortFunc(response.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return response
}

func (m *machine) list(_ *step.Step, message listGroups) ([]kmsg.ListGroupsResponseGroup, error) {
	var listed []kmsg.ListGroupsResponseGroup
	for _, id := range m.groupIDs() {
		if entry := m.groups[id].List(); message.states.passes(entry.GroupState) && message.types.passes(entry.GroupType) {
			listed = append(listed, entry)
		}
	}
	return listed, nil
}
