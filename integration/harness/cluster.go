package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Cluster is several processes, each both broker and controller.
type Cluster struct {
	Endpoint

	// Nodes has the node with id 1 first.
	Nodes []*Broker

	t           T
	overrides   Properties
	launch      func(Properties) *Broker
	controllers []string // the address of each node's controller listener
}

// StartCluster starts a cluster of the broker under test. See TestingKafka.
func StartCluster(t T, size int, overrides Properties, clientOptions ...kgo.Opt) *Cluster {
	t.Helper()
	if TestingKafka() {
		return StartKafkaCluster(t, size, overrides, clientOptions...)
	}
	return StartMinnowCluster(t, size, overrides, clientOptions...)
}

// StartMinnowCluster starts size voters, on default settings but for overrides and what fits the internal topics to the size.
func StartMinnowCluster(t T, size int, overrides Properties, clientOptions ...kgo.Opt) *Cluster {
	t.Helper()
	return startCluster(t, size, overrides, clientOptions, func(properties Properties) *Broker {
		return launchMinnow(t, MinnowBinary(t), properties.broker(t), []string{"--config", properties.File(t)})
	})
}

// StartKafkaCluster is StartMinnowCluster for Apache Kafka.
func StartKafkaCluster(t T, size int, overrides Properties, clientOptions ...kgo.Opt) *Cluster {
	t.Helper()
	return startCluster(t, size, overrides, clientOptions, func(properties Properties) *Broker { return launchKafka(t, properties) })
}

func startCluster(t T, size int, overrides Properties, clientOptions []kgo.Opt, launch func(Properties) *Broker) *Cluster {
	t.Helper()
	replicas := min(size, 3)
	factor, majority := strconv.Itoa(replicas), strconv.Itoa(replicas/2+1)
	c := &Cluster{Endpoint: Endpoint{Replicas: int16(replicas), Options: clientOptions}, t: t, launch: launch, overrides: Properties{
		"offsets.topic.replication.factor":                 factor,
		"transaction.state.log.replication.factor":         factor,
		"transaction.state.log.min.isr":                    majority,
		"share.coordinator.state.topic.replication.factor": factor,
		"share.coordinator.state.topic.min.isr":            majority,
	}}
	maps.Copy(c.overrides, overrides)

	var nodes []Properties
	var voters, addresses []string
	for id := 1; id <= size; id++ {
		nodes = append(nodes, c.nextNode())
		voters = append(voters, fmt.Sprintf("%d@%s", id, c.controllers[id-1]))
	}
	for _, properties := range nodes {
		properties["controller.quorum.voters"] = strings.Join(voters, ",")
		c.add(properties)
	}
	for _, node := range c.Nodes {
		addresses = append(addresses, node.ready().Address)
	}
	c.Address = strings.Join(addresses, ",")
	c.AwaitHealthy()
	return c
}

func (c *Cluster) nextNode() Properties {
	properties := SingleNode(c.t, Properties{"node.id": strconv.Itoa(len(c.controllers) + 1)}, c.overrides)
	delete(properties, "controller.quorum.voters")
	// A node has one listener for clients and brokers, which takes the name that the test has for the latter.
	for _, key := range []string{"listeners", "advertised.listeners"} {
		properties[key] = strings.Replace(properties[key], "PLAINTEXT", cmp.Or(properties["inter.broker.listener.name"], "PLAINTEXT"), 1)
	}
	c.controllers = append(c.controllers, properties.controllerAddress())
	return properties
}

// Join starts one more node, which finds the cluster through the first and is not yet a voter.
func (c *Cluster) Join() *Broker {
	c.t.Helper()
	properties := c.nextNode()
	properties["controller.quorum.bootstrap.servers"] = c.controllers[0]
	return c.add(properties).ready()
}

func (c *Cluster) add(properties Properties) *Broker {
	node := c.launch(properties)
	node.Options = c.Options
	c.Nodes = append(c.Nodes, node)
	return node
}

// Node returns the node with an id.
func (c *Cluster) Node(id int32) *Broker { return c.Nodes[id-1] }

// ControllerAddress returns the address of a node's controller listener.
func (c *Cluster) ControllerAddress(id int32) string { return c.controllers[id-1] }

// Restart kills all nodes at once with SIGKILL, starts them again, and returns when they are ready.
func (c *Cluster) Restart() {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.Kill()
	}
	for _, node := range c.Nodes {
		node.relaunch()
	}
	for _, node := range c.Nodes {
		node.awaitReady()
	}
}

// AwaitHealthy waits until each node sees all nodes, and every replica of every partition in sync.
func (c *Cluster) AwaitHealthy() {
	c.t.Helper()
	for _, node := range c.Nodes {
		node.Await(func() error {
			metadata, err := node.Metadata()
			if err != nil {
				return err
			}
			if len(metadata.Brokers) != len(c.Nodes) {
				return fmt.Errorf("node %d lists %d brokers, want %d", node.ID, len(metadata.Brokers), len(c.Nodes))
			}
			for _, topic := range metadata.Topics {
				for _, p := range topic.Partitions {
					if p.Leader < 0 || len(p.ISR) != len(p.Replicas) {
						return fmt.Errorf("node %d has %s-%d with leader %d, ISR %v and replicas %v", node.ID, *topic.Topic, p.Partition, p.Leader, p.ISR, p.Replicas)
					}
				}
			}
			return nil
		})
	}
}

// Quorum describes the controller quorum, once it has a leader. The first node must be running.
func (c *Cluster) Quorum() (quorum kmsg.DescribeQuorumResponseTopicPartition) {
	c.t.Helper()
	c.Nodes[0].Await(func() error {
		request := kmsg.NewPtrDescribeQuorumRequest()
		request.Topics = []kmsg.DescribeQuorumRequestTopic{
			{Topic: "__cluster_metadata", Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
		}
		answer, err := c.Nodes[0].Ask(request)
		if err != nil {
			return err
		}
		response := answer.(*kmsg.DescribeQuorumResponse)
		if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
			return err
		}
		quorum = response.Topics[0].Partitions[0]
		if quorum.ErrorCode == 0 && quorum.LeaderID < 0 {
			return errors.New("the quorum has no leader")
		}
		return kerr.ErrorForCode(quorum.ErrorCode)
	})
	return quorum
}

// Leaders returns the id of the leader of each partition of topic, as this broker sees it.
func (b *Broker) Leaders(topic string) (leaders []int32) {
	b.t.Helper()
	metadata, err := b.Metadata()
	Must(b.t, err)
	for _, listed := range metadata.Topics {
		if *listed.Topic == topic {
			leaders = make([]int32, len(listed.Partitions))
			for _, partition := range listed.Partitions {
				leaders[partition.Partition] = partition.Leader
			}
		}
	}
	return leaders
}
