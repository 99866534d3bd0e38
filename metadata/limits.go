package metadata

import "github.com/minnow/minnow/protocol/errcode"

const (
	// maxRequestItems is Kafka's bound on what one request may create or
	// delete. In CreateTopics, each topic, partition and config counts as one.
	maxRequestItems = 10_000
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
