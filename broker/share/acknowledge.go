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

// Permit returns why a client may not read a topic, or nil.
type Permit func(topicID protocol.TopicID) error

// receipts is the acknowledgements of one request, by partition.
type receipts map[protocol.TopicIDPartition]*receipt

type receipt struct {
	acknowledgements []window.Acknowledgement
	// stored, unless it is nil, will bring the outcome that belongs in err.
	stored <-chan error
	err    error
}

func (r receipts) add(id protocol.TopicIDPartition, first, last int64, verdicts []int8) {
	if r[id] == nil {
		r[id] = &receipt{}
	}
	r[id].acknowledgements = append(r[id].acknowledgements,
		window.Acknowledgement{Extent: window.Extent{First: first, Last: last}, Verdicts: verdicts})
}

// apply takes the acknowledgements into the windows. The caller holds mu.
func (r receipts) apply(n *session, mayRenew bool, limits window.Limits, permit Permit) {
	now := time.Now()
	for id, receipt := range r {
		if receipt.err = permit(id.TopicID); receipt.err != nil {
			continue
		}
		if _, _, receipt.err = n.group.service.leaderOf(id); receipt.err != nil {
			continue
		}
		if receipt.err = window.Check(receipt.acknowledgements, mayRenew); receipt.err != nil {
			continue
		}
		p := n.group.current(id)
		if p == nil {
			receipt.err = errcode.New(errcode.UnknownTopicOrPartition, "the group has not fetched from the partition under its present leader")
			continue
		}
		var renewalsOnly bool
		if renewalsOnly, receipt.err = p.window.Acknowledge(n.member, receipt.acknowledgements, now, limits); receipt.err != nil {
			continue
		}
		// Even what changes nothing may repeat a change that is not yet stored.
		if p.scheduleExpiry(); !renewalsOnly {
			receipt.stored = p.commit()
		}
	}
}

// await waits until every receipt has its outcome.
func (r receipts) await(ctx context.Context) {
	for _, receipt := range r {
		if receipt.stored != nil {
			receipt.err = await(ctx, receipt.stored)
		}
	}
}

// Acknowledge answers ShareAcknowledge.
func (s *Service) Acknowledge(ctx context.Context, permit Permit, request *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	all := make(receipts)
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

func (s *Service) beginAcknowledge(request *kmsg.ShareAcknowledgeRequest, all receipts, permit Permit) (policy, error) {
	if err := identify(request.GroupID, request.MemberID); err != nil {
		return policy{}, err
	}
	current := s.policyOf(*request.GroupID)
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.continueSession(*request.GroupID, *request.MemberID, request.ShareSessionEpoch)
	if err != nil {
		return policy{}, err
	}
	if all.apply(n, request.IsRenewAck, current.limits, permit); request.ShareSessionEpoch == closingEpoch {
		n.end()
	}
	return current, nil
}
