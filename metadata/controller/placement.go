package controller

import (
	"math/rand/v2"
	"slices"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// candidate is a broker, with the number of one topic's partitions that it leads and holds.
type candidate struct {
	*metadata.Broker
	leads, holds int
}

// place chooses the replicas for count new partitions of a topic, given the topic's existing
// partitions. Leadership is spread evenly over the active brokers. Each partition spans as many
// racks as possible (KIP-36), and within that rule the brokers with the fewest replicas of the
// topic come first. Ties are broken at random. That spreads small topics over the cluster, and
// spreads a failed broker's leaderships over all other brokers.
func place(brokers []*metadata.Broker, existing []metadata.Partition, count, replicationFactor int, random *rand.Rand) ([]metadata.Partition, error) {
	if replicationFactor > len(brokers) {
		return nil, errcode.New(errcode.InvalidReplicationFactor,
			"replication factor %d is more than the number of brokers, which is %d", replicationFactor, len(brokers))
	}
	if !slices.ContainsFunc(brokers, (*metadata.Broker).IsActive) {
		return nil, errcode.New(errcode.InvalidReplicationFactor, "every broker is fenced, so none can lead a new partition")
	}
	candidates := candidatesOf(brokers, existing)
	partitions := make([]metadata.Partition, count)
	for index := range partitions {
		random.Shuffle(len(candidates), func(a, b int) { candidates[a], candidates[b] = candidates[b], candidates[a] })
		partition := &partitions[index]
		// Each chosen broker is swapped to the front of candidates.
		for slot := range replicationFactor {
			best := slot + bestCandidate(candidates[slot:], candidates[:slot])
			candidates[slot], candidates[best] = candidates[best], candidates[slot]
			chosen := &candidates[slot]
			chosen.holds++
			partition.Replicas = append(partition.Replicas, chosen.ID)
			if chosen.IsActive() {
				partition.ISR = append(partition.ISR, chosen.ID)
			}
		}
		candidates[0].leads++
		partition.Leader = candidates[0].ID
	}
	return partitions, nil
}

func candidatesOf(brokers []*metadata.Broker, existing []metadata.Partition) []candidate {
	candidates := make([]candidate, len(brokers))
	for position, broker := range brokers {
		c := candidate{Broker: broker}
		for _, partition := range existing {
			if slot := slices.Index(partition.Replicas, broker.ID); slot >= 0 {
				c.holds++
				if slot == 0 {
					c.leads++
				}
			}
		}
		candidates[position] = c
	}
	return candidates
}

// bestCandidate returns the index in free of the best next replica, given those already chosen.
func bestCandidate(free, chosen []candidate) int {
	best, bestCost := 0, free[0].cost(chosen)
	for position, c := range free {
		if cost := c.cost(chosen); slices.Compare(cost[:], bestCost[:]) < 0 {
			best, bestCost = position, cost
		}
	}
	return best
}

// cost ranks a broker as the next replica. Lower is better, and earlier elements matter more.
func (c candidate) cost(chosen []candidate) [3]int {
	fenced := 0
	if !c.IsActive() {
		fenced = 1
	}
	if len(chosen) == 0 {
		return [3]int{fenced, c.leads, c.holds}
	}
	sameRack := 0
	for _, other := range chosen {
		if other.Rack == c.Rack {
			sameRack++
		}
	}
	return [3]int{sameRack, fenced, c.holds}
}

// manualAssignment checks the replicas that a client chose, and returns a new partition on them.
func (c *machine) manualAssignment(replicas []int32, replicationFactor int) (metadata.Partition, error) {
	if err := checkReplicas(c.image, replicas); err != nil {
		return metadata.Partition{}, err
	}
	if len(replicas) != replicationFactor {
		return metadata.Partition{}, invalidAssignment("a partition is assigned %d replicas where the others have %d", len(replicas), replicationFactor)
	}
	isr := slices.DeleteFunc(slices.Clone(replicas), func(id int32) bool { return !c.image.Broker(id).IsActive() })
	if len(isr) == 0 {
		return metadata.Partition{}, invalidAssignment("a partition is assigned to brokers %v, which are all fenced", replicas)
	}
	return metadata.Partition{Leader: isr[0], Replicas: replicas, ISR: isr}, nil
}

// checkReplicas checks that a list of replicas is not empty, and has only registered brokers, each once.
func checkReplicas(image *metadata.Image, replicas []int32) error {
	if len(replicas) == 0 {
		return invalidAssignment("a partition is assigned to no broker")
	}
	for position, id := range replicas {
		if image.Broker(id) == nil {
			return invalidAssignment("a partition is assigned to broker %d, which is not registered", id)
		}
		if slices.Contains(replicas[:position], id) {
			return invalidAssignment("a partition is assigned to broker %d twice", id)
		}
	}
	return nil
}

func invalidAssignment(format string, args ...any) error {
	return errcode.New(errcode.InvalidReplicaAssignment, format, args...)
}
