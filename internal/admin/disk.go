package admin

import (
	"context"

	"github.com/minnow/minnow/broker/monitor/report"
)

// fullBrokers returns those that refuse records for lack of space. Only Minnow
// tells, and only a user who may describe the cluster.
func (c *Client) fullBrokers(ctx context.Context) (ids []int32) {
	ctx, cancel := c.optional(ctx)
	defer cancel()
	answers, _ := c.Reports(ctx, report.DiskName) // Without an answer, none is known to be full.
	for _, answer := range answers {
		var disk struct {
			Full bool `json:"full"`
		}
		if answer.Decode(&disk) == nil && disk.Full {
			ids = append(ids, answer.Broker)
		}
	}
	return ids
}
