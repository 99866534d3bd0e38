package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/minnow/minnow/internal/platform/wording"
)

// There is one table for each kind of config resource. They are built once and never changed.
var (
	topicTable  = newTable(topicKeys(), ownTopicKeys(), schemaTopicKeys())
	brokerTable = newTable(
		brokerKeys(), clusterKeys(), groupProtocolKeys(), authenticationKeys(), accessKeys(), inheritedKeys(topicTable),
		minnowKeys(), capacityKeys(), uplinkKeys(), inertKeys(), refusedKeys(),
	)
	groupTable         = newTable(groupKeys())
	clientMetricsTable = newTable(clientMetricsKeys())
)

// table holds the keys of one kind of resource.
type table struct {
	keys   []*key // sorted by name
	byName map[string]*key
}

func newTable(groups ...[]*key) *table {
	t := &table{keys: slices.Concat(groups...)}
	slices.SortFunc(t.keys, func(a, b *key) int { return strings.Compare(a.name, b.name) })
	t.byName = make(map[string]*key, len(t.keys))
	for _, k := range t.keys {
		t.byName[k.name] = k
	}
	return t
}

// inheritedKeys returns the broker keys that give topics their defaults, such as
// log.segment.bytes for segment.bytes. Each is dynamic, has its topic config's type,
// default and rule, and is honoured if its topic config is.
func inheritedKeys(topics *table) (keys []*key) {
	exceptions := newTable(timeDefaultKeys())
	for _, topic := range topics.keys {
		for rank, parent := range topic.parents {
			k := &key{name: parent, kind: topic.kind, defaultValue: topic.defaultValue, rule: topic.rule, scope: clusterWide}
			if exception := exceptions.byName[parent]; exception != nil {
				k = exception
			}
			switch {
			case topic.help == "":
			case rank == 0:
				k.help = "The default of the topic config " + topic.name + "."
			default:
				k.help = "The default of the topic config " + topic.name + ", if " + topic.parents[rank-1] + " is not set."
			}
			keys = append(keys, k)
		}
	}
	return keys
}

// unknownKeyError returns the error for a name that is not in the table.
func (t *table) unknownKeyError(name, noun string) error {
	if topic := topicTable.byName[name]; t == brokerTable && topic != nil && len(topic.parents) == 0 {
		return fmt.Errorf("%s is not a %s, but a topic config: set it on each topic", quote(name), noun)
	}
	if match := t.suggest(name); match != "" {
		return fmt.Errorf("%s is not a %s: did you mean %s?", quote(name), noun, match)
	}
	return fmt.Errorf("%s is not a %s", quote(name), noun)
}

// suggest returns the key that name was most likely meant to be, or "".
func (t *table) suggest(name string) string {
	name = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name))
	for _, prefix := range []string{ownPrefix, "log."} {
		if t.byName[prefix+name] != nil {
			return prefix + name
		}
	}
	// The user may have given a topic config in place of its broker key, or the reverse.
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
	// Allow more edits in a longer name, but do not count the prefix that Minnow's keys share.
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

// checkUnknownKey validates a name that is not in the table. It returns nil for a name that a
// working Kafka config file may contain, and that is safe to ignore.
func checkUnknownKey(name, text string) error {
	if base := listenerOverride(name); base != nil {
		v, err := base.parse(text)
		if err != nil {
			return err
		}
		override := *base
		override.name = name
		return override.checkSupported(v)
	}
	switch name {
	case "port", "host.name":
		return fmt.Errorf("%s was removed from Kafka: set listeners instead", name)
	case "advertised.port", "advertised.host.name":
		return fmt.Errorf("%s was removed from Kafka: set advertised.listeners instead", name)
	}
	if isRetired(name) || isPlugIn(name) {
		return nil
	}
	return brokerTable.unknownKeyError(name, "setting")
}

// listenerOverride returns the key that a name of the form
// listener.name.LISTENER.[MECHANISM.]KEY sets for one listener, or nil.
func listenerOverride(name string) *key {
	rest, ok := strings.CutPrefix(name, listenerPrefix)
	if !ok {
		return nil
	}
	for range 2 {
		_, rest, _ = strings.Cut(rest, ".")
		if k := brokerTable.byName[rest]; k != nil {
			return k
		}
	}
	return nil
}

// isRetired reports whether name is a key of Kafka 2 or 3 that Kafka 4 ignores.
func isRetired(name string) bool {
	return strings.HasPrefix(name, "zookeeper.") || strings.HasPrefix(name, "password.encoder.") || slices.Contains([]string{
		"auto.include.jmx.reporter",
		"broker.id.generation.enable",
		"control.plane.listener.name",
		"controlled.shutdown.max.retries",
		"controlled.shutdown.retry.backoff.ms",
		"inter.broker.protocol.version",
		"log.message.downconversion.enable",
		"log.message.format.version",
		"log.message.timestamp.difference.max.ms",
		"offsets.commit.required.acks",
		"quota.consumer.default",
		"quota.producer.default",
		"reserved.broker.max.id",
	}, name)
}

// isPlugIn reports whether name belongs to a vendor's or a plug-in's family of keys.
func isPlugIn(name string) bool {
	return slices.ContainsFunc(
		[]string{"confluent.", "cruise.control.", "kafka.csv.metrics.", "metrics.jmx.", "rlmm.config.", "rsm.config."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
