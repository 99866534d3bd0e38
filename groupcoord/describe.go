package groupcoord

import (
	"context"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/classic"
	"github.com/minnow/minnow/groupcoord/consumer"
	"github.com/minnow/minnow/groupcoord/share"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// describeGroup is answered with an entry of the response for its kind of group.
type describeGroup struct{ id, kind string }

// DescribeGroups describes classic groups, in the order of the request.
func (s *Service) DescribeGroups(ctx context.Context, request *kmsg.DescribeGroupsRequest) *kmsg.DescribeGroupsResponse {
	response := &kmsg.DescribeGroupsResponse{}
	for _, id := range request.Groups {
		described, err := ask[kmsg.DescribeGroupsResponseGroup](ctx, s, id, describeGroup{id, "classic"})
		if err != nil {
			described.Default()
			described.Group, described.ErrorCode, described.ErrorMessage = id, codeFor(err), messageFor(err)
		}
		if described.ErrorCode == errcode.GroupIDNotFound {
			if described.State = "Dead"; request.Version < 6 {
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
		described, err := describeNamed[kmsg.ConsumerGroupDescribeResponseGroup](ctx, s, describeGroup{id, "consumer"})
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
		described, err := describeNamed[kmsg.ShareGroupDescribeResponseGroup](ctx, s, describeGroup{id, "share"})
		if err != nil {
			described.Default()
			described.GroupID, described.ErrorCode, described.ErrorMessage = id, codeFor(err), messageFor(err)
		}
		response.Groups = append(response.Groups, described)
	}
	return response
}

// describeNamed is for the kinds of group that cannot have the empty id.
func describeNamed[T any](ctx context.Context, s *Service, message describeGroup) (described T, err error) {
	if message.id == "" {
		return described, &errcode.Error{Code: errcode.InvalidGroupID}
	}
	return ask[T](ctx, s, message.id, message)
}

func (m *machine) describe(message describeGroup) any {
	switch found := m.groups[message.id].(type) {
	case *classic.Group:
		if message.kind == "classic" {
			return found.Describe()
		}
	case *consumer.Group:
		if message.kind == "consumer" {
			return found.Describe()
		}
	case *share.Group:
		if message.kind == "share" {
			return found.Describe()
		}
	}
	return m.notFound(message.id, message.kind)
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
		groups, err := call[[]kmsg.ListGroupsResponseGroup](ctx, s, partition, coord.Client{}, message)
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
