package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/protocol"
)

// The states of health.
const (
	Healthy   = "healthy"
	Degraded  = "degraded"  // everything is served, with less redundancy than planned or after a loss
	Unhealthy = "unhealthy" // something cannot be read or written
)

// Health is whether a cluster serves its clients.
type Health struct {
	// Status is healthy, degraded or unhealthy.
	Status string `json:"status"`
	// Brokers counts those that answered.
	Brokers        int `json:"brokerCount"`
	PartitionCount int `json:"partitionCount"`
	// Problems has a sentence for each thing that is wrong.
	Problems []string `json:"problems"`
	// Losses has the lost records that no operator has acknowledged.
	Losses []datadir.Loss `json:"losses"`
	// Partial says that the user may not describe the cluster, so the quorum and the disks were not checked.
	Partial bool `json:"partial,omitempty"`
	// MayGainBrokers says that a node of the quorum could be a broker that has yet to register.
	MayGainBrokers bool `json:"-"`
}

func (h *Health) addProblem(status, format string, args ...any) {
	if h.Status != Unhealthy {
		h.Status = status
	}
	h.Problems = append(h.Problems, fmt.Sprintf(format, args...))
}

// Health checks that the quorum has a leader, that every broker answers at the
// address that it advertises and has room for records, and that every partition has
// a leader and its replicas in sync.
func (c *Client) Health(ctx context.Context) (Health, error) {
	cluster, metadata, err := c.describeCluster(ctx)
	if err != nil {
		return Health{}, err
	}
	mayDescribe := c.mayDescribeCluster(ctx)
	probing, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var probes sync.WaitGroup
	failures := make([]error, len(cluster.Brokers))
	views := make([]*kmsg.MetadataResponse, len(cluster.Brokers))
	for i, broker := range cluster.Brokers {
		if !broker.Fenced {
			probes.Go(func() {
				views[i], failures[i] = kmsg.NewPtrMetadataRequest().RequestWith(probing, c.kafka.Broker(int(broker.ID)))
			})
		}
	}
	var full []int32
	if mayDescribe {
		probes.Go(func() { full = c.fullBrokers(ctx) })
	}
	probes.Wait()

	health := Health{Status: Healthy, PartitionCount: cluster.PartitionCount, Problems: []string{}}
	for i, broker := range cluster.Brokers {
		switch {
		case broker.Fenced:
			health.addProblem(Degraded, "broker %d is down", broker.ID)
		case failures[i] != nil:
			health.addProblem(Unhealthy, "broker %d does not answer at %s, the address that it advertises (%s)", broker.ID, broker.Address, rootCause(failures[i]))
		case isMissingFromAny(views, broker.ID):
			// The first metadata may have come from this broker, which cannot know that it has been
			// fenced.
			health.addProblem(Degraded, "broker %d answers, but other brokers count it as down: it may be cut off from them", broker.ID)
			health.Brokers++
		default:
			health.Brokers++
		}
	}
	for _, id := range full {
		status := Degraded
		if broker, _ := cluster.broker(id); broker.Leaders > 0 {
			status = Unhealthy
		}
		health.addProblem(status, "broker %d refuses records, because its disk or its disk budget is full", id)
	}
	markFailedLeaders(metadata.Topics, cluster.Brokers, views)
	c.checkPartitions(ctx, &health, metadata.Topics)
	if !mayDescribe {
		c.checkLosses(ctx, &health)
		health.Partial = true
		return health, c.Explain(ctx.Err())
	}
	c.checkStalls(ctx, &health)
	c.checkLosses(ctx, &health)
	// This check comes last, because a request that waits for a controller blocks its connection.
	asking, cancel := c.withShortTimeout(ctx)
	defer cancel()
	var responsive kmsg.Requestor = c.kafka
	if i := slices.IndexFunc(views, func(view *kmsg.MetadataResponse) bool { return view != nil }); i >= 0 {
		responsive = c.kafka.Broker(int(cluster.Brokers[i].ID))
	}
	c.checkQuorum(asking, responsive, &health, cluster)
	return health, c.Explain(ctx.Err())
}

func (c *Client) checkQuorum(ctx context.Context, broker kmsg.Requestor, health *Health, cluster Cluster) {
	quorum, err := c.quorumFrom(ctx, broker)
	health.Partial = KindOf(err) == Denied
	if KindOf(err) == Unavailable && health.Brokers > 0 {
		health.addProblem(Unhealthy, "the metadata quorum has no leader that answers")
	}
	if err != nil {
		return
	}
	isBroker := func(node QuorumNode) bool {
		_, isRegistered := cluster.broker(node.ID)
		return isRegistered
	}
	votersAreBrokers := slices.ContainsFunc(quorum.Nodes, func(node QuorumNode) bool { return node.Voter && isBroker(node) })
	// A node that is also a broker has been reported already.
	for _, node := range slices.DeleteFunc(quorum.Nodes, isBroker) {
		if node.Voter && node.Unresponsive {
			health.addProblem(Degraded, "controller %d is down, frozen or cut off: the quorum's leader no longer hears from it", node.ID)
		}
		// The quorum does not tell a node's roles.
		health.MayGainBrokers = health.MayGainBrokers || votersAreBrokers || !node.Voter
	}
}

// checkPartitions reports the partitions that are offline, read-only, below their minimum ISR or
// under-replicated.
func (c *Client) checkPartitions(ctx context.Context, health *Health, topics []kmsg.MetadataResponseTopic) {
	minimums := c.configOfTopics(ctx, underReplicated(topics), "min.insync.replicas")
	var offline, unwritable, behind []protocol.TopicPartition
	for key, partition := range partitionsOf(topics...) {
		minimum, _ := strconv.Atoi(minimums[key.Topic]) // It is 0 if the user may not see it.
		switch {
		case partition.Leader < 0:
			offline = append(offline, key)
		case len(partition.ISR) < min(minimum, len(partition.Replicas)):
			unwritable = append(unwritable, key)
		case len(partition.ISR) < len(partition.Replicas):
			behind = append(behind, key)
		}
	}
	report := func(status, fault string, keys []protocol.TopicPartition) {
		if len(keys) > 0 {
			health.addProblem(status, "partitions %s: %d, such as %s-%d", fault, len(keys), keys[0].Topic, keys[0].Partition)
		}
	}
	report(Unhealthy, "without a leader", offline)
	report(Unhealthy, "read-only until a second replica returns, or until minnow cluster elect-unclean", c.readOnlyPartitions(ctx, underReplicated(topics)))
	report(Unhealthy, "below min.insync.replicas", unwritable)
	report(Degraded, "with a replica out of sync", behind)
}

// markFailedLeaders sets the leader to -1 in each partition whose leader reports its own replica as
// offline. If there is no other replica to elect, only that broker's metadata shows the failure.
func markFailedLeaders(topics []kmsg.MetadataResponseTopic, brokers []Broker, views []*kmsg.MetadataResponse) {
	offlineOn := make(map[protocol.TopicPartition][]int32)
	for i, view := range views {
		if view == nil {
			continue
		}
		for key, partition := range partitionsOf(view.Topics...) {
			if slices.Contains(partition.OfflineReplicas, brokers[i].ID) {
				offlineOn[key] = append(offlineOn[key], brokers[i].ID)
			}
		}
	}
	for key, partition := range partitionsOf(topics...) {
		if slices.Contains(offlineOn[key], partition.Leader) {
			partition.Leader = -1
		}
	}
}

// isMissingFromAny reports whether any broker's metadata leaves out a broker.
func isMissingFromAny(views []*kmsg.MetadataResponse, broker int32) bool {
	return slices.ContainsFunc(views, func(view *kmsg.MetadataResponse) bool {
		return view != nil && !slices.ContainsFunc(view.Brokers, func(listed kmsg.MetadataResponseBroker) bool { return listed.NodeID == broker })
	})
}

// underReplicated returns the topics that have a replica out of sync.
func underReplicated(topics []kmsg.MetadataResponseTopic) (found []kmsg.MetadataResponseTopic) {
	for _, topic := range topics {
		if summarize(topic).UnderReplicated > 0 {
			found = append(found, topic)
		}
	}
	return found
}

// checkLosses adds the lost records that nobody has acknowledged.
func (c *Client) checkLosses(ctx context.Context, health *Health) {
	asking, cancel := c.withShortTimeout(ctx)
	defer cancel()
	found, err := c.Losses(asking)
	health.Losses = nonNil(found.Losses)
	switch kind := KindOf(err); {
	case health.Status != Healthy:
		// A problem that is already listed probably explains a missing answer too.
	case kind == Unsupported, kind == NotFound, kind == Denied:
		// Kafka and older brokers keep no list.
	case err != nil:
		health.addProblem(Degraded, "the cluster did not say whether it has lost records (%v)", err)
	case len(found.SilentBrokers) > 0:
		health.addProblem(Degraded, "broker %d did not say whether it has lost records", found.SilentBrokers[0])
	}
	for _, loss := range found.Losses[:min(len(found.Losses), maxLossProblems)] {
		health.addProblem(Degraded, "records were lost, and no operator has acknowledged it: %s", loss)
	}
	if more := len(found.Losses) - maxLossProblems; more > 0 {
		health.addProblem(Degraded, "further ranges of lost records: %d", more)
	}
}

// fullBrokers returns the brokers that refuse records for lack of space. Only Minnow reports this,
// and only to a user who may describe the cluster.
func (c *Client) fullBrokers(ctx context.Context) []int32 {
	ctx, cancel := c.withShortTimeout(ctx)
	defer cancel()
	type disk struct {
		Full bool `json:"full"`
	}
	disks, _ := brokerReports[disk](ctx, c, report.DiskName) // Without an answer, no disk is known to be full.
	return slices.DeleteFunc(slices.Sorted(maps.Keys(disks)), func(id int32) bool { return !disks[id].Full })
}

// checkStalls adds the disks that do not answer. Only Minnow reports this, and only to a user who
// may describe the cluster.
func (c *Client) checkStalls(ctx context.Context, health *Health) {
	stalls, err := clusterReport[[]report.Stall](ctx, c, report.StallsName)
	if KindOf(err) == Unavailable && health.Brokers > 0 {
		health.addProblem(Degraded, "the brokers did not say in time whether their disks answer")
	}
	for _, stall := range stalls {
		status := Degraded
		// Until the broker is fenced, it blocks writes to every partition in whose ISR it is.
		if stall.IsPastTimeout && !stall.IsFenced {
			status = Unhealthy
		}
		health.addProblem(status, "the disk of broker %d has not answered for %d s", stall.Broker, stall.Seconds)
	}
}
