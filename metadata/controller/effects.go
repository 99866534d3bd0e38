package controller

import (
	"log/slog"

	"github.com/minnow/minnow/metadata"
)

// effect is something that the controller did. It is logged once its records are committed.
type effect interface {
	log(*slog.Logger)
}

func (e inertConfigs) log(logger *slog.Logger) {
	logger.Warn("these configs have no effect in Minnow", "resource", e.resource, "configs", e.names)
}

func (e uncleanElection) log(logger *slog.Logger) {
	logger.Warn("elected a leader that may lack acknowledged records", "topic", e.topic, "partition", e.partition, "leader", e.leader)
}

func (e readOnlyElection) log(logger *slog.Logger) {
	logger.Warn("a partition is read-only, because its leader restarted after a crash and may lack acknowledged records: "+
		"start one of the missing replicas, or else run minnow cluster elect-unclean",
		"topic", e.topic, "partition", e.partition, "leader", e.leader, "missing", e.missing)
}

func (e leaderReplaced) log(logger *slog.Logger) {
	logger.Warn("replaced a leader that lacks committed records by a follower that has them",
		"topic", e.topic, "partition", e.partition, "previous", e.previous, "leader", e.leader)
}

func (formatRaised) log(logger *slog.Logger) {
	logger.Info("every node is upgraded, so the metadata now has the new format", "level", metadata.LatestFormatLevel)
}

func (e leadersRebalanced) log(logger *slog.Logger) {
	logger.Info("gave partitions back to their preferred leaders", "partitions", e.partitions)
}

func (e brokerEvent) log(logger *slog.Logger) { logger.Info(e.what, "broker", e.id) }

func (e replicationCapped) log(logger *slog.Logger) {
	log := logger.Warn
	if metadata.IsInternal(e.topic) {
		log = logger.Info // Internal topics default to three replicas, so the user did nothing wrong.
	}
	log("capped the replication factor at the number of brokers", "topic", e.topic, "requested", e.requested, "granted", e.granted)
}
