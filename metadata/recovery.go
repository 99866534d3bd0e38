package metadata

import (
	"fmt"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/minnow/minnow/metadata/quorum"
)

// Replay returns the image at the end of a stopped node's log. It includes entries that are not
// known to be committed, because the cluster may have acted on them.
func Replay(log *quorum.Log) (*Image, error) {
	base, err := DecodeImage(log.Snapshot)
	if err != nil {
		return nil, err
	}
	delta := NewDelta(base)
	for _, entry := range log.Entries {
		if err := delta.ApplyBatch(entry.Proposal); err != nil {
			return nil, err
		}
	}
	image, _ := delta.Finish()
	return image, nil
}

// NextProducerID returns the lowest producer id that no block has reserved.
func (i *Image) NextProducerID() int64 { return i.nextProducerID }

// Amendment is a correction of the metadata, worked out from the disks of a stopped cluster.
type Amendment struct {
	// Directories holds the directory id of each broker whose disk was inspected. Any other
	// broker may later register with any directory.
	Directories map[int32][16]byte
	// Topics replaces all topics of the image. Their partitions have no leader.
	Topics         []*Topic
	NextProducerID int64
}

// Leaderless returns p without a leader. The first of the candidates to register will be
// elected.
func (p Partition) Leaderless(candidates []int32) Partition {
	p.Leader, p.ISR = NoLeader, nil
	return p.WithEligible(candidates, candidates[:1])
}

// WithReplicas returns p with different replicas and no reassignment in progress.
func (p Partition) WithReplicas(replicas []int32) Partition {
	p.Replicas = replicas
	return p.WithReassignment(nil, nil)
}

// Amend returns the image from which a stopped cluster can start again. Every broker in it is
// fenced until it registers again.
func (i *Image) Amend(amendment Amendment) (*Image, error) {
	next := *i
	next.offset, next.nextProducerID = i.offset+1, max(i.nextProducerID, amendment.NextProducerID)
	brokers := make(map[int32]Broker)
	for _, broker := range i.brokers {
		brokers[broker.ID] = *broker
	}
	for id := range amendment.Directories {
		brokers[id] = Broker{Epoch: brokers[id].Epoch, Rack: brokers[id].Rack, Endpoints: brokers[id].Endpoints}
	}
	next.brokers = nil
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		broker := brokers[id]
		broker.ID, broker.DirectoryID, broker.Fenced, broker.ShuttingDown, broker.Nonce = id, amendment.Directories[id], true, false, 0
		next.brokers = append(next.brokers, &broker)
	}
	topics, partitions := iradix.New[*Topic]().Txn(), 0
	for _, topic := range amendment.Topics {
		topics.Insert([]byte(topic.Name), topic)
		partitions += len(topic.Partitions)
	}
	next.topics = topics.CommitOnly()
	if partitions > MaxClusterPartitions {
		return nil, fmt.Errorf("the topics have %d partitions, and a cluster has at most %d", partitions, MaxClusterPartitions)
	}
	// Encoding and decoding rebuilds the image's derived fields, and proves that it can be
	// stored.
	encoded, err := next.Encode()
	if err != nil {
		return nil, err
	}
	return DecodeImage(encoded)
}
