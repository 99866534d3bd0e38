package groupcoord

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// describeGroup is answered with a *kmsg.DescribeGroupsResponseGroup, which is
// nil if there is no such classic group.
type describeGroup string

// DescribeGroups describes classic groups, in the order of the request.
func (s *Service) DescribeGroups(ctx context.Context, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	response := &kmsg.DescribeGroupsResponse{}
	for _, id := range request.Groups {
		described := kmsg.NewDescribeGroupsResponseGroup()
		described.Group = id
		switch found, err := ask[*kmsg.DescribeGroupsResponseGroup](ctx, s, id, describeGroup(id)); {
		case err != nil:
			described.ErrorCode = codeFor(err)
		case found != nil:
			described = *found
		case request.Version >= 6:
			described.State, described.ErrorCode = "Dead", errcode.GroupIDNotFound
			described.ErrorMessage = errcode.MessageOf(errcode.New(errcode.GroupIDNotFound, "There is no group named %s.", id))
		default:
			described.State = "Dead"
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

func (m *machine) describe(id describeGroup) *kmsg.DescribeGroupsResponseGroup {
	if found := m.classicGroup(string(id)); found != nil {
		return new(found.Describe())
	}
	return nil
}

// listGroups is answered with a []kmsg.ListGroupsResponseGroup.
type listGroups struct{ states, types filter }

// filter holds names in lower case. An empty one lets everything pass.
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
		groups, err := call[[]kmsg.ListGroupsResponseGroup](ctx, s, partition, coord.Caller{}, message)
		// The groups of a partition that has just moved away are its new leader's to list.
		if code := codeFor(err); code != errcode.None && code != errcode.NotCoordinator {
			return &kmsg.ListGroupsResponse{ErrorCode: code}
		}
		response.Groups = append(response.Groups, groups...)
	}
	slices.SortFunc(response.Groups, func(a, b kmsg.ListGroupsResponseGroup) int { return strings.Compare(a.Group, b.Group) })
	return response
}

func (m *machine) list(message listGroups) []kmsg.ListGroupsResponseGroup {
	var listed []kmsg.ListGroupsResponseGroup
	for _, id := range m.groupIDs() {
		if entry := m.groups[id].List(); message.states.passes(entry.GroupState) && message.types.passes(entry.GroupType) {
			listed = append(listed, entry)
		}
	}
	return listed
}
