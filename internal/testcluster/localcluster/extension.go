package localcluster

import (
	"net"

	"github.com/minnow/minnow/broker/node"
)

// Extension is what a subpackage of minnowtest adds to a test's cluster.
type Extension struct {
	// NewSchemaRegistry goes to Options.
	NewSchemaRegistry func(*node.Node) node.SchemaRegistry
	// Serve gets the cluster once it runs, and a socket on the cluster's network, which it must close.
	Serve func(*Cluster, net.Listener)
}
