package api

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// maxRecordErrors is how many invalid records a response lists (KIP-467). After that it lists only
	// the first of each batch. There must be a limit, since a compressed record can take a single byte.
	maxRecordErrors = 10_000
	// recordErrorBytes is the memory that one listed record takes, with its message and its encoding.
	recordErrorBytes = 400
)

// pendingCommit is a batch that has been appended, and is not yet committed.
type pendingCommit struct {
	batch   *produceBatch
	written replica.Written
	// deadline is when the wait for followers times out.
	deadline time.Time
}

// IsReady reports whether an exchange is a Produce whose Finish has nothing to wait for.
func IsReady(exchange Exchange) bool {
	p, isProduce := exchange.(*produce)
	// A throttled client must get its response before the broker stops reading from it.
	return isProduce && len(p.pending) == 0 && p.response.ThrottleMillis == 0
}

func (*produce) Overlaps() bool { return true }

// Finish waits for the batches to be committed, and replies.
func (p *produce) Finish(ctx context.Context, w *protocol.Writer) error {
	defer p.recycle()
	flushErr := p.waitForCommits(ctx, w)
	p.observe()
	if flushErr != nil {
		return flushErr
	}
	p.addLeaderHints()
	return w.Write(p.call.correlationID, &p.response)
}

// waitForCommits does the job of Kafka's DelayedProduce. It flushes the connection's earlier
// responses before it blocks, and returns only an error from that.
func (p *produce) waitForCommits(ctx context.Context, w *protocol.Writer) (flushErr error) {
	for i := range p.pending {
		commit := &p.pending[i]
		commit.batch.replica.Notify(p.stage, commit.written.LeaderEpoch, commit.written.End, p.committed)
		if len(p.committed) == 0 && flushErr == nil {
			flushErr = w.Flush()
		}
		if err := p.waitForCommit(ctx, commit); errcode.Of(err) == errcode.NotLeaderForPartition {
			// The next leader may have the records. Some clients take NOT_LEADER_OR_FOLLOWER to mean that
			// nothing was written, while a timeout leaves the outcome open.
			commit.batch.result.ErrorCode = errcode.RequestTimedOut
		} else if err != nil {
			p.setError(commit.batch.result, err)
		}
	}
	return flushErr
}

// waitForCommit waits for one batch. As in Kafka, the request's timeout limits the wait for
// followers, but not the wait for this broker's disk.
func (p *produce) waitForCommit(ctx context.Context, commit *pendingCommit) error {
	if len(p.committed) > 0 || p.stage == replica.Durable || !commit.written.Replicated {
		return <-p.committed
	}
	timeout := time.NewTimer(time.Until(commit.deadline))
	defer timeout.Stop()
	select {
	case err := <-p.committed:
		return err
	case <-timeout.C:
	case <-ctx.Done():
	}
	commit.batch.replica.StopNotifying(p.stage, p.committed)
	return &errcode.Error{Code: errcode.RequestTimedOut}
}

// finishWithoutResponse ends a request with acks=0. If a batch was rejected it returns an error,
// because closing the connection is the only way to make the client refresh its metadata.
func (p *produce) finishWithoutResponse() error {
	defer p.recycle()
	p.observe()
	for _, topic := range p.response.Topics {
		for _, result := range topic.Partitions {
			if result.ErrorCode != errcode.None {
				return fmt.Errorf("%w: records sent with acks=0 to partition %d of %.249q were refused with %s",
					protocol.ErrMalformed, result.Partition, p.nameOf(topic), errcode.Name(result.ErrorCode))
			}
		}
	}
	return nil
}

// nameOf names a topic for the log, even if the client gave only its id.
func (p *produce) nameOf(topic kmsg.ProduceResponseTopic) string {
	if p.response.Version < 13 {
		return topic.Topic
	}
	if known := p.server.Metadata.Image().TopicByID(topic.TopicID); known != nil {
		return known.Name
	}
	return hex.EncodeToString(topic.TopicID[:])
}

// reject keeps a batch from being appended, unless err is nil. A batch keeps its first error.
func (p *produce) reject(b *produceBatch, err error) {
	if err == nil || b.rejectedWith != errcode.None {
		return
	}
	b.rejectedWith = errcode.Of(err)
	p.setError(b.result, err)
	if rejection, ok := errors.AsType[*batch.Rejection](err); ok {
		p.addRecordErrors(b.result, rejection)
	}
}

// rejectAll rejects every batch with err, replacing any earlier error.
func (p *produce) rejectAll(err error) {
	for i := range p.batches {
		p.batches[i].rejectedWith = errcode.None
		p.reject(&p.batches[i], err)
	}
}

func (p *produce) setError(result *kmsg.ProduceResponseTopicPartition, err error) {
	result.ErrorCode, result.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
	if result.ErrorCode == errcode.KafkaStorageError && p.response.Version < 4 {
		result.ErrorCode = errcode.NotLeaderForPartition // Older clients do not know the code (KIP-112).
	}
}

// addRecordErrors lists the invalid records of a batch, or only the first if there is no room for more.
func (p *produce) addRecordErrors(result *kmsg.ProduceResponseTopicPartition, rejection *batch.Rejection) {
	count := min(len(rejection.Records), maxRecordErrors-p.recordErrors)
	if count < 1 || !p.call.Memory.TryTake(&p.recordErrorMemory, budget.Request, int64(p.recordErrors+count)*recordErrorBytes) {
		count = 1
	}
	p.recordErrors += count
	for _, record := range rejection.Records[:count] {
		result.ErrorRecords = append(result.ErrorRecords,
			kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: record.Index, ErrorMessage: &record.Message})
	}
}

// addLeaderHints names the leader of each partition that was sent to the wrong broker.
func (p *produce) addLeaderHints() {
	for i := range p.batches {
		if b := &p.batches[i]; b.result.ErrorCode == errcode.NotLeaderForPartition && p.response.Version >= 10 && b.topic != nil {
			image, hint := p.server.Metadata.Image(), &b.result.CurrentLeader
			hint.LeaderID, hint.LeaderEpoch = leaderHint(p.call.Client, image, image.TopicByID(b.topic.ID), b.result.Partition, &p.response.Brokers)
		}
	}
}

// observe passes the outcome of the request to the observer.
func (p *produce) observe() {
	var firstCode int16
	p.writes = slices.Grow(p.writes, len(p.batches))
	for i := range p.batches {
		b := &p.batches[i]
		firstCode = cmp.Or(firstCode, b.result.ErrorCode)
		if b.topic != nil && (b.appendedBytes > 0 || b.rejectedWith != errcode.None) {
			p.writes = append(p.writes, observer.Write{
				Topic: b.topic.Name, Replica: b.replica, Bytes: b.appendedBytes, Records: b.appendedRecords,
				ErrorCode: b.rejectedWith, ErrorMessage: b.result.ErrorMessage,
			})
		}
	}
	p.server.observer.Produced(&p.call.observed, p.writes, firstCode)
}

// recycle releases the exchange's memory, and returns it to the pool unless it has grown large.
func (p *produce) recycle() {
	if p.request != nil {
		p.releaseRequest()
	}
	const resultBytes = 128
	heldBytes := p.recordErrors * recordErrorBytes
	for _, topic := range p.response.Topics[:cap(p.response.Topics)] {
		heldBytes += len(topic.Topic) + resultBytes*(1+cap(topic.Partitions))
	}
	p.memory.Release()
	p.recordErrorMemory.Release()
	p.batches, p.pending, p.writes = emptied(p.batches), emptied(p.pending), emptied(p.writes)
	p.call, p.budget, p.recordErrors = Call{}, batch.Budget{}, 0
	if heldBytes <= maxReusedByExchange {
		p.server.produces.Put(p)
	}
}
