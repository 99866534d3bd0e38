package service_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/testcluster/seed"
)

func settingsWithSeed(t *testing.T, content string, values map[string]string) *config.Settings {
	path := filepath.Join(t.TempDir(), "seed.yaml")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	settings, err := config.Resolve(config.Layer{Values: map[string]string{"minnow.seed": path, "minnow.listen": "127.0.0.1:0"}}, config.Layer{Values: values})
	must(t, err)
	return settings
}

const seededSchema = "schemas:\n- {subject: s, schema: {type: record, name: R, fields: [{name: total, type: int}]}}\n"

func TestAMistakeInASeedsSchemasNamesItsLine(t *testing.T) {
	for rest, want := range map[string]string{
		"- {subject: s, schema: '\"int\"'}":                                       "line 3: Schema being registered is incompatible",
		"- {subject: t, schema: '{'}":                                             "line 3: Invalid schema",
		"- {subject: t, type: xml, schema: a}":                                    "line 3: Invalid schema type",
		"- {subject: t, file: none.avsc}":                                         "line 3: cannot read the schema file",
		"- {subject: t}":                                                          "line 3: a schema needs either",
		"- {subject: t, schema: '\"int\"', compatibility: X}":                     "line 3: ",
		"- {subject: t, schema: R, references: [{name: R, subject: u}]}":          `line 3: the subject "u" has no schema in this file`,
		"topics:\n- {name: a, valueSchema: {subject: s, version: 2}}":             "line 4: version is \"2\", but must be a whole number from 1 to 1",
		"topics:\n- {name: a, valueSchema: {subject: s, message: M}}":             "line 4: version 1 of the subject \"s\": only a Protobuf",
		"topics:\n- name: a\n  valueSchema: s\n  records:\n  - value: {total: x}": "line 7: its value does not fit version 1 of the subject \"s\": field total",
	} {
		settings := settingsWithSeed(t, seededSchema+rest, nil)
		initial, err := seed.Load(settings)
		if err == nil {
			_, err = service.CheckSeed(t.Context(), initial, settings)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", rest, err, want)
		}
	}
}

func TestASeedWithSchemasNeedsTheRegistryAndIsWrittenOnceOnDisk(t *testing.T) {
	settings := settingsWithSeed(t, seededSchema+"topics: [{name: a, partitions: 1, valueSchema: s, records: [value: {total: 1}]}]", map[string]string{"log.dirs": t.TempDir()})
	if _, err := node.Start(t.Context(), node.Options{Settings: settings}); err == nil || !strings.Contains(err.Error(), "has no schema registry") {
		t.Fatal("a broker without the registry gives", err)
	}
	for range 2 {
		n, err := node.Start(t.Context(), node.Options{Settings: settings, NewSchemaRegistry: service.Factory("test")})
		must(t, err)
		partition, err := n.Replicas().Partition(n.Image().Topic("a").ID, 0)
		must(t, err)
		if got := partition.Log().Offsets().HighWatermark; got != 1 {
			t.Errorf("the topic has %d records", got)
		}
		must(t, n.Close())
	}
}
