package groupcoord

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/coord/coordtest"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/protocol/errcode"
)

// TestTranscripts runs the scripts in testdata against a Service, on fake time.
// A line at the margin is a command, and the indented lines below it are what it
// caused: records after "+", and responses after the name of their client.
// testdata/README.md lists the commands.
func TestTranscripts(t *testing.T) {
	coordtest.Transcripts(t, func(t *testing.T, transcript string) (played string) {
		synctest.Test(t, func(t *testing.T) { played = newScene(t).play(transcript) })
		return played
	})
}

// scene is a coordinator, its environment and its clients.
type scene struct {
	t        *testing.T
	config   Config
	settings *config.Settings
	// groupConfigs are the overrides of every group.
	groupConfigs atomic.Pointer[map[string]string]
	topics       *memoryTopics
	journal      *memoryJournal
	service      *Service
	newUUID      func() string
	logger       *slog.Logger
	// aged is how far the data clock is ahead.
	aged atomic.Int64

	clients      clients
	inFlight     []*exchange
	shownBatches int

	lastConnection uint64
}

type exchange struct {
	client   string
	request  kmsg.Request
	response chan kmsg.Response
}

func newScene(t *testing.T) *scene {
	settings := testSettings(t, nil)
	s := &scene{t: t, config: ConfigFrom(settings), settings: settings, topics: newMemoryTopics(), newUUID: counter(), clients: clients{}}
	s.journal = &memoryJournal{maxBatchBytes: s.config.MaxBatchBytes}
	s.groupConfigs.Store(&map[string]string{})
	s.restart()
	t.Cleanup(func() { s.service.Shards().Close() })
	return s
}

func (s *scene) restart() {
	if s.service != nil {
		s.service.Shards().Close()
	}
	s.service = New(Options{Config: s.config, Topics: s.topics, Logger: s.logger, DataClock: dataclock.New(dataclock.Options{Wall: func() time.Time {
		return time.Now().Add(time.Duration(s.aged.Load()))
	}}), GroupConfig: func(string) config.Group { return s.settings.Group(*s.groupConfigs.Load()) }})
	s.service.newUUID = s.newUUID
	s.service.Shards().Lead(0, 1, s.journal)
	synctest.Wait()
}

func (s *scene) play(script string) string {
	var out strings.Builder
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		out.WriteString(line)
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		c := parseCommand(s.t, line)
		if !s.controlBroker(c) && !s.controlJournal(c) {
			s.send(c)
		}
		c.finish()
		synctest.Wait()
		s.report(&out)
	}
	return out.String()
}

func (s *scene) controlBroker(c *command) bool {
	switch c.verb {
	case "wait":
		<-time.After(c.asDuration(c.words[0]))
	case "age":
		s.aged.Add(int64(c.asDuration(c.words[0])))
	case "expire":
		s.service.Expire()
	case "restart":
		s.config.Classic.MaxSize = c.number("max-size", s.config.Classic.MaxSize)
		s.config.Classic.InitialRebalanceDelay = c.duration("initial-delay", s.config.Classic.InitialRebalanceDelay)
		s.config.Consumer.MaxSize, s.config.ShareMaxSize = s.config.Classic.MaxSize, s.config.Classic.MaxSize
		s.config.ReplaceDisconnected = c.text("replace-disconnected", "") != ""
		directions := c.list("migration", "up,down")
		s.config.Consumer.Upgrade, s.config.Consumer.Downgrade = slices.Contains(directions, "up"), slices.Contains(directions, "down")
		s.config.MaxBatchBytes = c.number("batch-bytes", s.config.MaxBatchBytes)
		s.journal.locked(func() { s.journal.maxBatchBytes = s.config.MaxBatchBytes })
		s.restart()
	case "disconnect":
		s.service.Disconnected(s.connectionOf(c.words[0]))
		s.clients.get(c.words[0]).connection = 0
	case "store-version-1":
		s.journal.locked(func() { s.journal.storesVersion1 = c.words[0] == "yes" })
	case "resign":
		s.service.Shards().Resign(0)
	case "create-topic":
		s.topics.create(c.words[0], 3)
		s.service.TopicsChanged(c.words[:1], nil)
	case "grow-topic":
		s.topics.grow(c.words[0], c.asNumber(c.words[1]))
		s.service.TopicsChanged(nil, nil)
	case "configure":
		s.groupConfigs.Store(new(c.options))
		c.options = nil
	case "delete-topic":
		s.topics.delete(c.words[0])
		if c.text("unheard", "") == "" {
			s.service.TopicsChanged(nil, c.words)
		}
	case "end-transaction":
		marker := coord.Marker{Commit: c.words[0] == "commit"}
		if err := s.service.EndTransaction(s.t.Context(), 0, int64(c.number("producer", 1)), 0, marker); err != nil {
			s.t.Fatalf("%s: %v", c.line, err)
		}
	default:
		return false
	}
	return true
}

func (s *scene) controlJournal(c *command) bool {
	switch j := s.journal; c.verb {
	case "refuse-writes":
		j.locked(func() { j.refusal = errcode.NotEnoughReplicas })
	case "accept-writes":
		j.locked(func() { j.refusal = errcode.None })
	case "hold-commits":
		j.locked(func() { j.holding = true })
	case "release-commits":
		j.release()
	case "hold-loads":
		j.locked(func() { j.gate = make(chan struct{}) })
	case "release-loads":
		j.locked(func() { close(j.gate) })
	default:
		return false
	}
	return true
}

func (s *scene) send(c *command) {
	sent := &exchange{client: c.words[0], request: s.clients.request(c, s.topics), response: make(chan kmsg.Response, 1)}
	s.inFlight = append(s.inFlight, sent)
	service, frame := s.service, sent.request.AppendTo(nil)
	decoded := kmsg.RequestForKey(sent.request.Key())
	decoded.SetVersion(sent.request.GetVersion())
	if err := decoded.ReadFrom(frame); err != nil {
		s.t.Fatalf("%s: %v", c.line, err)
	}
	client := coord.Client{ClientID: sent.client, Host: "127.0.0.1", Connection: s.connectionOf(sent.client)}
	go func() {
		response := serve(context.Background(), service, client, decoded)
		// The frame goes back to its pool, and the response over the wire.
		clear(frame)
		response.SetVersion(decoded.GetVersion())
		received := decoded.ResponseKind()
		if err := received.ReadFrom(response.AppendTo(nil)); err != nil {
			s.t.Errorf("%s: %v", c.line, err)
		}
		sent.response <- received
	}()
}

// connectionOf returns a client's connection, which it opens if need be.
func (s *scene) connectionOf(name string) uint64 {
	self := s.clients.get(name)
	if self.connection == 0 {
		s.lastConnection++
		self.connection = s.lastConnection
	}
	return self.connection
}

func serve(ctx context.Context, service *Service, client coord.Client, request kmsg.Request) kmsg.Response {
	switch request := request.(type) {
	case *kmsg.ConsumerGroupHeartbeatRequest:
		return service.ConsumerGroupHeartbeat(ctx, client, request)
	case *kmsg.ConsumerGroupDescribeRequest:
		return service.ConsumerGroupDescribe(ctx, request)
	case *kmsg.ShareGroupHeartbeatRequest:
		return service.ShareGroupHeartbeat(ctx, client, request)
	case *kmsg.ShareGroupDescribeRequest:
		return service.ShareGroupDescribe(ctx, request)
	case *kmsg.JoinGroupRequest:
		return service.JoinGroup(ctx, client, request)
	case *kmsg.SyncGroupRequest:
		return service.SyncGroup(ctx, client.Connection, request)
	case *kmsg.HeartbeatRequest:
		return service.Heartbeat(ctx, client.Connection, request)
	case *kmsg.LeaveGroupRequest:
		return service.LeaveGroup(ctx, request)
	case *kmsg.OffsetCommitRequest:
		return service.OffsetCommit(ctx, request)
	case *kmsg.TxnOffsetCommitRequest:
		return service.TxnOffsetCommit(ctx, request, func(context.Context, int32) error { return nil })
	case *kmsg.OffsetFetchRequest:
		return service.OffsetFetch(ctx, request)
	case *kmsg.OffsetDeleteRequest:
		return service.OffsetDelete(ctx, request)
	case *kmsg.DescribeGroupsRequest:
		return service.DescribeGroups(ctx, request)
	case *kmsg.ListGroupsRequest:
		return service.ListGroups(ctx, request)
	case *kmsg.DeleteGroupsRequest:
		return service.DeleteGroups(ctx, request)
	}
	panic(fmt.Sprintf("no method serves a %T", request))
}

// report prints the new batches, and then the new responses in the order of their requests.
func (s *scene) report(out *strings.Builder) {
	s.journal.locked(func() {
		for ; s.shownBatches < len(s.journal.batches); s.shownBatches++ {
			separator := "  + "
			for _, record := range s.journal.batches[s.shownBatches] {
				if formatPart(record) == "" && separator == " " {
					separator = "\n    "
				}
				out.WriteString(separator + formatRecord(record))
				// The short records of consumer and share groups share a line.
				separator = map[bool]string{true: "\n    ", false: " "}[formatPart(record) == ""]
			}
			out.WriteString("\n")
		}
	})
	var waiting []*exchange
	for _, sent := range s.inFlight {
		select {
		case response := <-sent.response:
			s.clients.learn(sent.client, response)
			fmt.Fprintf(out, "  %s: %s\n", sent.client, formatResponse(response))
		default:
			waiting = append(waiting, sent)
		}
	}
	s.inFlight = waiting
}
