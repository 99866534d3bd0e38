package api

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// Disconnected lets go of what a client's connection held. It must follow the
// connection's last request.
func (s *Server) Disconnected(client *Client) {
	s.Groups.Disconnected(client.Connection)
	s.Shares.Disconnected(client.Connection)
}

func (s *Server) shareFetch(ctx context.Context, call *Call, request *kmsg.ShareFetchRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareFetchResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	limit := s.quotaOf(call, quota.Fetch)
	request.MaxBytes = withinQuota(limit, request.MaxBytes)
	response := s.Shares.Fetch(ctx, call.Connection, call.access.ConsumeByID, call.response, request)
	recordBytes := 0
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			recordBytes += len(topic.Partitions[i].Records)
		}
	}
	response.ThrottleMillis = s.charge(call, limit, recordBytes)
	hints := leaderHints{call: call, image: s.Metadata.Image()}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; isWrongLeader(p.ErrorCode) || isWrongLeader(p.AcknowledgeErrorCode) {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = hints.add(topic.TopicID, p.Partition)
			}
		}
	}
	for _, at := range hints.addresses {
		response.NodeEndpoints = append(response.NodeEndpoints,
			kmsg.ShareFetchResponseNodeEndpoint{NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack})
	}
	return response
}

func (s *Server) shareAcknowledge(ctx context.Context, call *Call, request *kmsg.ShareAcknowledgeRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	response := s.Shares.Acknowledge(ctx, call.access.ConsumeByID, request)
	hints := leaderHints{call: call, image: s.Metadata.Image()}
	for _, topic := range response.Topics {
		for i := range topic.Partitions {
			if p := &topic.Partitions[i]; isWrongLeader(p.ErrorCode) {
				p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = hints.add(topic.TopicID, p.Partition)
			}
		}
	}
	for _, at := range hints.addresses {
		response.NodeEndpoints = append(response.NodeEndpoints,
			kmsg.ShareAcknowledgeResponseNodeEndpoint{NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack})
	}
	return response
}

func isWrongLeader(code int16) bool {
	return code == errcode.NotLeaderForPartition || code == errcode.FencedLeaderEpoch
}

// leaderHints collects the leaders that a response names to a client that has the wrong ones.
type leaderHints struct {
	call      *Call
	image     *metadata.Image
	addresses []address
}

func (h *leaderHints) add(topicID protocol.TopicID, index int32) (leader, epoch int32) {
	topic := h.image.TopicByID(topicID)
	if topic == nil || index < 0 || int(index) >= len(topic.Partitions) {
		return -1, -1
	}
	state := topic.Partitions[index]
	at, ok := h.call.liveAddressOf(h.image.Broker(state.Leader))
	if !ok {
		return -1, -1
	}
	if !slices.ContainsFunc(h.addresses, func(listed address) bool { return listed.nodeID == at.nodeID }) {
		h.addresses = append(h.addresses, at)
	}
	return state.Leader, state.LeaderEpoch
}

func (s *Server) describeShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.DescribeShareGroupOffsetsRequest) kmsg.Response {
	if s.servesShareGroups() {
		return s.Shares.DescribeOffsets(ctx, request)
	}
	response := kmsg.NewPtrDescribeShareGroupOffsetsResponse()
	for _, group := range request.Groups {
		response.Groups = append(response.Groups,
			kmsg.DescribeShareGroupOffsetsResponseGroup{GroupID: group.GroupID, ErrorCode: errcode.UnsupportedVersion})
	}
	return response
}

func (s *Server) alterShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.AlterShareGroupOffsetsRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Shares.AlterOffsets(ctx, request)
}

func (s *Server) deleteShareGroupOffsets(ctx context.Context, _ *Call, request *kmsg.DeleteShareGroupOffsetsRequest) kmsg.Response {
	if !s.servesShareGroups() {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Shares.DeleteOffsets(ctx, request)
}

// shareState handles each of the requests with which brokers reach the state of share groups.
func shareState[Request kmsg.Request](s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response { //nolint:revive // It stands for a method.
	return s.Shares.Store.Serve(ctx, request)
}
