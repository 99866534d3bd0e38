package config

// clusterReplicationFactor is how many replicas a topic gets by default in a cluster.
// Kafka's default of one would lose acknowledged records with any single disk.
const clusterReplicationFactor = 3

// ReplicationFactorFor returns the replication factor of a topic that is created
// without one, in a cluster with so many registered brokers.
func (s *Settings) ReplicationFactorFor(brokers int) int {
	if s.isStatic(string(DefaultReplicationFactor)) {
		return int(DefaultReplicationFactor.Get(s))
	}
	return max(1, min(brokers, clusterReplicationFactor))
}

// CapsReplicationFactor reports whether a replication factor above the number of
// brokers is lowered to it. A cluster does so only if the key or the dev profile was
// asked for, also when it has grown from a lone broker.
func (s *Settings) CapsReplicationFactor(brokers int) bool {
	isAskedFor := s.isStatic(string(CapReplicationFactor)) || s.isStatic(string(Profile)) && Profile.Get(s) == "dev"
	return CapReplicationFactor.Get(s) && (brokers <= 1 || isAskedFor)
}

// fitEdgeToCluster takes the cap out of the edge profile on a node with peers. A pair of
// nodes gets two replicas of the internal topics, since their default of three could never be met.
func (s *Settings) fitEdgeToCluster() {
	if !s.HasPeers() || Profile.Get(s) != "edge" {
		return
	}
	delete(s.profile, string(CapReplicationFactor))
	if len(s.voters) == 2 {
		for _, key := range []Int16{OffsetsTopicReplicationFactor, TransactionStateLogReplicationFactor, ShareStateTopicReplicationFactor} {
			s.profile[string(key)] = "2"
		}
	}
}
