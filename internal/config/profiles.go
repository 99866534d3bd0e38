package config

import (
	"math"
	"strconv"
)

// A profile is a named set of defaults, chosen with minnow.profile. The disk budget and the
// memory limit then lower some defaults further. Neither changes a key that the user has set.

// profileDefaults returns the defaults that a profile overrides. The kafka profile overrides none.
func profileDefaults(profile string) map[string]string {
	switch profile {
	case "dev":
		return map[string]string{
			string(CapReplicationFactor):         "true",
			string(GroupInitialRebalanceDelayMs): "0",
		}
	case "edge":
		return map[string]string{
			string(CapReplicationFactor):             "true",
			string(RequestMemoryBytes):               "16777216",
			string(UplinkBufferBytes):                "4194304",
			string(QuarantineEnable):                 "true",
			string(FetchMaxBytes):                    "4194304",
			string(ReplicaFetchResponseMaxBytes):     "2097152",
			string(LogCleanerDedupeBufferSize):       "4194304",
			"log.segment.bytes":                      "16777216",
			string(OffsetsTopicNumPartitions):        "1",
			string(OffsetsTopicSegmentBytes):         "1048576",
			string(TransactionStateLogNumPartitions): "1",
			string(TransactionStateLogSegmentBytes):  "1048576",
			string(ShareStateTopicNumPartitions):     "1",
			string(ShareStateTopicSegmentBytes):      "1048576",
		}
	}
	return map[string]string{}
}

// resolveProfile must run after resolveQuorum, because a node with peers defaults to the
// kafka profile.
func (s *Settings) resolveProfile() error {
	if s.HasPeers() && !s.isStatic(string(Profile)) {
		s.profile = map[string]string{string(Profile): "kafka"}
	} else {
		s.profile = profileDefaults(Profile.Get(s))
		if Profile.Get(s) == "dev" && (Ephemeral.Get(s) || s.HasTestControls()) {
			// This can assign a partition to two live consumers, so it is a default only for tests.
			s.profile[string(ReplaceDisconnectedMembers)] = "true"
		}
		s.fitEdgeToCluster()
	}
	if s.HasPeers() {
		s.profile[string(DefaultReplicationFactor)] = strconv.Itoa(clusterReplicationFactor)
	}
	s.derive()
	return nil
}

// fitEdgeToCluster adjusts the edge profile on a node with peers. The replication factor is
// no longer capped. With two nodes, the internal topics get two replicas, because their
// default of three could never be met.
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

// fitToCapacity lowers the defaults that would not fit the disk budget or the
// memory limit. A key that is set keeps its value.
func (s *Settings) fitToCapacity() error {
	if s.profile == nil {
		s.profile = make(map[string]string)
	}
	lower := func(name string, most int64, cause Int64) {
		if s.value(name).integer > most && !s.isStatic(name) {
			s.profile[name], s.sources[name] = strconv.FormatInt(most, 10), string(cause)
		}
	}
	if budget := DiskBudget.Get(s); budget > 0 {
		// Data is dropped and compacted a segment at a time.
		const leastSegmentBytes = 2 << 20 // A batch must fit one.
		for _, name := range []string{
			"log.segment.bytes", string(OffsetsTopicSegmentBytes), string(TransactionStateLogSegmentBytes), string(ShareStateTopicSegmentBytes),
		} {
			lower(name, max(budget/32, leastSegmentBytes), DiskBudget)
		}
	}
	if limit := MemoryLimit.Get(s); limit > 0 {
		for name, divisor := range memoryShares() {
			lower(name, limit/divisor, MemoryLimit)
		}
	}
	s.derive()
	return nil
}

// memoryShares returns the keys whose default is at most a fraction of the memory limit,
// each with its divisor.
func memoryShares() map[string]int64 {
	return map[string]int64{
		string(SASLServerMaxReceiveSize):     2048,
		string(RequestMemoryBytes):           16,
		string(ReplicaFetchResponseMaxBytes): 32,
		string(UplinkBufferBytes):            16,
		string(LogCleanerDedupeBufferSize):   32,
	}
}

// MemoryShare returns the memory limit divided by divisor, or math.MaxInt32 if there is no limit.
func (s *Settings) MemoryShare(divisor int64) int64 {
	if limit := s.values[string(MemoryLimit)]; limit != nil && limit.integer > 0 {
		return min(limit.integer/divisor, math.MaxInt32)
	}
	return math.MaxInt32
}
