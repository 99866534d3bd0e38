package node

import (
	"github.com/minnow/minnow/metadata"
)

// loadReplicas opens the logs, and from then on has the replicas follow the metadata. Commits are not
// blocked meanwhile, because recovery can take minutes and this node may be the controller.
func (n *Node) loadReplicas() error {
	n.latest.CompareAndSwap(nil, n.metadata.Image())
	loaded := n.latest.Load()
	n.applyDynamicConfigs(loaded)
	if err := n.replicas.Load(loaded); err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.isLoaded = true
	n.applyImage(n.latest.Load(), metadata.Change{All: true})
	return nil
}

// onCommit applies a committed metadata change before requests can see it, as Kafka's
// BrokerMetadataPublisher does.
func (n *Node) onCommit(image *metadata.Image, change metadata.Change) {
	n.mu.Lock()
	defer n.mu.Unlock()
	previous := n.latest.Swap(image)
	n.resetReadinessIfFenced(image)
	n.timeline.Record(previous, image, change)
	if n.isLoaded {
		n.applyImage(image, change)
		n.notifyGroupsOfTopics(previous, image, change)
	}
}

func (n *Node) applyImage(image *metadata.Image, change metadata.Change) {
	if change.All || change.BrokerConfigs {
		n.applyDynamicConfigs(image)
	}
	n.peers.Update(image)
	n.replicas.Reconcile(image, change)
}

func (n *Node) applyDynamicConfigs(image *metadata.Image) {
	settings := n.Settings()
	n.settings.Store(settings.WithDynamic(image.BrokerConfigs(metadata.ClusterWide), image.BrokerConfigs(settings.NodeID())))
	close(*n.settingsChanged.Swap(new(make(chan struct{}))))
}

// notifyGroupsOfTopics tells the group coordinator which topics a metadata commit created or deleted,
// or that it added partitions to some.
func (n *Node) notifyGroupsOfTopics(before, after *metadata.Image, change metadata.Change) {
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
		n.groups.TopicsChanged(created, deleted)
	}
}
