package config

import (
	"strings"
	"testing"
)

func TestTheRegistryIsConsistent(t *testing.T) {
	for _, table := range []*table{brokerTable, topicTable, groupTable, clientMetricsTable} {
		if len(table.byName) != len(table.keys) {
			t.Error("a key is listed twice")
		}
		for _, k := range table.keys {
			if _, err := k.parse(k.defaultValue.text); err != nil && !k.defaultValue.null {
				t.Errorf("a default breaks its rule: %v", err)
			}
			if k.help != "" && k.missingFeature != "" {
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

func TestMinnowsKeysAreNamedAndReadAlike(t *testing.T) {
	for _, k := range brokerTable.keys {
		isNamedForAFlag := k.name == string(Ephemeral) || k.name == string(TestControls)
		switch {
		case !strings.HasPrefix(k.name, ownPrefix), isNamedForAFlag:
		case (k.kind == kindBool) != strings.HasSuffix(k.name, ".enable"):
			t.Errorf("%s: a switch ends in .enable, and nothing else does", k.name)
		case strings.Contains(k.name, ".bytes") && !k.hasUnits:
			t.Errorf("%s takes no unit", k.name)
		case strings.HasSuffix(k.name, ".file") && checkStatic(k.name, "") == nil:
			t.Errorf("%s takes an empty path, as an unset variable in a script gives", k.name)
		}
	}
}

func TestAKeyOfMinnowsIsNotSuggestedForItsPrefixAlone(t *testing.T) {
	for name, want := range map[string]string{"minnow.brokers": "", "minnow.durabilty": string(Durability), "minow.durability": string(Durability)} {
		if got := brokerTable.suggest(name); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
