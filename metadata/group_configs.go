package metadata

import (
	"iter"

	"github.com/minnow/minnow/metadata/internal/record"
)

// GroupConfigs returns a group's config overrides. They can be set before the group exists, and
// remain after it is deleted.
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

// GroupConfigsRecord replaces all the overrides of a group.
func GroupConfigsRecord(id string, configs map[string]string) *record.Record {
	set := &record.GroupConfigsSet{Id: []byte(id), Configs: encodeConfigs(configs)}
	return &record.Record{Kind: &record.Record_GroupConfigsSet{GroupConfigsSet: set}}
}

func (d *Delta) setGroupConfigs(set *record.GroupConfigsSet) {
	if configs := decodeConfigs(set.GetConfigs()); configs != nil {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Insert(set.GetId(), configs)
	} else {
		d.image.groupConfigs, _, _ = d.image.groupConfigs.Delete(set.GetId())
	}
}

// ConfiguredGroupCount returns the number of groups that have overrides.
func (i *Image) ConfiguredGroupCount() int { return i.groupConfigs.Len() }
