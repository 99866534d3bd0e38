package admin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/broker/monitor/report"
)

// The types of group.
const (
	classicGroup  = "classic"
	consumerGroup = "consumer"
	shareGroup    = "share"
	streamsGroup  = "streams"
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
	// MemberCount is null if the group could not be described.
	MemberCount *int64 `json:"memberCount"`
	// Topics are those that the group has offsets in, is assigned or subscribes to.
	Topics []string `json:"topics"`
	// Lag counts the records that the group has yet to read, in every partition of its
	// topics. It is null if the group has no topics, or if any partition's lag is unknown.
	Lag *int64 `json:"lag"`
	// LagAtMost says that Lag is only an upper bound, as it is in at least one partition.
	LagAtMost bool `json:"lagAtMost"`
	// LagAtLeast says that the group also reads topics that the caller may not describe. Lag is
	// then only a lower bound: the sum over the other topics' partitions whose lag is exact.
	LagAtLeast bool `json:"lagAtLeast"`
	// TopicLags has the lag in each of Topics.
	TopicLags []TopicLag `json:"topicLags"`
}

// TopicLag is a group's lag in one topic.
type TopicLag struct {
	Topic string `json:"topic"`
	// Lag is null if any partition's lag is unknown.
	Lag *int64 `json:"lag"`
	// LagAtMost says that Lag is only an upper bound.
	LagAtMost bool `json:"lagAtMost"`
}

// GroupDetail is a group with its members and offsets.
type GroupDetail struct {
	Group
	Members []Member      `json:"members"`
	Offsets []GroupOffset `json:"offsets"`

	committed partitionValues
	// topicSet collects Topics while the group is being described.
	topicSet map[string]bool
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

// GroupOffset is a group's position in one partition.
type GroupOffset struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is the committed one, or a share group's start offset, or null.
	Offset    *int64 `json:"offset"`
	EndOffset *int64 `json:"endOffset"`
	// Lag counts the records from Offset on that a read_committed consumer can still get.
	// Without an Offset it counts the whole partition. It is null if the leader did not answer.
	Lag *int64 `json:"lag"`
	// LagAtMost says that Lag is only an upper bound: the group has no commit here, a
	// transaction is open, or the broker gave only offsets.
	LagAtMost bool `json:"lagAtMost"`
	// MemberID is the member that the partition is assigned to. It is empty if there is none, or
	// more than one.
	MemberID string `json:"memberId"`

	// These are the inputs of Lag: the offsets and the records that are left to read, and
	// the lag according to a share group's coordinator.
	offsetsLeft *int64
	count       *report.RecordCount
	shareLag    *int64
}

// GroupNames lists the groups that the caller may see, without describing them.
func (c *Client) GroupNames(ctx context.Context) ([]string, error) {
	groups, err := c.listGroups(ctx)
	return nonNil(slices.Sorted(maps.Keys(groups))), err
}

// Groups lists the groups that the caller may see, with their lag.
func (c *Client) Groups(ctx context.Context) ([]Group, error) {
	listed, err := c.listGroups(ctx)
	if err != nil {
		return nil, err
	}
	// A group that the user may list but not describe must not fail the whole list.
	if err := c.describeGroups(ctx, listed); err != nil && !slices.Contains([]Kind{Denied, NotFound, Unsupported}, KindOf(err)) {
		return nil, err
	}
	c.measureLag(ctx, listed)
	groups := []Group{}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		groups = append(groups, listed[name].Group)
	}
	return groups, nil
}

// GroupsMayBeMissing reports whether a partition of the offsets topic has no leader. The groups
// that it holds then have no coordinator, and no list includes them.
func (c *Client) GroupsMayBeMissing(ctx context.Context) bool {
	return c.hasOfflinePartition(ctx, "__consumer_offsets")
}

// DescribeGroup returns a group with its members, offsets and lag.
func (c *Client) DescribeGroup(ctx context.Context, name string) (GroupDetail, error) {
	group, others, err := c.findGroup(ctx, name)
	// A broker hides the members that are assigned a hidden topic, but still gives the other offsets.
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return GroupDetail{}, err
	}
	if group.Type == "" {
		return GroupDetail{}, notFound(kerr.GroupIDNotFound, "group", name, others)
	}
	c.measureLag(ctx, groupSet{name: group})
	return *group, nil
}

// groupSet holds groups by name while their descriptions are being filled in.
type groupSet map[string]*GroupDetail

func newGroupDetail(group Group) *GroupDetail {
	group.Topics, group.TopicLags = []string{}, []TopicLag{}
	return &GroupDetail{Group: group, Members: []Member{}, Offsets: []GroupOffset{}, committed: make(partitionValues), topicSet: make(map[string]bool)}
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
	defer c.watchForFencing(ctx)()
	listed, err := c.listGroups(ctx)
	if group := listed[name]; group != nil {
		return group, nil, c.describeGroups(ctx, groupSet{name: group})
	}
	if err != nil {
		return nil, nil, err
	}
	// ListGroups leaves out a group that the user may not see or that has no coordinator, and such a
	// group is not missing. A new Kafka cluster has no coordinator either, but no groups.
	coordinator := c.admin.FindGroupCoordinators(ctx, name)[name]
	if kind := KindOf(c.Explain(coordinator.Err)); kind == Denied || kind == Unavailable && c.GroupsMayBeMissing(ctx) {
		err = c.failure(coordinator.Err, "", "describe group %q", name)
	}
	return newGroupDetail(Group{Name: name}), slices.Sorted(maps.Keys(listed)), err
}
