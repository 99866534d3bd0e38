package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/minnow/minnow/protocol"
)

// Reset is a request to move a group's offsets. It has exactly one of To, Shift and Offsets.
type Reset struct {
	// Topics defaults to every topic in which the group has offsets. If it is given, the group
	// need not exist yet.
	Topics []string `json:"topics,omitempty"`
	// Partitions defaults to the partitions that To names, or else to all.
	Partitions []int32  `json:"partitions,omitempty"`
	To         Position `json:"to,omitempty"`
	// Shift is added to each committed offset. It may be negative.
	Shift int64 `json:"shift,omitempty"`
	// Offsets is the result of a dry run, to be applied exactly as it was shown. The reset is
	// refused if the group is no longer at each from, or a partition no longer has its to.
	Offsets []OffsetChange `json:"offsets,omitempty"`
	DryRun  bool           `json:"dryRun,omitempty"`
}

// describeEmptyGroup describes a group, and fails if it has members. The group need not exist.
func (c *Client) describeEmptyGroup(ctx context.Context, name string) (*GroupDetail, error) {
	group, _, err := c.findGroup(ctx, name)
	if err != nil {
		return nil, err
	}
	return group, group.CheckIdle()
}

// CheckIdle returns an error if the group has members. Only an empty group can be
// reset or deleted.
func (g *GroupDetail) CheckIdle() error {
	if len(g.Members) == 0 {
		return nil
	}
	return errorf(Conflict, "group %q has members, such as %q at %s: stop them first", g.Name, g.Members[0].ClientID, g.Members[0].Host).
		withCode(kerr.NonEmptyGroup.Message)
}

// ResetGroup moves a group's offsets, keeping each within its partition. Except
// in a dry run, the group must have no members.
func (c *Client) ResetGroup(ctx context.Context, name string, reset Reset) ([]OffsetChange, error) {
	modes := slices.DeleteFunc([]bool{reset.To != "", reset.Shift != 0, len(reset.Offsets) > 0}, func(given bool) bool { return !given })
	if len(modes) != 1 {
		return nil, errorf(Invalid, "a reset needs either a position or a shift")
	}
	group, others, err := c.findGroup(ctx, name)
	switch {
	case err != nil:
		return nil, err
	case group.Type == "" && len(reset.Offsets) == 0 && (len(reset.Topics) == 0 || reset.Shift != 0):
		return nil, notFound(kerr.GroupIDNotFound, "group", name, others)
	case !reset.DryRun && group.CheckIdle() != nil:
		return nil, group.CheckIdle()
	}
	changes, err := c.planReset(ctx, group, reset)
	if err == nil {
		err = group.checkPreview(reset.Offsets, changes)
	}
	if err != nil || reset.DryRun {
		return changes, err
	}
	offsets := kadm.Offsets{}
	for _, change := range changes {
		offsets.AddOffset(change.Topic, change.Partition, change.To, -1)
	}
	if group.Type == shareGroup {
		return changes, c.alterShareOffsets(ctx, name, offsets)
	}
	return changes, c.commit(ctx, name, offsets)
}

// targets returns the position to reset each topic to. A shift is converted to explicit offsets.
func (r Reset) targets(group *GroupDetail) map[string]Position {
	offsets := make(map[string]map[int32]int64)
	setTarget := func(topic string, partition int32, offset int64) {
		if offsets[topic] == nil {
			offsets[topic] = make(map[int32]int64)
		}
		offsets[topic][partition] = max(offset, 0)
	}
	for _, change := range r.Offsets {
		setTarget(change.Topic, change.Partition, change.To)
	}
	for key, offset := range group.committed {
		if len(r.Offsets) == 0 && (len(r.Topics) == 0 || slices.Contains(r.Topics, key.Topic)) {
			const maxTerm = 1 << 62 // keeps the sum from overflowing
			setTarget(key.Topic, key.Partition, min(offset, maxTerm-1)+min(r.Shift, maxTerm))
		}
	}
	targets := make(map[string]Position)
	for topic := range offsets {
		targets[topic] = cmp.Or(r.To, PositionOf(offsets[topic]))
	}
	for _, topic := range r.Topics {
		if r.To != "" {
			targets[topic] = r.To
		}
	}
	return targets
}

func (c *Client) planReset(ctx context.Context, group *GroupDetail, reset Reset) ([]OffsetChange, error) {
	changes, targets := []OffsetChange{}, reset.targets(group)
	for _, topic := range slices.Sorted(maps.Keys(targets)) {
		_, spans, err := c.resolvePosition(ctx, topic, reset.Partitions, targets[topic], false)
		if err != nil {
			return nil, err
		}
		for _, span := range spans {
			if !span.isUnnamed {
				changes = append(changes, OffsetChange{topic, span.partition, group.committed.of(protocol.TopicPartition{Topic: topic, Partition: span.partition}), span.at})
			}
		}
	}
	if len(changes) == 0 {
		return nil, errorf(Invalid, "group %q has no offsets there to move: name a topic and a position", group.Name)
	}
	return changes, nil
}

// DeleteGroup deletes a group that has no members, with its offsets.
func (c *Client) DeleteGroup(ctx context.Context, name string, expected ExpectedGroup) error {
	group, others, err := c.findGroup(ctx, name)
	switch {
	case err != nil:
		return err
	case group.Type == "":
		return notFound(kerr.GroupIDNotFound, "group", name, others)
	}
	if err := cmp.Or(group.CheckIdle(), expected.check(group)); err != nil {
		return err
	}
	responses, err := c.admin.DeleteGroups(ctx, name)
	return c.failure(cmp.Or(err, responses[name].Err), "", "delete group %q", name)
}
