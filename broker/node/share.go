package node

import (
	"context"

	"github.com/minnow/minnow/broker/share"
	"github.com/minnow/minnow/broker/share/store"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// startShares starts delivery to share groups, and attaches its store to the replicas.
func (n *Node) startShares(groups share.Groups) *share.Service {
	settings := n.settings.Load()
	state := store.NewService(store.Options{
		Topics:        share.Topics(n.latest.Load),
		DataClock:     n.clock.Now,
		CommitTimeout: config.ShareCoordinatorWriteTimeoutMs.Duration(settings),
		Logger:        n.logger,
	})
	n.replicas.Attach(metadata.ShareStateTopic, state)
	service := share.New(share.Options{
		NodeID: settings.NodeID(), Settings: n.settings.Load, DataClock: n.clock.Now, Image: n.latest.Load,
		Replicas: n.replicas, Groups: groups, Peers: n.peers, Store: state, Logger: n.logger,
		StateTopic: func(ctx context.Context) (*metadata.Topic, error) { return n.server.ShareStateTopic(ctx) },
	})
	n.closers = append(n.closers, func() error {
		service.Close()
		state.Close()
		return nil
	})
	return service
}
