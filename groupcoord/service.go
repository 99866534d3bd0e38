package groupcoord

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// Options describes a Service.
type Options struct {
	Config Config
	Topics Topics
	// GroupConfig returns the current configuration of a group.
	GroupConfig func(id string) config.Group
	// DataClock and CommitTimeout are passed on to each partition's runtime.
	DataClock     *dataclock.Clock
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Service answers the group APIs for the partitions that this broker leads. It copies any byte
// slice of a request that it keeps. It does not set the version of a response.
type Service struct {
	environment
	shards *coord.Shards[*machine, []step.Event]
	// markerCounts and loadCount let commitInTransaction notice that a transaction may have ended while it
	// was being verified. markerCounts counts the markers written, in the slot of the producer id modulo
	// the array's length.
	markerCounts [1024]atomic.Uint32
	// loadCount counts the loads of state machines, since a load may replay a marker that another leader wrote.
	loadCount atomic.Uint32

	connections memberConnections
}

// New returns a Service that leads no partition yet.
func New(options Options) *Service {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Service{environment: environment{options.Config, options.Topics, options.GroupConfig, randomUUID}}
	s.shards = coord.NewShards(coord.Config[*machine, []step.Event]{
		NewMachine: func() *machine {
			s.loadCount.Add(1)
			return newMachine(&s.environment)
		},
		Perform: func(ctx context.Context, events []step.Event) coord.Operation[*machine, []step.Event] {
			for _, event := range events {
				logger.InfoContext(ctx, event.Message, event.Attributes...)
			}
			return nil
		},
		DataClock:     options.DataClock,
		CommitTimeout: options.CommitTimeout,
		Logger:        logger,
	})
	return s
}

// Shards returns the machines, so that the broker can tell them which partitions it leads, and
// close them.
func (s *Service) Shards() *coord.Shards[*machine, []step.Event] { return s.shards }

func randomUUID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It is documented never to fail.
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// partitionFor returns the partition of __consumer_offsets that holds a group, or -1 if that
// topic does not exist yet.
func (s *Service) partitionFor(group string) int32 {
	_, partitions := s.topics.Lookup(metadata.OffsetsTopic)
	if partitions == 0 {
		return -1
	}
	return coord.PartitionFor(group, partitions)
}

// memberHandler handles a request of type Q from a group member. It answers the ticket
// itself, in this step or in a later one.
type memberHandler[Q, R any] func(m *machine, s *step.Step, ticket coord.Ticket[R], client coord.Client, request Q)

// callAsMember runs a member's request on the machine that owns its group.
func callAsMember[Q, R any](ctx context.Context, s *Service, group string, client coord.Client, handle memberHandler[Q, R], request Q) (R, error) {
	if client.Host != "" {
		client.Host = formatHost(client.Host)
	}
	s.trackConnection(client.Connection)
	return coord.Call(ctx, s.shards.Runtime(s.partitionFor(group)), func(m *machine, now coord.Time, ticket coord.Ticket[R]) step.Output {
		current := &step.Step{Now: now, Connection: client.Connection}
		handle(m, current, ticket, client, request)
		return m.finish(current)
	})
}

// callUntilAnswered is callAsMember for a handler that replies nil to have the request run
// again. Such a handler first had to write records, for example to remove disconnected
// members, and the request must see the group after those are applied.
func callUntilAnswered[Q, R any](ctx context.Context, s *Service, group string, client coord.Client, handle memberHandler[Q, *R], request Q) (response *R, err error) {
	for err == nil && response == nil {
		response, err = callAsMember(ctx, s, group, client, handle, request)
	}
	return response, err
}

// handler handles a request of type Q that is always answered in the same step.
type handler[Q, R any] func(m *machine, s *step.Step, request Q) (R, error)

// run runs the handler in one step, and replies with its result.
func (handle handler[Q, R]) run(m *machine, now coord.Time, ticket coord.Ticket[R], request Q) step.Output {
	s := &step.Step{Now: now}
	if response, err := handle(m, s, request); err != nil {
		s.Reply(ticket.Fail(err))
	} else {
		s.Reply(ticket.With(response))
	}
	return m.finish(s)
}

// call runs a request on the machine of one partition of __consumer_offsets.
func call[Q, R any](ctx context.Context, s *Service, partition int32, handle handler[Q, R], request Q) (R, error) {
	return coord.Call(ctx, s.shards.Runtime(partition), func(m *machine, now coord.Time, ticket coord.Ticket[R]) step.Output {
		return handle.run(m, now, ticket, request)
	})
}

// runOnEveryMachine runs handle, without a reply, on each state machine that this broker has.
func (s *Service) runOnEveryMachine(handle func(*machine, *step.Step)) {
	s.shards.TellAll(func(m *machine, now coord.Time) step.Output {
		current := &step.Step{Now: now}
		handle(m, current)
		return m.finish(current)
	})
}

// codeFor is coord.CodeFor, but also maps NETWORK_EXCEPTION to a code that makes a client retry
// on the same coordinator.
func codeFor(err error) int16 {
	if errcode.Of(err) == errcode.NetworkException {
		return errcode.CoordinatorLoadInProgress
	}
	return coord.CodeFor(err)
}

// messageFor returns the error's message, or nil if codeFor replaces its code.
func messageFor(err error) *string {
	if codeFor(err) != errcode.Of(err) {
		return nil
	}
	return errcode.MessageOf(err)
}

func isValidGroupID(id string) bool { return id != "" && len(id) <= maxStringBytes }

// formatHost writes an address as Java does, which is how tools expect it.
func formatHost(host string) string {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return "/" + host
	}
	address = address.Unmap()
	if address.Is4() {
		return "/" + address.String()
	}
	var fields []string
	for pair := range slices.Chunk(address.AsSlice(), 2) {
		fields = append(fields, fmt.Sprintf("%x", uint16(pair[0])<<8|uint16(pair[1])))
	}
	return "/" + strings.Join(fields, ":")
}
