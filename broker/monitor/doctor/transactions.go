package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor"
	"github.com/minnow/minnow/broker/monitor/report"
	"github.com/minnow/minnow/internal/platform/wording"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	maxTransactions = 1024
	// coordinatorTimeout keeps a transaction coordinator that cannot commit from delaying the rest
	// of the evidence.
	coordinatorTimeout = time.Second
)

// blockedConsumer is a read_committed consumer that waits for a transaction which is still open.
type blockedConsumer struct {
	monitor.TransactionWait
	Client     monitor.Client `json:"client"`
	Topic      string         `json:"topic"`
	ProducerID int64          `json:"producerId"`
	// Behind counts the offsets that the consumer cannot read yet.
	Behind int64 `json:"behind"`
}

type transaction struct {
	ID         string        `json:"id"`
	ProducerID int64         `json:"producerId"`
	Timeout    time.Duration `json:"timeout"`
}

// blockedConsumers returns the consumers that have waited for longer than maxWait, at a transaction
// that is still open in the log.
func (b Broker) blockedConsumers(e *Evidence) (blocked []blockedConsumer) {
	for _, u := range e.Uses {
		topic := b.Image.Topic(u.Topic)
		if u.Wait.Since == 0 || e.age(u.Wait.Since) < maxWait || e.age(u.Wait.Last) > evidenceTTL || topic == nil {
			continue
		}
		partition, err := b.Replicas.Partition(topic.ID, u.Wait.Partition)
		if err != nil || partition.Log() == nil || len(blocked) == maxLocalFindings {
			continue
		}
		offsets := partition.Log().Offsets()
		for _, producer := range partition.Log().Producers() {
			if offsets.LastStable == u.Wait.Offset && producer.TransactionStart >= 0 && max(producer.TransactionStart, offsets.Start) == u.Wait.Offset {
				blocked = append(blocked, blockedConsumer{u.Wait, u.Client, u.Topic, producer.ID, offsets.HighWatermark - u.Wait.Offset})
			}
		}
	}
	return blocked
}

// unfinishedTransactions lists the transactions that this broker coordinates and that have not
// ended.
func (b Broker) unfinishedTransactions(ctx context.Context) (unfinished []transaction, isComplete bool) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorTimeout)
	defer cancel()
	listed := b.Transactions.ListTransactions(ctx, &kmsg.ListTransactionsRequest{
		StateFilters: []string{"Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence"}, DurationFilterMillis: -1,
	})
	request := &kmsg.DescribeTransactionsRequest{}
	for _, state := range listed.TransactionStates[:min(len(listed.TransactionStates), maxTransactions)] {
		request.TransactionalIDs = append(request.TransactionalIDs, state.TransactionalID)
	}
	isComplete = listed.ErrorCode == errcode.None && len(listed.TransactionStates) <= maxTransactions
	for _, state := range b.Transactions.DescribeTransactions(ctx, request).TransactionStates {
		isComplete = isComplete && state.ErrorCode == errcode.None
		if state.ErrorCode == errcode.None {
			unfinished = append(unfinished,
				transaction{monitor.Truncate(state.TransactionalID), state.ProducerID, time.Duration(state.TimeoutMillis) * time.Millisecond})
		}
	}
	return unfinished, isComplete
}

// openTransactions finds read_committed consumers that are blocked at the last stable offset, and
// names the transaction. One that no coordinator knows is a hanging transaction (KIP-664).
func (c *cluster) openTransactions() (found []report.Finding) {
	byProducer, isComplete := make(map[int64]transaction), c.isComplete
	for _, coordinator := range c.brokers {
		isComplete = isComplete && coordinator.ListsAll
		for _, unfinished := range coordinator.Transactions {
			byProducer[unfinished.ProducerID] = unfinished
		}
	}
	for _, leader := range c.brokers {
		for _, blocked := range leader.BlockedConsumers {
			finding := report.Finding{
				Kind: report.OpenTransaction, Severity: report.SeverityWarning, Time: c.now.Add(-leader.age(blocked.Last)),
				Topic: blocked.Topic, ClientID: blocked.Client.ID, Host: blocked.Client.Host,
			}
			owner := fmt.Sprintf("producer %d", blocked.ProducerID)
			if known, isKnown := byProducer[blocked.ProducerID]; isKnown {
				finding.TransactionalID, owner = known.ID, fmt.Sprintf("%q", known.ID)
				finding.Remedy = fmt.Sprintf("Have that producer commit or abort. If it is gone, run `minnow transaction abort %s`, "+
					"or wait for the transaction's timeout of %s.", shellArgument(known.ID, "ID"), formatDuration(known.Timeout))
			} else if isComplete {
				finding.Severity = report.SeverityError
				finding.Remedy = fmt.Sprintf("No coordinator knows the transaction, so it will not time out. Abort it with Kafka's "+
					"`kafka-transactions.sh abort --topic %s --partition %d --start-offset %d`.", shellArgument(blocked.Topic, "TOPIC"), blocked.Partition, blocked.Offset)
			} else {
				finding.Remedy = "Its coordinator did not answer, and has to be working for the transaction to end: see `minnow cluster status`."
			}
			finding.Title = sentence("%s is held on topic %q by an open transaction of %s", nameOf(blocked.Client), blocked.Topic, owner)
			finding.Evidence = fmt.Sprintf("It reads with read_committed, and reached offset %d of partition %d, where the transaction begins, %s ago. "+
				"It cannot have the %s from there on until the transaction ends.", blocked.Offset, blocked.Partition, formatDuration(leader.age(blocked.Since)), wording.Count(blocked.Behind, "record"))
			found = append(found, finding)
		}
	}
	return found
}
