package node

import (
	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
)

// startGroups attaches the group coordinator to the replicas.
func (n *Node) startGroups() *groupcoord.Service {
	settings := n.settings.Load()
	groupConfig := groupcoord.ConfigFrom(settings)
	groupConfig.Between = n.clock.Between
	service := groupcoord.New(groupcoord.Options{
		Config: groupConfig,
		Topics: groupcoord.LatestImage(n.latest.Load),
		GroupConfig: func(id string) config.Group {
			return n.settings.Load().Group(n.latest.Load().GroupConfigs(id))
		},
		DataClock:     n.clock.Now,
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

// reportTopics tells the group coordinator of the topics that a commit created,
// deleted or gave more partitions.
func (n *Node) reportTopics(before, after *metadata.Image, change metadata.Change) {
	ids := change.Topics
	if change.All {
		ids = nil
		for topic := range before.Topics() {
			ids = append(ids, topic.ID)
		}
		for topic := range after.Topics() {
			if before.TopicByID(topic.ID) == nil {
				ids = append(ids, topic.ID)
			}
		}
	}
	var created, deleted []string
	changed := change.All
	for _, id := range ids {
		was, is := before.TopicByID(id), after.TopicByID(id)
		if was != nil && is == nil {
			deleted = append(deleted, was.Name)
		} else if was == nil && is != nil {
			created = append(created, is.Name)
		}
		changed = changed || was == nil || is == nil || len(was.Partitions) != len(is.Partitions)
	}
	if changed {
		n.server.Groups.TopicsChanged(created, deleted)
	}
}
