package config

import "testing"

func TestOnlyALoneBrokerCapsTheReplicationFactorUnasked(t *testing.T) {
	for settings, want := range map[string][2]bool{
		"num.partitions=1":     {true, false},
		"minnow.profile=edge":  {true, false},
		"minnow.profile=dev":   {true, true},
		"minnow.profile=kafka": {false, false},
		"minnow.profile=edge | minnow.cap.replication.factor.enable=true": {true, true},
	} {
		if s := resolve(t, settings); [2]bool{s.CapsReplicationFactor(1), s.CapsReplicationFactor(2)} != want {
			t.Errorf("%s: want %v for one broker and for two", settings, want)
		}
	}
	// The first node of a cluster to register is not a lone broker.
	if s := resolve(t, combined+threeVoters, "minnow.profile=edge"); s.CapsReplicationFactor(1) || OffsetsTopicReplicationFactor.Get(s) != 3 {
		t.Error("edge lowers the replication factor in a cluster of three")
	}
	pair := resolve(t, "minnow.profile=edge | node.id=1 | listeners=PLAINTEXT://:1,CONTROLLER://:2 | controller.quorum.voters=1@a:2,2@b:2")
	if pair.CapsReplicationFactor(2) || OffsetsTopicReplicationFactor.Get(pair) != 2 || TransactionStateLogReplicationFactor.Get(pair) != 2 {
		t.Error("a pair of edge nodes must cap nothing, and still have groups and transactions")
	}
}

func TestAClusterReplicatesTopicsUnlessToldOtherwise(t *testing.T) {
	for brokers, want := range map[int]int{0: 1, 1: 1, 2: 2, 3: 3, 9: 3} {
		if got := resolve(t, "num.partitions=1").ReplicationFactorFor(brokers); got != want {
			t.Errorf("%d brokers: got %d replicas, want %d", brokers, got, want)
		}
	}
	if got := resolve(t, "default.replication.factor=1").ReplicationFactorFor(3); got != 1 {
		t.Errorf("got %d replicas, though 1 was set", got)
	}
	if got := DefaultReplicationFactor.Get(resolve(t, combined+threeVoters)); got != 3 {
		t.Errorf("a node with peers describes its default as %d, want 3", got)
	}
}
