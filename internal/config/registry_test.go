package config

import (
	"testing"
)

func TestTheRegistryIsConsistent(t *testing.T) {
	for _, table := range []*table{brokerTable, topicTable, groupTable, clientMetricsTable} {
		if len(table.byName) != len(table.keys) {
			t.Error("a key is listed twice")
		}
		for _, k := range table.keys {
			if _, err := k.parse(k.fallback.text); err != nil && !k.fallback.null {
				t.Errorf("a default breaks its rule: %v", err)
			}
			if k.help != "" && k.lacking != "" {
				t.Errorf("%s is both honoured and refused", k.name)
			}
			for _, parent := range k.parents {
				if brokerTable.byName[parent] == nil {
					t.Errorf("%s inherits from %s, which is no key", k.name, parent)
				}
			}
		}
	}
	for _, profile := range []string{"dev", "kafka", "edge"} {
		for name, text := range profileDefaults(profile) {
			if err := checkStatic(name, text); err != nil || brokerTable.byName[name].help == "" {
				t.Errorf("the profile %s sets %s, which is invalid (%v) or has no effect", profile, name, err)
			}
		}
	}
}
