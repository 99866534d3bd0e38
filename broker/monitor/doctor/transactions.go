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
	// coordinatorPatience keeps a coordinator that cannot commit from silencing its broker.
	coordinatorPatience = time.Second
)

// hold is a reader's wait for a transaction that is still open.
type hold struct {
	monitor.TransactionWait
	Client     monitor.Client `json:"client"`
	Topic      string         `json:"topic"`
	ProducerID int64          `json:"producerId"`
	// Behind counts the offsets that the reader is kept from.
	Behind int64 `json:"behind"`
}

type transaction struct {
	ID         string        `json:"id"`
	ProducerID int64         `json:"producerId"`
	Timeout    time.Duration `json:"timeout"`
}

// holds returns the long waits that the logs still bear out.
func (b Broker) holds(e *Evidence) (holds []hold) {
	for _, u := range e.Uses {
		topic := b.Image.Topic(u.Topic)
		if u.Wait.Since == 0 || e.age(u.Wait.Since) < patience || e.age(u.Wait.Last) > memory || topic == nil {
			continue
		}
		partition, err := b.Replicas.Partition(topic.ID, u.Wait.Partition)
		if err != nil || partition.Log() == nil || len(holds) == maxLocalFindings {
			continue
		}
		offsets := partition.Log().Offsets()
		for _, producer := range partition.Log().Producers() {
			if offsets.LastStable == u.Wait.Offset && producer.TransactionStart >= 0 && max(producer.TransactionStart, offsets.Start) == u.Wait.Offset {
				holds = append(holds, hold{u.Wait, u.Client, u.Topic, producer.ID, offsets.HighWatermark - u.Wait.Offset})
			}
		}
	}
	return holds
}

func (b Broker) unfinishedTransactions(ctx context.Context) (unfinished []transaction, isComplete bool) {
	ctx, cancel := context.WithTimeout(ctx, coordinatorPatience)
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
		if isComplete = isComplete && state.ErrorCode == errcode.None; state.ErrorCode == errcode.None {
			unfinished = append(unfinished,
				transaction{monitor.Truncate(state.TransactionalID), state.ProducerID, time.Duration(state.TimeoutMillis) * time.Millisecond})
		}
	}
	return unfinished, isComplete
}

func (c *cluster) openTransactions() (found []report.Finding) {
	byProducer, isComplete := make(map[int64]transaction), c.isComplete
	for _, coordinator := range c.brokers {
		isComplete = isComplete && coordinator.ListsAll
		for _, unfinished := range coordinator.Transactions {
			byProducer[unfinished.ProducerID] = unfinished
		}
	}
	for _, leader := range c.brokers {
		for _, held := range leader.Holds {
			finding := report.Finding{
				Kind: report.OpenTransaction, Severity: report.SeverityWarning, Time: c.now.Add(-leader.age(held.Last)),
				Topic: held.Topic, ClientID: held.Client.ID, Host: held.Client.Host,
			}
			owner := fmt.Sprintf("producer %d", held.ProducerID)
			if known, isKnown := byProducer[held.ProducerID]; isKnown {
				finding.TransactionalID, owner = known.ID, fmt.Sprintf("%q", known.ID)
				finding.Remedy = fmt.Sprintf("Have that producer commit or abort. If it is gone, run `minnow transaction abort %s`, "+
					"or wait for the transaction's timeout of %s.", argument(known.ID, "ID"), span(known.Timeout))
			} else if isComplete {
				finding.Severity = report.SeverityError
				finding.Remedy = fmt.Sprintf("No coordinator knows the transaction, so it will not time out. Abort it with Kafka's "+
					"`kafka-transactions.sh abort --topic %s --partition %d --start-offset %d`.", argument(held.Topic, "TOPIC"), held.Partition, held.Offset)
			} else {
				finding.Remedy = "Its coordinator did not answer, and has to be working for the transaction to end: see `minnow cluster status`."
			}
			finding.Title = sentence("%s is held on topic %q by an open transaction of %s", nameOf(held.Client), held.Topic, owner)
			finding.Evidence = fmt.Sprintf("It reads with read_committed, and reached offset %d of partition %d, where the transaction begins, %s ago. "+
				"It cannot have the %s from there on until the transaction ends.", held.Offset, held.Partition, span(leader.age(held.Since)), wording.Count(held.Behind, "record"))
			found = append(found, finding)
		}
	}
	return found
}
