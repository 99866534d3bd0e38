package api

// A Produce follows the same steps as in Kafka's handleProduceRequest and ReplicaManager:
//
//  1. authorize the transactional id and the topics;
//  2. verify a transactional write with its coordinator (produce_transactions.go);
//  3. validate each batch, and append it to the leader's log;
//  4. wait until the batches are committed, and reply (produce_response.go).
//
// The connection's reader takes the first three steps as soon as the request arrives, and leaves
// the last to the writer. So the produces of one connection share their syncs, and still take
// effect in order. A produce without errors or transactions does not allocate.
// What Minnow adds to Kafka's validation is in produce_extensions.go.

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/producer"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	acksNone, acksAll = 0, -1
	// batchOverheadBytes is how far the default message.max.bytes is above a power of two.
	batchOverheadBytes = 12
	// These limit the memory that a connection and a pooled exchange keep for the next request.
	maxReusedByConnection, maxReusedByExchange = 8 << 10, 512 << 10
)

// produce is the Exchange of one Produce request.
type produce struct {
	server *Server
	call   Call
	// request points into the connection's frame, so it is nil once the batches have been appended.
	// It is the connection's own request or, if there are many partitions, largeRequest.
	request      *kmsg.ProduceRequest
	largeRequest kmsg.ProduceRequest
	bodyBytes    int
	// image is the metadata in which the request's topics were looked up.
	image *metadata.Image
	// batches has one entry for each partition of the request, in order.
	batches []produceBatch
	budget  batch.Budget
	// memory covers the request's topics and partitions.
	memory budget.Lease

	response kmsg.ProduceResponse
	// recordErrors counts the invalid records that the response lists, and recordErrorMemory covers them.
	recordErrors      int
	recordErrorMemory budget.Lease
	// pending has the batches that were appended and have yet to reach stage.
	pending []pendingCommit
	stage   replica.Stage
	timeout time.Duration
	// committed receives the outcome of the wait for one pending batch.
	committed chan error
	// writes holds the outcome of each batch, which is passed to the observer.
	writes []observer.Write
}

// produceBatch is the records of a Produce request for one partition.
type produceBatch struct {
	// topic is nil if it does not exist.
	topic   *metadata.Topic
	records []byte
	result  *kmsg.ProduceResponseTopicPartition
	// replica is this broker's replica of the partition. If there is none, replicaErr says why.
	replica    *replica.Partition
	replicaErr error
	// guard lets the log check that no transaction marker has arrived since the verification.
	guard producer.VerificationGuard

	// A successful append sets appendedBytes and appendedRecords, and a failed one sets rejectedWith. A
	// duplicate of a batch that is already in the log sets none of them.
	appendedBytes, appendedRecords int32
	rejectedWith                   int16
}

// decodeProduce decodes a Produce request without copying its records.
func (s *Server) decodeProduce(ctx context.Context, row *row, call Call, version int16, rest []byte) (decodedRequest, error) {
	if version < minProduceVersion {
		return nil, protocol.Malformed("Produce v%d carries a record format from before Kafka 0.11: use a newer client", version)
	}
	body, _, memoryBytes, err := s.measure(row, &call.produce, version, rest)
	if err != nil {
		return nil, err
	}
	p, isPooled := s.produces.Get().(*produce)
	if !isPooled {
		p = &produce{server: s, committed: make(chan error, 1)}
	}
	p.call, p.request, p.bodyBytes = call, &call.produce, len(body)
	if memoryBytes > budget.FreeBytes {
		// The connection keeps its own request outside the memory budget, so that one must stay small.
		p.request = &p.largeRequest
		p.request.Version = version
	}
	err = call.Memory.Take(ctx, &p.memory, budget.Request, memoryBytes)
	if err == nil {
		err = protocol.DecodeProduce(p.request, body)
	}
	if err != nil {
		p.recycle()
		return nil, err
	}
	p.request.Topics = slices.DeleteFunc(p.request.Topics, func(topic kmsg.ProduceRequestTopic) bool { return len(topic.Partitions) == 0 })
	return p, nil
}

func (p *produce) start(ctx context.Context) (Exchange, error) {
	p.listBatches()
	return p.handle(ctx)
}

// handle runs the steps up to the append. An error from one of the first steps rejects all batches. A
// step can also reject single batches, which are then not appended.
func (p *produce) handle(ctx context.Context) (Exchange, error) {
	s, acks := p.server, p.request.Acks
	p.response.ThrottleMillis = s.chargeQuota(&p.call, s.quotaOf(&p.call, quota.Produce), p.bodyBytes)

	err := p.checkRecordFormats()
	if err == nil {
		err = p.authorize()
	}
	if err == nil {
		p.findReplicas()
		err = p.verifyTransaction(ctx)
	}
	if errors.Is(err, errLateRequest) {
		p.recycle()
		return nil, err
	}
	if err != nil {
		p.rejectAll(err)
	}

	p.budget = batch.Budget{Workspace: s.workspace(ctx, &p.call)}
	for i := range p.batches {
		if b := &p.batches[i]; b.result.ErrorCode == errcode.None {
			p.reject(b, p.appendBatch(b))
		}
	}
	if len(p.batches) > 1 {
		s.Replicas.StartSyncs()
	}
	p.releaseRequest()

	if acks == acksNone {
		return nil, p.finishWithoutResponse()
	}
	return p, nil
}

// listBatches looks up the request's topics, and gives each partition a batch and a result.
func (p *produce) listBatches() {
	request := p.request
	p.image = p.server.Metadata.Image()
	p.timeout = time.Duration(request.TimeoutMillis) * time.Millisecond
	p.stage = replica.Durable
	if request.Acks == acksAll {
		p.stage = replica.Committed
	}
	count := 0
	for i := range request.Topics {
		count += len(request.Topics[i].Partitions)
	}
	p.batches = slices.Grow(p.batches, count)
	topics := resized(p.response.Topics, len(request.Topics))
	for i := range topics {
		sent := &request.Topics[i]
		topic, results := findTopic(p.image, sent.Topic, sent.TopicID, p.usesTopicIDs()), resized(topics[i].Partitions, len(sent.Partitions))
		topics[i].Topic, topics[i].TopicID, topics[i].Partitions = sent.Topic, sent.TopicID, results
		for j := range results {
			results[j] = kmsg.NewProduceResponseTopicPartition()
			results[j].Partition, results[j].BaseOffset = sent.Partitions[j].Partition, -1
			p.batches = append(p.batches, produceBatch{topic: topic, records: sent.Partitions[j].Records, result: &results[j]})
		}
	}
	p.response = kmsg.ProduceResponse{Version: request.Version, Topics: topics}
}

// resized returns a slice of the given length that reuses the memory of values if it can.
func resized[T any](values []T, length int) []T { return slices.Grow(values[:0], length)[:length] }

func (p *produce) usesTopicIDs() bool { return p.request.Version >= 13 }

// checkRecordFormats makes the checks that Kafka makes while it parses the request: each partition
// must have one batch, in a format and with a codec that the request's version allows.
func (p *produce) checkRecordFormats() error {
	for i := range p.batches {
		b := &p.batches[i]
		err := batch.CheckPrefix(b.records, codecCheckVersion(p.request, b))
		if err != nil && protocol.Trimmed(b.records) == nil {
			return err
		}
	}
	return nil
}

// authorize rejects the batches for topics that the client may not write to. It returns an error if
// the client may not use the transactional id.
func (p *produce) authorize() error {
	checker := p.server.accessOf(p.call.Client)
	if checker == nil {
		return nil
	}
	if id := p.request.TransactionID; id != nil && p.isTransactional() {
		if err := checker.ProduceInTransaction(*id); err != nil {
			return err
		}
	}
	rest := p.batches
	for _, sent := range p.request.Topics {
		batches, name := rest[:len(sent.Partitions)], sent.Topic
		rest = rest[len(batches):]
		if topic := batches[0].topic; topic != nil {
			name = topic.Name
		} else if p.usesTopicIDs() {
			continue // An unknown id has no name to authorize.
		}
		if err := checker.Produce(name); err != nil {
			for i := range batches {
				p.reject(&batches[i], err)
				batches[i].records = nil // This keeps the partition from being added to a transaction.
			}
		}
	}
	return nil
}

// findReplicas finds the replica for each batch. It rejects the batches for unknown partitions, and
// those that the connection's reader dropped for lack of memory.
func (p *produce) findReplicas() {
	for i := range p.batches {
		b := &p.batches[i]
		if b.topic == nil {
			p.reject(b, unknownTopic(p.usesTopicIDs()))
			continue
		}
		p.reject(b, protocol.Trimmed(b.records))
		b.replica, b.replicaErr = p.server.replicaOf(b.topic, b.result.Partition)
		if errors.Is(b.replicaErr, errUnknownPartition) {
			p.reject(b, b.replicaErr)
		}
	}
}

// checkWritable returns why this broker cannot accept a client's write to the batch's partition.
func (p *produce) checkWritable(b *produceBatch) error {
	switch acks := p.request.Acks; {
	case acks < acksAll || acks > 1:
		return &errcode.Error{Code: errcode.InvalidRequiredAcks}
	case metadata.IsInternal(b.topic.Name):
		return errInternalTopic(b.topic)
	case b.replicaErr != nil:
		return b.replicaErr
	case acks != acksAll && b.replica.IsCutOff():
		// The records would be acknowledged now, and truncated when this broker rejoins the cluster.
		return errcode.New(errcode.NotLeaderForPartition, "this broker reaches neither the controller nor its followers, and may no longer be the leader")
	}
	return nil
}

func errInternalTopic(topic *metadata.Topic) error {
	return errcode.New(errcode.InvalidTopicException, "only the broker writes to %s", topic.Name)
}

// appendBatch validates one batch and appends it to the leader's log. If the batch is not committed
// at once, it is added to the pending ones.
func (p *produce) appendBatch(b *produceBatch) error {
	if err := p.checkWritable(b); err != nil {
		return err
	}
	now := p.server.DataClock.Now()
	valid, err := batch.Validate(b.records, p.request.Version, p.server.batchRules(b.replica, now), now.UnixMilli(), &p.budget)
	if err == nil {
		err = p.checkExtensions(b, valid)
	}
	if err != nil {
		return withLogStart(b, p.request.Version, err)
	}

	write := replica.Write{NeedsISR: p.request.Acks == acksAll, DelaysSync: len(p.batches) > 1}
	write.LeaderEpoch, write.Now, write.Origin, write.Guard = replica.AnyEpoch, now, log.FromClient, b.guard
	written, err := b.replica.Append(valid, write)
	if err != nil {
		return withLogStart(b, p.request.Version, err)
	}

	b.result.BaseOffset, b.result.LogAppendTime, b.result.LogStartOffset = written.BaseOffset, written.LogAppendTime, written.LogStart
	if !written.Duplicate {
		b.appendedBytes, b.appendedRecords = int32(len(valid)), valid.Count()
	}
	if written.IsCommitted {
		p.call.WokeFetch = p.call.WokeFetch || written.IsWatched
		return nil
	}
	commit := pendingCommit{batch: b, written: written}
	if written.Replicated {
		commit.deadline = time.Now().Add(p.timeout)
	}
	p.pending = append(p.pending, commit)
	return nil
}

// releaseRequest drops all references to the connection's frame, which the next request will reuse.
func (p *produce) releaseRequest() {
	keptBytes := maxReusedByConnection
	if p.request == &p.largeRequest {
		keptBytes = maxReusedByExchange
	}
	protocol.ResetProduce(p.request, keptBytes)
	p.request, p.image = nil, nil
	for i := range p.batches {
		p.batches[i].records = nil
	}
}

// batchRules returns the rules for validating a partition's batches. They have no limits on timestamps
// while the broker's clock is more likely to be wrong than the producer's.
func (s *Server) batchRules(partition *replica.Partition, now time.Time) *batch.Rules {
	rules := &partition.Config().Batch
	if s.DataClock.IsUnreliable(now) {
		rules = new(*rules)
		rules.BeforeMaxMillis, rules.AfterMaxMillis = math.MaxInt64, math.MaxInt64
	}
	return rules
}

// workspace returns the memory in which a call's batches are decompressed.
func (s *Server) workspace(ctx context.Context, call *Call) batch.Workspace {
	return batch.Workspace{Context: ctx, Account: call.Memory, Lease: &call.batchMemory, MaxWindowBytes: s.Settings().MemoryShare(8)}
}

// ProduceBytes returns how much of one Produce request the broker holds in memory.
func (s *Server) ProduceBytes() int {
	settings := s.Settings()
	twoBatches := 2 * int64(max(settings.Topic(nil).Batch.MaxBytes-batchOverheadBytes, 1<<20))
	return int(min(max(config.RequestMemoryBytes.Get(settings)/2, twoBatches), math.MaxInt32))
}
