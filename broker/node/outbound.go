package node

import (
	"context"
	"net"
)

// DialOut opens a plain connection on the node's network, to somebody who is not one of its peers.
func (n *Node) DialOut(ctx context.Context, network, address string) (net.Conn, error) {
	return n.network.dial(ctx, network, address)
}
