package dropin

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minnow/minnow/integration/harness"
)

const oneListener = "KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092\n"

// Testcontainers replaces the command with a wait for a script, which it copies in once it knows the published port.
func TestTheImageStartsAsTestcontainersStartsIt(t *testing.T) {
	t.Parallel()
	for _, run := range []string{"/etc/kafka/docker/run", "/etc/confluent/docker/run"} {
		i := newImage(t)
		script := i.path("/tmp/start.sh")
		container := harness.Start(t, i.command(readFile(t, "testdata/testcontainers.env"),
			"sh", "-c", `until [ -f "$0" ]; do sleep 0.1; done; "$0"`, script))
		advertise := i.rewrite(t, "export KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:9092,BROKER://0123456789ab:9093\n")
		// Another test's fork could hold the script open for writing, so a process of its own writes it.
		unfinished := writeFile(t, script+".unfinished", "#!/bin/bash\n"+advertise+i.path(run)+"\n")
		harness.Output(t, i.command("", "sh", "-c", `cp "$0" "$1.new" && mv "$1.new" "$1"`, unfinished, script))
		awaitRunning(container)
		exercise(t, i.published())
	}
}

func TestTheImageReadsAMountedFileAndFlags(t *testing.T) {
	t.Parallel()
	i := newImage(t)
	writeFile(t, i.path("/mnt/shared/config/server.properties"), "num.partitions=2\nlog.dirs="+i.path("/elsewhere"))
	stopCleanly(t, i.start(oneListener, "--topic", "flagged"))
	container := i.start(oneListener + "KAFKA_NUM_PARTITIONS=3\nKAFKA_CREATE_TOPICS=created")
	topics, err := i.published().Admin(t).ListTopics(harness.Context(t))
	harness.Must(t, err)
	if len(topics["flagged"].Partitions) != 2 || len(topics["created"].Partitions) != 3 {
		t.Errorf("the topics are %+v", topics)
	}
	stopCleanly(t, container)
	if unused, _ := os.ReadDir(i.path("/var/lib/kafka/data")); len(unused) > 0 {
		t.Errorf("the image's own data directory has %v", unused)
	}
}

func TestTheImageRefusesKafkasVolumeAndBadSettings(t *testing.T) {
	t.Parallel()
	for _, volume := range []string{"/var/lib/kafka/data", "/bitnami/kafka/data"} {
		i := newImage(t)
		writeFile(t, i.path(volume+"/meta.properties"), "version=1\n")
		result := harness.Run(t, i.command(oneListener))
		wantText(t, result.Stderr, "belongs to Apache Kafka")
		if files, _ := filepath.Glob(i.path(volume + "/*")); result.ExitCode != 1 || result.Stdout != "" || len(files) != 1 {
			t.Errorf("exit %d, stdout %q, and the volume has %q", result.ExitCode, result.Stdout, files)
		}
	}
	result := harness.Run(t, newImage(t).command("KAFKA_NUM_PARTITIONS=many"))
	if result.ExitCode != 2 || !strings.HasPrefix(result.Stderr, "minnow: KAFKA_NUM_PARTITIONS: ") || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("exit %d: %s", result.ExitCode, result.Stderr)
	}
}

func TestHealthChecksAndInitContainersFindKafkasTools(t *testing.T) {
	t.Parallel()
	i := newImage(t)
	container := i.start(oneListener)
	// check runs a command line, in which ... stands for the broker's address.
	check := func(line string, code int, output string) {
		t.Helper()
		words := strings.Fields(strings.Replace(line, "...", "--bootstrap-server "+i.published().Address, 1))
		if filepath.IsAbs(words[0]) {
			words[0] = i.path(words[0])
		}
		result := harness.Run(t, i.command("", words...))
		if result.ExitCode != code || !strings.Contains("^"+result.Stdout+result.Stderr+"$", output) {
			t.Errorf("%s: exit %d, want %d and %q:\n%s%s", line, result.ExitCode, code, output, result.Stdout, result.Stderr)
		}
	}
	check("kafka-broker-api-versions ...", 0, i.published().Address)
	check("/opt/kafka/bin/kafka-broker-api-versions.sh ...", 0, i.published().Address)
	check("kafka-topics ... --list", 0, "^$")
	for range 2 {
		check("kafka-topics.sh ... --create --if-not-exists --topic orders --partitions=3 --replication-factor 1 --config retention.ms=5", 0, "3 partitions")
	}
	check("kafka-topics ... --create --topic orders", 1, "exists")
	check("/opt/bitnami/kafka/bin/kafka-topics.sh --create --topic=prices ...", 0, "Created topic prices")
	check("kafka-topics ... --list", 0, "^orders\nprices\n$")
	check("kafka-topics ... --list --topic pri.*", 0, "^prices\n$")
	check("kafka-topics ... --describe", 0, "retention.ms")
	check("kafka-topics ... --delete --topic orders", 0, "orders")
	check("kafka-topics ... --describe --topic orders", 1, "orders")
	check("kafka-topics ... --delete --if-exists --topic orders", 0, "")
	check("kafka-topics ... --alter --topic prices", 1, "does not take --alter")
	check("kafka-topics ... --list --delete --topic prices", 1, "needs one of")
	check("kafka-topics --list", 1, "needs --bootstrap-server")
	stopCleanly(t, container)
	check("kafka-topics ... --list", 1, i.of(t, "9092"))
}

func TestNoVariableOrFlagMovesTheImagesData(t *testing.T) {
	t.Parallel()
	i := newImage(t)
	stopCleanly(t, i.start(oneListener, "--topic", "kept"))
	container := i.start(oneListener + "KAFKA_CFG_NUM_PARTITIONS=3")
	wantText(t, harness.Output(t, i.command("", "kafka-topics", "--list", "--bootstrap-server", i.published().Address)), "kept")
	stopCleanly(t, container)

	elsewhere := i.path("/elsewhere")
	for variable, flags := range map[string][]string{
		"KAFKA_LOG_DIRS=" + elsewhere:  nil,
		"MINNOW_DATA_DIR=" + elsewhere: nil,
		"KAFKA_NUM_PARTITIONS=1":       {"--data-dir", elsewhere},
		"MINNOW_CONFIG=" + writeFile(t, i.path("/server.properties"), "log.dir="+elsewhere): nil,
	} {
		if result := harness.Run(t, i.command(oneListener+variable, flags...)); result.ExitCode != 2 || !strings.Contains(result.Stderr, "/var/lib/kafka/data") {
			t.Errorf("%s %s: exit %d: %s", variable, flags, result.ExitCode, result.Stderr)
		}
	}
}
