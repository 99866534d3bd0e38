package main

import (
	"strings"
	"testing"

	"github.com/minnow/minnow/cmd/minnow/internal/cli"
)

func TestConfigTellsWhereEachValueComesFrom(t *testing.T) {
	file := writeFile(t, "num.partitions=2\nlog.retention.hours=3\nnum.io.threads=4\n")
	environment := []string{
		"KAFKA_NUM_PARTITIONS=5", "KAFKA_BROKER_ID=6", "KAFKA_MESSAGE_MAX_BYTES=1", "MINNOW_MESSAGE_MAX_BYTES=7", "KAFKA_SSL_KEY_PASSWORD=hunter2",
	}
	code, stdout, stderr := runToEnd(t, environment, "config", "--kafka-env", "--config", file, "--listen", "127.0.0.1:8")
	if code != cli.ExitSuccess || strings.Contains(stdout+stderr, "hunter2") {
		t.Fatalf("exit %d: %s%s", code, stdout, stderr)
	}
	table := strings.Join(strings.Fields(strings.ReplaceAll(stdout, "\n", " ; ")), " ")
	for _, want := range []string{
		"num.partitions KAFKA_NUM_PARTITIONS 5", "node.id KAFKA_BROKER_ID 6", "message.max.bytes MINNOW_MESSAGE_MAX_BYTES 7",
		"log.retention.hours " + file + " 3", "num.io.threads " + file + " 4 (no effect)",
		"listeners --listen PLAINTEXT://127.0.0.1:8", "ssl.key.password KAFKA_SSL_KEY_PASSWORD (hidden)",
		"group.initial.rebalance.delay.ms profile dev 0", "minnow.durability default sync",
	} {
		if !strings.Contains(table, "; "+want+" ;") {
			t.Errorf("no row %q in\n%s", want, stdout)
		}
	}
}

func TestConfigReadsKafkasVariablesOnlyWhenAsked(t *testing.T) {
	for want, environment := range map[string][]string{
		"[]\n": {"KAFKA_NUM_PARTITIONS=5"},
		`[{"name":"num.partitions","value":"5","source":"KAFKA_NUM_PARTITIONS","sensitive":false,"hasEffect":true}]` + "\n": {
			"KAFKA_NUM_PARTITIONS=5", "MINNOW_KAFKA_ENV=true",
		},
	} {
		if _, stdout, stderr := runToEnd(t, environment, "config", "--json", "--changed", "num.partitions"); stdout != want || stderr != "" {
			t.Errorf("%s: got %s%s, want %s", environment, stdout, stderr, want)
		}
	}
}

func TestConfigRefusesWhatServeWould(t *testing.T) {
	seed := writeFile(t, "topics:\n  - name: t\n    partitions: many\n")
	for want, given := range map[string]struct{ environment, arguments []string }{
		`KAFKA_NUM_PARTITIONS: num.partitions is "x"`: {[]string{"KAFKA_NUM_PARTITIONS=x"}, nil},
		"KAFKA_AUTHORIZER_CLASS_NAME: ":               {[]string{"KAFKA_AUTHORIZER_CLASS_NAME=com.example.Own"}, nil},
		`KAFKA_CREATE_TOPICS: the topic "a:1:1:tidy"`: {[]string{"KAFKA_CREATE_TOPICS=a:1:1:tidy"}, nil},
		`line 3: partitions is "many"`:                {nil, []string{"--seed", seed}},
		`no key contains "nothing"`:                   {nil, []string{"nothing"}},
	} {
		code, stdout, stderr := runToEnd(t, given.environment, append([]string{"config", "--kafka-env"}, given.arguments...)...)
		if code != cli.ExitUsage || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("exit %d, stdout %q, stderr %q; want %q", code, stdout, stderr, want)
		}
	}
}
