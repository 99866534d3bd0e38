package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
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

// stalledDisks has a finding for each disk that does not answer. Stalls are gathered apart from
// the Evidence, because collecting that locks partitions and would hang with the disk.
func (c *cluster) stalledDisks(stalls []report.Stall) (found []report.Finding) {
	for _, stall := range stalls {
		finding := report.Finding{
			Kind: report.StalledDisk, Severity: report.SeverityWarning, Time: c.now,
			Title:    fmt.Sprintf("The disk of broker %d is slow or has stopped answering.", stall.Broker),
			Evidence: fmt.Sprintf("A file operation has not returned for %s.", formatDuration(time.Duration(stall.Seconds)*time.Second)),
			Remedy: "Look for a frozen volume, a lost network disk or a failing device in the machine's kernel log. " +
				"The broker serves again by itself when the disk answers.",
		}
		if stall.IsPastTimeout {
			finding.Severity, finding.Title = report.SeverityError, fmt.Sprintf("The disk of broker %d has stopped answering.", stall.Broker)
		}
		found = append(found, finding)
	}
	return found
}

// silentBroker is the finding for a live broker that did not send its evidence.
func (c *cluster) silentBroker(id int32, reason string) report.Finding {
	return report.Finding{
		Kind: report.SilentBroker, Severity: report.SeverityError, Time: c.now,
		Title:    fmt.Sprintf("Broker %d does not answer, although it has not been fenced.", id),
		Evidence: sentence("%s", reason),
		Remedy:   "Look at its log, and check that the other brokers can reach its address on the inter-broker listener. Until it answers, findings may be missing.",
	}
}
