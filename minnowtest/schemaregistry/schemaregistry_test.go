package schemaregistry_test

import (
	"fmt"
	"go/build"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/minnow/minnow/minnowtest"
	"github.com/minnow/minnow/minnowtest/schemaregistry"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func expect(t *testing.T, kafka *schemaregistry.Cluster, method, path, body, want string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), method, kafka.URL()+path, strings.NewReader(body))
	response, err := kafka.HTTPClient().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if reply, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(reply), want) {
		t.Fatalf("%s %s gives %s, %v; want %s", method, path, reply, err, want)
	}
}

func TestResetEmptiesTheRegistry(t *testing.T) {
	kafka := schemaregistry.Start(t, minnowtest.WithTopic("orders", 1, "confluent.value.schema.validation=true"))
	expect(t, kafka, "POST", "/subjects/orders-value/versions", `{"schema":"\"int\""}`, `"id":1`)
	kafka.Reset()
	expect(t, kafka, "GET", "/subjects", "", "[]")
	expect(t, kafka, "POST", "/subjects/orders-value/versions", `{"schema":"\"long\""}`, `"id":1`)
}

func TestTheRegistrySurvivesCompactionAndTheLossOfEachBrokerOnFakeTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kafka := schemaregistry.Start(t, minnowtest.WithBrokers(3), minnowtest.WithoutSockets())
		for i, primitive := range []string{"int", "long", "float"} {
			id := i + 1
			expect(t, kafka, "POST", "/subjects/s/versions", fmt.Sprintf(`{"schema":"\"%s\""}`, primitive), fmt.Sprintf(`"id":%d`, id))
			expect(t, kafka, "DELETE", "/subjects/s", "", "[1]")
			expect(t, kafka, "DELETE", "/subjects/s?permanent=true", "", "[1]")
			kafka.Advance(30 * 24 * time.Hour)
			kafka.Kill(id)
			expect(t, kafka, "PUT", "/config", `{"compatibility":"FULL"}`, "FULL")
			kafka.Restart(id)
		}
	})
}

func TestOtherTestsDoNotBuildTheRegistry(t *testing.T) {
	const module = "github.com/minnow/minnow/"
	seen := make(map[string]bool)
	var visit func(directory, chain string)
	visit = func(directory, chain string) {
		if strings.HasPrefix(directory, "internal/registry") {
			t.Error("the registry is imported by way of", chain)
			return
		}
		found, err := build.ImportDir(filepath.Join("../..", directory), 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range found.Imports {
			if next, isOwn := strings.CutPrefix(path, module); isOwn && !seen[next] {
				seen[next] = true
				visit(next, chain+", "+next)
			}
		}
	}
	visit("broker", "broker")
	visit("minnowtest", "minnowtest")
}
