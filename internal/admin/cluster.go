package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
)

// Cluster is the state of a cluster. Its counts cover the topics that the caller
// may see, internal ones included.
type Cluster struct {
	ID      string   `json:"id"`
	Brokers []Broker `json:"brokers"`
	// Quorum is null if the caller may not describe the cluster, or it has no leader.
	Quorum         *Quorum `json:"quorum"`
	TopicCount     int     `json:"topicCount"`
	PartitionCount int     `json:"partitionCount"`
	// UnderReplicated counts the partitions with a replica that is not in sync.
	UnderReplicated int `json:"underReplicated"`
	// Offline counts the partitions without a leader.
	Offline int `json:"offline"`
	// Moving counts the partitions that are being reassigned.
	Moving *int64 `json:"moving"`
}

// Broker is a broker that is registered, or has replicas.
type Broker struct {
	ID int32 `json:"id"`
	// Address is the advertised one. It may be empty for a fenced broker.
	Address string `json:"address"`
	Rack    string `json:"rack"`
	// Fenced is whether the cluster takes the broker to be down.
	Fenced   bool `json:"fenced"`
	Leaders  int  `json:"leaders"`
	Replicas int  `json:"replicas"`
	// Bytes is the size of its replicas.
	Bytes *int64 `json:"bytes"`
}

// Quorum is the state of the Raft group that holds the metadata.
type Quorum struct {
	// Leader is the node that is the controller.
	Leader        int32        `json:"leader"`
	Epoch         int32        `json:"epoch"`
	HighWatermark int64        `json:"highWatermark"`
	Nodes         []QuorumNode `json:"nodes"`

	// listener is the name of the controller listener.
	listener string
}

// QuorumNode is a node that copies the metadata.
type QuorumNode struct {
	ID    int32 `json:"id"`
	Voter bool  `json:"voter"`
	// Lag is how many entries it is behind, or null if the leader has not heard from it.
	Lag *int64 `json:"lag"`

	directory [16]byte
}

// Cluster returns the state of the cluster.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	cluster, _, err := c.survey(ctx)
	if err != nil {
		return Cluster{}, err
	}
	sizes := c.replicaSizes(ctx, nil)
	for i, broker := range cluster.Brokers {
		if replicas, known := sizes[broker.ID]; known {
			cluster.Brokers[i].Bytes = new(int64)
			for _, bytes := range replicas {
				*cluster.Brokers[i].Bytes += bytes
			}
		}
	}
	ctx, cancel := c.optional(ctx)
	defer cancel()
	if cluster.Quorum, _ = c.quorum(ctx); cluster.Quorum != nil {
		if moving, err := c.reassignments(ctx); err == nil {
			cluster.Moving = new(int64(len(moving)))
		}
	}
	return cluster, nil
}

// survey returns what any client can learn of a cluster, and the metadata behind it.
func (c *Client) survey(ctx context.Context) (Cluster, *kmsg.MetadataResponse, error) {
	metadata, err := c.metadata(ctx, nil)
	if err != nil {
		return Cluster{}, nil, err
	}
	brokers := make(map[int32]*Broker)
	broker := func(id int32) *Broker {
		brokers[id] = cmp.Or(brokers[id], &Broker{ID: id, Fenced: true})
		return brokers[id]
	}
	// Metadata leaves out the brokers that are down. Older clusters cannot name them.
	request := kmsg.NewPtrDescribeClusterRequest()
	request.IncludeFencedBrokers = true
	if described, err := request.RequestWith(ctx, c.kafka); err == nil {
		for _, b := range described.Brokers {
			*broker(b.NodeID) = Broker{ID: b.NodeID, Address: addressOf(b.Host, b.Port), Rack: text(b.Rack), Fenced: true}
		}
	}
	for _, b := range metadata.Brokers {
		*broker(b.NodeID) = Broker{ID: b.NodeID, Address: addressOf(b.Host, b.Port), Rack: text(b.Rack)}
	}
	cluster := Cluster{ID: text(metadata.ClusterID), Brokers: []Broker{}, TopicCount: len(metadata.Topics)}
	for _, topic := range metadata.Topics {
		summary := summarize(topic)
		cluster.PartitionCount += summary.PartitionCount
		cluster.UnderReplicated += summary.UnderReplicated
		cluster.Offline += summary.Offline
		for _, partition := range topic.Partitions {
			for _, replica := range partition.Replicas {
				broker(replica).Replicas++
			}
			if partition.Leader >= 0 {
				broker(partition.Leader).Leaders++
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(brokers)) {
		cluster.Brokers = append(cluster.Brokers, *brokers[id])
	}
	return cluster, metadata, nil
}

func (c Cluster) broker(id int32) (Broker, bool) {
	index := slices.IndexFunc(c.Brokers, func(broker Broker) bool { return broker.ID == id })
	if index < 0 {
		return Broker{}, false
	}
	return c.Brokers[index], true
}

func (c *Client) quorum(ctx context.Context) (*Quorum, error) {
	response, err := (&kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: 0}}},
	}}).RequestWith(ctx, c.kafka)
	if err != nil {
		return nil, c.failure(err, "", "describe the quorum")
	}
	if response.ErrorCode != errcode.None || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, c.failure(kerr.ErrorForCode(cmp.Or(response.ErrorCode, errcode.UnknownServerError)), "", "describe the quorum")
	}
	state := response.Topics[0].Partitions[0]
	if err := kerr.ErrorForCode(state.ErrorCode); err != nil {
		return nil, c.failure(err, "", "describe the quorum")
	}
	quorum := &Quorum{Leader: state.LeaderID, Epoch: state.LeaderEpoch, HighWatermark: state.HighWatermark, Nodes: []QuorumNode{}}
	for _, voter := range response.Nodes {
		for _, listener := range voter.Listeners {
			quorum.listener = listener.Name
		}
	}
	for i, replica := range slices.Concat(state.CurrentVoters, state.Observers) {
		node := QuorumNode{ID: replica.ReplicaID, Voter: i < len(state.CurrentVoters), directory: replica.ReplicaDirectoryID}
		if replica.LogEndOffset >= 0 {
			node.Lag = distance(&replica.LogEndOffset, &state.HighWatermark)
		}
		quorum.Nodes = append(quorum.Nodes, node)
	}
	slices.SortStableFunc(quorum.Nodes, func(a, b QuorumNode) int { return cmp.Compare(a.ID, b.ID) })
	return quorum, nil
}
