package metadata

import "github.com/minnow/minnow/protocol/errcode"

const (
	// maxRequestItems is Kafka's bound on what one request may create or
	// delete. In CreateTopics, each topic, partition and config counts as one.
	maxRequestItems = 10_000
	// maxNamedPartitions bounds a request that mostly looks, and so holds up the controller.
	maxNamedPartitions = 100_000
	// maxClusterPartitions bounds the memory of an image, and so of every broker.
	maxClusterPartitions = 1_000_000
)

func tooManyItems(what string) error {
	return errcode.New(errcode.PolicyViolation, "one request can hold at most %d %s: split it", maxRequestItems, what)
}

// checkRoom refuses partitions that would take the cluster past its limit.
func (i *Image) checkRoom(added int) error {
	if i.partitionCount+added > maxClusterPartitions {
		return errcode.New(errcode.PolicyViolation,
			"the cluster has %d partitions and can hold %d: delete some topics first", i.partitionCount, maxClusterPartitions)
	}
	return nil
}

func refuseTooManyNamed() outcome {
	return refuse(errcode.PolicyViolation, "one request can name at most %d partitions: split it, or name none to mean all", maxNamedPartitions)
}

// total adds up the sizes of a request's items.
func total[Item any](items []Item, size func(Item) int) (sum int) {
	for _, item := range items {
		sum += size(item)
	}
	return sum
}
