package service_test

import (
	"encoding/binary"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/admin"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/registry/schema"
)

func TestTheDoctorNamesTopicsWithUnknownSchemasAndNoOthers(t *testing.T) {
	cluster := start(t, 3, withRegistry(), "minnow.topics=known:1,unknown:2,guid:1,numbers:1,binary:1,mixed:1")
	client, err := admin.New(kgo.SeedBrokers(cluster.Addrs()...))
	must(t, err)
	defer client.Close()
	expect := func(when string, want ...string) (evidence string) {
		t.Helper()
		found, err := client.Doctor(t.Context())
		must(t, err)
		var topics []string
		for _, finding := range found.Findings {
			if finding.Kind == report.UnknownSchema {
				topics, evidence = append(topics, finding.Topic), finding.Evidence
			}
		}
		if !slices.Equal(topics, want) {
			t.Errorf("%s, the doctor names %q, want %q", when, topics, want)
		}
		return evidence
	}
	payload := []byte("\x02\x08text")
	records := []*kgo.Record{
		{Topic: "known", Value: schema.WithPrefix(1, payload)},
		{Topic: "unknown", Key: schema.WithPrefix(7, payload), Value: []byte("text"), Partition: 1},
		{Topic: "guid", Value: payload, Headers: []kgo.RecordHeader{{Key: schema.ValueHeader, Value: []byte("\x010123456789abcdef")}}},
		{Topic: "numbers", Key: binary.BigEndian.AppendUint64(nil, 1_800_000_000_000), Value: make([]byte, 20)},
		{Topic: "binary", Value: []byte("\xffabcdefghi")}, {Topic: "binary", Value: schema.WithPrefix(9, payload)},
		{Topic: "mixed", Value: []byte("text")}, {Topic: "mixed", Value: schema.WithPrefix(9, payload)},
	}
	must(t, connect(t, cluster, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), records...).FirstErr())
	expect("while the registry is unused")

	schemas := registryOf(cluster, 0)
	for i := range cluster.Nodes() { // Afterwards each broker knows of the registry's topic.
		_, err = registryOf(cluster, i).Register(t.Context(), "mixed-value", record("R"))
		must(t, err)
	}
	if evidence := expect("once it is used", "guid", "mixed", "unknown"); !strings.HasPrefix(evidence, "The key at offset 0 of partition 1 names the schema 7.") {
		t.Error("the evidence is", evidence)
	}

	must(t, schemas.Call(t.Context(), http.MethodPut, "/mode/old", nil, map[string]string{"mode": "IMPORT"}, nil))
	must(t, schemas.Call(t.Context(), http.MethodPost, "/subjects/old/versions", nil, registry.Version{ID: 7, Definition: record("Old")}, nil))
	expect("after an import", "guid", "mixed")
}
