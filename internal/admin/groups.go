package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/protocol"
)

// The types of group.
const (
	classicGroup  = "classic"
	consumerGroup = "consumer"
	shareGroup    = "share"
)

// Group is the summary of a group.
type Group struct {
	Name string `json:"name"`
	// Type is the group's protocol: classic, consumer, share, or on Kafka streams.
	Type string `json:"type"`
	// ProtocolType is what the members are, such as consumer or connect.
	ProtocolType string `json:"protocolType"`
	// State is Kafka's, such as Stable or Empty.
	State       string `json:"state"`
	Assignor    string `json:"assignor"`
	Coordinator int32  `json:"coordinator"`
	MemberCount int    `json:"memberCount"`
	// Topics are those that the group has offsets in or is assigned.
	Topics []string `json:"topics"`
	// Lag sums the partitions whose lag is known, and is null if there is none.
	Lag *int64 `json:"lag"`
}

// GroupDetail is a group with its members and offsets.
type GroupDetail struct {
	Group
	Members []Member      `json:"members"`
	Offsets []GroupOffset `json:"offsets"`

	committed figures
}

// Member is a member of a group.
type Member struct {
	ID string `json:"id"`
	// InstanceID is null unless the member is static.
	InstanceID *string           `json:"instanceId"`
	ClientID   string            `json:"clientId"`
	Host       string            `json:"host"`
	Assignment []TopicPartitions `json:"assignment"`
}

// GroupOffset is how far a group has come in one partition.
type GroupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the committed one, or a share group's start offset, or null.
	Offset    *int64 `json:"offset"`
	EndOffset *int64 `json:"endOffset"`
	Lag       *int64 `json:"lag"`
	// MemberID is empty if no member has the partition, or several have.
	MemberID string `json:"memberId"`
}

// GroupNames lists the groups that the caller may see, without describing them.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	groups, err := c.listGroups(ctx)
	return list(slices.Sorted(maps.Keys(groups))), err
}

// Groups lists the groups that the caller may see, with their lag.
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	listed, err := c.listGroups(ctx)
	if err != nil {
		return nil, err
	}
	// One group that may be listed but not described must not hide the others.
	if err := c.describeGroups(ctx, listed); err != nil && KindOf(err) != Denied && KindOf(err) != NotFound {
		return nil, err
	}
	c.measureLag(ctx, listed)
	groups := []Group{}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		groups = append(groups, listed[name].Group)
	}
	return groups, nil
}

// DescribeGroup returns a group with its members, offsets and lag.
func (c *Client) DescribeGroup(ctx context.Context, name string) (GroupDetail, error) {
	group, others, err := c.findGroup(ctx, name)
	if err != nil {
		return GroupDetail{}, err
	}
	if group.Type == "" {
		return GroupDetail{}, missing(kerr.GroupIDNotFound, "group", name, others)
	}
	c.measureLag(ctx, groupSet{name: group})
	return *group, nil
}

// groupSet is groups by name, in the course of being described.
type groupSet map[string]*GroupDetail

func newGroupDetail(group Group) *GroupDetail {
	group.Topics = []string{}
	return &GroupDetail{Group: group, Members: []Member{}, Offsets: []GroupOffset{}, committed: make(figures)}
}

func (c *Client) listGroups(ctx context.Context) (groups groupSet, err error) {
	err = c.retry(ctx, func() error {
		listed, err := c.admin.ListGroups(ctx)
		groups = make(groupSet)
		for name, group := range listed {
			groups[name] = newGroupDetail(Group{
				Name: name, Type: cmp.Or(strings.ToLower(group.GroupType), classicGroup),
				ProtocolType: group.ProtocolType, State: group.State, Coordinator: group.Coordinator,
			})
		}
		return c.failure(err, "", "list groups")
	})
	return groups, err
}

// findGroup describes a group, whose Type is empty if it does not exist. It also
// returns the names of the groups that do.
func (c *Client) findGroup(ctx context.Context, name string) (*GroupDetail, []string, error) {
	if name == "" {
		return nil, nil, errorf(Invalid, "a group's name cannot be empty")
	}
	listed, err := c.listGroups(ctx)
	if group := listed[name]; group != nil {
		return group, nil, c.describeGroups(ctx, groupSet{name: group})
	}
	// A list leaves out what the caller may not see, which is not the same as missing.
	if coordinator := c.admin.FindGroupCoordinators(ctx, name)[name]; KindOf(c.Explain(coordinator.Err)) == Denied {
		err = c.failure(coordinator.Err, "", "describe group %q", name)
	}
	return newGroupDetail(Group{Name: name}), slices.Sorted(maps.Keys(listed)), err
}

// measureLag completes described groups with a row for each of their partitions.
func (c *Client) measureLag(ctx context.Context, groups groupSet) {
	topics := make(map[string]bool)
	for _, group := range groups {
		group.tabulate()
		for _, topic := range group.Topics {
			topics[topic] = true
		}
	}
	ctx, cancel := c.optional(ctx)
	defer cancel()
	var ends figures
	if response, err := c.metadata(ctx, list(slices.Collect(maps.Keys(topics)))); err == nil {
		ends, _ = c.listOffsets(ctx, ledPartitions(response.Topics...), logEnd, false)
	}
	for _, group := range groups {
		for i := range group.Offsets {
			row := &group.Offsets[i]
			row.EndOffset = ends.of(protocol.TopicPartition{row.Topic, row.Partition})
			if row.Lag = cmp.Or(row.Lag, distance(row.Offset, row.EndOffset)); row.Lag != nil {
				group.Lag = cmp.Or(group.Lag, new(int64))
				*group.Lag += *row.Lag
			}
		}
	}
}

// tabulate adds rows for the partitions that are assigned but have no offset, and
// names each row's member.
func (g *GroupDetail) tabulate() {
	owners := make(map[protocol.TopicPartition][]string)
	for _, member := range g.Members {
		for _, assigned := range member.Assignment {
			for _, partition := range assigned.Partitions {
				key := protocol.TopicPartition{assigned.Topic, partition}
				if _, committed := g.committed[key]; !committed && owners[key] == nil {
					g.Offsets = append(g.Offsets, GroupOffset{Topic: key.Topic, Partition: partition})
				}
				owners[key] = append(owners[key], member.ID)
			}
		}
	}
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	slices.SortFunc(g.Offsets, func(a, b GroupOffset) int {
		return protocol.TopicPartition{a.Topic, a.Partition}.Compare(protocol.TopicPartition{b.Topic, b.Partition})
	})
	for i, row := range g.Offsets {
		if members := owners[protocol.TopicPartition{row.Topic, row.Partition}]; len(members) == 1 {
			g.Offsets[i].MemberID = members[0]
		}
		g.Topics = append(g.Topics, row.Topic)
	}
	g.Topics = slices.Compact(g.Topics)
}
