package controller

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/minnow/minnow/metadata"
)

func brokersOnRacks(racks ...int) []*metadata.Broker {
	var brokers []*metadata.Broker
	for rack, size := range racks {
		for range size {
			brokers = append(brokers, &metadata.Broker{ID: int32(len(brokers)), Rack: fmt.Sprint(rack)})
		}
	}
	return brokers
}

func spread(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

func TestPlacementIsBalancedAndSpansRacks(t *testing.T) {
	for _, racks := range [][]int{{1}, {3}, {5}, {1, 1, 1}, {2, 2, 2}, {3, 3}, {4, 1}, {3, 2, 1}} {
		brokers := brokersOnRacks(racks...)
		for seed := range uint64(200) {
			random := rand.New(rand.NewPCG(seed, 0))
			replicationFactor := 1 + random.IntN(len(brokers))
			// A topic that grows must end as balanced as one made at once.
			var partitions []metadata.Partition
			for range 1 + random.IntN(3) {
				added, err := place(brokers, partitions, 1+random.IntN(20), replicationFactor, random)
				noError(t, err)
				partitions = append(partitions, added...)
			}
			leads, holds := make([]int, len(brokers)), make([]int, len(brokers))
			for _, p := range partitions {
				leads[p.Leader]++
				for _, id := range p.Replicas {
					holds[id]++
				}
				distinct := len(countBy(p.Replicas, func(id int32) int32 { return id }))
				spanned := len(countBy(p.Replicas, func(id int32) string { return brokers[id].Rack }))
				if distinct != replicationFactor || spanned != min(replicationFactor, len(racks)) ||
					p.Leader != p.Replicas[0] || !slices.Equal(p.ISR, p.Replicas) {
					t.Fatalf("racks %v, seed %d, %d replicas: %+v", racks, seed, replicationFactor, p)
				}
			}
			// Uneven racks force uneven loads.
			if spread(leads) > 1 || spread(racks) == 0 && spread(holds) > 2 {
				t.Fatalf("racks %v, seed %d: brokers lead %v and hold %v", racks, seed, leads, holds)
			}
		}
	}
}

func TestSmallTopicsAndFailoversSpreadOverAllBrokers(t *testing.T) {
	brokers, random := brokersOnRacks(4), rand.New(rand.NewPCG(1, 0))
	pairs := make(map[[2]int32]int)
	for range 1200 {
		partitions, err := place(brokers, nil, 1, 2, random)
		noError(t, err)
		pairs[[2]int32(partitions[0].Replicas)]++
	}
	if counts := slices.Collect(maps.Values(pairs)); len(pairs) != 12 || slices.Min(counts) < 70 {
		t.Errorf("leaders and their successors: %v", pairs)
	}
}
