package datacmd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/cmd/minnow/internal/cli"
	"github.com/minnow/minnow/cmd/minnow/internal/recovery/backup"
	"github.com/minnow/minnow/cmd/minnow/internal/web/httpapi"
	"github.com/minnow/minnow/internal/config"
)

// site is nodes whose data directories outlive them. Its methods fail the test on any error.
type site struct {
	t        *testing.T
	ctx      context.Context
	root     string
	settings map[string]string

	mu    sync.Mutex
	nodes map[int32]*node.Node
	// controllers has the address behind each name in the voter list.
	controllers map[string]string
	logs        bytes.Buffer
}

// newSite starts no node. With a size above 1, its nodes are voters of one cluster.
func newSite(t *testing.T, size int, settings ...string) *site {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	s := &site{t: t, ctx: ctx, root: t.TempDir(), nodes: map[int32]*node.Node{}, controllers: map[string]string{}, settings: map[string]string{
		"listeners": "PLAINTEXT://127.0.0.1:0", "minnow.http": "127.0.0.1:0", "group.initial.rebalance.delay.ms": "0",
		"offsets.topic.num.partitions": "2", "transaction.state.log.num.partitions": "2",
	}}
	if size > 1 {
		var voters []string
		for id := 1; id <= size; id++ {
			voters = append(voters, fmt.Sprintf("%d@node%[1]d:9093", id))
		}
		maps.Copy(s.settings, map[string]string{
			"listeners": "PLAINTEXT://127.0.0.1:0,CONTROLLER://127.0.0.1:9093", "controller.quorum.voters": strings.Join(voters, ","),
			"replica.fetch.backoff.ms": "20", "controlled.shutdown.enable": "false", "broker.session.timeout.ms": "60000",
		})
	}
	for i := 0; i < len(settings); i += 2 {
		s.settings[settings[i]] = settings[i+1]
	}
	t.Cleanup(func() {
		for _, n := range s.nodes {
			_ = n.Close()
		}
		if cancel(); t.Failed() {
			t.Log(s.log())
		}
	})
	return s
}

func (s *site) must(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Fatal(err)
	}
}

func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs.Write(line)
}

func (s *site) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logs.String()
}

func (s *site) dir(id int32) string     { return s.path(fmt.Sprint("node", id)) }
func (s *site) path(name string) string { return filepath.Join(s.root, name) }

func (s *site) start(ids ...int32) {
	s.t.Helper()
	s.must(s.tryStart(ids...))
}

func (s *site) tryStart(ids ...int32) error {
	errs := make([]error, len(ids))
	var starts sync.WaitGroup
	for i, id := range ids {
		starts.Go(func() { errs[i] = s.startOne(id) })
	}
	starts.Wait()
	return errors.Join(errs...)
}

func (s *site) startOne(id int32) error {
	values := maps.Clone(s.settings)
	values["node.id"], values["log.dirs"] = fmt.Sprint(id), s.dir(id)
	settings, err := config.Resolve(config.Layer{Source: "the test", Values: values})
	if err != nil {
		return err
	}
	n, err := node.Start(s.ctx, node.Options{
		Settings: settings, Logger: slog.New(slog.NewTextHandler(s, nil)).With("self", id), Dial: s.dial,
		Listen: func(ctx context.Context, network, address string) (net.Listener, error) {
			socket, err := new(net.ListenConfig).Listen(ctx, network, "127.0.0.1:0")
			if err == nil && strings.HasSuffix(address, ":9093") {
				s.mu.Lock()
				defer s.mu.Unlock()
				s.controllers[fmt.Sprintf("node%d:9093", id)] = socket.Addr().String()
			}
			return socket, err
		},
	})
	if err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.nodes[id] = n
	}
	return err
}

func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	s.mu.Lock()
	bound, isController := s.controllers[address]
	s.mu.Unlock()
	if isController {
		address = bound
	} else if strings.HasSuffix(address, ":9093") {
		return nil, syscall.ECONNREFUSED
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

func (s *site) stop(ids ...int32) {
	s.t.Helper()
	errs := make([]error, len(ids))
	var stops sync.WaitGroup
	for i, id := range ids {
		n := s.nodes[id]
		s.mu.Lock()
		delete(s.nodes, id)
		delete(s.controllers, fmt.Sprintf("node%d:9093", id))
		s.mu.Unlock()
		stops.Go(func() { errs[i] = n.Close() })
	}
	stops.Wait()
	s.must(errors.Join(errs...))
}

// serveBackups returns the URL of an HTTP endpoint for a running node.
func (s *site) serveBackups(id int32) string {
	s.t.Helper()
	n := s.nodes[id]
	server, err := httpapi.Listen(s.ctx, n.Settings(), n.Logger())
	s.must(err)
	s.t.Cleanup(server.Close)
	server.Serve(httpapi.Options{Nodes: func() []*node.Node { return []*node.Node{n} }, Routes: []httpapi.Route{backup.Route()}})
	return server.URL()
}

// minnow runs a command that must exit with a code, and returns all that it printed.
func (s *site) minnow(wantCode int, arguments ...string) string {
	s.t.Helper()
	code, stdout, stderr := runToEnd(s.t, nil, arguments...)
	if code != wantCode {
		s.t.Fatalf("minnow %s: exit %d, want %d\n%s%s", strings.Join(arguments, " "), code, wantCode, stdout, stderr)
	}
	return stdout + stderr
}

// result is minnow with --json.
func (s *site) result(into any, wantCode int, arguments ...string) {
	s.t.Helper()
	s.must(json.NewDecoder(strings.NewReader(s.minnow(wantCode, append(arguments, "--json")...))).Decode(into))
}

func (s *site) wantText(got string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			s.t.Fatalf("%q is not in:\n%s", want, got)
		}
	}
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	s.t.Helper()
	var seeds []string
	for _, n := range s.nodes {
		seeds = append(seeds, n.Addr())
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(seeds...), kgo.MetadataMinAge(10 * time.Millisecond), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.ProducerLinger(0), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.DisableClientMetrics(), kgo.UnknownTopicRetries(-1),
	}, options...)...)
	s.must(err)
	s.t.Cleanup(client.Close)
	return client
}

func (s *site) createTopic(name string, partitions int32, replicas int16, configs map[string]*string) {
	s.t.Helper()
	client := s.client()
	defer client.Close()
	_, err := kadm.NewClient(client).CreateTopic(s.ctx, partitions, replicas, configs, name)
	s.must(err)
}

// produce writes count batches of one record to a partition, and returns the producer's id.
func (s *site) produce(topic string, partition int32, count int) int64 {
	s.t.Helper()
	client := s.client()
	defer client.Close()
	record := new(kgo.Record)
	for range count {
		record = &kgo.Record{Topic: topic, Partition: partition, Value: bytes.Repeat([]byte{'v'}, 300)}
		s.must(client.ProduceSync(s.ctx, record).FirstErr())
	}
	return record.ProducerID
}

// readAll appends a record to a partition, and returns all that a read_committed
// consumer gets before that one.
func (s *site) readAll(topic string, partition int32) (records []*kgo.Record) {
	s.t.Helper()
	client := s.client(kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	last := &kgo.Record{Topic: topic, Partition: partition, Value: []byte("last")}
	s.must(client.ProduceSync(s.ctx, last).FirstErr())
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}})
	for {
		fetches := client.PollFetches(s.ctx)
		s.must(fetches.Err())
		for _, record := range fetches.Records() {
			if record.Offset == last.Offset {
				return records
			}
			records = append(records, record)
		}
	}
}

func (s *site) wantOffsets(topic string, partition int32, want string) {
	s.t.Helper()
	var offsets []int64
	for _, record := range s.readAll(topic, partition) {
		offsets = append(offsets, record.Offset)
	}
	if fmt.Sprint(offsets) != want {
		s.t.Fatalf("%s-%d has the offsets %v, want %s", topic, partition, offsets, want)
	}
}

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	for poll := time.Tick(2 * time.Millisecond); !holds(); {
		select {
		case <-poll:
		case <-s.ctx.Done():
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// awaitHealth waits until every node knows of so many voters, and of full ISRs.
func (s *site) awaitHealth(voters int) {
	s.t.Helper()
	s.await("the cluster is whole", func() bool {
		for _, n := range s.nodes {
			count := 0
			for _, member := range n.Metadata().Members() {
				if member.Voter {
					count++
				}
			}
			for topic := range n.Image().Topics() {
				for _, p := range topic.Partitions {
					if len(p.ISR) < len(p.Replicas) {
						return false
					}
				}
			}
			if count != voters || n.LiveBrokers() != len(s.nodes) {
				return false
			}
		}
		return true
	})
}

// partitionDir returns where a running node keeps a partition.
func (s *site) partitionDir(id int32, topic string, partition int) string {
	return filepath.Join(s.dir(id), "partitions", fmt.Sprintf("%x-%d", s.nodes[id].Image().Topic(topic).ID, partition))
}

// flip inverts one bit of a file, counting from its end if the position is negative.
func (s *site) flip(path string, position int) {
	s.t.Helper()
	data, err := os.ReadFile(path)
	s.must(err)
	data[(len(data)+position)%len(data)] ^= 0x10
	s.must(os.WriteFile(path, data, 0o600))
}

// contents returns every file under a directory.
func (s *site) contents(directory string) map[string]string {
	s.t.Helper()
	files := map[string]string{}
	s.must(filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

// runToEnd runs a command line, as minnow would.
func runToEnd(t *testing.T, environment []string, arguments ...string) (code int, stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	p := cli.Process{Arguments: arguments, Environment: environment, Stdout: &out, Stderr: &errs}
	root := &cobra.Command{Use: "minnow"}
	root.AddCommand(Backup(p), Restore(p), Check(p), Metadata(p))
	return cli.Run(t.Context(), p, root), out.String(), errs.String()
}
