package broker

import (
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// startGroups attaches the group coordinator to the replicas.
func (n *node) startGroups() *groupcoord.Service {
	settings := n.settings.Load()
	service := groupcoord.New(groupcoord.Options{
		Config:        groupcoord.ConfigFrom(settings),
		Topics:        groupcoord.LatestImage(n.latest.Load),
		DataClock:     n.dataClock,
		CommitTimeout: config.OffsetsCommitTimeoutMs.Duration(settings),
		Logger:        n.logger,
	})
	n.replicas.Attach(metadata.OffsetsTopic, service.Shards())
	n.closers = append(n.closers, func() error {
		service.Shards().Close()
		return nil
	})
	return service
}

// dropOffsets tells the group coordinator of the topics that a commit deleted.
func (n *node) dropOffsets(before, after *metadata.Image, change metadata.Change) {
	ids := change.Topics
	if change.All {
		ids = nil
		for topic := range before.Topics() {
			ids = append(ids, topic.ID)
		}
	}
	var names []string
	for _, id := range ids {
		if topic := before.TopicByID(id); topic != nil && after.TopicByID(id) == nil {
			names = append(names, topic.Name)
		}
	}
	if len(names) > 0 {
		n.server.Groups.TopicsDeleted(names)
	}
}
