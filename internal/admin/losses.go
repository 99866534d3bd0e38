package admin

import (
	"context"
	"slices"

	"github.com/minnow/minnow/broker/monitor/report"
)

const (
	// maxAcknowledgedAtOnce keeps a request within the broker's limit on its size.
	maxAcknowledgedAtOnce = 2000
	maxLossIDBytes        = 64
	// maxLossProblems is how many losses get a sentence each in Health.Problems.
	maxLossProblems = 10
)

// Losses returns the lost records that no operator has acknowledged, in the topics
// that the user may describe.
func (c *Client) Losses(ctx context.Context) (losses report.Losses, err error) {
	answers, err := c.Reports(ctx, report.LossesName)
	if err != nil {
		return losses, err
	}
	if err := answers[0].Decode(&losses); err != nil {
		return losses, errorf(Unavailable, "%v", err)
	}
	return losses, nil
}

// AcknowledgeLosses takes losses off the list for good. It brings no record back.
func (c *Client) AcknowledgeLosses(ctx context.Context, ids []string) error {
	for _, id := range ids {
		if len(id) > maxLossIDBytes {
			return errorf(NotFound, "no loss has the id %.40q", id)
		}
	}
	for some := range slices.Chunk(ids, maxAcknowledgedAtOnce) {
		if _, err := c.askForReport(ctx, report.NewAcknowledgement(some), report.LossesName, "acknowledge losses"); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) checkLosses(ctx context.Context, health *Health) {
	asking, cancel := c.optional(ctx)
	defer cancel()
	found, err := c.Losses(asking)
	health.Losses = list(found.Losses)
	switch kind := KindOf(err); {
	case health.Status != Healthy:
		// The problem that is already listed is the likely reason for any silence.
	case kind == Unsupported, kind == NotFound, kind == Denied:
		// Kafka and older brokers keep no list.
	case err != nil:
		health.report(Degraded, "the cluster did not say whether it has lost records (%v)", err)
	case len(found.SilentBrokers) > 0:
		health.report(Degraded, "broker %d did not say whether it has lost records", found.SilentBrokers[0])
	}
	for _, loss := range found.Losses[:min(len(found.Losses), maxLossProblems)] {
		health.report(Degraded, "records were lost, and no operator has acknowledged it: %s", loss)
	}
	if more := len(found.Losses) - maxLossProblems; more > 0 {
		health.report(Degraded, "further ranges of lost records: %d", more)
	}
}
