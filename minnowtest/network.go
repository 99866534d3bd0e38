package minnowtest

import (
	"context"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/minnow/minnow/internal/platform/simnet"
)

// brokersHost never resolves, so a client that was not given Dial cannot reach some
// real broker by mistake.
const brokersHost = "minnow.invalid"

// network is the in-memory network of WithoutSockets.
type network struct {
	brokers, clients *simnet.Process
	ports            atomic.Int32
}

func newNetwork() *network {
	wires := simnet.NewNetwork(0)
	return &network{brokers: wires.Start(brokersHost), clients: wires.Start("127.0.0.1")}
}

func (n *network) listen(ctx context.Context, kind, address string) (net.Listener, error) {
	const firstFreePort = 49152
	if host, port, _ := net.SplitHostPort(address); port == "0" {
		address = net.JoinHostPort(host, strconv.Itoa(firstFreePort+int(n.ports.Add(1))))
	}
	return n.brokers.Listen(ctx, kind, address)
}
