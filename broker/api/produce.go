package api

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/access"
	"github.com/minnow/minnow/broker/api/witness"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// minProduceVersion is the first with the only record format that is stored.
	minProduceVersion = 3
	// batchOverheadBytes is by how much the default message.max.bytes is above a power of two.
	batchOverheadBytes = 12
	acksNone, acksAll  = 0, -1
	// maxNamedRecords is how many records at fault a response lists, before it
	// lists only the first of each batch. A compressed record may take a byte.
	maxNamedRecords = 10_000
	// namedRecordBytes is the memory that each of them takes, with its message and its encoding.
	namedRecordBytes = 400
	// These bound the memory that is kept from one request for the next.
	maxReusedByConnection, maxReusedByExchange = 8 << 10, 512 << 10
)

// serveProduce returns the row of Produce, which appends as soon as a request
// arrives and leaves only the wait for the commit to the connection's writer.
func serveProduce(minVersion, maxVersion int16, cost cost) *api {
	row := newAPI(kmsg.Produce.Int16(), minVersion, maxVersion, cost)
	row.begin = func(s *Server, ctx context.Context, call Call, version int16, rest []byte) (Exchange, error) {
		if version < minProduceVersion {
			return nil, protocol.Malformed("Produce v%d carries a record format from before Kafka 0.11: use a newer client", version)
		}
		request, keptBytes := &call.produce, maxReusedByConnection
		body, _, memoryBytes, err := s.weigh(row, request, version, rest)
		if err != nil {
			return nil, err
		}
		exchange := s.newProduceExchange(call)
		if err := call.Memory.Take(ctx, &exchange.memory, budget.Request, memoryBytes); err != nil {
			return nil, err
		}
		if memoryBytes > budget.FreeBytes {
			// What a connection keeps for its next request is outside the budget, so it must stay small.
			request, keptBytes = &exchange.wideRequest, maxReusedByExchange
			request.Version = version
		}
		var answer Exchange
		if err = protocol.DecodeProduce(request, body); err == nil {
			answer, err = s.produce(ctx, exchange, request, len(body))
		}
		if protocol.ResetProduce(request, keptBytes); answer == nil {
			exchange.recycle()
		}
		return answer, err
	}
	return row
}

func (s *Server) produce(ctx context.Context, exchange *produceExchange, request *kmsg.ProduceRequest, bodyBytes int) (_ Exchange, err error) {
	call, version := &exchange.call, request.Version
	request.Topics = slices.DeleteFunc(request.Topics, func(topic kmsg.ProduceRequestTopic) bool { return len(topic.Partitions) == 0 })
	var faults *fault.Verdict
	if s.Faults.IsArmed() {
		if faults, err = s.drawForProduce(ctx, call.ClientID, request); err != nil {
			return nil, err
		}
	}

	exchange.prepare(request)
	exchange.budget = batch.Budget{Workspace: s.workspace(ctx, call)}
	exchange.response.ThrottleMillis = s.charge(call, s.quotaOf(call, quota.Produce), bodyBytes)
	image := s.Metadata.Image()
	var verdicts clearances
	requestErr := checkPrefixes(image, request)
	var denials map[int]error
	if caller := s.callerOf(call.Client); caller != nil && requestErr == nil {
		denials, requestErr = denyProduce(caller, image, request)
	}
	if requestErr == nil {
		verdicts, requestErr = s.clearTransaction(ctx, call, image, request)
	}
	if errors.Is(requestErr, errLateRequest) {
		return nil, requestErr
	}
	for i := range request.Topics {
		sent, results := &request.Topics[i], exchange.response.Topics[i].Partitions
		topic, topicErr := topicKey{name: sent.Topic, id: sent.TopicID}.find(image, version >= 13)
		for j := range sent.Partitions {
			err := cmp.Or(requestErr, denials[i], topicErr, protocol.Trimmed(sent.Partitions[j].Records))
			if err == nil && faults != nil {
				err = injectedError(faults, topic.Name, results[j].Partition)
			}
			if err == nil {
				err = s.appendRecords(exchange, request, verdicts, topic, sent.Partitions[j].Records, &results[j])
			}
			if err != nil {
				witness.Refused(call.Seen, call.arrived, topic, err)
				refuseRecords(&results[j], version, err)
				exchange.nameRecords(&results[j], err)
			}
		}
	}
	if request.Acks == acksNone {
		exchange.count()
		return nil, exchange.firstRefusal()
	}
	if faults != nil {
		return exchange.afterFaults(faults), nil
	}
	return exchange, nil
}

// denyProduce returns why the caller may not write to some of a request's topics,
// by position, or to any. It takes the records of those out of the request, so
// that no transaction comes to include them.
func denyProduce(caller *access.Caller, image *metadata.Image, request *kmsg.ProduceRequest) (denials map[int]error, whole error) {
	if request.TransactionID != nil && hasTransactionalRecords(request) {
		if err := caller.ProduceInTransaction(*request.TransactionID); err != nil {
			return nil, err
		}
	}
	for i := range request.Topics {
		sent := &request.Topics[i]
		name := sent.Topic
		if request.Version >= 13 {
			topic := image.TopicByID(sent.TopicID)
			if topic == nil {
				continue
			}
			name = topic.Name
		}
		if err := caller.Produce(name); err != nil {
			if denials == nil {
				denials = make(map[int]error)
			}
			denials[i] = err
			for j := range sent.Partitions {
				sent.Partitions[j].Records = nil
			}
		}
	}
	return denials, nil
}

func checkPrefixes(image *metadata.Image, request *kmsg.ProduceRequest) error {
	for i := range request.Topics {
		for j := range request.Topics[i].Partitions {
			sent := &request.Topics[i].Partitions[j]
			err := batch.CheckPrefix(sent.Records, request.Version)
			if err == nil || protocol.Trimmed(sent.Records) != nil {
				continue
			}
			// Kafka looks at the codec only if the partition exists, and no newer version does.
			if topic := image.Topic(request.Topics[i].Topic); topic == nil || sent.Partition < 0 || int(sent.Partition) >= len(topic.Partitions) {
				err = batch.CheckPrefix(sent.Records, request.MaxVersion())
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// appendRecords appends one partition's batch, and notes the commit to wait for.
func (s *Server) appendRecords(
	exchange *produceExchange, request *kmsg.ProduceRequest, verdicts clearances,
	topic *metadata.Topic, records []byte, result *kmsg.ProduceResponseTopicPartition,
) error {
	partition, err := s.replicaOf(topic, result.Partition)
	verdict := verdicts.of(partition, records)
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
	case request.Acks != acksAll && partition.IsCutOff():
		// The record would be acknowledged now, and truncated when this broker is back.
		return errcode.New(errcode.NotLeaderForPartition, "this broker reaches neither the controller nor its followers, and may no longer be the leader")
	}

	write := replica.Write{NeedsISR: request.Acks == acksAll}
	write.LeaderEpoch, write.Now, write.Origin, write.Guard = replica.AnyEpoch, s.DataClock.Now(), log.FromClient, verdict.guard
	var written replica.Written
	admitted, err := batch.Validate(records, request.Version, s.batchRules(partition, write.Now), write.Now.UnixMilli(), &exchange.budget)
	if err == nil {
		written, err = partition.Append(admitted, write)
	}
	if err != nil {
		if partition.Log() != nil && tellsLogStart(err) && batch.IsSingle(records, request.Version) {
			result.LogStartOffset = partition.Log().Offsets().Start
		}
		return err
	}
	if !written.Duplicate {
		s.witness.Appended(exchange.call.Seen, exchange.call.arrived, topic.Name, partition, admitted)
	}
	result.BaseOffset, result.LogAppendTime, result.LogStartOffset = written.BaseOffset, written.LogAppendTime, written.LogStart
	if written.IsCommitted {
		exchange.call.WokeFetch = exchange.call.WokeFetch || written.IsWatched
		return nil
	}
	commit := pendingCommit{partition: partition, written: written, result: result}
	if written.Replicated {
		commit.appended = time.Now()
	}
	exchange.pending = append(exchange.pending, commit)
	return nil
}

// batchRules returns a partition's rules, without the bounds on timestamps while it
// is more likely the broker's clock that is wrong than the producer's.
func (s *Server) batchRules(partition *replica.Partition, now time.Time) *batch.Rules {
	rules := &partition.Config().Batch
	if s.DataClock.IsUnreliable(now) {
		rules = new(*rules)
		rules.BeforeMaxMillis, rules.AfterMaxMillis = math.MaxInt64, math.MaxInt64
	}
	return rules
}

// tellsLogStart reports whether Kafka's refusal of a batch carries the log start offset.
func tellsLogStart(err error) bool {
	switch errcode.Of(err) {
	case errcode.CorruptMessage, errcode.MessageTooLarge, errcode.RecordListTooLarge, errcode.NotLeaderForPartition, errcode.KafkaStorageError:
		return false
	}
	return true
}

func refuseRecords(result *kmsg.ProduceResponseTopicPartition, version int16, err error) {
	result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
	if result.ErrorCode == errcode.KafkaStorageError && version < 4 {
		result.ErrorCode = errcode.NotLeaderForPartition
	}
}

// nameRecords lists the records that err blames, or only the first if there is no room for more.
func (e *produceExchange) nameRecords(result *kmsg.ProduceResponseTopicPartition, err error) {
	rejection, ok := errors.AsType[*batch.Rejection](err)
	if !ok {
		return
	}
	count := min(len(rejection.Records), maxNamedRecords-e.namedRecords)
	if count < 1 || !e.call.Memory.TryTake(&e.namedMemory, budget.Request, int64(e.namedRecords+count)*namedRecordBytes) {
		count = 1
	}
	e.namedRecords += count
	for _, record := range rejection.Records[:count] {
		result.ErrorRecords = append(result.ErrorRecords,
			kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: record.Index, ErrorMessage: &record.Message})
	}
}

// workspace returns the memory in which a call's batches are decompressed.
func (s *Server) workspace(ctx context.Context, call *Call) batch.Workspace {
	return batch.Workspace{Context: ctx, Account: call.Memory, Lease: &call.batchMemory, MaxWindowBytes: s.Settings().MemoryShare(16)}
}

// ProduceBytes returns how much of one Produce request the broker holds in memory.
func (s *Server) ProduceBytes() int {
	settings := s.Settings()
	twoBatches := 2 * int64(max(settings.Topic(nil).Batch.MaxBytes-batchOverheadBytes, 1<<20))
	return int(min(max(config.RequestMemoryBytes.Get(settings)/2, twoBatches), math.MaxInt32))
}
