package dropin

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/integration/harness"
)

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	harness.Must(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) string {
	t.Helper()
	harness.Must(t, os.MkdirAll(filepath.Dir(path), 0o750))
	harness.Must(t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// ports stands in for a container's own network: it gives each well-known port a free one.
type ports map[string]string

func (p ports) of(t *testing.T, port string) string {
	if p[port] == "" {
		_, p[port], _ = net.SplitHostPort(harness.FreeAddress(t))
	}
	return p[port]
}

func (p ports) rewrite(t *testing.T, text string) string {
	return regexp.MustCompile(`:2?[89]09[2-4]\b`).ReplaceAllStringFunc(text, func(port string) string { return ":" + p.of(t, port[1:]) })
}

// image is the files of the container image, under a directory.
type image struct {
	t    *testing.T
	root string
	ports
}

func newImage(t *testing.T) *image {
	i := &image{t, t.TempDir(), ports{}}
	harness.Output(t, exec.Command(filepath.Join(harness.Root(t), "deploy/image/install"), i.root))
	harness.Must(t, os.Symlink(harness.MinnowBinary(t), i.path("/usr/local/bin/minnow")))
	return i
}

func (i *image) path(inside string) string { return filepath.Join(i.root, inside) }

// command is "docker run IMAGE ARGUMENTS...", with variables given one to a line.
func (i *image) command(variables string, arguments ...string) *exec.Cmd {
	command := exec.Command(i.path("/usr/local/bin/entrypoint"), arguments...)
	command.Dir = i.path("/var/lib/kafka")
	command.Env = append([]string{"PATH=" + i.path("/usr/local/bin") + ":" + os.Getenv("PATH"), "MINNOW_HTTP=off"},
		strings.Split(strings.TrimSpace(i.rewrite(i.t, variables)), "\n")...)
	return command
}

// start returns when the container says what Testcontainers waits for.
func (i *image) start(variables string, arguments ...string) *harness.Process {
	i.t.Helper()
	process := harness.Start(i.t, i.command(variables, arguments...))
	awaitRunning(process)
	return process
}

func awaitRunning(process *harness.Process) {
	process.AwaitLine("for tools that wait for Kafka: Transitioning from RECOVERY to RUNNING")
}

// published is the container's port 9092.
func (i *image) published() *harness.Endpoint {
	return &harness.Endpoint{Address: "localhost:" + i.of(i.t, "9092"), Replicas: 1}
}

// exercise takes a record through a transaction and a group, which between them use every part of a broker.
func exercise(t *testing.T, endpoint *harness.Endpoint) {
	t.Helper()
	ctx := harness.Context(t)
	endpoint.CreateTopic(t, "exercise", 1, nil)
	producer := endpoint.Client(t, kgo.TransactionalID("exercise"))
	harness.Must(t, producer.BeginTransaction())
	harness.Must(t, producer.ProduceSync(ctx, &kgo.Record{Topic: "exercise", Value: []byte("hello")}).FirstErr())
	harness.Must(t, producer.EndTransaction(ctx, kgo.TryCommit))
	producer.Close()

	consumer := endpoint.Client(t, kgo.ConsumerGroup("exercise"), kgo.ConsumeTopics("exercise"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	fetches := consumer.PollFetches(ctx)
	harness.Must(t, fetches.Err())
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Fatalf("got %d records, want the one", len(records))
	}
	harness.Must(t, consumer.CommitUncommittedOffsets(ctx))
	consumer.Close()
}

func stopCleanly(t *testing.T, process *harness.Process) {
	t.Helper()
	if result := process.Stop(); result.ExitCode != 0 {
		t.Errorf("SIGTERM ends it with code %d:\n%s", result.ExitCode, result.Stderr)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("want %q in:\n%s", want, got)
	}
}
