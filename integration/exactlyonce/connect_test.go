package exactlyonce

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

// A distributed Connect worker runs the two connectors of testdata/connect. After a kill -9 of it and of the broker, a
// new worker finds both in the broker, and resumes each where it had committed.
func TestConnectResumesSourceAndSink(t *testing.T) {
	t.Parallel()
	broker := harness.StartBroker(t, nil)
	broker.CreateTopic(t, "numbers", 1, nil)
	numbers := follow(t, broker, "numbers")
	rest := harness.FreeAddress(t)
	settings := workerSettings(t, broker.Address, rest).File(t)
	classes := harness.CompileJava(t, "testdata/connect/CounterSource.java", "testdata/connect/PrintSink.java")
	start := func() *harness.Process {
		return harness.Start(t, harness.Java(t, []string{classes, "testdata/connect"}, "org.apache.kafka.connect.cli.ConnectDistributed", settings))
	}

	worker := start()
	for name, config := range map[string]harness.Properties{
		"counter": {"connector.class": "CounterSource", "exactly.once.support": "required"},
		"printer": {"connector.class": "PrintSink", "topics": "numbers"},
	} {
		worker.Await(func() error { return putConnector(t, rest, name, config) })
	}

	// The sink is at-least-once: it resumes between what it had committed and what it had printed.
	var committed, printed int
	for round := range harness.Size(2, 8) {
		if round > 0 {
			broker.Restart()
			worker = start()
		}
		first, err := strconv.Atoi(worker.AwaitLine("sunk "))
		harness.Must(t, err)
		if first < committed || first > printed {
			t.Fatalf("the sink resumed at %d, want from %d to %d", first, committed, printed)
		}
		// A commit beyond the present end of the topic takes both connectors.
		committed = awaitSinkCommit(t, broker, worker, numbers, endOffset(t, broker)+100)
		worker.Kill()

		sunk := sunkValues(worker.Stdout())
		requireCounting(t, "the sink", sunk, first)
		printed = max(printed, first+len(sunk))
	}

	harness.Eventually(t, func() error {
		if numbers.count() < printed {
			return fmt.Errorf("the topic has %d records, and the sink printed %d", numbers.count(), printed)
		}
		return nil
	})
	requireCounting(t, "the source", valuesOf(numbers.records), 0)
	t.Logf("%d numbers", len(numbers.records))
}

func workerSettings(t *testing.T, broker, rest string) harness.Properties {
	t.Helper()
	host, _, err := net.SplitHostPort(rest)
	harness.Must(t, err)
	return harness.Properties{
		"bootstrap.servers":           broker,
		"listeners":                   "http://" + rest,
		"rest.advertised.host.name":   host,
		"group.id":                    "workers",
		"exactly.once.source.support": "enabled",
		"consumer.isolation.level":    "read_committed",
		"key.converter":               "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":             "org.apache.kafka.connect.storage.StringConverter",

		"config.storage.topic":              "connect-configs",
		"offset.storage.topic":              "connect-offsets",
		"status.storage.topic":              "connect-statuses",
		"config.storage.replication.factor": "1",
		"offset.storage.replication.factor": "1",
		"status.storage.replication.factor": "1",

		// These only save time.
		"plugin.discovery":                 "service_load",
		"consumer.session.timeout.ms":      "6000",
		"consumer.heartbeat.interval.ms":   "500",
		"offset.flush.interval.ms":         "200",
		"scheduled.rebalance.max.delay.ms": "0",
	}
}

func putConnector(t *testing.T, rest, name string, config harness.Properties) error {
	t.Helper()
	body, err := json.Marshal(config)
	harness.Must(t, err)
	url := "http://" + rest + "/connectors/" + name + "/config"
	request, err := http.NewRequestWithContext(harness.Context(t), http.MethodPut, url, bytes.NewReader(body))
	harness.Must(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		text, _ := io.ReadAll(response.Body)
		return fmt.Errorf("PUT %s: %s: %s", url, response.Status, text)
	}
	return nil
}

func endOffset(t *testing.T, broker *harness.Broker) int64 {
	t.Helper()
	ends, err := broker.Admin(t).ListEndOffsets(harness.Context(t), "numbers")
	harness.Must(t, errors.Join(err, ends.Error()))
	return ends["numbers"][0].Offset
}

// awaitSinkCommit waits until the sink has committed offset or a later one.
// It returns how many numbers are known to lie before that.
func awaitSinkCommit(t *testing.T, broker *harness.Broker, worker *harness.Process, numbers *follower, offset int64) (number int) {
	t.Helper()
	admin := broker.Admin(t)
	worker.Await(func() error {
		offsets, err := admin.FetchOffsets(t.Context(), "connect-printer")
		if commit, _ := offsets.Lookup("numbers", 0); err == nil && commit.At < offset {
			return fmt.Errorf("the sink has committed %d, want %d", commit.At, offset)
		}
		return err
	})
	numbers.count()
	for number < len(numbers.records) && numbers.records[number].Offset < offset {
		number++
	}
	return number
}

// sunkValues returns the values of PrintSink's whole lines.
func sunkValues(output string) (values []string) {
	for line := range strings.Lines(output) {
		if value, found := strings.CutPrefix(line, "sunk "); found && strings.HasSuffix(value, "\n") {
			values = append(values, strings.TrimSuffix(value, "\n"))
		}
	}
	return values
}
