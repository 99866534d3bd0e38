package node

import (
	"github.com/minnow/minnow/broker/api"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/metadata"
)

// SchemaRegistry is a schema registry, as a broker sees it. It is passed in, so that programs
// which do without one do not link the schema libraries.
type SchemaRegistry interface {
	api.SchemaRegistry
	// Coordinator is given the journal of metadata.SchemasTopic while this broker leads that.
	replica.Coordinator
}

// SchemaRegistry returns what Options.NewSchemaRegistry made, or nil.
func (n *Node) SchemaRegistry() SchemaRegistry { return n.schemas }

// useSchemaRegistry comes before the controller starts, which refuses schema validation without a registry.
func (n *Node) useSchemaRegistry(create func(*Node) SchemaRegistry) {
	if n.newSchemaRegistry = create; create != nil {
		n.settings.Store(n.Settings().WithSchemaRegistry())
	}
}

func (n *Node) startSchemaRegistry() {
	if n.newSchemaRegistry != nil {
		n.schemas = n.newSchemaRegistry(n)
		n.replicas.Attach(metadata.SchemasTopic, n.schemas)
	}
}
