package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol/errcode"
)

// Reports returns a report that only Minnow has: the answer of each live broker or,
// for one about the whole cluster, a single answer. It asks at a bootstrap address,
// and so works when the advertised ones do not.
func (c *Client) Reports(ctx context.Context, name string) ([]report.Answer, error) {
	return c.askForReport(ctx, report.NewRequest(name), name, "describe the cluster")
}

// askForReport sends the request for a report. A refusal says "cannot", and then action.
func (c *Client) askForReport(ctx context.Context, request *kmsg.DescribeClusterRequest, name, action string) ([]report.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var response kmsg.Response
	var err error
	for _, seed := range c.kafka.SeedBrokers() {
		if response, err = seed.Request(ctx, request); err == nil {
			break
		}
	}
	described, isAnswered := response.(*kmsg.DescribeClusterResponse)
	if err != nil || !isAnswered {
		return nil, c.Explain(err)
	}
	if described.ErrorCode != errcode.None {
		return nil, c.failure(kerr.ErrorForCode(described.ErrorCode), text(described.ErrorMessage), "%s", action)
	}
	answers, err := report.Answers(described)
	switch {
	case errors.Is(err, report.ErrUnsupported):
		return nil, &Error{Kind: Unsupported, Message: "this needs a Minnow broker: others do not tell what they have seen", cause: err}
	case errors.Is(err, report.ErrUnknown):
		return nil, &Error{Kind: NotFound, Message: fmt.Sprintf("no broker has a report named %.100q", name), cause: err}
	case err != nil:
		return nil, errorf(Failed, "%v", err)
	}
	return answers, nil
}

// Doctor returns what keeps records from arriving, going by what the brokers saw.
func (c *Client) Doctor(ctx context.Context) (findings report.Findings, err error) {
	answers, err := c.Reports(ctx, report.FindingsName)
	if err != nil {
		return findings, err
	}
	if err := answers[0].Decode(&findings); err != nil {
		return findings, errorf(Unavailable, "%v", err)
	}
	return findings, nil
}
