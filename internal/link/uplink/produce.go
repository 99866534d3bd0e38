package uplink

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// upstreamWait is how long the upstream may wait for its own replicas.
	upstreamWait = 10 * time.Second
	// maxRefusals bounds the refused records that a source remembers. Any others
	// are refused again when they are resent.
	maxRefusals = 1000
	allReplicas = -1
)

// written is what a session has written to an upstream partition.
type written struct {
	nextSequence int32
	// end is the offset after its last record.
	end int64
}

// outcome is the upstream's response for one batch.
type outcome struct {
	err        error
	baseOffset int64
	// appendMillis is the upstream's time if the topic uses LogAppendTime, and otherwise -1.
	appendMillis int64
	// atFault lists the records for which the batch was refused, if the upstream names them (KIP-467).
	atFault []kmsg.ProduceResponseTopicPartitionErrorRecord
}

// produceCall is one Produce request, and how it ended.
type produceCall struct {
	request *kmsg.ProduceRequest
	leader  int32
	bytes   int

	response *kmsg.ProduceResponse
	err      error
}

// produce sends batches to their leaders concurrently, and returns their outcomes in order.
func (s *session) produce(ctx context.Context, batches []*outgoingBatch, isTransactional bool) []outcome {
	const partitionOverheadBytes = 32
	var calls []*produceCall
	latest, callOf := make(map[int32]*produceCall), make([]*produceCall, len(batches))
	for i, out := range batches {
		call, bytes := latest[out.leader], len(out.records)+len(out.to.Topic)+partitionOverheadBytes
		if call == nil || call.bytes+bytes > s.requestLimit.current() {
			call = &produceCall{leader: out.leader, request: &kmsg.ProduceRequest{Acks: allReplicas, TimeoutMillis: int32(upstreamWait.Milliseconds())}}
			calls, latest[out.leader] = append(calls, call), call
		}
		if isTransactional {
			call.request.TransactionID = new(s.transactionalID(s.nodeID))
			out.records.SetTransaction(s.producer.id, s.producer.epoch, s.written[out.to].nextSequence)
		}
		addToProduce(call.request, out)
		callOf[i], call.bytes = call, call.bytes+bytes
	}

	var sending sync.WaitGroup
	for _, call := range calls {
		sending.Go(func() {
			call.response, call.err = link.Request[*kmsg.ProduceResponse](ctx, s.timeout, s.client.Broker(int(call.leader)), call.request)
		})
	}
	sending.Wait()
	s.noteRequestSizes(calls)

	outcomes := make([]outcome, len(batches))
	for i, out := range batches {
		outcomes[i] = outcomeOf(out.to, callOf[i].response, callOf[i].err)
		if outcomes[i].err == nil {
			outcomes[i].err = s.noteWritten(out, outcomes[i].baseOffset, isTransactional)
		}
	}
	return outcomes
}

// noteRequestSizes updates the request limit from how the calls ended. A closed connection
// fails all the requests on it, so only the largest is suspected.
func (s *session) noteRequestSizes(calls []*produceCall) {
	var largest *produceCall
	for _, call := range calls {
		if call.err == nil {
			s.requestLimit.noteAnswered(call.bytes)
		} else if isClosedConnection(call.err) && (largest == nil || call.bytes > largest.bytes) {
			largest = call
		}
	}
	if largest != nil && s.requestLimit.noteClosed(largest.bytes) {
		largest.err = fmt.Errorf("%w (%d bytes): %w", errRequestTooLarge, largest.bytes, largest.err)
	}
}

func addToProduce(request *kmsg.ProduceRequest, out *outgoingBatch) {
	partition := kmsg.ProduceRequestTopicPartition{Partition: out.to.Partition, Records: out.records}
	for i := range request.Topics {
		if topic := &request.Topics[i]; topic.Topic == out.to.Topic {
			topic.Partitions = append(topic.Partitions, partition)
			return
		}
	}
	request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: out.to.Topic, Partitions: []kmsg.ProduceRequestTopicPartition{partition}})
}

func outcomeOf(to protocol.TopicPartition, response *kmsg.ProduceResponse, err error) outcome {
	if err != nil {
		return outcome{err: err}
	}
	for _, topic := range response.Topics {
		for i := 0; topic.Topic == to.Topic && i < len(topic.Partitions); i++ {
			if partition := &topic.Partitions[i]; partition.Partition == to.Partition {
				return outcome{
					err: upstreamErrorOf(partition.ErrorCode, partition.ErrorMessage), baseOffset: partition.BaseOffset,
					appendMillis: partition.LogAppendTime, atFault: partition.ErrorRecords,
				}
			}
		}
	}
	return outcome{err: errIncomplete}
}

// noteWritten updates a partition's sequence number and end offset. It fails if the offsets
// went backwards. This version of Produce has no topic id, so that is the only sign that
// the topic was recreated.
func (s *session) noteWritten(out *outgoingBatch, baseOffset int64, isTransactional bool) error {
	state, count := s.written[out.to], int64(out.records.Count())
	if baseOffset >= 0 && baseOffset < state.end {
		return fmt.Errorf("it %w", errReplaced)
	}
	state.end = baseOffset + count
	if isTransactional {
		state.nextSequence = int32((int64(state.nextSequence) + count) & math.MaxInt32)
	}
	s.written[out.to] = state
	return nil
}

// noteRefusal handles a batch that the upstream definitely did not append and will not
// accept unchanged. Depending on the error, the next attempt uses another codec, new
// timestamps, a smaller batch or the dead-letter topic. It returns false for any other kind
// of failure.
func (t *transaction) noteRefusal(out *outgoingBatch, failed outcome) bool {
	refused, isRefusal := errors.AsType[*upstreamError](failed.err)
	if !isRefusal {
		return false
	}
	if t.noteRefusedCodec(out.records, failed) || refused.code == errcode.InvalidTimestamp && t.restampsRefused(out, failed) {
		return true
	}
	src, count := out.source, len(out.offsets)
	switch refused.code {
	case errcode.MessageTooLarge, errcode.RecordListTooLarge:
		if count > 1 {
			src.maxBytes = out.rawBytes / 2
			return true
		}
	case errcode.InvalidRecord, errcode.InvalidTimestamp, errcode.CorruptMessage, errcode.PolicyViolation:
		if !out.isDeadLetter && src.noteAtFault(out, refused.code, failed.atFault) {
			return true
		}
		if count > 1 {
			src.maxRecords = count / 2
			return true
		}
	case errcode.TopicAuthorizationFailed:
		if !out.isDeadLetter {
			src.denial, src.refusedBytes = refused.reason, 0
			return true
		}
	case errcode.InvalidTopicException, errcode.UnsupportedCompressionType, errcode.UnsupportedForMessageFormat:
		t.stop(src, fmt.Sprintf("the upstream topic %s: %s", out.to.Topic, refused.reason), len(out.records))
		return true
	default:
		return false
	}
	if out.isDeadLetter {
		t.stop(src, fmt.Sprintf("%s; so does the dead-letter topic %s: %s", src.refusalOf(out.offsets[0]), out.to.Topic, refused.reason), 2*len(out.records))
	} else {
		src.refuse(out.offsets[0], refused.reason, len(out.records))
	}
	return true
}

// restampsRefused reports whether a batch with a refused timestamp will be restamped. If the
// upstream names no record, the batch first has to be narrowed down to one.
func (t *transaction) restampsRefused(out *outgoingBatch, failed outcome) bool {
	switch {
	case out.isDeadLetter:
		return false
	case len(failed.atFault) == 0:
		return len(out.offsets) == 1 && t.noteRefusedTimestamp(out, 0)
	}
	// Kafka answers INVALID_TIMESTAMP if any of the records that it names has that fault.
	for _, record := range failed.atFault {
		index := int64(record.RelativeOffset)
		if index >= 0 && index < int64(len(out.offsets)) && (record.ErrorMessage == nil || strings.Contains(strings.ToLower(*record.ErrorMessage), "timestamp")) {
			return t.noteRefusedTimestamp(out, index)
		}
	}
	return false
}

// noteAtFault marks the records that the upstream named as refused, and reports whether there were any.
func (src *sourcePartition) noteAtFault(out *outgoingBatch, code int16, atFault []kmsg.ProduceResponseTopicPartitionErrorRecord) (isNamed bool) {
	for _, record := range atFault[:min(len(atFault), maxRefusals)] {
		if index := int(record.RelativeOffset); index >= 0 && index < len(out.offsets) {
			src.refuse(out.offsets[index], reasonOf(code, record.ErrorMessage), len(out.records)/len(out.offsets))
			isNamed = true
		}
	}
	return isNamed
}

func (src *sourcePartition) refuse(offset int64, reason string, bytes int) {
	if src.refusals == nil {
		src.refusals = make(map[int64]string)
	}
	src.refusals[offset], src.refusedBytes = reason, bytes
}
