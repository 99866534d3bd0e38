package node

import "github.com/minnow/minnow/internal/datadir"

// Losses returns the lost records that this node knows of and no operator has acknowledged.
func (n *Node) Losses() []datadir.Loss { return n.storage.dir.Losses().List().Losses }
