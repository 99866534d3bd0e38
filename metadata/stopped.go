package metadata

import (
	"fmt"
	"maps"
	"slices"

	iradix "github.com/hashicorp/go-immutable-radix/v2"

	"github.com/minnow/minnow/metadata/quorum"
)

// Replay returns the image at the end of a stopped node's log. That takes in
// entries not known to be committed, since the cluster may have acted on them.
func Replay(log *quorum.Log) (*Image, error) {
	l := newLedger(&Node{})
	if len(log.Snapshot) > 0 {
		if err := l.Restore(log.Snapshot); err != nil {
			return nil, err
		}
	}
	var proposals [][]byte
	for _, entry := range log.Entries {
		proposals = append(proposals, entry.Proposal)
	}
	if _, err := l.Apply(log.Term, proposals); err != nil {
		return nil, err
	}
	return l.image.Load(), nil
}

// Encode returns the image in the form of a snapshot. It holds secrets.
func (i *Image) Encode() ([]byte, error) { return encodeSnapshot(i) }

// DecodeImage undoes Encode. No bytes give the image of a cluster that is yet to be founded.
func DecodeImage(encoded []byte) (*Image, error) { return decodeSnapshot(encoded) }

// NextProducerID returns the lowest producer id that no block has reserved.
func (i *Image) NextProducerID() int64 { return i.nextProducerID }

// Members returns the quorum's members, in order of node id.
func (n *Node) Members() []quorum.Member {
	status, _ := n.quorum.Watch()
	return status.Members
}

// Amendment is what a look at the disks of a stopped cluster says about its metadata.
type Amendment struct {
	// Directories has the directory id of each broker whose disk was looked at. Any
	// other is taken as it comes, whatever directory it then has.
	Directories map[int32][16]byte
	// Topics replace all the image's. No partition has a leader.
	Topics         []*Topic
	NextProducerID int64
}

// Leaderless returns p waiting for the first of some replicas to register and lead it.
func (p Partition) Leaderless(candidates []int32) Partition {
	p.Leader, p.ISR = NoLeader, nil
	return p.withEligible(candidates, candidates[:1])
}

// On returns p with other replicas, and no reassignment under way.
func (p Partition) On(replicas []int32) Partition {
	p.Replicas = replicas
	return p.withReassignment(nil, nil)
}

// Amend returns the image from which a stopped cluster can start again: every
// broker is fenced until it has registered anew.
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
		broker.ID, broker.DirectoryID, broker.Fenced, broker.ShuttingDown, broker.nonce = id, amendment.Directories[id], true, false, 0
		next.brokers = append(next.brokers, &broker)
	}
	topics, partitions := iradix.New[*Topic]().Txn(), 0
	for _, topic := range amendment.Topics {
		topics.Insert([]byte(topic.Name), topic)
		partitions += len(topic.Partitions)
	}
	if next.topics = topics.CommitOnly(); partitions > maxClusterPartitions {
		return nil, fmt.Errorf("the topics have %d partitions, and a cluster has at most %d", partitions, maxClusterPartitions)
	}
	// Going through records makes the rest of the image, and proves that it can be stored.
	encoded, err := encodeSnapshot(&next)
	if err != nil {
		return nil, err
	}
	return decodeSnapshot(encoded)
}
