package api

import (
	"cmp"
	"context"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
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
		found := kmsg.FindCoordinatorResponseCoordinator{Key: key, NodeID: -1, Port: -1, ErrorMessage: new("")}
		owner, err := ownerOf(request, key)
		if err = cmp.Or(err, topicErr); err != nil {
			found.ErrorCode, found.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
		} else if leader := s.partitionMetadata(call, image, topic, coord.PartitionFor(owner, len(topic.Partitions))).Leader; leader < 0 {
			found.ErrorCode = errcode.CoordinatorNotAvailable
		} else {
			at, _ := call.addressOf(image.Broker(leader))
			found.NodeID, found.Host, found.Port = at.nodeID, at.host, at.port
		}
		response.Coordinators = append(response.Coordinators, found)
	}
	first := response.Coordinators[0]
	response.ErrorCode, response.ErrorMessage = first.ErrorCode, first.ErrorMessage
	if first.ErrorMessage == nil || *first.ErrorMessage == "" {
		// Where there is only one key, Kafka always has a message.
		response.ErrorMessage = new(errcode.Name(first.ErrorCode))
	}
	response.NodeID, response.Host, response.Port = first.NodeID, first.Host, first.Port
	return response
}

// ownerOf returns the part of a key that decides its coordinator. The key of share
// state is "group:topic id:partition", and all of a group's state is kept together.
func ownerOf(request *kmsg.FindCoordinatorRequest, key string) (string, error) {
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
