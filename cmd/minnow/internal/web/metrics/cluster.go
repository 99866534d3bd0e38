package metrics

import (
	"slices"
	"strconv"

	"github.com/minnow/minnow/broker/node"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
)

func (s *scrape) quorum(n *node.Node) {
	status, self := n.Metadata().Quorum()
	var voters int64
	for _, member := range status.Members {
		if member.Voter {
			voters++
		}
	}
	s.emit(gauge("raft_term", "The Raft term, which rises with each election."), float64(status.Term))
	s.emit(gauge("raft_applied_index", "The last Raft entry that this node has applied."), float64(status.Applied))
	s.flag(gauge("raft_is_leader", "1 on the controller."), status.Leader == self)
	s.flag(gauge("raft_has_leader", "1 while this node knows of a controller."), status.Leader != 0)
	s.count(gauge("raft_voters", "Voters in the quorum."), voters)
	s.count(counter("metadata_commits_total", "Changes to the metadata that this node has applied."), n.Timeline().Commits.Load())
	s.count(gauge("metadata_offset", "Metadata records applied since the cluster was founded."), n.Image().Offset())
}

// cluster sends the node's view of the whole cluster, which every node has.
func (s *scrape) cluster(image *metadata.Image) {
	var live, fenced, topics, partitions, offline int64
	for _, broker := range image.Brokers() {
		if broker.Fenced {
			fenced++
		} else {
			live++
		}
	}
	for topic := range image.Topics() {
		topics, partitions = topics+1, partitions+int64(len(topic.Partitions))
		for i := range topic.Partitions {
			if topic.Partitions[i].Leader == metadata.NoLeader {
				offline++
			}
		}
	}
	brokers := gauge("cluster_brokers", "Registered brokers.", "state")
	s.count(brokers, live, "live")
	s.count(brokers, fenced, "fenced")
	s.count(gauge("cluster_topics", "Topics, internal ones included."), topics)
	s.count(gauge("cluster_partitions", "Partitions of those topics."), partitions)
	s.count(gauge("cluster_offline_partitions", "Partitions without a leader."), offline)
}

// losses sends the whole cluster's lost records, as far as this broker knows them.
func (s *scrape) losses(n *node.Node) {
	losses := slices.Clone(n.Losses())
	s.count(gauge("lost_ranges", "Ranges of lost records that no operator has acknowledged."), int64(len(losses)))
	info := gauge("lost_range_info", "Always 1, for each such range. An unknown offset is -1.", "id", "topic", "partition", "first", "last", "cause")
	decimal := func(number int64) string { return strconv.FormatInt(number, 10) }
	for _, loss := range largest(s, "losses", losses, func(loss datadir.Loss) int64 { return loss.Time.Unix() }) {
		s.emit(info, 1, loss.ID, loss.Topic, decimal(int64(loss.Partition)), decimal(loss.First), decimal(loss.Last), loss.Cause)
	}
}
