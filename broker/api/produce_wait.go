package api

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

// produceExchange is a Produce request whose records have been appended.
type produceExchange struct {
	server   *Server
	call     Call
	response kmsg.ProduceResponse
	stage    replica.Stage
	timeout  time.Duration
	budget   batch.Budget
	// memory is for the request's topics and partitions, and namedMemory for the records at fault that the response names.
	memory, namedMemory budget.Lease
	namedRecords        int
	// wideRequest is used in place of the connection's request if there are many partitions.
	wideRequest kmsg.ProduceRequest
	// pending has the batches that were not committed as soon as appended.
	pending []pendingCommit

	// settled takes the outcome of a wait.
	settled chan error
}

type pendingCommit struct {
	partition *replica.Partition
	written   replica.Written
	appended  time.Time
	result    *kmsg.ProduceResponseTopicPartition
}

// newProduceExchange returns an exchange, mostly a recycled one.
func (s *Server) newProduceExchange(call Call) *produceExchange {
	exchange, recycled := s.produces.Get().(*produceExchange)
	if !recycled {
		exchange = &produceExchange{server: s, settled: make(chan error, 1)}
	}
	exchange.call = call
	return exchange
}

// prepare gives the response a result for each partition of request.
func (e *produceExchange) prepare(request *kmsg.ProduceRequest) {
	e.timeout = time.Duration(request.TimeoutMillis) * time.Millisecond
	if e.stage = replica.Durable; request.Acks == acksAll {
		e.stage = replica.Committed
	}
	topics := slices.Grow(e.response.Topics[:0], len(request.Topics))[:len(request.Topics)]
	for i := range topics {
		sent := &request.Topics[i]
		topics[i].Topic, topics[i].TopicID, topics[i].Partitions = sent.Topic, sent.TopicID, topics[i].Partitions[:0]
		for j := range sent.Partitions {
			result := kmsg.NewProduceResponseTopicPartition()
			result.Partition, result.BaseOffset = sent.Partitions[j].Partition, -1
			topics[i].Partitions = append(topics[i].Partitions, result)
		}
	}
	e.response = kmsg.ProduceResponse{Version: request.Version, Topics: topics}
}

// recycle releases the exchange's memory, and keeps it for another request unless it has grown large.
func (e *produceExchange) recycle() {
	const resultBytes = 128
	heldBytes := e.namedRecords * namedRecordBytes
	for _, topic := range e.response.Topics[:cap(e.response.Topics)] {
		heldBytes += len(topic.Topic) + resultBytes*(1+cap(topic.Partitions))
	}
	e.memory.Release()
	e.namedMemory.Release()
	clear(e.pending)
	e.pending, e.call, e.budget, e.namedRecords = e.pending[:0], Call{}, batch.Budget{}, 0
	if heldBytes <= maxReusedByExchange {
		e.server.produces.Put(e)
	}
}

// firstRefusal returns the reason to close a connection whose client asked for
// no response: that is the only way to make it look for the cause.
func (e *produceExchange) firstRefusal() error {
	for _, topic := range e.response.Topics {
		for _, result := range topic.Partitions {
			if result.ErrorCode != errcode.None {
				return fmt.Errorf("%w: records sent with acks=0 to partition %d of %.249q were refused with %s",
					protocol.ErrMalformed, result.Partition, e.nameOf(topic), errcode.Name(result.ErrorCode))
			}
		}
	}
	return nil
}

// nameOf names a topic for the log, even if the client gave only its id.
func (e *produceExchange) nameOf(topic kmsg.ProduceResponseTopic) string {
	if e.response.Version < 13 {
		return topic.Topic
	}
	if known := e.server.Metadata.Image().TopicByID(topic.TopicID); known != nil {
		return known.Name
	}
	return hex.EncodeToString(topic.TopicID[:])
}

// IsSettled reports whether an exchange overlaps, and its Finish has nothing to wait for.
func IsSettled(exchange Exchange) bool {
	e, isProduce := exchange.(*produceExchange)
	// A client that is throttled must hear so before its connection goes quiet.
	return isProduce && len(e.pending) == 0 && e.response.ThrottleMillis == 0
}

func (*produceExchange) Overlaps() bool { return true }

func (e *produceExchange) Finish(ctx context.Context, w *protocol.Writer) error {
	defer e.recycle()
	var flushErr error
	for i := range e.pending {
		commit := &e.pending[i]
		commit.partition.Notify(e.stage, commit.written.LeaderEpoch, commit.written.End, e.settled)
		if len(e.settled) == 0 && flushErr == nil {
			flushErr = w.Flush()
		}
		if err := e.outcome(ctx, commit); errcode.Of(err) == errcode.NotLeaderForPartition {
			// The records may yet survive, which some clients rule out for that code.
			commit.result.ErrorCode = errcode.RequestTimedOut
		} else if err != nil {
			refuseRecords(commit.result, e.response.Version, err)
		}
	}
	if e.count(); flushErr != nil {
		return flushErr
	}
	e.redirect()
	return w.Write(e.call.correlationID, &e.response)
}

// count notes that the request has been served.
func (e *produceExchange) count() {
	var code int16
	for i := range e.response.Topics {
		for j := range e.response.Topics[i].Partitions {
			code = cmp.Or(code, e.response.Topics[i].Partitions[j].ErrorCode)
		}
	}
	e.server.Recorder.Served(e.call.Seen, kmsg.Produce.Int16(), e.call.arrived, code)
}

// outcome waits for a commit. As in Kafka, the request's timeout bounds the wait for
// other brokers, but not that for this one's disk.
func (e *produceExchange) outcome(ctx context.Context, commit *pendingCommit) error {
	if len(e.settled) > 0 || e.stage == replica.Durable || !commit.written.Replicated {
		return <-e.settled
	}
	deadline := time.NewTimer(time.Until(commit.appended.Add(e.timeout)))
	defer deadline.Stop()
	select {
	case err := <-e.settled:
		return err
	case <-deadline.C:
	case <-ctx.Done():
	}
	commit.partition.StopNotifying(e.stage, e.settled)
	return &errcode.Error{Code: errcode.RequestTimedOut}
}

// redirect names the leader of each partition that was sent to the wrong broker,
// which saves the client a Metadata request.
func (e *produceExchange) redirect() {
	for i := range e.response.Topics {
		topic := &e.response.Topics[i]
		for j := range topic.Partitions {
			result := &topic.Partitions[j]
			if result.ErrorCode != errcode.NotLeaderForPartition || e.response.Version < 10 {
				continue
			}
			key := topicKey{name: topic.Topic, id: topic.TopicID}
			at, epoch, found := e.server.leaderAddress(e.call.Client, key, e.response.Version >= 13, result.Partition)
			if !found {
				continue
			}
			result.CurrentLeader.LeaderID, result.CurrentLeader.LeaderEpoch = at.nodeID, epoch
			if !slices.ContainsFunc(e.response.Brokers, func(listed kmsg.ProduceResponseBroker) bool { return listed.NodeID == at.nodeID }) {
				e.response.Brokers = append(e.response.Brokers, kmsg.ProduceResponseBroker{NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack})
			}
		}
	}
}
