package httpapi

import (
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/admin"
)

// rebalancing is a request to spread replicas and leaders evenly over the running brokers.
type rebalancing struct {
	// Exclude lists brokers that neither gain nor lose replicas.
	Exclude []int32 `json:"exclude,omitempty"`
	moveOptions
}

// draining is a request to move every replica off some brokers.
type draining struct {
	Brokers []int32 `json:"brokers"`
	// Shrink drops a replica that no other broker can take.
	Shrink bool `json:"shrink,omitempty"`
	moveOptions
}

// moveOptions has the options that a rebalance and a drain share.
type moveOptions struct {
	// Throttle is the most bytes a second to copy to or from each broker, or 0 for no limit.
	Throttle int64 `json:"throttleBytesPerSecond,omitempty"`
	// DryRun only returns the plan.
	DryRun bool `json:"dryRun,omitempty"`
	// Moves is the result of a dry run. The request is refused if the plan now has other moves.
	Moves []admin.Move `json:"moves,omitempty"`
}

// answerList is a report. It has one answer from each broker, or a single answer for the whole cluster.
type answerList struct {
	Answers []report.Answer `json:"answers"`
}

func describeCluster(c *apiCall) (any, error) { return c.admin.Cluster(c.ctx) }

func checkHealth(c *apiCall) (any, error) { return c.admin.Health(c.ctx) }

func diagnose(c *apiCall) (any, error) { return c.admin.Doctor(c.ctx) }

func gatherReport(c *apiCall) (any, error) {
	answers, err := c.admin.Reports(c.ctx, c.name("name"))
	return answerList{answers}, err
}

func rebalance(c *apiCall, request rebalancing) (any, error) {
	plan, err := c.admin.PlanRebalance(c.ctx, request.Exclude)
	if err != nil {
		return nil, err
	}
	return plan, request.execute(c, plan)
}

func drain(c *apiCall, request draining) (any, error) {
	if len(request.Brokers) == 0 {
		return nil, invalidf("brokers is empty")
	}
	plan, err := c.admin.PlanDrain(c.ctx, request.Brokers, request.Shrink)
	if err != nil {
		return nil, err
	}
	return plan, request.execute(c, plan)
}

func (m moveOptions) execute(c *apiCall, plan admin.Plan) error {
	if m.Throttle < 0 {
		return invalidf("throttleBytesPerSecond is %d, but cannot be negative", m.Throttle)
	}
	if err := plan.CheckMoves(m.Moves); err != nil || m.DryRun || len(plan.Moves) == 0 {
		return err
	}
	return c.admin.Execute(c.ctx, plan, m.Throttle, func(admin.MoveProgress) {})
}
