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

	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// upstreamWait is how long the upstream may wait for its own replicas.
	upstreamWait = 10 * time.Second
	// maxRefusals bounds the refused records that a lane remembers. It learns of the
	// others when it gets to them.
	maxRefusals = 1000
	allReplicas = -1
)

// written is what a session has written to an upstream partition.
type written struct {
	nextSequence int32
	// end is the offset after its last record.
	end int64
}

// outcome is the upstream's answer to a parcel.
type outcome struct {
	err        error
	baseOffset int64
	// appendMillis is the upstream's time if the topic uses LogAppendTime, and otherwise -1.
	appendMillis int64
	// atFault lists the records for which the batch was refused, if the upstream tells.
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

// produce sends parcels to their leaders, to all at once, and returns their outcomes in order.
func (s *session) produce(ctx context.Context, parcels []*parcel, isTransactional bool) []outcome {
	const partitionOverheadBytes = 32
	var calls []*produceCall
	latest, callOf := make(map[int32]*produceCall), make([]*produceCall, len(parcels))
	for i, p := range parcels {
		call, bytes := latest[p.leader], len(p.records)+len(p.to.topic)+partitionOverheadBytes
		if call == nil || call.bytes+bytes > s.requestLimit.current() {
			call = &produceCall{leader: p.leader, request: &kmsg.ProduceRequest{Acks: allReplicas, TimeoutMillis: int32(upstreamWait.Milliseconds())}}
			calls, latest[p.leader] = append(calls, call), call
		}
		if isTransactional {
			call.request.TransactionID = new(s.transactionalID(s.nodeID))
			p.records.SetTransaction(s.producer.id, s.producer.epoch, s.written[p.to].nextSequence)
		}
		addToProduce(call.request, p)
		callOf[i], call.bytes = call, call.bytes+bytes
	}

	var sending sync.WaitGroup
	for _, call := range calls {
		sending.Go(func() {
			call.response, call.err = ask[*kmsg.ProduceResponse](ctx, s, s.client.Broker(int(call.leader)), call.request)
		})
	}
	sending.Wait()
	s.noteRequestSizes(calls)

	outcomes := make([]outcome, len(parcels))
	for i, p := range parcels {
		if outcomes[i] = outcomeOf(p.to, callOf[i].response, callOf[i].err); outcomes[i].err == nil {
			outcomes[i].err = s.noteWritten(p, outcomes[i].baseOffset, isTransactional)
		}
	}
	return outcomes
}

// noteRequestSizes tells the request limit how some calls ended. A closed connection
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

func addToProduce(request *kmsg.ProduceRequest, p *parcel) {
	partition := kmsg.ProduceRequestTopicPartition{Partition: p.to.partition, Records: p.records}
	for i := range request.Topics {
		if topic := &request.Topics[i]; topic.Topic == p.to.topic {
			topic.Partitions = append(topic.Partitions, partition)
			return
		}
	}
	request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: p.to.topic, Partitions: []kmsg.ProduceRequestTopicPartition{partition}})
}

func outcomeOf(to target, response *kmsg.ProduceResponse, err error) outcome {
	if err != nil {
		return outcome{err: err}
	}
	for _, topic := range response.Topics {
		for i := 0; topic.Topic == to.topic && i < len(topic.Partitions); i++ {
			if partition := &topic.Partitions[i]; partition.Partition == to.partition {
				return outcome{
					err: refusal(partition.ErrorCode, partition.ErrorMessage), baseOffset: partition.BaseOffset,
					appendMillis: partition.LogAppendTime, atFault: partition.ErrorRecords,
				}
			}
		}
	}
	return outcome{err: errIncomplete}
}

// noteWritten fails if the partition's offsets have gone back. A Produce of the
// first transaction protocol names no topic id, so that is how a new topic shows.
func (s *session) noteWritten(p *parcel, baseOffset int64, isTransactional bool) error {
	state, count := s.written[p.to], int64(p.records.Count())
	if baseOffset >= 0 && baseOffset < state.end {
		return fmt.Errorf("it %w", errReplaced)
	}
	if state.end = baseOffset + count; isTransactional {
		state.nextSequence = int32((int64(state.nextSequence) + count) & math.MaxInt32)
	}
	s.written[p.to] = state
	return nil
}

// noteRefusal deals with a parcel that the upstream has certainly not appended and
// will not take as it is. It reports false for any other failure.
func (t *transaction) noteRefusal(p *parcel, failed outcome) bool {
	refused, isRefusal := errors.AsType[*upstreamError](failed.err)
	if !isRefusal {
		return false
	}
	if t.noteRefusedCodec(p.records, failed) || refused.code == errcode.InvalidTimestamp && t.restampsRefused(p, failed) {
		return true
	}
	l, count := p.lane, len(p.offsets)
	switch refused.code {
	case errcode.MessageTooLarge, errcode.RecordListTooLarge:
		if count > 1 {
			l.maxBytes = p.rawBytes / 2
			return true
		}
	case errcode.InvalidRecord, errcode.InvalidTimestamp, errcode.CorruptMessage, errcode.PolicyViolation:
		if !p.isDeadLetter && l.noteAtFault(p, refused.code, failed.atFault) {
			return true
		}
		if count > 1 {
			l.maxRecords = count / 2
			return true
		}
	case errcode.TopicAuthorizationFailed:
		if !p.isDeadLetter {
			l.denial, l.refusedBytes = refused.reason, 0
			return true
		}
	case errcode.InvalidTopicException, errcode.UnsupportedCompressionType, errcode.UnsupportedForMessageFormat:
		t.stop(l, fmt.Sprintf("the upstream topic %s: %s", p.to.topic, refused.reason), len(p.records))
		return true
	default:
		return false
	}
	if p.isDeadLetter {
		t.stop(l, fmt.Sprintf("%s; so does the dead-letter topic %s: %s", l.refusalOf(p.offsets[0]), p.to.topic, refused.reason), 2*len(p.records))
	} else {
		l.refuse(p.offsets[0], refused.reason, len(p.records))
	}
	return true
}

// restampsRefused reports whether a parcel with a refused timestamp will be restamped. If the
// upstream names no record, the parcel first has to be narrowed down to one.
func (t *transaction) restampsRefused(p *parcel, failed outcome) bool {
	switch {
	case p.isDeadLetter:
		return false
	case len(failed.atFault) == 0:
		return len(p.offsets) == 1 && t.noteRefusedTimestamp(p, 0)
	}
	// Kafka answers INVALID_TIMESTAMP if any of the records that it names has that fault.
	for _, record := range failed.atFault {
		index := int64(record.RelativeOffset)
		if index >= 0 && index < int64(len(p.offsets)) && (record.ErrorMessage == nil || strings.Contains(strings.ToLower(*record.ErrorMessage), "timestamp")) {
			return t.noteRefusedTimestamp(p, index)
		}
	}
	return false
}

// noteAtFault reports whether the upstream has named any record of a parcel.
func (l *lane) noteAtFault(p *parcel, code int16, atFault []kmsg.ProduceResponseTopicPartitionErrorRecord) (isNamed bool) {
	for _, record := range atFault[:min(len(atFault), maxRefusals)] {
		if index := int(record.RelativeOffset); index >= 0 && index < len(p.offsets) {
			l.refuse(p.offsets[index], reasonOf(code, record.ErrorMessage), len(p.records)/len(p.offsets))
			isNamed = true
		}
	}
	return isNamed
}

func (l *lane) refuse(offset int64, reason string, bytes int) {
	if l.refusals == nil {
		l.refusals = make(map[int64]string)
	}
	l.refusals[offset], l.refusedBytes = reason, bytes
}
