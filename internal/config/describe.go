package config

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entry is one config as DescribeConfigs reports it.
type Entry struct {
	Name      string
	Value     *string // nil if there is none, or if it is sensitive
	Source    kmsg.ConfigSource
	Type      kmsg.ConfigType
	ReadOnly  bool
	Sensitive bool
	Help      string    // empty for an unknown name
	Synonyms  []Synonym // highest precedence first
}

// Synonym is one source of a config's value, as DescribeConfigs reports it (KIP-226).
type Synonym struct {
	Name   string
	Value  *string
	Source kmsg.ConfigSource
}

// DescribeTopic returns the configs of a topic with the given overrides, by name.
func (s *Settings) DescribeTopic(overrides map[string]string) []Entry {
	entries := make([]Entry, 0, len(topicTable.keys))
	for _, k := range topicTable.keys {
		_, overridden := overrides[k.name]
		if k.hidden && !overridden {
			continue
		}
		v := s.topicValue(k, overrides)
		var synonyms []Synonym
		if overridden {
			synonyms = append(synonyms, Synonym{k.name, v.pointer(), kmsg.ConfigSourceDynamicTopicConfig})
		}
		if len(k.parents) > 0 {
			synonyms = append(synonyms, s.synonyms(k.parents[0], k.parents)...)
		}
		entries = append(entries, newEntry(k.name, k, v, synonyms))
	}
	return entries
}

// DescribeCreatedTopic is DescribeTopic for a CreateTopics response (KIP-525), which Kafka
// builds differently in two ways. A synonym of lower precedence, such as
// log.retention.hours, makes the source static. And an override is returned exactly as it
// was written.
func (s *Settings) DescribeCreatedTopic(overrides map[string]string) []Entry {
	entries := s.DescribeTopic(overrides)
	for i := range entries {
		if entry := &entries[i]; entry.Source == kmsg.ConfigSourceDefaultConfig && slices.ContainsFunc(topicTable.byName[entry.Name].parents, s.isStatic) {
			entry.Source = kmsg.ConfigSourceStaticBrokerConfig
		}
		if written, overridden := overrides[entries[i].Name]; overridden {
			entries[i].Value = &written
		}
	}
	return entries
}

// DescribeBroker returns this broker's configs, by name.
func (s *Settings) DescribeBroker() []Entry {
	var names []string
	for _, k := range brokerTable.keys {
		if !k.hidden {
			names = append(names, k.name)
		}
	}
	for _, source := range []map[string]string{s.static, s.clusterWide, s.thisBroker} {
		names = slices.AppendSeq(names, maps.Keys(source))
	}
	slices.Sort(names)
	entries := make([]Entry, 0, len(names))
	for _, name := range slices.Compact(names) {
		family := familyOf(name)
		synonyms := s.synonyms(name, family)
		var v value
		switch k := brokerTable.byName[name]; {
		case k == nil:
			v.text = *synonyms[0].Value
		case name != family[0] && s.isDynamic(family[0]):
			v = k.defaultValue // Once a config is dynamic, Kafka resets its lower synonyms.
		default:
			v = *s.value(name)
		}
		entries = append(entries, newBrokerEntry(name, v, synonyms))
	}
	return entries
}

// DescribeClusterDefaults returns the dynamic configs that all brokers share, by name.
func (s *Settings) DescribeClusterDefaults() []Entry {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(s.clusterWide)) {
		text := s.clusterWide[name]
		synonyms := []Synonym{{name, &text, kmsg.ConfigSourceDynamicDefaultBrokerConfig}}
		entries = append(entries, newBrokerEntry(name, value{text: text}, synonyms))
	}
	return entries
}

// DescribeGroup returns the configs of a group with the given overrides, by name.
func (s *Settings) DescribeGroup(overrides map[string]string) []Entry {
	var entries []Entry
	for _, k := range groupTable.keys {
		v, synonyms := k.defaultValue, []Synonym{{k.name, k.defaultValue.pointer(), kmsg.ConfigSourceDefaultConfig}}
		if len(k.parents) > 0 {
			v, synonyms = *s.value(k.parents[0]), s.synonyms(k.parents[0], k.parents)
		}
		if k.kind == kindString && len(v.items) > 0 {
			v.text = v.items[0] // A group has one assignor, and the broker a list.
		}
		if _, overridden := overrides[k.name]; overridden {
			v = s.Group(overrides).value(k.name)
			synonyms = slices.Insert(synonyms, 0, Synonym{k.name, v.pointer(), kmsg.ConfigSourceGroupConfig})
		}
		entries = append(entries, newEntry(k.name, k, v, synonyms))
	}
	return entries
}

// DescribeClientMetrics returns the configs that every subscription to clients'
// metrics has, by name.
func DescribeClientMetrics() []Entry {
	var entries []Entry
	for _, k := range clientMetricsTable.keys {
		entries = append(entries, newEntry(k.name, k, k.defaultValue, nil))
	}
	return entries
}

func (s *Settings) isDynamic(name string) bool {
	_, clusterWide := s.clusterWide[name]
	_, thisBroker := s.thisBroker[name]
	return clusterWide || thisBroker
}

// familyOf returns name and the other broker keys that set the same thing, such as
// log.retention.ms and log.retention.hours, highest precedence first.
func familyOf(name string) []string {
	if base := listenerOverride(name); base != nil {
		return []string{name, base.name}
	}
	// The scheduler's interval is a default of log.flush.interval.ms, but also a
	// setting in its own right.
	if name != "log.flush.scheduler.interval.ms" {
		for i := range topicTable.keys {
			if parents := topicTable.keys[i].parents; slices.Contains(parents, name) {
				return parents
			}
		}
	}
	return []string{name}
}

// synonyms lists the values of a family of keys, highest precedence first. As in Kafka, the
// list begins at the first value of name itself, and is empty if name has none.
func (s *Settings) synonyms(name string, family []string) []Synonym {
	var list []Synonym
	add := func(member, text string, source kmsg.ConfigSource) {
		if len(list) > 0 || member == name {
			list = append(list, Synonym{member, &text, source})
		}
	}
	for _, level := range []struct {
		values map[string]string
		source kmsg.ConfigSource
	}{
		{s.thisBroker, kmsg.ConfigSourceDynamicBrokerConfig},
		{s.clusterWide, kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{s.static, kmsg.ConfigSourceStaticBrokerConfig},
	} {
		for _, member := range family {
			if text, ok := level.values[member]; ok {
				add(member, text, level.source)
			}
		}
	}
	for _, member := range family {
		if text, ok := s.profile[member]; ok {
			add(member, text, kmsg.ConfigSourceDefaultConfig)
		} else if k := brokerTable.byName[member]; k != nil && !k.defaultValue.null && (!k.hasOwnDefault || len(list) == 0) {
			add(member, k.defaultValue.text, kmsg.ConfigSourceDefaultConfig)
		}
	}
	return list
}

// MayBeSecret reports whether the value of a broker config must not be shown.
func MayBeSecret(name string) bool { return newBrokerEntry(name, value{}, nil).Sensitive }

func newBrokerEntry(name string, v value, synonyms []Synonym) Entry {
	k := brokerTable.byName[name]
	if k == nil {
		entry := newEntry(name, listenerOverride(name), v, synonyms)
		entry.ReadOnly, entry.Help = true, ""
		return entry
	}
	entry := newEntry(name, k, v, synonyms)
	entry.ReadOnly = k.scope == readOnly
	return entry
}

// newEntry describes a config. If k is nil the config is unknown, and its value is hidden
// because it may be a secret.
func newEntry(name string, k *key, v value, synonyms []Synonym) Entry {
	entry := Entry{Name: name, Value: v.pointer(), Source: kmsg.ConfigSourceDefaultConfig, Synonyms: synonyms}
	if len(synonyms) > 0 {
		entry.Source = synonyms[0].Source
	}
	if k != nil {
		entry.Type, entry.Help = kmsg.ConfigType(k.kind), k.explain()
	}
	entry.Sensitive = k == nil || k.kind == kindPassword
	if entry.Sensitive {
		entry.Value = nil
		for i := range synonyms {
			synonyms[i].Value = nil
		}
	}
	return entry
}

// explain returns the key's help, or says why it has none.
func (k *key) explain() string {
	switch {
	case k.help != "":
		return k.help
	case k.missingFeature != "":
		return "Cannot be changed: this version of Minnow does not have " + k.missingFeature + "."
	default:
		return "Has no effect in Minnow."
	}
}

func (v value) pointer() *string {
	if v.null {
		return nil
	}
	return &v.text
}
