package controller

import (
	"context"

	"github.com/minnow/minnow/metadata"
)

// perform logs what the controller did, once that is committed.
func (n *Service) perform(_ context.Context, effect any) any {
	switch effect := effect.(type) {
	case inertConfigs:
		n.logger.Warn("these configs have no effect in Minnow", "resource", effect.resource, "configs", effect.names)
	case uncleanElection:
		n.logger.Warn("elected a leader that may lack acknowledged records",
			"topic", effect.topic, "partition", effect.partition, "leader", effect.leader)
	case readOnlyElection:
		n.logger.Warn("a partition is read-only, because its leader restarted after a crash and may lack acknowledged records: "+
			"start one of the missing replicas, or else run minnow cluster elect-unclean",
			"topic", effect.topic, "partition", effect.partition, "leader", effect.leader, "missing", effect.missing)
	case leaderReplaced:
		n.logger.Warn("replaced a leader that lacks committed records by a follower that has them",
			"topic", effect.topic, "partition", effect.partition, "previous", effect.previous, "leader", effect.leader)
	case formatRaised:
		n.logger.Info("every node is upgraded, so the metadata now has the new format", "level", metadata.LatestFormatLevel)
	case leadersRebalanced:
		n.logger.Info("gave partitions back to their preferred leaders", "partitions", effect.partitions)
	case brokerEvent:
		n.logger.Info(effect.what, "broker", effect.id)
	case replicationCapped:
		log := n.logger.Warn
		if metadata.IsInternal(effect.topic) {
			log = n.logger.Info // Their default is 3, which nobody has asked for.
		}
		log("capped the replication factor at the number of brokers",
			"topic", effect.topic, "requested", effect.requested, "granted", effect.granted)
	}
	return nil
}
