package httpapi

import (
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/admin"
)

// rebalancing asks for replicas and leaders to be evened over the running brokers.
type rebalancing struct {
	// Exclude lists brokers that neither gain nor lose replicas.
	Exclude []int32 `json:"exclude,omitempty"`
	moving
}

// draining asks for every replica to be moved off some brokers.
type draining struct {
	Brokers []int32 `json:"brokers"`
	// Shrink drops a replica that no other broker can take.
	Shrink bool `json:"shrink,omitempty"`
	moving
}

type moving struct {
	// Throttle is the most bytes a second to copy to or from each broker, or 0 for no limit.
	Throttle int64 `json:"throttleBytesPerSecond,omitempty"`
	// DryRun only returns the plan.
	DryRun bool `json:"dryRun,omitempty"`
	// Moves is the result of a dry run. The request is refused if the plan now has other moves.
	Moves []admin.Move `json:"moves,omitempty"`
}

// answerList is a report, from each broker or from one for the whole cluster.
type answerList struct {
	Answers []report.Answer `json:"answers"`
}

func describeCluster(c *call) (any, error) { return c.admin.Cluster(c.ctx) }

func checkHealth(c *call) (any, error) { return c.admin.Health(c.ctx) }

func diagnose(c *call) (any, error) { return c.admin.Doctor(c.ctx) }

func gatherReport(c *call) (any, error) {
	answers, err := c.admin.Reports(c.ctx, c.name("name"))
	return answerList{answers}, err
}

func rebalance(c *call) (any, error) {
	var wanted rebalancing
	if err := ReadJSON(c.request, &wanted); err != nil {
		return nil, err
	}
	plan, err := c.admin.PlanRebalance(c.ctx, wanted.Exclude)
	if err != nil {
		return nil, err
	}
	return plan, wanted.execute(c, plan)
}

func drain(c *call) (any, error) {
	var wanted draining
	if err := ReadJSON(c.request, &wanted); err != nil {
		return nil, err
	}
	if len(wanted.Brokers) == 0 {
		return nil, invalidf("brokers is empty")
	}
	plan, err := c.admin.PlanDrain(c.ctx, wanted.Brokers, wanted.Shrink)
	if err != nil {
		return nil, err
	}
	return plan, wanted.execute(c, plan)
}

func (m moving) execute(c *call, plan admin.Plan) error {
	if m.Throttle < 0 {
		return invalidf("throttleBytesPerSecond is %d, but cannot be negative", m.Throttle)
	}
	if err := plan.CheckMoves(m.Moves); err != nil || m.DryRun || len(plan.Moves) == 0 {
		return err
	}
	return c.admin.Execute(c.ctx, plan, m.Throttle, func(admin.MoveProgress) {})
}
