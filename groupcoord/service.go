package groupcoord

import (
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
	// GroupConfig returns the present configuration of one group.
	GroupConfig func(id string) config.Group
	// DataClock and CommitTimeout are passed on to each partition's runtime.
	DataClock     *dataclock.Clock
	CommitTimeout time.Duration
	Logger        *slog.Logger
}

// Service answers the group APIs for the partitions that this broker leads. It
// copies the byte slices that it keeps, and leaves a response's version unset.
type Service struct {
	surroundings
	shards *coord.Shards
	// markers counts the transactions ended so far, by producer id modulo its length.
	markers [1024]atomic.Uint32
	// loads counts the machines made. Each may find markers that another leader wrote.
	loads atomic.Uint32

	connections memberConnections
}

// New returns a Service that leads no partition yet.
func New(options Options) *Service {
	logger := options.Logger
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Service{surroundings: surroundings{options.Config, options.Topics, options.GroupConfig, randomUUID}}
	s.shards = coord.NewShards(coord.ShardsConfig{
		NewMachine: func(int32) coord.Machine {
			s.loads.Add(1)
			return newMachine(&s.surroundings)
		},
		Perform: func(ctx context.Context, effect any) any {
			events, _ := effect.([]step.Event)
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

// Shards returns the machines, for the broker to tell them which partitions it
// leads, and to close them.
func (s *Service) Shards() *coord.Shards { return s.shards }

func randomUUID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It is documented never to fail.
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// partitionFor returns the partition that holds a group. Until the topic exists
// it is one that nobody leads.
func (s *Service) partitionFor(group string) int32 {
	_, partitions := s.topics.Lookup(metadata.OffsetsTopic)
	if partitions == 0 {
		return -1
	}
	return coord.PartitionFor(group, partitions)
}

// call gives a message to a partition's machine, whose answer to it is a T or a refusal.
func call[T any](ctx context.Context, s *Service, partition int32, caller coord.Client, message any) (T, error) {
	if caller.Host != "" {
		caller.Host = formatHost(caller.Host)
	}
	s.watch(caller.Connection)
	response, err := s.shards.Call(ctx, partition, caller, message)
	if refusal, ok := response.(error); ok {
		err = refusal
	}
	answer, _ := response.(T)
	return answer, err
}

// ask is call for a message about one group, whoever sent it.
func ask[T any](ctx context.Context, s *Service, group string, message any) (T, error) {
	return call[T](ctx, s, s.partitionFor(group), coord.Client{}, message)
}

// codeFor is coord.CodeFor for group clients, to whom a broken connection means
// that they should try the same coordinator again.
func codeFor(err error) int16 {
	if errcode.Of(err) == errcode.NetworkException {
		return errcode.CoordinatorLoadInProgress
	}
	return coord.CodeFor(err)
}

// messageFor returns the message that goes with codeFor's code.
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
	if address = address.Unmap(); address.Is4() {
		return "/" + address.String()
	}
	var fields []string
	for pair := range slices.Chunk(address.AsSlice(), 2) {
		fields = append(fields, fmt.Sprintf("%x", uint16(pair[0])<<8|uint16(pair[1])))
	}
	return "/" + strings.Join(fields, ":")
}
