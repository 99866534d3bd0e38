package registry

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// versionProperty is the metadata property that holds a version number which the client chose.
const versionProperty = "confluent:version"

// Metadata holds the tags and properties that a client attaches to a schema. It is immutable once it
// has been decoded.
type Metadata struct {
	// Tags maps the paths of fields to their tags.
	Tags       map[string][]string `json:"tags,omitempty"`
	Properties Properties          `json:"properties,omitempty"`
	// Sensitive names properties that should not be displayed.
	Sensitive []string `json:"sensitive,omitempty"`
}

// Properties are the keys and values of Metadata.
type Properties map[string]string

// UnmarshalJSON accepts a number or a boolean as its text, as Confluent's registry does.
func (p *Properties) UnmarshalJSON(data []byte) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	*p = make(Properties, len(values))
	for key, value := range values {
		var text string
		if value[0] == '{' || value[0] == '[' {
			return errors.New("the value of a metadata property must be a string")
		} else if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		(*p)[key] = text
	}
	return nil
}

func (m *Metadata) property(key string) (value string, found bool) {
	if m != nil {
		value, found = m.Properties[key]
	}
	return value, found
}

// withoutVersion returns m without versionProperty, and nil if it has nothing else.
func (m *Metadata) withoutVersion() *Metadata {
	if _, found := m.property(versionProperty); !found {
		return m
	}
	rest := mergeMetadata(m)
	delete(rest.Properties, versionProperty)
	if len(rest.Tags)+len(rest.Properties)+len(rest.Sensitive) == 0 {
		return nil
	}
	return rest
}

// mergeMetadata merges the layers and sorts the lists in the result. It returns nil if all layers are
// nil. A property in a later layer replaces one with the same key.
func mergeMetadata(layers ...*Metadata) (merged *Metadata) {
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	for _, layer := range layers {
		if layer == nil {
			continue
		}
		if merged == nil {
			merged = &Metadata{Tags: make(map[string][]string), Properties: make(Properties)}
		}
		for path, tags := range layer.Tags {
			merged.Tags[path] = append([]string{}, union(merged.Tags[path], tags)...)
		}
		maps.Copy(merged.Properties, layer.Properties)
		merged.Sensitive = union(merged.Sensitive, layer.Sensitive)
	}
	return merged
}

// RuleSet is the rules of a data contract, as JSON values: mostly lists of rules, such as
// domainRules. The registry stores them, and clients execute them.
type RuleSet map[string]any

// mergeRuleSets merges the layers and drops null values. It returns nil if all layers are nil. A rule
// in a later layer replaces the rule with the same name in the same list.
func mergeRuleSets(layers ...RuleSet) (merged RuleSet) {
	for _, layer := range layers {
		if layer != nil && merged == nil {
			merged = make(RuleSet)
		}
		for key, value := range layer {
			if rules, isList := value.([]any); isList {
				earlier, _ := merged[key].([]any)
				merged[key] = mergeRules(earlier, rules)
			} else if value != nil {
				merged[key] = value
			}
		}
	}
	return merged
}

func mergeRules(earlier, later []any) []any {
	nameOf := func(rule any) string {
		fields, _ := rule.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	replaced := make(map[string]bool)
	for _, rule := range later {
		replaced[nameOf(rule)] = true
	}
	kept := slices.DeleteFunc(append([]any{}, earlier...), func(rule any) bool { return replaced[nameOf(rule)] })
	return append(kept, later...)
}
