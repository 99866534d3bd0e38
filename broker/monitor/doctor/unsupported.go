package doctor

import (
	"cmp"
	"fmt"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
)

// unsupportedRequests finds the clients that recently sent an API or a version that Minnow lacks.
func (c *cluster) unsupportedRequests() (found []report.Finding) {
	for _, broker := range c.brokers {
		for _, request := range broker.UnsupportedRequests {
			age := broker.age(request.Last)
			if age > evidenceTTL {
				continue
			}
			found = append(found, report.Finding{
				Kind: report.UnsupportedRequest, Severity: report.SeverityError, Time: c.now.Add(-age), ClientID: request.Client.ID, Host: request.Client.Host,
				Title: sentence("%s sent a %s request that Minnow does not support", nameOf(request.Client), request.API),
				Evidence: fmt.Sprintf("Broker %d closed its connection over %s, last %s ago: %s. The client's library is %q.",
					broker.id, wording.Count(request.Count, "such request"), formatDuration(age), request.Reason, cmp.Or(request.Software, "unknown")),
				Remedy: "Upgrade the client, or let it ask the broker for its versions and do not set a Kafka version in it. " +
					"If the whole API is missing, turn off the feature that uses it: docs/compatibility.md lists what Minnow has.",
			})
		}
	}
	return found
}
