package config

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated part of docs/configuration.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path, marker = "../../docs/configuration.md", " -update -->\n"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written, generated, ok := strings.Cut(string(page), marker)
	switch {
	case !ok:
		t.Fatalf("%s has lost the comment that begins its generated part", path)
	case *update:
		if err := os.WriteFile(path, []byte(written+marker+reference()), 0o600); err != nil {
			t.Fatal(err)
		}
	case generated != reference():
		t.Errorf("%s is stale: run go test ./internal/config -run TestReferenceIsCurrent -update", path)
	}
}

func reference() string {
	own := func(k *key) bool { return strings.HasPrefix(k.name, ownPrefix) }
	honoured := func(k *key) bool { return k.help != "" }
	refused := func(k *key) bool { return k.missingFeature != "" }
	inert := func(k *key) bool { return !honoured(k) && !refused(k) }

	var page strings.Builder
	writeProfiles(&page)
	page.WriteString("\n## Minnow's keys\n")
	writeTable(&page, brokerTable, own)
	page.WriteString("\n## Broker keys\n\n### Honoured\n")
	writeTable(&page, brokerTable, func(k *key) bool { return honoured(k) && !own(k) })
	page.WriteString("\n### Without effect\n")
	writeNames(&page, brokerTable, inert)
	page.WriteString("\n### Refused, unless empty or at Kafka's default\n")
	writeNames(&page, brokerTable, refused)
	page.WriteString("\n## Topic configs\n\n### Honoured\n")
	writeTable(&page, topicTable, honoured)
	page.WriteString("\n### Without effect\n")
	writeNames(&page, topicTable, inert)
	page.WriteString("\n### Refused, unless at Kafka's default\n")
	writeNames(&page, topicTable, refused)
	page.WriteString("\n## Group configs\n\n### Honoured\n")
	writeTable(&page, groupTable, honoured)
	page.WriteString("\n### Without effect\n")
	writeNames(&page, groupTable, inert)
	page.WriteString("\n### Refused, unless at Kafka's default\n")
	writeNames(&page, groupTable, refused)
	return page.String()
}

func writeProfiles(page *strings.Builder) {
	page.WriteString("\n## Profiles\n\nA profile is only a set of defaults. `kafka` has Kafka's. It is the default for a node with peers. `dev`, the default\n" +
		"otherwise, lets code that was written for a cluster run at once on one broker. With `--ephemeral` or `--test-controls` it also\n" +
		"sets [`minnow.replace.disconnected.members.enable`](groups.md#members-that-die).\n" +
		"`edge` is for small machines. The tables further down give the defaults of `kafka`.\n\n" +
		"A cluster caps the replication factor only if you ask for `dev` or set `minnow.cap.replication.factor.enable` yourself. So `edge` caps it\n" +
		"only on a lone broker, and with two voters it gives the internal topics two replicas.\n\n" +
		"| Key | `kafka` | `dev` | `edge` |\n|---|---|---|---|\n")
	dev, edge := profileDefaults("dev"), profileDefaults("edge")
	names := slices.AppendSeq(slices.Collect(maps.Keys(dev)), maps.Keys(edge))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		kafka := brokerTable.byName[name].defaultValue.text
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", name, kafka, cmp.Or(dev[name], kafka), cmp.Or(edge[name], kafka))
	}
}

func writeTable(page *strings.Builder, t *table, include func(*key) bool) {
	typeNames := map[kind]string{
		kindBool: "boolean", kindString: "string", kindInt: "int", kindShort: "short", kindLong: "long", kindDouble: "double", kindList: "list",
		kindClass: "class", kindPassword: "password",
	}
	page.WriteString("\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n")
	for _, k := range t.keys {
		if !include(k) {
			continue
		}
		values, fallback, meaning := typeNames[k.kind], "", k.help
		if k.hasUnits {
			values = "size"
		}
		if k.rule.expected != "" {
			values += ", " + strings.Replace(k.rule.expected, "other than empty", "not empty", 1)
		}
		if k.defaultValue.text != "" {
			fallback = "`" + strings.ReplaceAll(k.defaultValue.text, ",", "`,`") + "`"
		}
		if k.scope == clusterWide {
			meaning += " Dynamic."
		}
		if len(k.parents) > 0 {
			meaning += " Inherits `" + k.parents[0] + "`."
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", k.name, values, fallback, meaning)
	}
}

// writeNames lists keys, with a line for each first word.
func writeNames(page *strings.Builder, t *table, include func(*key) bool) {
	previous := ""
	for _, k := range t.keys {
		if !include(k) {
			continue
		}
		if word, _, _ := strings.Cut(k.name, "."); word != previous {
			page.WriteString("\n- ")
			previous = word
		} else {
			page.WriteString(", ")
		}
		page.WriteString("`" + k.name + "`")
	}
	page.WriteString("\n")
}
