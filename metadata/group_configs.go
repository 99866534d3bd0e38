package metadata

import (
	"iter"
	"maps"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxConfiguredGroups bounds the groups that have configs of their own.
	maxConfiguredGroups = 100_000
	// maxGroupIDBytes is the longest string of the protocol.
	maxGroupIDBytes = 1<<15 - 1
)

// GroupConfigs returns a group's overrides. They do not depend on the group: they
// may be set before it exists, and outlive it.
func (i *Image) GroupConfigs(id string) map[string]string {
	configs, _ := i.groupConfigs.Get([]byte(id))
	return configs
}

// ConfiguredGroups yields the ids of the groups that have overrides, in order.
func (i *Image) ConfiguredGroups() iter.Seq[string] {
	return func(yield func(string) bool) {
		i.groupConfigs.Root().Walk(func(id []byte, _ map[string]string) bool { return !yield(string(id)) })
	}
}

func groupConfigsRecord(id string, configs map[string]string) *record.Record {
	set := &record.GroupConfigsSet{Id: []byte(id), Configs: encodeConfigs(configs)}
	return &record.Record{Kind: &record.Record_GroupConfigsSet{GroupConfigsSet: set}}
}

func (d *draft) setGroupConfigs(set *record.GroupConfigsSet) {
	if configs := decodeConfigs(set.GetConfigs()); configs != nil {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Insert(set.GetId(), configs)
	} else {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Delete(set.GetId())
	}
}

func (c *controller) alterGroup(a alteration, decided *outcome) error {
	if a.name == "" || len(a.name) > maxGroupIDBytes {
		return errcode.New(errcode.InvalidRequest, "a group's id must have from 1 to %d bytes", maxGroupIDBytes)
	}
	current := c.image.GroupConfigs(a.name)
	next, err := c.settings().EditGroup(a.base(current), a.edits)
	switch {
	case err != nil:
		return err
	case maps.Equal(next, current):
	case current == nil && c.image.groupConfigs.Len()+len(decided.records) >= maxConfiguredGroups:
		return errcode.New(errcode.PolicyViolation, "at most %d groups can have configs: delete those of some others", maxConfiguredGroups)
	default:
		decided.records = append(decided.records, groupConfigsRecord(a.name, next))
		decided.noteInert("group "+a.name, config.InertGroupConfigs(changedConfigs(current, next)))
	}
	return nil
}
