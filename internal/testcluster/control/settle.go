package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxGroups bounds the groups of one wait.
	maxGroups = 1000
	// maxObstacles limits how many reasons a timeout error lists.
	maxObstacles = 10
	noOffset     = -1
)

// WaitSettled waits until no transaction is open and every group has caught up, all at the
// same moment. A group has caught up when it has members, has assigned every partition of
// its topics, and has committed every record in them.
func (c *Controls) WaitSettled(ctx context.Context, groups []string) error {
	if len(groups) > maxGroups {
		return errorf(Invalid, "one wait takes up to %d groups, not %d", maxGroups, len(groups))
	}
	if slices.Contains(groups, "") {
		return errorf(Invalid, "a group id is empty")
	}
	return await(ctx, func() error {
		// Read all the groups' positions before any log end. One group's work may add records to
		// another group's topic, and in the other order those records could be missed.
		var obstacles []error
		var positions []position
		for _, group := range groups {
			reached, err := c.positionsOf(ctx, group)
			positions, obstacles = append(positions, reached...), append(obstacles, err)
		}
		obstacles = append(obstacles, c.transactionsIn(ctx, "Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence")...)
		for _, p := range positions {
			obstacles = append(obstacles, c.checkCaughtUp(p))
		}
		return summarize(obstacles)
	})
}

// summarize joins the non-nil errors into one, or returns nil. The result is never an
// *Error, so await keeps waiting: a broker or topic that is missing now may still appear.
func summarize(obstacles []error) error {
	var texts []string
	for _, obstacle := range obstacles {
		if obstacle != nil && (len(texts) == 0 || texts[len(texts)-1] != obstacle.Error()) {
			texts = append(texts, obstacle.Error())
		}
	}
	if len(texts) > maxObstacles {
		texts = append(texts[:maxObstacles], fmt.Sprintf("and %d more", len(texts)-maxObstacles))
	}
	if texts == nil {
		return nil
	}
	return errors.New(strings.Join(texts, "; "))
}

// transactionsIn returns an error for each transaction in one of some states.
func (c *Controls) transactionsIn(ctx context.Context, states ...string) (obstacles []error) {
	nodes, err := c.connectedNodes()
	if err != nil {
		return []error{err}
	}
	request := kmsg.NewPtrListTransactionsRequest()
	request.StateFilters = states
	for _, n := range nodes {
		response := n.Transactions().ListTransactions(ctx, request)
		if response.ErrorCode != errcode.None {
			obstacles = append(obstacles, fmt.Errorf("the transaction coordinator of broker %d is not ready", n.Settings().NodeID()))
		}
		for _, found := range response.TransactionStates {
			obstacles = append(obstacles, fmt.Errorf("the transaction of %.249q is open (%s)", found.TransactionalID, found.TransactionState))
		}
	}
	if topic := nodes[0].Image().Topic(metadata.TransactionsTopic); topic != nil {
		// While a partition is changing leaders, no coordinator lists its transactions.
		for index, p := range topic.Partitions {
			if _, _, err := c.leaderOf(topic, int32(index)); err != nil && p.Leader != metadata.NoLeader {
				return append(obstacles, err)
			}
		}
	}
	return obstacles
}

// position is a group's progress in one partition.
type position struct {
	group, topic string
	partition    int32
	// offset is the committed offset, or a share group's start offset, or noOffset.
	offset int64
}

// checkCaughtUp returns nil if no record is left for a group. Markers and aborted records do
// not count, since many clients never commit past them.
func (c *Controls) checkCaughtUp(p position) error {
	topic, err := c.topic(p.topic, p.partition)
	if err != nil {
		return err
	}
	_, partition, err := c.leaderOf(topic, p.partition)
	if err != nil {
		return err
	}
	offsets := partition.Log().Offsets()
	from, isBehind := max(p.offset, offsets.Start), false
	if from >= offsets.End {
		return nil
	}
	if offsets.LastStable == offsets.End {
		err := readCommitted(partition.Log(), from, func(Record) bool {
			isBehind = true
			return false
		})
		if err != nil || !isBehind {
			return err
		}
	}
	if p.offset == noOffset {
		return fmt.Errorf("the group %.249q has committed nothing for %s-%d, which ends at %d", p.group, p.topic, p.partition, offsets.End)
	}
	return fmt.Errorf("the group %.249q is at offset %d of %s-%d, which ends at %d", p.group, p.offset, p.topic, p.partition, offsets.End)
}
