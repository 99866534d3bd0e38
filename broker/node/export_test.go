package node

import "context"

// Checkpoint runs the periodic task of that name at once.
func (n *Node) Checkpoint(ctx context.Context) { n.checkpoint(ctx) }

// ClockPath returns the file in which the node saves its data clock.
func (n *Node) ClockPath() string { return n.storage.dir.ClockPath() }
