package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Permit returns an error if the client is not authorized to read a topic.
type Permit func(topicID protocol.TopicID) error

// requestAcks holds the acknowledgements of one request, by partition.
type requestAcks map[protocol.TopicIDPartition]*partitionAcks

type partitionAcks struct {
	acknowledgements []window.Acknowledgement
	// stored, if not nil, delivers the result of the write to the store, which then becomes
	// err.
	stored <-chan error
	err    error
}

func (r requestAcks) add(id protocol.TopicIDPartition, first, last int64, types []int8) {
	if r[id] == nil {
		r[id] = &partitionAcks{}
	}
	r[id].acknowledgements = append(r[id].acknowledgements,
		window.Acknowledgement{OffsetRange: window.OffsetRange{First: first, Last: last}, Types: types})
}

// apply applies the acknowledgements to the windows. The caller holds mu.
func (r requestAcks) apply(n *session, mayRenew bool, limits window.Limits, permit Permit) {
	for id, acks := range r {
		acks.err = permit(id.TopicID)
		if acks.err == nil {
			acks.stored, acks.err = n.acknowledge(id, acks.acknowledgements, mayRenew, limits)
		}
	}
}

// acknowledge applies a member's acknowledgements for one partition. stored is nil if
// nothing has to be written.
func (sess *session) acknowledge(
	id protocol.TopicIDPartition, acknowledgements []window.Acknowledgement, mayRenew bool, limits window.Limits,
) (stored <-chan error, err error) {
	if _, _, err := sess.group.service.leaderOf(id); err != nil {
		return nil, err
	}
	if err := window.Check(acknowledgements, mayRenew); err != nil {
		return nil, err
	}
	p := sess.group.current(id)
	if p == nil {
		return nil, errcode.New(errcode.UnknownTopicOrPartition, "the group has not fetched from the partition under its present leader")
	}
	renewalsOnly, err := p.window.Acknowledge(sess.member, acknowledgements, time.Now(), limits)
	if err != nil {
		return nil, err
	}
	p.scheduleExpiry()
	if renewalsOnly {
		return nil, nil
	}
	// Wait for a write even if nothing changed: this may be a retry of a change that is not stored yet.
	return p.commit(), nil
}

// await waits until every partition's acknowledgements are stored or have failed.
func (r requestAcks) await(ctx context.Context) {
	for _, acks := range r {
		if acks.stored != nil {
			acks.err = await(ctx, acks.stored)
		}
	}
}

// Acknowledge answers ShareAcknowledge.
func (s *Service) Acknowledge(ctx context.Context, permit Permit, request *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	all := make(requestAcks)
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			for _, b := range p.AcknowledgementBatches {
				all.add(protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
			}
		}
	}
	current, err := s.beginAcknowledge(request, all, permit)
	if err != nil {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	all.await(ctx)

	response := &kmsg.ShareAcknowledgeResponse{AcquisitionLockTimeoutMillis: int32(current.LockDuration.Milliseconds())}
	for _, id := range slices.SortedFunc(maps.Keys(all), protocol.TopicIDPartition.Compare) {
		if n := len(response.Topics); n == 0 || response.Topics[n-1].TopicID != id.TopicID {
			response.Topics = append(response.Topics, kmsg.ShareAcknowledgeResponseTopic{TopicID: id.TopicID})
		}
		topic, err := &response.Topics[len(response.Topics)-1], all[id].err
		topic.Partitions = append(topic.Partitions,
			kmsg.ShareAcknowledgeResponseTopicPartition{Partition: id.Partition, ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)})
	}
	return response
}

func (s *Service) beginAcknowledge(request *kmsg.ShareAcknowledgeRequest, all requestAcks, permit Permit) (policy, error) {
	if err := checkIDs(request.GroupID, request.MemberID); err != nil {
		return policy{}, err
	}
	current := s.policyOf(*request.GroupID)
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.continueSession(*request.GroupID, *request.MemberID, request.ShareSessionEpoch)
	if err != nil {
		return policy{}, err
	}
	all.apply(n, request.IsRenewAck, current.limits, permit)
	if request.ShareSessionEpoch == closingEpoch {
		n.end()
	}
	return current, nil
}
