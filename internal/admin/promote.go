package admin

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/report"
)

// Promote gives a node that follows the quorum a vote, unless it has one, and
// returns the quorum. Only Minnow can be asked, since Kafka has to be told the
// node's address, which no client can learn.
func (c *Client) Promote(ctx context.Context, id int32) (quorum *Quorum, err error) {
	if _, err := c.Reports(ctx, report.DiskName); KindOf(err) == Unsupported {
		return nil, errorf(Unsupported, "this needs a Minnow cluster: on Kafka, run kafka-metadata-quorum.sh add-controller")
	}
	err = c.retry(ctx, func() error {
		if quorum, err = c.quorum(ctx); err != nil {
			return err
		}
		index := slices.IndexFunc(quorum.Nodes, func(node QuorumNode) bool { return node.ID == id })
		if index < 0 {
			return errorf(NotFound, "no node %d follows the quorum", id)
		}
		node := &quorum.Nodes[index]
		if node.Voter {
			return nil
		}
		node.Voter = true
		request := &kmsg.AddRaftVoterRequest{
			VoterID: id, VoterDirectoryID: node.directory, TimeoutMillis: c.timeoutMillis(), AckWhenCommitted: true,
			Listeners: []kmsg.AddRaftVoterRequestListener{{Name: quorum.listener}},
		}
		response, err := request.RequestWith(ctx, c.kafka)
		if err != nil {
			return c.failure(err, "", "give node %d a vote", id)
		}
		return c.failure(kerr.ErrorForCode(response.ErrorCode), text(response.ErrorMessage), "give node %d a vote", id)
	})
	if err != nil {
		return nil, err
	}
	return quorum, nil
}
