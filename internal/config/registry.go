package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/platform/wording"
)

// The registry. It is built once and never changed.
var (
	topicTable         = newTable(topicKeys(), ownTopicKeys())
	brokerTable        = newTable(minnowKeys(), capacityKeys(), uplinkKeys(), honouredKeys(), clusterKeys(), groupProtocolKeys(), authenticationKeys(), accessKeys(), inheritedKeys(topicTable), inertKeys(), refusedKeys())
	groupTable         = newTable(groupKeys())
	clientMetricsTable = newTable(clientMetricsKeys())
)

// table holds the keys of one kind of resource.
type table struct {
	keys   []key // by name
	byName map[string]*key
}

func newTable(groups ...[]key) *table {
	t := &table{keys: slices.Concat(groups...)}
	slices.SortFunc(t.keys, func(a, b key) int { return strings.Compare(a.name, b.name) })
	t.byName = make(map[string]*key, len(t.keys))
	for i := range t.keys {
		t.byName[t.keys[i].name] = &t.keys[i]
	}
	return t
}

// inheritedKeys marks as honoured the broker keys that an honoured topic config
// inherits from.
func inheritedKeys(topics *table) []key {
	help := make(map[string]string)
	for _, topic := range topics.keys {
		for rank, parent := range topic.parents {
			switch {
			case topic.help == "":
			case rank == 0:
				help[parent] = "The default of the topic config " + topic.name + "."
			default:
				help[parent] = "The default of the topic config " + topic.name + ", if " + topic.parents[rank-1] + " is not set."
			}
		}
	}
	keys := topicDefaultKeys()
	for i := range keys {
		keys[i].help = help[keys[i].name]
	}
	return keys
}

// unknown returns the error for a name that is not in the table.
func (t *table) unknown(name, noun string) error {
	if topic := topicTable.byName[name]; t == brokerTable && topic != nil && len(topic.parents) == 0 {
		return fmt.Errorf("%s is not a %s, but a topic config: set it on each topic", quote(name), noun)
	}
	if match := t.nearest(name); match != "" {
		return fmt.Errorf("%s is not a %s: did you mean %s?", quote(name), noun, match)
	}
	return fmt.Errorf("%s is not a %s", quote(name), noun)
}

// nearest returns the key that name was most likely meant to be, or "".
func (t *table) nearest(name string) string {
	const longestName = 100 // bounds the work that a client can ask for
	if len(name) > longestName {
		return ""
	}
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name))
	for _, prefix := range []string{ownPrefix, "log."} {
		if t.byName[prefix+name] != nil {
			return prefix + name
		}
	}
	// A topic config where a broker key belongs, or the reverse.
	for _, topic := range topicTable.keys {
		if topic.name == name && len(topic.parents) > 0 && t.byName[topic.parents[0]] != nil {
			return topic.parents[0]
		}
		if slices.Contains(topic.parents, name) && t.byName[topic.name] != nil {
			return topic.name
		}
	}
	if keyOfFlag := flagVariables()[variableOfKey(name)]; t.byName[keyOfFlag] != nil {
		return keyOfFlag
	}
	// The prefix that Minnow's keys share makes none of them more alike.
	maxEdits := len(strings.TrimPrefix(name, ownPrefix)) * 2 / 5
	return wording.Closest(name, slices.Sorted(maps.Keys(t.byName)), maxEdits)
}

// withoutEffect lists the names among configs that are not honoured keys.
func (t *table) withoutEffect(configs map[string]string) []string {
	var names []string
	for name := range configs {
		if k := t.byName[name]; k == nil || k.help == "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
