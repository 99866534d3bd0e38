package formats

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link/uplink"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/minnowtest"
)

// writtenAt is what the clock showed when the writing of each directory began. It is
// long past, so the test meets the same case on whatever day it runs.
var writtenAt = time.Date(2026, time.January, 15, 12, 0, 0, 0, time.UTC)

// clockFrom returns a data clock whose wall time goes on from start.
func clockFrom(start time.Time) *dataclock.Clock {
	began := time.Now()
	return dataclock.New(dataclock.Options{Wall: func() time.Time { return start.Add(time.Since(began)) }})
}

// site is a broker on a data directory, with a super user's client.
type site struct {
	*testing.T
	ctx   context.Context
	node  *node.Node
	kafka *kgo.Client
	admin *kadm.Client
	// hub is the uplink's upstream, which begins empty at each start.
	hub *minnowtest.Cluster

	mu       sync.Mutex
	warnings []string
}

// start takes the machine's own clock if clock is nil.
func start(t *testing.T, path string, clock *dataclock.Clock, more map[string]string) *site {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	s := &site{T: t, ctx: ctx, hub: minnowtest.Start(t,
		minnowtest.WithSetting("minnow.topics", "readings"), minnowtest.WithSetting("log.retention.ms", "-1"))}
	settings, err := config.Resolve(config.Layer{Values: map[string]string{
		"log.dirs": path, "listeners": "PLAINTEXT://127.0.0.1:0,SASL_PLAINTEXT://127.0.0.1:0",
		"sasl.enabled.mechanisms": "SCRAM-SHA-256,SCRAM-SHA-512", "auto.create.topics.enable": "false",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"minnow.uplink.bootstrap.servers": s.hub.BootstrapServers(), "minnow.uplink.topics": "readings", "minnow.uplink.linger.ms": "0",
		// Members stay in their groups, however slow the machine.
		"group.consumer.session.timeout.ms": "600000", "group.consumer.max.session.timeout.ms": "600000",
		"group.share.session.timeout.ms": "600000", "group.share.max.session.timeout.ms": "600000",
	}}, config.Layer{Values: more})
	s.must(err)
	s.node, err = node.Start(ctx, node.Options{
		Settings: settings, Clock: clock, Attach: []func(context.Context, *node.Node){uplink.Attach},
		Logger: slog.New(slog.NewTextHandler(s, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	s.must(err)
	t.Cleanup(func() {
		if _ = s.node.Close(); t.Failed() {
			t.Log("the broker's warnings:\n" + strings.Join(s.warnings, ""))
		}
	})
	s.kafka = s.client()
	s.admin = kadm.NewClient(s.kafka)
	return s
}

// Write takes the broker's warnings.
func (s *site) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.warnings = append(s.warnings, string(line))
	return len(line), nil
}

// wantNoWarnings catches a file that the broker could not read and did without.
func (s *site) wantNoWarnings(but ...string) {
	s.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, warning := range s.warnings {
		if !slices.ContainsFunc(but, func(text string) bool { return strings.Contains(warning, text) }) {
			s.Errorf("the broker warned: %s", warning)
		}
	}
}

func (s *site) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(s.node.Addr()), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond), kgo.DisableClientMetrics(),
	}, options...)...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) mustCode(code int16) {
	s.Helper()
	s.must(kerr.ErrorForCode(code))
}

// want compares got, as fmt prints it, with a text.
func (s *site) want(what string, got any, want string) {
	s.Helper()
	if text := fmt.Sprint(got); text != want {
		s.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

func (s *site) await(what string, holds func() bool) {
	s.Helper()
	for tick := time.Tick(5 * time.Millisecond); !holds(); {
		select {
		case <-tick:
		case <-s.ctx.Done():
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

// ask sends a request to the broker that it is for.
func ask[Response kmsg.Response](s *site, request kmsg.Request) Response {
	s.Helper()
	var to kmsg.Requestor = s.kafka
	if key := kmsg.Key(request.Key()); key == kmsg.Produce || key == kmsg.ShareFetch || key == kmsg.ShareAcknowledge {
		s.topicID("orders") // The client learns of the broker.
		to = s.kafka.Broker(1)
	}
	response, err := to.Request(s.ctx, request)
	s.must(err)
	return response.(Response)
}

func (s *site) topicID(name string) [16]byte {
	s.Helper()
	topics, err := s.admin.ListTopics(s.ctx, name)
	s.must(err)
	s.must(topics.Error())
	return topics[name].ID
}

// stableOffset returns the last stable offset of partition 0.
func (s *site) stableOffset(topic string) int64 {
	s.Helper()
	offsets, err := s.admin.ListCommittedOffsets(s.ctx, topic)
	s.must(err)
	return offsets[topic][0].Offset
}
