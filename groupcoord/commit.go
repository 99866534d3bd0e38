package groupcoord

import (
	"context"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// commitOffsets is the part of an OffsetCommit or TxnOffsetCommit that reaches the machine. The
// machine stores the partitions that have no error code yet, and returns one code for all of
// them.
type commitOffsets struct {
	group string
	step.Commit
	// retentionMillis is -1 (never), unless an old client chose its own retention.
	retentionMillis int64
	topics          []topicChange

	// transaction is nil for a plain commit.
	transaction *coord.Transaction
	// mayHaveEnded reports whether the transaction may have ended since it was verified.
	mayHaveEnded func() bool
}

func (c *commitOffsets) partitions(yield func(topicID protocol.TopicID, index int32) bool) {
	for _, topic := range c.topics {
		for _, change := range topic.partitions {
			if change.code == errcode.None && !yield(topic.id, change.partition) {
				return
			}
		}
	}
}

// maxChangeKeyBytes limits the total size of the keys in one commit or deletion of offsets.
// Every record repeats the group and topic names that the request has only once, so a small
// request could otherwise allocate a huge batch.
const maxChangeKeyBytes = 16 << 20

// checkKeyBytes applies maxChangeKeyBytes, before any record is built.
func (m *machine) checkKeyBytes(group string, topics []topicChange) int16 {
	var total int64
	for _, topic := range topics {
		total += int64(len(group)+len(topic.name)) * int64(len(topic.partitions))
	}
	if total > max(maxChangeKeyBytes, int64(m.config.MaxBatchBytes)) {
		return codeFor(&errcode.Error{Code: errcode.MessageTooLarge})
	}
	return errcode.None
}

// OffsetCommit returns when the offsets are committed.
func (s *Service) OffsetCommit(ctx context.Context, request *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	topics := make([]topicChange, len(request.Topics))
	for i, topic := range request.Topics {
		topics[i] = topicChange{name: topic.Topic, id: topic.TopicID, partitions: make([]partitionChange, len(topic.Partitions))}
		for j, p := range topic.Partitions {
			topics[i].partitions[j] = s.newCommit(p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	changes := s.checkTopics(topics, request.Version >= 10)
	if code := s.commit(ctx, request, changes.accepted); code != errcode.None {
		changes.fail(code)
	}

	response := &kmsg.OffsetCommitResponse{}
	for _, topic := range changes.merged() {
		partitions := make([]kmsg.OffsetCommitResponseTopicPartition, len(topic.partitions))
		for i, change := range topic.partitions {
			partitions[i].Partition, partitions[i].ErrorCode = change.partition, change.code
		}
		response.Topics = append(response.Topics, kmsg.OffsetCommitResponseTopic{Topic: topic.name, TopicID: topic.id, Partitions: partitions})
	}
	return response
}

func (s *Service) commit(ctx context.Context, request *kmsg.OffsetCommitRequest, topics []topicChange) int16 {
	if len(topics) == 0 {
		return errcode.None
	}
	// Unlike the other APIs, this one accepts an empty group id, because old clients use it by
	// default.
	if len(request.Group) > maxStringBytes {
		return errcode.InvalidGroupID
	}
	message := &commitOffsets{
		group: request.Group,
		Commit: step.Commit{
			MemberID: request.MemberID, InstanceID: request.InstanceID, Epoch: request.Generation, SupportsEpochs: request.Version >= 9,
		},
		retentionMillis: request.RetentionTimeMillis,
		topics:          topics,
	}
	code, err := call(ctx, s, s.partitionFor(request.Group), (*machine).commit, message)
	if err != nil {
		return codeFor(err)
	}
	return code
}

func (s *Service) newCommit(partition int32, offset int64, leaderEpoch int32, metadata *string) partitionChange {
	change := partitionChange{partition: partition, offset: offset, leaderEpoch: leaderEpoch}
	if metadata != nil {
		change.metadata = *metadata
	}
	if len(change.metadata) > maxStringBytes || javaLength(change.metadata) > s.config.MaxMetadataLength {
		change.code = errcode.OffsetMetadataTooLarge
	}
	return change
}

// javaLength returns a string's length in UTF-16 code units, as Kafka measures it.
func javaLength(text string) int { return len(utf16.Encode([]rune(text))) }

func (m *machine) commit(s *step.Step, message *commitOffsets) (int16, error) {
	if message.mayHaveEnded != nil && message.mayHaveEnded() {
		return errcode.ConcurrentTransactions, nil
	}
	if code := m.checkKeyBytes(message.group, message.topics); code != errcode.None {
		return code, nil
	}
	owner := m.groups[message.group]
	switch {
	case owner != nil:
	case message.Epoch >= 0 && message.SupportsEpochs:
		return errcode.GroupIDNotFound, nil
	case message.Epoch >= 0:
		return errcode.IllegalGeneration, nil
	case m.isFull():
		return errcode.PolicyViolation, nil
	default:
		owner = m.createGroup(message.group)
	}
	message.Transactional, message.Partitions = message.transaction != nil, message.partitions
	if code := owner.ValidateOffsetCommit(s, message.Commit); code != errcode.None {
		return code, nil
	}

	offset := committedOffset{commitMillis: s.Now.Data.UnixMilli(), expireMillis: never}
	if message.retentionMillis != never {
		offset.expireMillis = offset.commitMillis + min(message.retentionMillis, maxRetentionMillis)
	}
	for _, topic := range message.topics {
		for _, change := range topic.partitions {
			if change.code != errcode.None {
				continue
			}
			offset.offset, offset.leaderEpoch, offset.metadata, offset.topicID = change.offset, change.leaderEpoch, change.metadata, topic.id
			s.Records = append(s.Records, coord.Record{
				Key:         encodeOffsetKey(offsetKey{message.group, protocol.TopicPartition{Topic: topic.name, Partition: change.partition}}),
				Value:       encodeOffsetValue(offset),
				Transaction: message.transaction,
			})
		}
	}
	return errcode.None, nil
}

// maxRetentionMillis stops a huge retention time from overflowing into the past.
const maxRetentionMillis = 1 << 62
