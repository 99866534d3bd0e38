package controller

import (
	"maps"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxConfiguredGroups bounds the groups that have configs of their own.
	maxConfiguredGroups = 100_000
	// maxGroupIDBytes is the longest string of the protocol.
	maxGroupIDBytes = 1<<15 - 1
)

func (c *machine) alterGroup(a alteration, decision *outcome) error {
	if a.name == "" || len(a.name) > maxGroupIDBytes {
		return errcode.New(errcode.InvalidRequest, "a group's id must have from 1 to %d bytes", maxGroupIDBytes)
	}
	current := c.image.GroupConfigs(a.name)
	next, err := c.settings().EditGroup(a.base(current), a.edits)
	switch {
	case err != nil:
		return err
	case maps.Equal(next, current):
	case current == nil && c.image.ConfiguredGroupCount()+len(decision.records) >= maxConfiguredGroups:
		return errcode.New(errcode.PolicyViolation, "at most %d groups can have configs: delete those of some others", maxConfiguredGroups)
	default:
		decision.records = append(decision.records, metadata.GroupConfigsRecord(a.name, next))
		decision.warnOfInertConfigs("group "+a.name, config.InertGroupConfigs(changedConfigs(current, next)))
	}
	return nil
}
