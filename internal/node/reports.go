package node

import (
	"context"

	"github.com/minnow/minnow/internal/report"
)

// Report registers a JSON document that clients with DESCRIBE on the cluster may
// ask for by name. It does nothing on a node that is only a controller.
func (n *Node) Report(name string, source func(ctx context.Context) (any, error)) {
	if n.server != nil {
		n.server.Reports.Add(name, source)
	}
}

func (n *Node) newDesk() *report.Desk {
	live := func() (ids []int32) {
		for _, broker := range n.Image().Brokers() {
			if !broker.Fenced {
				ids = append(ids, broker.ID)
			}
		}
		return ids
	}
	return report.NewDesk(report.Cluster{Self: n.Settings().NodeID(), Live: live, Ask: n.peers.Do})
}
