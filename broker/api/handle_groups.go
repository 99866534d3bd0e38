package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/groupcoord"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The kinds of coordinator.
const (
	groupCoordinator       = 0
	transactionCoordinator = 1
	shareCoordinator       = 2
)

func (s *Server) findCoordinator(ctx context.Context, call *Call, request *kmsg.FindCoordinatorRequest) kmsg.Response {
	response := kmsg.NewPtrFindCoordinatorResponse()
	keys := request.CoordinatorKeys
	if request.Version < 4 {
		keys = []string{request.CoordinatorKey}
	}
	if len(keys) == 0 {
		return response
	}
	topic, topicErr := s.coordinatorTopic(ctx, request.CoordinatorType)
	image := s.Metadata.Image()
	for _, key := range keys {
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorMessage: noMessage()}
		owner, err := coordinatorKeyOf(request, key)
		if err := cmp.Or(err, topicErr); err != nil {
			found.ErrorCode, found.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
		} else if leader := s.partitionMetadata(call, image, topic, coord.PartitionFor(owner, len(topic.Partitions))).Leader; leader < 0 {
			found.ErrorCode = errcode.CoordinatorNotAvailable
		} else {
			at, _ := call.addressOf(image.Broker(leader))
			found.NodeID, found.Host, found.Port = at.NodeID, at.Host, at.Port
		}
		response.Coordinators = append(response.Coordinators, found)
	}
	first := response.Coordinators[0]
	response.ErrorCode, response.ErrorMessage = first.ErrorCode, singleKeyMessage(first.ErrorCode, first.ErrorMessage)
	response.NodeID, response.Host, response.Port = first.NodeID, first.Host, first.Port
	return response
}

// coordinatorKeyOf returns the part of a key that decides its coordinator. The key of share state is
// "group:topic id:partition", and only the group counts, because Minnow keeps all of a group's state
// together.
func coordinatorKeyOf(request *kmsg.FindCoordinatorRequest, key string) (string, error) {
	const firstShareVersion = 6
	if request.CoordinatorType != shareCoordinator {
		return key, nil
	}
	if fields := strings.Split(key, ":"); len(fields) >= 3 && request.Version >= firstShareVersion {
		group := strings.Join(fields[:len(fields)-2], ":")
		id, idErr := base64.RawURLEncoding.DecodeString(fields[len(fields)-2])
		_, indexErr := strconv.ParseInt(fields[len(fields)-1], 10, 32)
		if strings.TrimSpace(group) != "" && idErr == nil && len(id) == 16 && indexErr == nil {
			return group, nil
		}
	}
	return "", errcode.New(errcode.InvalidRequest, "the coordinator of share state is found from version 6 on, by group:topic id:partition")
}

// coordinatorTopic returns the internal topic of a kind of coordinator, and creates it on first use.
func (s *Server) coordinatorTopic(ctx context.Context, kind int8) (*metadata.Topic, error) {
	switch kind {
	case groupCoordinator:
		return s.Topics.InternalTopic(ctx, metadata.OffsetsTopic)
	case transactionCoordinator:
		return s.Topics.InternalTopic(ctx, metadata.TransactionsTopic)
	case shareCoordinator:
		return s.Topics.InternalTopic(ctx, metadata.ShareStateTopic)
	}
	return nil, errcode.New(errcode.InvalidRequest, "this broker has no coordinator of type %d", kind)
}

// groupOperations is what a client may do to a group when there is no authorizer.
const groupOperations int32 = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationDescribe |
	1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs

// viaGroups returns the handler of an API that a method of the group coordinator answers by itself.
func viaGroups[Request kmsg.Request, Response kmsg.Response](method func(*groupcoord.Service, context.Context, Request) Response) handler[Request] {
	return func(s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response {
		return method(s.Groups, ctx, request)
	}
}

func (s *Server) joinGroup(ctx context.Context, call *Call, request *kmsg.JoinGroupRequest) kmsg.Response {
	return s.Groups.JoinGroup(ctx, call.sender(), request)
}

func (s *Server) syncGroup(ctx context.Context, call *Call, request *kmsg.SyncGroupRequest) kmsg.Response {
	return s.Groups.SyncGroup(ctx, call.Connection, request)
}

func (s *Server) heartbeat(ctx context.Context, call *Call, request *kmsg.HeartbeatRequest) kmsg.Response {
	return s.Groups.Heartbeat(ctx, call.Connection, request)
}

func (s *Server) describeGroups(ctx context.Context, _ *Call, request *kmsg.DescribeGroupsRequest) kmsg.Response {
	response := s.Groups.DescribeGroups(ctx, request)
	for i := range response.Groups {
		if group := &response.Groups[i]; request.IncludeAuthorizedOperations && group.ErrorCode == errcode.None {
			group.AuthorizedOperations = groupOperations
		}
	}
	return response
}

func (s *Server) deleteGroups(ctx context.Context, _ *Call, request *kmsg.DeleteGroupsRequest) kmsg.Response {
	refused := s.deleteShareState(ctx, request)
	response := s.Groups.DeleteGroups(ctx, request)
	response.Groups = append(response.Groups, refused...)
	return response
}

// isLateOffsetCommit identifies a consumer by its member id. One that assigns its own partitions has
// none, and is identified by the lowest partition that it commits in each topic.
func isLateOffsetCommit(ctx context.Context, s *Server, call *Call, r *kmsg.OffsetCommitRequest) bool {
	if r.MemberID != "" {
		return s.isAbandoned(ctx, call, kmsg.OffsetCommit, r.Group+"/"+r.MemberID)
	}
	group := crc32.ChecksumIEEE([]byte(r.Group)) // A long group id must not be copied for each topic.
	names := namesOf(r.Topics, func(topic kmsg.OffsetCommitRequestTopic) string {
		lowest := int32(math.MaxInt32)
		for _, partition := range topic.Partitions {
			lowest = min(lowest, partition.Partition)
		}
		return fmt.Sprintf("%x/%s%x/%d", group, topic.Topic, topic.TopicID, lowest)
	})
	return s.isAbandoned(ctx, call, kmsg.OffsetCommit, names...)
}

func isLateOffsetDelete(ctx context.Context, s *Server, call *Call, r *kmsg.OffsetDeleteRequest) bool {
	return s.isAbandoned(ctx, call, kmsg.OffsetDelete, r.Group)
}

func isLateDeleteGroups(ctx context.Context, s *Server, call *Call, r *kmsg.DeleteGroupsRequest) bool {
	return s.isAbandoned(ctx, call, kmsg.DeleteGroups, r.Groups...)
}

func groupMentions(request *kmsg.DescribeGroupsRequest) int { return mostFrequent(request.Groups) }

func offsetMentions(request *kmsg.OffsetFetchRequest) int {
	type offsetKey struct {
		group     string
		topic     string
		topicID   protocol.TopicID
		partition int32
	}
	var groups tally[string]
	var offsets tally[offsetKey]
	for _, topic := range request.Topics {
		for _, index := range topic.Partitions {
			offsets.add(offsetKey{request.Group, topic.Topic, protocol.TopicID{}, index})
		}
	}
	for _, group := range request.Groups {
		groups.add(group.Group)
		for _, topic := range group.Topics {
			for _, index := range topic.Partitions {
				offsets.add(offsetKey{group.Group, topic.Topic, topic.TopicID, index})
			}
		}
	}
	return max(groups.highest, offsets.highest)
}

// servesConsumerGroups reports whether the consumer group protocol (KIP-848) is enabled.
func (s *Server) servesConsumerGroups() bool {
	return s.Metadata.Image().FeatureLevel(metadata.GroupFeature) >= 1 && slices.Contains(config.GroupCoordinatorRebalanceProtocols.Get(s.Settings()), "consumer")
}

func (s *Server) consumerGroupHeartbeat(ctx context.Context, call *Call, request *kmsg.ConsumerGroupHeartbeatRequest) kmsg.Response {
	if !s.servesConsumerGroups() {
		return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: errcode.UnsupportedVersion}
	}
	return s.Groups.ConsumerGroupHeartbeat(ctx, call.sender(), request)
}

func (s *Server) consumerGroupDescribe(ctx context.Context, _ *Call, request *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	if !s.servesConsumerGroups() {
		response := &kmsg.ConsumerGroupDescribeResponse{}
		for _, id := range request.Groups {
			group := kmsg.NewConsumerGroupDescribeResponseGroup()
			group.Group, group.ErrorCode = id, errcode.UnsupportedVersion
			response.Groups = append(response.Groups, group)
		}
		return response
	}
	response := s.Groups.ConsumerGroupDescribe(ctx, request)
	for i := range response.Groups {
		if group := &response.Groups[i]; request.IncludeAuthorizedOperations && group.ErrorCode == errcode.None {
			group.AuthorizedOperations = groupOperations
		}
	}
	return response
}

func consumerGroupMentions(request *kmsg.ConsumerGroupDescribeRequest) int {
	return mostFrequent(request.Groups)
}
