package node

import (
	"context"
	"fmt"

	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/monitor/doctor"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/testcluster/seed"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// SchemaRegistry is a schema registry, as a broker sees it. It is passed in, so that programs
// which do without one do not link the schema libraries.
type SchemaRegistry interface {
	api.SchemaRegistry
	// Coordinator gets the journal of metadata.SchemasTopic while this broker leads that topic's partition.
	replica.Coordinator
	// CheckSeed is ApplySeed on an empty registry in memory.
	CheckSeed(ctx context.Context, initial *seed.Seed) (*seed.Seed, error)
	// ApplySeed registers a seed's schemas, and returns the topics that need them, with their records
	// encoded. It fails with REQUEST_TIMED_OUT if the registry has no leader.
	ApplySeed(ctx context.Context, initial *seed.Seed) (*seed.Seed, error)
	// UnknownSchemas samples the partitions that this broker leads, for the doctor.
	UnknownSchemas(ctx context.Context) []doctor.UnknownSchema
}

// SchemaRegistry returns what Options.NewSchemaRegistry made, or nil.
func (n *Node) SchemaRegistry() SchemaRegistry { return n.schemas }

// useSchemaRegistry must run before the controller starts, because the controller refuses topic
// configs for schema validation unless the settings say that there is a registry.
func (n *Node) useSchemaRegistry(create func(*Node) SchemaRegistry) {
	n.newSchemaRegistry = create
	if create != nil {
		n.settings.Store(n.Settings().WithSchemaRegistry())
	}
}

func (n *Node) startSchemaRegistry() {
	if n.newSchemaRegistry != nil {
		n.schemas = n.newSchemaRegistry(n)
		n.replicas.Attach(metadata.SchemasTopic, n.schemas)
	}
}

// checkSeedSchemas refuses a seed whose schemas or encoded records are wrong, before it creates anything.
func (n *Node) checkSeedSchemas(ctx context.Context, initial *seed.Seed) error {
	if len(initial.Schemas) == 0 {
		return nil
	}
	if n.schemas == nil {
		return fmt.Errorf("the seed file %q has schemas, and this broker has no schema registry: use the minnow command, or package minnowtest/schemaregistry in a Go test", initial.Path)
	}
	encoded, err := n.schemas.CheckSeed(ctx, initial)
	if err != nil {
		return err
	}
	return encoded.CheckNewTopics(n.Image(), n.Settings(), n.clock.Now())
}

// seedSchemas registers a seed's schemas, and writes the records that need them. A lone broker does
// this before it serves. A node with peers does it afterwards, since the registry needs its followers.
func (n *Node) seedSchemas(ctx context.Context, initial *seed.Seed) error {
	if len(initial.Schemas) == 0 || !n.IsBroker() {
		return nil
	}
	isFirstUse := n.Image().Topic(metadata.SchemasTopic) == nil
	if isFirstUse {
		n.awaitBrokers(ctx, len(n.Settings().Voters()))
	}
	encoded, err := n.schemas.ApplySeed(ctx, initial)
	if errcode.Of(err) == errcode.RequestTimedOut && !isFirstUse && ctx.Err() == nil {
		// The brokers of a cluster must be able to restart while the registry's replicas are down.
		n.logger.Warn("the schema registry does not answer, so the seed's schemas and their records wait for the next start", "error", err)
		return nil
	} else if err != nil {
		return err
	}
	commits, err := encoded.Write(n.Image(), n.replicas, n.clock.Now(), n.logger)
	if err != nil {
		return err
	}
	return commits.Wait(ctx)
}

// isAlone reports whether the cluster has no other node, as far as this one knows.
func (n *Node) isAlone() bool { return !n.Settings().HasPeers() && len(n.Image().Brokers()) <= 1 }
