package differential

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"text/template"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/integration/harness"
)

var update = flag.Bool("update", false, "rewrite docs/compatibility.md")

type apiRow struct {
	Key                 int16
	Name, Minnow, Kafka string
}

// checkCompatibilityPage compares the page with what the two brokers advertise now.
func checkCompatibilityPage(t *testing.T, pair *brokerPair) {
	t.Helper()
	root := harness.Root(t)
	var apis []apiRow
	for _, key := range slices.Sorted(maps.Keys(pair.kafka.served)) {
		apis = append(apis, apiRow{key.Int16(), kafkaName(key), pair.minnow.versionsOf(key), pair.kafka.versionsOf(key)})
	}
	page, err := template.New("compatibility.md.tmpl").Funcs(template.FuncMap{
		"join": strings.Join,
		// pinned finds the version that follows a name in one of the integration module's files.
		"pinned": func(file, name string) (string, error) {
			pins, err := os.ReadFile(filepath.Join(root, "integration", file))
			match := regexp.MustCompile(regexp.QuoteMeta(name) + `\W+v?(\d[\d.]+)`).FindSubmatch(pins)
			if match == nil {
				return "", fmt.Errorf("%s does not pin %s: %w", file, name, err)
			}
			return string(match[1]), nil
		},
	}).ParseFiles(filepath.Join("testdata", "compatibility.md.tmpl"))
	harness.Must(t, err)
	var want bytes.Buffer
	harness.Must(t, page.Execute(&want, map[string]any{"APIs": apis, "Departures": Deliberate()}))

	path := filepath.Join(root, "docs", "compatibility.md")
	if *update {
		harness.Must(t, os.WriteFile(path, want.Bytes(), 0o600))
	}
	if got, _ := os.ReadFile(path); !bytes.Equal(got, want.Bytes()) {
		t.Error("docs/compatibility.md is out of date: in integration, run go test ./differential -run Replies/page -update")
	}
}

func (b *side) versionsOf(key kmsg.Key) string {
	switch versions, served := b.served[key]; {
	case !served:
		return "absent"
	case versions.oldest == versions.newest:
		return fmt.Sprint(versions.newest)
	default:
		return fmt.Sprintf("%d to %d", versions.oldest, versions.newest)
	}
}

// kafkaName undoes kmsg's spelling of an API's name.
func kafkaName(key kmsg.Key) string {
	return strings.NewReplacer(
		"SASL", "Sasl", "SCRAM", "Scram", "ACL", "Acl", "ID", "Id", "AlterPartitionAssignments", "AlterPartitionReassignments",
	).Replace(key.Name())
}
