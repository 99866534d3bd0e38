package groupcoord

import (
	"context"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord/internal/step"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/protocol/errcode"
)

// maxVerifications bounds how often one commit is verified again before the client has to retry
// it.
const maxVerifications = 5

// Verifier asks the transaction coordinator whether a partition of __consumer_offsets is part
// of the request's open transaction (KIP-890).
type Verifier func(ctx context.Context, partition int32) error

// TxnOffsetCommit stores offsets that take effect if their transaction commits.
func (s *Service) TxnOffsetCommit(ctx context.Context, request *kmsg.TxnOffsetCommitRequest, verify Verifier) *kmsg.TxnOffsetCommitResponse {
	topics := make([]topicChange, len(request.Topics))
	for i, topic := range request.Topics {
		topics[i] = topicChange{name: topic.Topic, id: topic.TopicID, partitions: make([]partitionChange, len(topic.Partitions))}
		for j, p := range topic.Partitions {
			topics[i].partitions[j] = s.newCommit(p.Partition, p.Offset, p.LeaderEpoch, p.Metadata)
		}
	}
	changes := s.checkTopics(topics, request.Version >= 6)
	code := s.commitInTransaction(ctx, request, changes.accepted, verify)
	if code == errcode.CoordinatorLoadInProgress && request.Version < 2 {
		// Clients of those versions treat this code as fatal.
		code = errcode.CoordinatorNotAvailable
	}
	if code != errcode.None {
		changes.fail(code)
	}

	response := &kmsg.TxnOffsetCommitResponse{}
	for _, topic := range changes.merged() {
		partitions := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(topic.partitions))
		for i, change := range topic.partitions {
			partitions[i].Partition, partitions[i].ErrorCode = change.partition, change.code
		}
		response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: topic.name, TopicID: topic.id, Partitions: partitions})
	}
	return response
}

// commitInTransaction verifies the transaction and then writes the offsets. If the
// transaction's marker were written between the two, the offsets would stay pending for ever.
// So the machine checks whether a marker may have been written since the verification, and if
// so the commit starts again.
func (s *Service) commitInTransaction(ctx context.Context, request *kmsg.TxnOffsetCommitRequest, topics []topicChange, verify Verifier) int16 {
	if len(topics) == 0 {
		return errcode.None
	}
	if !isValidGroupID(request.Group) {
		return errcode.InvalidGroupID
	}
	partition := s.partitionFor(request.Group)
	if partition < 0 {
		return errcode.NotCoordinator
	}
	message := &commitOffsets{
		group: request.Group,
		Commit: step.Commit{
			MemberID: request.MemberID, InstanceID: request.InstanceID, Epoch: request.Generation, SupportsEpochs: request.Version >= 6,
		},
		retentionMillis: never,
		topics:          topics,
		transaction:     &coord.Transaction{ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch},
	}
	markersAndLoads := func() uint32 { return s.markerCount(request.ProducerID).Load() + s.loadCount.Load() }
	for range maxVerifications {
		before := markersAndLoads()
		message.mayHaveEnded = func() bool { return markersAndLoads() != before }
		if err := verify(ctx, partition); err != nil {
			return codeFor(err)
		}
		code, err := call(ctx, s, partition, (*machine).commit, message)
		if err != nil {
			return codeFor(err)
		}
		if code != errcode.ConcurrentTransactions {
			return code
		}
	}
	return errcode.CoordinatorNotAvailable
}

// markerCount returns a counter that several producers share. At worst, sharing causes an
// unnecessary second verification.
func (s *Service) markerCount(producerID int64) *atomic.Uint32 {
	return &s.markerCounts[uint64(producerID)%uint64(len(s.markerCounts))]
}

// writeMarker writes the marker that ends a transaction.
func (m *machine) writeMarker(s *step.Step, transaction *coord.Transaction) (struct{}, error) {
	s.Records = []coord.Record{{Transaction: transaction}}
	return struct{}{}, nil
}

// EndTransaction writes a transaction's marker to one partition of
// __consumer_offsets, and returns when it is committed. The producer's pending
// offsets there take effect or are dropped with it.
func (s *Service) EndTransaction(ctx context.Context, partition int32, producerID int64, epoch int16, marker coord.Marker) error {
	s.markerCount(producerID).Add(1)
	_, err := call(ctx, s, partition, (*machine).writeMarker, &coord.Transaction{ProducerID: producerID, ProducerEpoch: epoch, Marker: &marker})
	return err
}
