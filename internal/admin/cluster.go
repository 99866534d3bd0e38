package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// probeTimeout is how long a broker has to show that it is running.
const probeTimeout = 2 * time.Second

// Cluster is the state of a cluster. Its counts cover the topics that the caller
// may see, internal ones included.
type Cluster struct {
	ID      string   `json:"id"`
	Brokers []Broker `json:"brokers"`
	// Quorum is null if the caller may not describe the cluster, or it has no leader.
	Quorum *Quorum `json:"quorum"`
	// QuorumLost says that no controller answered. The rest of this result is then what one
	// broker last learned, and may be out of date.
	QuorumLost     bool `json:"quorumLost"`
	TopicCount     int  `json:"topicCount"`
	PartitionCount int  `json:"partitionCount"`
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
	// Fenced says that the controller considers the broker down.
	Fenced bool `json:"fenced"`
	// Unresponsive says that the broker is not fenced, but did not answer at its address within 2 s.
	Unresponsive bool `json:"unresponsive"`
	Leaders      int  `json:"leaders"`
	Replicas     int  `json:"replicas"`
	// Bytes is the size of its replicas.
	Bytes *int64 `json:"bytes"`
}

// Cluster returns the state of the cluster.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	cluster, _, err := c.describeCluster(ctx)
	if err != nil {
		return Cluster{}, err
	}
	mayDescribe := c.mayDescribeCluster(ctx)
	responsive := c.probeBrokers(ctx, cluster.Brokers, mayDescribe)
	if responsive == nil || !mayDescribe {
		return cluster, c.Explain(ctx.Err())
	}
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	cluster.Quorum, err = c.quorumFrom(ctx, responsive)
	cluster.QuorumLost = KindOf(err) == Unavailable
	if cluster.Quorum != nil && !slices.ContainsFunc(cluster.Brokers, func(broker Broker) bool { return broker.Unresponsive }) {
		if moving, err := c.reassignments(ctx); err == nil {
			cluster.Moving = new(int64(len(moving)))
		}
	}
	return cluster, nil
}

// probeBrokers sets Unresponsive and Bytes for the brokers that are not fenced, and returns
// one that answered, or nil. A broker that hangs delays it by probeTimeout and no longer.
func (c *Client) probeBrokers(ctx context.Context, brokers []Broker, withBytes bool) (responsive *kgo.Broker) {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var probes sync.WaitGroup
	for i := range brokers {
		if broker := &brokers[i]; !broker.Fenced {
			probes.Go(func() { c.probeBroker(ctx, broker, withBytes) })
		}
	}
	probes.Wait()
	for _, broker := range brokers {
		if !broker.Fenced && !broker.Unresponsive {
			return c.kafka.Broker(int(broker.ID))
		}
	}
	return nil
}

func (c *Client) probeBroker(ctx context.Context, broker *Broker, withBytes bool) {
	probing, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	connection := c.kafka.Broker(int(broker.ID))
	if _, err := connection.Request(probing, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}); err != nil {
		broker.Unresponsive = true
		return
	}
	if !withBytes {
		return
	}
	response, err := kmsg.NewPtrDescribeLogDirsRequest().RequestWith(ctx, connection)
	if err != nil || len(response.Dirs) == 0 {
		return
	}
	broker.Bytes = new(int64)
	for _, directory := range response.Dirs {
		for _, topic := range directory.Topics {
			for _, partition := range topic.Partitions {
				*broker.Bytes += partition.Size
			}
		}
	}
}

// describeCluster returns the parts of a Cluster that need no ACL, and the metadata that they come
// from.
func (c *Client) describeCluster(ctx context.Context) (Cluster, *kmsg.MetadataResponse, error) {
	metadata, err := c.metadata(ctx, nil)
	if err != nil {
		return Cluster{}, nil, err
	}
	brokers := make(map[int32]*Broker)
	broker := func(id int32) *Broker {
		brokers[id] = cmp.Or(brokers[id], &Broker{ID: id, Fenced: true})
		return brokers[id]
	}
	// Metadata leaves out fenced brokers, so start from all the registered ones.
	for _, b := range c.registeredBrokers(ctx) {
		*broker(b.NodeID) = Broker{ID: b.NodeID, Address: addressOf(b.Host, b.Port), Rack: stringOf(b.Rack), Fenced: true}
	}
	for _, b := range metadata.Brokers {
		*broker(b.NodeID) = Broker{ID: b.NodeID, Address: addressOf(b.Host, b.Port), Rack: stringOf(b.Rack)}
	}
	cluster := Cluster{ID: stringOf(metadata.ClusterID), Brokers: []Broker{}, TopicCount: len(metadata.Topics)}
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

// registeredBrokers lists the brokers, fenced ones too (KIP-1073). It tries a bootstrap address
// first, because the broker that the client library would pick may be one that hangs.
func (c *Client) registeredBrokers(ctx context.Context) []kmsg.DescribeClusterResponseBroker {
	for _, broker := range []kmsg.Requestor{c.kafka.SeedBrokers()[0], c.kafka} {
		request := kmsg.NewPtrDescribeClusterRequest()
		request.IncludeFencedBrokers = true
		ctx, cancel := c.withShortTimeout(ctx)
		described, err := request.RequestWith(ctx, broker)
		cancel()
		if err == nil {
			return described.Brokers
		}
	}
	return nil
}

func (c Cluster) broker(id int32) (Broker, bool) {
	index := slices.IndexFunc(c.Brokers, func(broker Broker) bool { return broker.ID == id })
	if index < 0 {
		return Broker{}, false
	}
	return c.Brokers[index], true
}
