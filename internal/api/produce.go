package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/replica"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// minProduceVersion is the first with the only record format that is stored.
	minProduceVersion = 3
	acksNone, acksAll = 0, -1
)

// serveProduce returns the row of Produce, which appends as soon as a request
// arrives and leaves only the wait for the commit to the connection's writer.
func serveProduce(minVersion, maxVersion int16, maxFrameBytes int) *api {
	return &api{
		key: kmsg.Produce.Int16(), minVersion: minVersion, maxVersion: maxVersion, maxFrameBytes: maxFrameBytes,
		begin: (*Server).produce,
	}
}

func (s *Server) produce(ctx context.Context, call Call, version int16, rest []byte) (Exchange, error) {
	if version < minProduceVersion {
		return nil, protocol.Malformed("Produce v%d carries a record format from before Kafka 0.11: use a newer client", version)
	}
	request := &call.produce
	body, err := bodyOf(request, version, rest)
	if err != nil {
		return nil, err
	}
	defer forgetRecords(request)
	if err := protocol.DecodeProduce(request, body); err != nil {
		return nil, err
	}

	exchange := s.newProduceExchange(call, request)
	image := s.Metadata.Image()
	verdicts, requestErr := s.clearTransaction(ctx, image, request)
	for i := range request.Topics {
		sent, results := &request.Topics[i], exchange.response.Topics[i].Partitions
		topic, topicErr := topicKey{name: sent.Topic, id: sent.TopicID}.find(image, version >= 13)
		for j := range sent.Partitions {
			err := cmp.Or(requestErr, topicErr)
			if err == nil {
				err = s.appendRecords(exchange, request, verdicts, topic, sent.Partitions[j].Records, &results[j])
			}
			if err != nil {
				refuseRecords(&results[j], version, err)
			}
		}
	}
	if request.Acks == acksNone {
		defer exchange.recycle()
		return nil, exchange.firstRefusal()
	}
	return exchange, nil
}

// forgetRecords keeps a connection's reused request from pinning its last frame.
func forgetRecords(request *kmsg.ProduceRequest) {
	for i := range request.Topics {
		clear(request.Topics[i].Partitions)
	}
}

// appendRecords appends one partition's batch, and notes the commit to wait for.
func (s *Server) appendRecords(
	exchange *produceExchange, request *kmsg.ProduceRequest, verdicts clearances,
	topic *metadata.Topic, records []byte, result *kmsg.ProduceResponseTopicPartition,
) error {
	partition, err := s.replicaOf(topic, result.Partition)
	verdict := verdicts[partition]
	switch {
	case errors.Is(err, errUnknownPartition):
		return err
	case verdict.refusal != nil:
		return verdict.refusal
	case request.Acks < acksAll || request.Acks > 1:
		return &errcode.Error{Code: errcode.InvalidRequiredAcks}
	case metadata.IsInternal(topic.Name):
		return errcode.New(errcode.InvalidTopicException, "only the broker writes to %s", topic.Name)
	case err != nil:
		return err
	}

	write := replica.Write{NeedsISR: request.Acks == acksAll}
	write.LeaderEpoch, write.Now, write.Origin, write.Guard = replica.AnyEpoch, s.DataClock(), log.FromClient, verdict.guard
	admitted, err := batch.Admit(records, request.Version, &partition.Config().Batch, write.Now.UnixMilli())
	if err != nil {
		return err
	}
	written, err := partition.Append(admitted, write)
	if partition.Log() != nil {
		result.LogStartOffset = partition.Log().Offsets().Start
	}
	if err != nil {
		return err
	}
	result.BaseOffset, result.LogAppendTime = written.BaseOffset, written.LogAppendTime
	exchange.pending = append(exchange.pending, pendingCommit{partition: partition, written: written, result: result})
	return nil
}

func refuseRecords(result *kmsg.ProduceResponseTopicPartition, version int16, err error) {
	result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
	if result.ErrorCode == errcode.KafkaStorageError && version < 4 {
		result.ErrorCode = errcode.NotLeaderForPartition
	}
	if rejection, ok := errors.AsType[*batch.Rejection](err); ok {
		for _, record := range rejection.Records {
			result.ErrorRecords = append(result.ErrorRecords,
				kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: record.Index, ErrorMessage: &record.Message})
		}
	}
}

// produceExchange is a Produce request whose records have been appended.
type produceExchange struct {
	server        *Server
	correlationID int32
	response      kmsg.ProduceResponse
	pending       []pendingCommit

	// settled takes the outcome of a wait for a commit, from settle.
	settled chan error
	settle  func(error)
}

type pendingCommit struct {
	partition *replica.Partition
	written   replica.Written
	result    *kmsg.ProduceResponseTopicPartition
}

// newProduceExchange returns an exchange, mostly a recycled one, whose response
// has a result for each partition of request.
func (s *Server) newProduceExchange(call Call, request *kmsg.ProduceRequest) *produceExchange {
	exchange, recycled := s.produces.Get().(*produceExchange)
	if !recycled {
		exchange = &produceExchange{server: s, settled: make(chan error, 1)}
		exchange.settle = func(err error) { exchange.settled <- err }
	}
	exchange.correlationID, exchange.response.Version = call.correlationID, request.Version
	topics := slices.Grow(exchange.response.Topics[:0], len(request.Topics))[:len(request.Topics)]
	for i := range topics {
		sent := &request.Topics[i]
		topics[i].Topic, topics[i].TopicID, topics[i].Partitions = sent.Topic, sent.TopicID, topics[i].Partitions[:0]
		for j := range sent.Partitions {
			result := kmsg.NewProduceResponseTopicPartition()
			result.Partition, result.BaseOffset = sent.Partitions[j].Partition, -1
			topics[i].Partitions = append(topics[i].Partitions, result)
		}
	}
	exchange.response.Topics = topics
	return exchange
}

func (e *produceExchange) recycle() {
	clear(e.pending)
	e.pending = e.pending[:0]
	e.server.produces.Put(e)
}

// firstRefusal returns the reason to close a connection whose client asked for
// no response: that is the only way to make it look for the cause.
func (e *produceExchange) firstRefusal() error {
	for _, topic := range e.response.Topics {
		for _, result := range topic.Partitions {
			if result.ErrorCode != errcode.None {
				return fmt.Errorf("%w: records sent with acks=0 to partition %d of %q were refused with %s",
					protocol.ErrMalformed, result.Partition, topic.Topic, errcode.Name(result.ErrorCode))
			}
		}
	}
	return nil
}

func (*produceExchange) Overlaps() bool { return true }

// Finish waits for the local disk however long the request's timeout is, as
// Kafka does for its own append and flush.
func (e *produceExchange) Finish(_ context.Context, w *protocol.Writer) error {
	defer e.recycle()
	var flushErr error
	for _, commit := range e.pending {
		commit.partition.Await(commit.written.LeaderEpoch, commit.written.End, e.settle)
		if len(e.settled) == 0 && flushErr == nil {
			flushErr = w.Flush()
		}
		if err := <-e.settled; errcode.Of(err) == errcode.NotLeaderForPartition {
			// The records may yet survive, which some clients rule out for that code.
			commit.result.ErrorCode = errcode.RequestTimedOut
		} else if err != nil {
			refuseRecords(commit.result, e.response.Version, err)
		}
	}
	if flushErr != nil {
		return flushErr
	}
	return w.Write(e.correlationID, &e.response)
}
