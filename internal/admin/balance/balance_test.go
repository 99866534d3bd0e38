package balance

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func brokersOn(racks, count int) (brokers []Broker) {
	for id := range count {
		brokers = append(brokers, Broker{ID: int32(id), Rack: fmt.Sprint(id % racks)})
	}
	return brokers
}

// scattered places partitions at random on the first few brokers.
func scattered(random *rand.Rand, brokers int) (partitions []Partition) {
	for topic := range 1 + random.IntN(8) {
		factor := 1 + random.IntN(min(brokers, 3))
		for range 1 + random.IntN(20) {
			partition := Partition{Topic: fmt.Sprint(topic)}
			for _, broker := range random.Perm(brokers)[:factor] {
				partition.Replicas = append(partition.Replicas, int32(broker))
			}
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

func clone(partitions []Partition) (copies []Partition) {
	for _, partition := range partitions {
		copies = append(copies, Partition{partition.Topic, slices.Clone(partition.Replicas)})
	}
	return copies
}

func spread(brokers []Broker, loads map[int32]int) int {
	var counts []int
	for _, broker := range brokers {
		counts = append(counts, loads[broker.ID])
	}
	return slices.Max(counts) - slices.Min(counts)
}

func distinct(replicas []int32, modulo int32) int {
	seen := make(map[int32]bool)
	for _, replica := range replicas {
		seen[replica%modulo] = true
	}
	return len(seen)
}

func TestEvenLeavesBrokersWithinOneReplicaAndThenChangesNothing(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		old := 1 + random.IntN(5)
		brokers, partitions := brokersOn(1, old+random.IntN(3)), scattered(random, old)
		before := clone(partitions)
		Even(brokers, partitions)

		replicas, leaders := count(partitions, replicasOf), count(partitions, leaderOf)
		if spread(brokers, replicas.total) > 1 || spread(brokers, leaders.total) > 2 {
			t.Fatalf("seed %d: replicas %v, leaders %v", seed, replicas.total, leaders.total)
		}
		for i, partition := range partitions {
			if spread(brokers, replicas.byTopic[partition.Topic]) > 1 || distinct(partition.Replicas, 100) != len(before[i].Replicas) {
				t.Fatalf("seed %d: %v became %v, in a topic with %v", seed, before[i], partition, replicas.byTopic[partition.Topic])
			}
		}
		again := clone(partitions)
		if Even(brokers, again); !reflect.DeepEqual(again, partitions) {
			t.Fatalf("seed %d: a second run moves more", seed)
		}
	}
}

func TestEvenSpreadsEachPartitionOverTheRacks(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		brokers, partitions := brokersOn(3, 6), scattered(random, 2+random.IntN(5))
		Even(brokers, partitions)
		for _, partition := range partitions {
			if distinct(partition.Replicas, 3) != len(partition.Replicas) {
				t.Fatalf("seed %d: %v shares a rack", seed, partition)
			}
		}
		if loads := count(partitions, replicasOf).total; spread(brokers, loads) > 2 {
			t.Fatalf("seed %d: replicas %v", seed, loads)
		}
	}
}

func TestANewBrokerGetsItsShareAndNothingElseIsCopied(t *testing.T) {
	var partitions []Partition
	for i := range int32(12) {
		partitions = append(partitions, Partition{"a", []int32{i % 3, (i + 1) % 3}})
	}
	before, brokers := clone(partitions), brokersOn(1, 4)
	Even(brokers, partitions)
	var copied int
	for i, partition := range partitions {
		copied += len(slices.DeleteFunc(slices.Clone(partition.Replicas), func(b int32) bool { return slices.Contains(before[i].Replicas, b) }))
	}
	if leaders := count(partitions, leaderOf).total; copied != 6 || spread(brokers, leaders) != 0 {
		t.Errorf("%d replicas are copied, and the leaders are %v", copied, leaders)
	}
}

func TestDrainMovesOnlyTheDrainedReplicas(t *testing.T) {
	for seed := range uint64(100) {
		partitions := scattered(rand.New(rand.NewPCG(seed, 0)), 5)
		before := clone(partitions)
		if err := Drain(brokersOn(1, 4), partitions, []int32{4}, false); err != nil {
			t.Fatal(err)
		}
		for i, partition := range partitions {
			lost := slices.ContainsFunc(before[i].Replicas, func(b int32) bool { return b != 4 && !slices.Contains(partition.Replicas, b) })
			if lost || slices.Contains(partition.Replicas, 4) || distinct(partition.Replicas, 100) != len(before[i].Replicas) {
				t.Fatalf("seed %d: %v became %v", seed, before[i], partition)
			}
		}
	}
}

func TestDrainDropsAReplicaOnlyIfAllowedTo(t *testing.T) {
	partitions := []Partition{{"a", []int32{2, 0, 1}}}
	if err := Drain(brokersOn(1, 2), clone(partitions), []int32{2}, false); !errors.As(err, new(*TooFewBrokersError)) {
		t.Errorf("got %v", err)
	}
	if err := Drain(brokersOn(1, 2), partitions, []int32{2}, true); err != nil || !slices.Equal(partitions[0].Replicas, []int32{0, 1}) {
		t.Errorf("got %v, %v", partitions, err)
	}
}

func BenchmarkEvenAHundredThousandPartitions(b *testing.B) {
	for b.Loop() {
		var partitions []Partition
		for i := range int32(100_000) {
			partitions = append(partitions, Partition{fmt.Sprint(i / 10), []int32{i % 9, (i + 1) % 9, (i + 2) % 9}})
		}
		Even(brokersOn(1, 12), partitions)
	}
}
