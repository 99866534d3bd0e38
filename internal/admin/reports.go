package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/protocol/errcode"
)

// Reports returns one of Minnow's reports: an answer from each live broker, or a single answer if
// the report covers the whole cluster. It uses only a bootstrap address, so it works even when the
// advertised addresses are unreachable.
func (c *Client) Reports(ctx context.Context, name string) ([]report.Answer, error) {
	return c.askForReport(ctx, report.NewRequest(name), name, "describe the cluster")
}

// askForReport sends a report request to the first bootstrap address that answers. action completes
// "cannot ..." in an error.
func (c *Client) askForReport(ctx context.Context, request *kmsg.DescribeClusterRequest, name, action string) ([]report.Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	var response kmsg.Response
	var err error
	for _, seed := range c.kafka.SeedBrokers() {
		response, err = seed.Request(ctx, request)
		if err == nil {
			break
		}
	}
	described, isAnswered := response.(*kmsg.DescribeClusterResponse)
	if err != nil || !isAnswered {
		return nil, c.Explain(err)
	}
	if described.ErrorCode != errcode.None {
		return nil, c.failure(kerr.ErrorForCode(described.ErrorCode), stringOf(described.ErrorMessage), "%s", action)
	}
	answers, err := report.Answers(described)
	switch {
	case errors.Is(err, report.ErrUnsupported):
		return nil, &Error{Kind: Unsupported, Message: "this needs a Minnow broker: other brokers have no such reports", cause: err}
	case errors.Is(err, report.ErrUnknown):
		return nil, &Error{Kind: NotFound, Message: fmt.Sprintf("no broker has a report named %.100q", name), cause: err}
	case err != nil:
		return nil, errorf(Failed, "%v", err)
	}
	return answers, nil
}

// clusterReport decodes a report that one broker gives for the whole cluster.
func clusterReport[Report any](ctx context.Context, c *Client, name string) (decoded Report, err error) {
	answers, err := c.Reports(ctx, name)
	if err != nil {
		return decoded, err
	}
	if err := answers[0].Decode(&decoded); err != nil {
		return decoded, errorf(Unavailable, "%v", err)
	}
	return decoded, nil
}

// brokerReports decodes a report from each broker that gave it, by node id.
func brokerReports[Report any](ctx context.Context, c *Client, name string) (map[int32]Report, error) {
	answers, err := c.Reports(ctx, name)
	reports := make(map[int32]Report)
	for _, answer := range answers {
		var decoded Report
		if answer.Decode(&decoded) == nil {
			reports[answer.Broker] = decoded
		}
	}
	return reports, err
}

// Doctor returns the problems that keep records from arriving.
func (c *Client) Doctor(ctx context.Context) (report.Findings, error) {
	return clusterReport[report.Findings](ctx, c, report.FindingsName)
}

const (
	// maxAcknowledgedAtOnce keeps a request within the broker's limit on its size.
	maxAcknowledgedAtOnce = 2000
	maxLossIDBytes        = 64
	// maxLossProblems is how many losses get a sentence each in Health.Problems.
	maxLossProblems = 10
)

// Losses returns the lost records that no operator has acknowledged, in the topics
// that the user may describe.
func (c *Client) Losses(ctx context.Context) (report.Losses, error) {
	return clusterReport[report.Losses](ctx, c, report.LossesName)
}

// AcknowledgeLosses removes losses from the list permanently. It does not restore any record.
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
