// Package service runs the schema registry on a broker.
//
// The registry's state is the only partition of the topic __minnow_schemas, and the broker that leads
// it answers every request. Other brokers forward their requests to the leader, so they keep no copy
// of the state that could be stale or take memory. The topic is created by the first request that
// changes something. Until a request comes, a Service does nothing, and it has no goroutine between
// requests.
//
// A Service is safe for concurrent use.
package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/internal/platform/lograte"
	"github.com/minnow/minnow/internal/registry"
	"github.com/minnow/minnow/internal/security/acl"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// requestTimeout is longer than a failover, and shorter than the timeouts of Confluent's clients.
const requestTimeout = 20 * time.Second

// Service is the registry.Backend of one broker.
type Service struct {
	*registry.Validator
	node    *node.Node
	options registry.Options
	client  *registry.Client
	denials *lograte.Logger
	// store is nil unless this broker leads the topic.
	store   atomic.Pointer[registry.Store]
	sampler sampler
}

// Factory returns the value for node.Options.NewSchemaRegistry. The registry reports release as its version.
func Factory(release string) func(*node.Node) node.SchemaRegistry {
	return func(n *node.Node) node.SchemaRegistry {
		s := &Service{node: n, denials: lograte.New(n.Logger()), sampler: sampler{running: make(chan struct{}, 1)}}
		s.options = registry.Options{Limits: LimitsOf(n.Settings()), Release: release, Logger: n.Logger()}
		if n.Settings().HasAuthorizer() {
			s.options.Authorize = s.authorize
		}
		s.client = registry.NewClient(s, s.options.Limits)
		s.Validator = registry.NewValidator(s.client)
		return s
	}
}

// Of returns the Service of a node, or nil if the node has none or is only a controller.
func Of(n *node.Node) *Service {
	s, _ := n.SchemaRegistry().(*Service)
	return s
}

// LimitsOf returns the registry's limits under some settings.
func LimitsOf(settings *config.Settings) registry.Limits {
	return registry.LimitsFor(config.MemoryLimit.Get(settings))
}

// Client returns the registry for code within the broker's process, to which no ACL applies.
func (s *Service) Client() *registry.Client { return s.client }

// Lead implements replica.Coordinator.
func (s *Service) Lead(partition, _ int32, journal coord.Journal) {
	if partition == 0 {
		s.store.Store(s.newStore(journal))
	}
}

// Resign implements replica.Coordinator.
func (s *Service) Resign(partition int32) {
	if partition == 0 {
		s.store.Store(nil)
	}
}

func (s *Service) newStore(journal coord.Journal) *registry.Store {
	options := s.options
	options.ClusterID, options.Clock = s.node.Image().ClusterID(), s.node.Replicas().DataClock
	return registry.NewStore(journal, options)
}

// Do implements registry.Backend. It retries during a failover, for at most requestTimeout.
func (s *Service) Do(ctx context.Context, request registry.Request) registry.Response {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	delays := backoff.Backoff{Min: 2 * time.Millisecond, Max: 200 * time.Millisecond}
	for {
		response, err := s.attempt(ctx, request)
		switch {
		case err == nil:
			s.observeResponse(request, response)
			return response
		// Other requests are idempotent, but repeating a DELETE of "latest" would delete a second version.
		case errors.Is(err, registry.ErrOutcomeUnknown) && request.Method == http.MethodDelete:
			return registry.ErrorResponse(registry.Errorf(registry.ForwardingFailed, "%v", err))
		case !errors.Is(err, registry.ErrOutcomeUnknown) && !errors.Is(err, registry.ErrNotApplied):
			return registry.ErrorResponse(err)
		}
		select {
		case <-time.After(delays.Next()):
		case <-s.node.Done():
			return registry.ErrorResponse(registry.Errorf(registry.ForwardingFailed, "the broker has stopped"))
		case <-ctx.Done():
			return registry.ErrorResponse(registry.Errorf(registry.TimedOut, "timed out: %v", err))
		}
	}
}

func (s *Service) observeResponse(request registry.Request, response registry.Response) {
	if request.Method == http.MethodDelete && response.Status == http.StatusOK {
		s.Expire()
	} else if response.Status == http.StatusForbidden {
		s.denials.Warn("denied a request to the schema registry", "host", request.Sender.Host, "reason", response.Err())
	}
}

// attempt answers a request locally if this broker is the leader, and otherwise forwards it once.
func (s *Service) attempt(ctx context.Context, request registry.Request) (registry.Response, error) {
	if store := s.store.Load(); store != nil {
		return store.Serve(ctx, request)
	}
	topic := s.node.Image().Topic(metadata.SchemasTopic)
	if topic == nil {
		return s.attemptWithoutTopic(ctx, request)
	}
	leader := topic.Partitions[0].Leader
	if leader < 0 || leader == s.node.Settings().NodeID() {
		return registry.Response{}, fmt.Errorf("%w: %s has no leader", registry.ErrNotApplied, metadata.SchemasTopic)
	}
	if request.Method == http.MethodDelete {
		// A DELETE cannot be retried, so first check with a GET that the leader is reachable.
		if _, err := s.forward(ctx, leader, registry.Request{Method: http.MethodGet, Path: "/"}); err != nil {
			return registry.Response{}, err
		}
	}
	return s.forward(ctx, leader, request)
}

// attemptWithoutTopic answers from an empty registry, and creates the topic if the request would change that.
func (s *Service) attemptWithoutTopic(ctx context.Context, request registry.Request) (registry.Response, error) {
	if err := s.confirmNoTopic(ctx); err != nil {
		return registry.Response{}, fmt.Errorf("%w: %w", registry.ErrNotApplied, err)
	}
	response, err := s.newStore(nil).Serve(ctx, request)
	if !errors.Is(err, registry.ErrNoJournal) {
		return response, err
	}
	// A node of the first release would treat this topic as an ordinary one, and could become its leader.
	if s.node.Image().FormatLevel() < metadata.SchemaRegistryLevel {
		return response, registry.Errorf(registry.NotPermitted, "the schema registry can store nothing until every node of the cluster is upgraded")
	}
	code := s.node.Topics().CreateMissing(ctx, []string{metadata.SchemasTopic})[metadata.SchemasTopic]
	switch {
	case s.node.Image().Topic(metadata.SchemasTopic) != nil:
		return s.attempt(ctx, request)
	case code == errcode.InvalidReplicationFactor:
		return response, fmt.Errorf("%s cannot be created, since fewer brokers run than %s asks for", metadata.SchemasTopic, config.OffsetsTopicReplicationFactor)
	}
	return response, fmt.Errorf("%w: creating %s: %s", registry.ErrNotApplied, metadata.SchemasTopic, errcode.Name(code))
}

// confirmNoTopic checks with the controller that the topic does not exist. This broker's metadata may
// be stale, and another broker may already have created the topic and acknowledged a write.
func (s *Service) confirmNoTopic(ctx context.Context) error {
	if len(s.node.Image().Brokers()) == 1 && !s.node.Settings().HasPeers() {
		return nil
	}
	response, err := s.node.Metadata().Do(ctx, &kmsg.CreateTopicsRequest{
		Version: 7, ValidateOnly: true, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: metadata.SchemasTopic, NumPartitions: 1, ReplicationFactor: 1}},
	})
	checked, ok := response.(*kmsg.CreateTopicsResponse)
	switch {
	case err != nil:
		return fmt.Errorf("asking the controller: %w", err)
	case !ok || !s.node.Metadata().HasSession():
		return errors.New("this broker is cut off from the controller")
	case checked.Topics[0].ErrorCode == errcode.TopicAlreadyExists:
		return fmt.Errorf("this broker has yet to learn of %s", metadata.SchemasTopic)
	}
	return nil
}

// authorize looks for ACLs on a subject's topic resource, or on the cluster.
func (s *Service) authorize(sender registry.Sender, permission registry.Permission, subject string) bool {
	operation, _ := kmsg.ParseACLOperation(string(permission)) // Each Permission is the name of an ACL operation. An unknown operation would be denied.
	if subject == "" {
		return s.node.Allows(sender.Principal, sender.Host, operation, kmsg.ACLResourceTypeCluster, acl.ClusterName)
	}
	return s.node.Allows(sender.Principal, sender.Host, operation, kmsg.ACLResourceTypeTopic, acl.SchemaSubjectPrefix+subject)
}
