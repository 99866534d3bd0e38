package doctor

import (
	"fmt"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/log/datadir"
)

// lostRecords has a finding for each topic with losses that no operator has acknowledged.
func (c *cluster) lostRecords() (found []report.Finding) {
	var merged datadir.LossList
	var lists []datadir.LossList
	for _, broker := range c.brokers {
		lists = append(lists, broker.Losses)
	}
	merged.Merge(lists...)
	byTopic := make(map[string][]datadir.Loss)
	for _, loss := range merged.Losses {
		byTopic[loss.Topic] = append(byTopic[loss.Topic], loss)
	}
	for topic, losses := range byTopic {
		var ranges []string
		for _, loss := range losses {
			ranges = append(ranges, loss.String())
		}
		title := fmt.Sprintf("Topic %q has lost %s of records.", topic, wording.Count(len(losses), "range"))
		if topic == "" {
			title = "The list of lost records is not complete."
		}
		found = append(found, report.Finding{
			Kind: report.LostRecords, Severity: report.SeverityError, Time: losses[len(losses)-1].Time, Topic: topic, Title: title,
			Evidence: fmt.Sprintf("The brokers gave up records that they had acknowledged: %s.", few(ranges)),
			Remedy:   "See each range with `minnow loss list`, and produce those records again if you have them. Then run `minnow loss acknowledge --all`.",
		})
	}
	return found
}
