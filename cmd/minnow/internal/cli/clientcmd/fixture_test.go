package clientcmd

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link/uplink"
	"github.com/minnow/minnow/internal/registry/service"
	"github.com/minnow/minnow/internal/testcluster/localcluster"
)

// shell runs commands against a cluster of its own.
type shell struct {
	*testing.T
	cluster     *localcluster.Cluster
	environment []string
	stdin       io.Reader
	// terminal is whether the three streams pass for one.
	terminal bool
}

// startCluster takes settings as KEY=VALUE.
func startCluster(t *testing.T, brokers int, settings ...string) shell {
	t.Helper()
	layers := []config.Layer{{Values: map[string]string{
		"minnow.listen": "127.0.0.1:0", "minnow.ephemeral": "true", "offsets.topic.num.partitions": "2",
		"transaction.state.log.num.partitions": "1", "share.coordinator.state.topic.num.partitions": "1",
	}}}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		layers = append(layers, config.Layer{Values: map[string]string{name: value}})
	}
	resolved, err := config.Resolve(layers...)
	must(t, err)
	plan, err := localcluster.NewPlan(brokers, resolved)
	must(t, err)
	options := localcluster.Options{NewSchemaRegistry: service.Factory("test"), Attach: []func(context.Context, *node.Node){uplink.Attach}}
	cluster, err := localcluster.Start(t.Context(), plan, options)
	must(t, err)
	t.Cleanup(func() { cluster.Close() })
	return shell{T: t, cluster: cluster, environment: []string{"MINNOW_BOOTSTRAP=" + cluster.Addrs()[0]}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s shell) with(input string) shell {
	s.stdin = strings.NewReader(input)
	return s
}

func (s shell) typing(input string) shell {
	s.terminal = true
	return s.with(input)
}

type stream struct {
	io.Reader
	io.Writer
	terminal bool
}

func (s stream) IsTerminal() bool { return s.terminal }

// exec splits a line at spaces.
func (s shell) exec(ctx context.Context, line string, stdout, stderr io.Writer) int {
	if s.stdin == nil {
		s = s.with("")
	}
	p := cli.Process{
		Arguments: strings.Split(line, " "), Environment: s.environment,
		Stdin: stream{s.stdin, nil, s.terminal}, Stdout: stream{nil, stdout, s.terminal}, Stderr: stream{nil, stderr, s.terminal},
	}
	root := &cobra.Command{Use: "minnow"}
	root.AddCommand(Topic(p), Produce(p), Consume(p), Schema(p), Group(p), Transaction(p), ACL(p), User(p), Cluster(p), Health(p))
	return cli.Run(ctx, p, root)
}

// expect runs a line, which must exit with code and print each text to one of its
// streams, where any run of spaces counts as one. It returns standard output.
func (s shell) expect(code int, line string, texts ...string) string {
	s.Helper()
	var stdout, stderr strings.Builder
	got := s.exec(s.Context(), line, &stdout, &stderr)
	printed := strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
	for _, text := range append(texts, "") {
		if got != code || !strings.Contains(printed, text) {
			s.Fatalf("minnow %s: exit %d, want %d and %q, after\n%s%s", line, got, code, text, stdout.String(), stderr.String())
		}
	}
	return stdout.String()
}

func (s shell) ok(line string, texts ...string) string {
	s.Helper()
	return s.expect(cli.ExitSuccess, line, texts...)
}

// prints runs a line whose whole output is known.
func (s shell) prints(line, want string) {
	s.Helper()
	if got := s.ok(line); got != want {
		s.Fatalf("minnow %s printed %q, want %q", line, got, want)
	}
}

// eventually repeats a line until it prints a text.
func (s shell) eventually(line, text string) {
	s.Helper()
	deadline := time.Now().Add(time.Minute)
	for range time.Tick(10 * time.Millisecond) {
		var output strings.Builder
		if s.exec(s.Context(), line, &output, &output); strings.Contains(strings.Join(strings.Fields(output.String()), " "), text) {
			return
		} else if time.Now().After(deadline) {
			s.Fatalf("minnow %s never printed %q, but\n%s", line, text, output.String())
		}
	}
}

func decode[T any](s shell, line string) (value T) {
	s.Helper()
	must(s.T, json.Unmarshal([]byte(s.ok(line+" --json")), &value))
	return value
}

// job is a command that runs in the background.
type job struct {
	stdout    *bufio.Reader
	interrupt func()
	// wait returns the exit code and standard error.
	wait func() (int, string)
}

func (s shell) background(line string) job {
	ctx, interrupt := context.WithCancel(s.Context())
	stdout, pipe := io.Pipe()
	var stderr strings.Builder
	exited := make(chan int, 1)
	go func() {
		defer pipe.Close()
		exited <- s.exec(ctx, line, pipe, &stderr)
	}()
	return job{bufio.NewReader(stdout), interrupt, func() (int, string) {
		_, _ = io.Copy(io.Discard, stdout) // A pipe that is closed gives no error.
		return <-exited, stderr.String()
	}}
}

func (s shell) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(s.cluster.Addrs()...), kgo.MetadataMinAge(10*time.Millisecond))...)
	must(s.T, err)
	s.Cleanup(client.Close)
	return client
}

func (s shell) file(content string) string {
	path := filepath.Join(s.TempDir(), "input")
	must(s.T, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// answer is a user who does something else before agreeing.
type answer func()

func (a answer) Read(buffer []byte) (int, error) {
	a()
	return copy(buffer, "y\n"), nil
}

func (s shell) agreeingAfter(meanwhile func()) shell {
	s.terminal, s.stdin = true, answer(meanwhile)
	return s
}
