package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
)

// Quorum is what the controller said about the metadata quorum.
type Quorum struct {
	// IsLost says that no controller answered.
	IsLost bool
	// UnresponsiveVoters has the node ids of the voters that the controller no longer hears from.
	UnresponsiveVoters []int32
}

// quorumTimeout is longer than an election, so that one in progress is not reported.
const quorumTimeout = 4 * time.Second

// CheckQuorum describes the quorum through a function that sends a request to the controller.
func CheckQuorum(ctx context.Context, askController func(context.Context, kmsg.Request) (kmsg.Response, error)) (quorum Quorum) {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	request := report.NewQuorumRequest()
	request.Version = request.MaxVersion()
	answer, err := askController(ctx, request)
	response, ok := answer.(*kmsg.DescribeQuorumResponse)
	if err != nil || !ok || len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return Quorum{IsLost: true}
	}
	state := response.Topics[0].Partitions[0]
	state.Observers = nil
	return Quorum{UnresponsiveVoters: report.UnresponsiveNodes(state)}
}

// downBrokers has a finding for each broker that the controller has fenced.
func (c *cluster) downBrokers() (found []report.Finding) {
	for _, broker := range c.image.Brokers() {
		if broker.Fenced {
			found = append(found, report.Finding{
				Kind: report.BrokerDown, Severity: report.SeverityWarning, Time: c.now,
				Title:    fmt.Sprintf("Broker %d is down.", broker.ID),
				Evidence: "The controller has fenced it, because it has stopped, hangs or is cut off. What it saw of its clients is missing from these findings.",
				Remedy:   fmt.Sprintf("Start it, or look at its log and its network. If it is gone for good, run `minnow cluster drain %d` and then `minnow cluster remove %d`.", broker.ID, broker.ID),
			})
		}
	}
	return found
}

// quorumProblems finds a quorum without a leader, and controller-only nodes that do not
// answer. A voter that is also a broker is reported as a broker.
func (c *cluster) quorumProblems(quorum Quorum) (found []report.Finding) {
	if quorum.IsLost {
		return []report.Finding{{
			Kind: report.QuorumLost, Severity: report.SeverityError, Time: c.now,
			Title: "The metadata quorum has no leader.",
			Evidence: "No controller answered. Until one does, no broker is fenced, no leader is elected and no topic can be changed, " +
				"so what is shown of brokers and partitions may be out of date.",
			Remedy: "Start the voters that are down, or restore the network between them. A majority of them must be running and connected.",
		}}
	}
	for _, id := range quorum.UnresponsiveVoters {
		if c.image.Broker(id) == nil {
			found = append(found, report.Finding{
				Kind: report.ControllerDown, Severity: report.SeverityWarning, Time: c.now,
				Title:    fmt.Sprintf("Controller %d is down, frozen or cut off.", id),
				Evidence: "The quorum's leader no longer hears from it. The cluster works as long as a majority of the voters does.",
				Remedy:   "Start it, or look at its log and its network.",
			})
		}
	}
	return found
}

// minISRs returns min.insync.replicas for the topics in which this broker leads a partition
// that has a replica out of sync.
func (b Broker) minISRs() map[string]int {
	minimums := make(map[string]int)
	for topic := range b.Image.Topics() {
		for index, state := range topic.Partitions {
			if state.Leader != b.NodeID || len(state.ISR) == len(state.Replicas) {
				continue
			}
			if partition, err := b.Replicas.Partition(topic.ID, int32(index)); err == nil {
				minimums[topic.Name] = int(partition.Config().MinInSyncReplicas)
			}
		}
	}
	return minimums
}

// shrunkenISRs has a finding for each topic that refuses acks=all for lack of in-sync replicas,
// and one for all the other partitions that have a replica out of sync.
func (c *cluster) shrunkenISRs() (found []report.Finding) {
	var underReplicated []string
	for topic := range c.image.Topics() {
		minimum := 0
		for _, broker := range c.brokers {
			minimum = max(minimum, broker.MinISRs[topic.Name])
		}
		var belowMinimum []string
		for index, state := range topic.Partitions {
			switch {
			case state.Leader < 0:
			case len(state.ISR) < min(minimum, len(state.Replicas)):
				belowMinimum = append(belowMinimum, fmt.Sprintf("%d (in sync: %v of %v)", index, state.ISR, state.Replicas))
			case len(state.ISR) < len(state.Replicas)-len(state.Adding()): // A replica that is still being added does not count.
				underReplicated = append(underReplicated, fmt.Sprintf("%s-%d", topic.Name, index))
			}
		}
		if len(belowMinimum) > 0 {
			found = append(found, report.Finding{
				Kind: report.UnderMinISR, Severity: report.SeverityError, Time: c.now, Topic: topic.Name,
				Title:    fmt.Sprintf("Topic %q has %s below its minimum of %d in-sync replicas.", topic.Name, wording.Count(len(belowMinimum), "partition"), minimum),
				Evidence: fmt.Sprintf("Producers with acks=all are refused, and consumers get no new records, in partition %s.", few(belowMinimum)),
				Remedy:   fmt.Sprintf("Bring back the replicas that `minnow topic describe %s` shows out of sync, or lower the topic's min.insync.replicas.", argument(topic.Name, "TOPIC")),
			})
		}
	}
	if len(underReplicated) > 0 {
		found = append(found, report.Finding{
			Kind: report.UnderReplicated, Severity: report.SeverityWarning, Time: c.now,
			Title:    fmt.Sprintf("A replica is out of sync in %s.", wording.Count(len(underReplicated), "partition")),
			Evidence: fmt.Sprintf("Records have fewer copies than planned in %s.", few(underReplicated)),
			Remedy:   "Start the brokers that `minnow cluster status` shows as down. A broker that has just started catches up by itself.",
		})
	}
	return found
}
