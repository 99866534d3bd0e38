package admin

import (
	"context"

	"github.com/minnow/minnow/broker/monitor/report"
)

// checkStalls reports the disks that do not answer. Only Minnow tells, and only a user who may describe the cluster.
func (c *Client) checkStalls(ctx context.Context, health *Health) {
	answers, err := c.Reports(ctx, report.StallsName)
	if err != nil && KindOf(err) == Unavailable && health.Brokers > 0 {
		health.report(Degraded, "the brokers did not say in time whether their disks answer")
	}
	var stalls []report.Stall
	if err != nil || answers[0].Decode(&stalls) != nil {
		return
	}
	for _, stall := range stalls {
		status := Degraded
		// A broker that is still live holds up the writes to every partition that it has in sync.
		if stall.IsPastTimeout && !stall.IsFenced {
			status = Unhealthy
		}
		health.report(status, "the disk of broker %d has not answered for %d s", stall.Broker, stall.Seconds)
	}
}
