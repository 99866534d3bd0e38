package api

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/testcluster/fault"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

var errSteppedAside = errors.New("the disk has stopped answering, so clients must use another broker")

// AdmitFrame is FrameLimit, except that a broker which has stepped aside ends the connection of a
// request that could wait for its disk. That sends the client to look for another broker, and what
// it needs for that is still answered.
func (s *Server) AdmitFrame(key int16) (maxBytes int, err error) {
	if !s.Metadata.IsDiskStalled() || isForCoordinator(key) {
		return s.FrameLimit(key)
	}
	switch kmsg.Key(key) {
	case kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.DescribeConfigs:
		return s.FrameLimit(key)
	}
	return 0, errSteppedAside
}

func isForCoordinator(key int16) bool {
	switch kmsg.Key(key) {
	case kmsg.JoinGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat, kmsg.ShareGroupHeartbeat, kmsg.StreamsGroupHeartbeat,
		kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.OffsetDelete, kmsg.DescribeGroups, kmsg.DeleteGroups,
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		return true
	}
	return false
}

// resignedResponse returns NOT_COORDINATOR from a broker that has stepped aside, and otherwise
// nil. A closed connection would not do: franz-go keeps a coordinator for as long as it can be dialled.
func (s *Server) resignedResponse(request kmsg.Request) kmsg.Response {
	if !s.Metadata.IsDiskStalled() || !isForCoordinator(request.Key()) {
		return nil
	}
	code := errcode.NotCoordinator
	if start, isInit := request.(*kmsg.InitProducerIDRequest); isInit && start.TransactionalID == nil {
		code = errcode.CoordinatorLoadInProgress // Any broker would do, so the producer only has to try again.
	}
	return fault.Refusal(request, s.Metadata.Image(), code)
}

// servingAddressOf is liveAddressOf, except that a broker which has stepped aside leaves itself out.
func (s *Server) servingAddressOf(call *Call, broker *metadata.Broker) (address, bool) {
	if broker != nil && broker.ID == s.nodeID && s.Metadata.IsDiskStalled() {
		return address{}, false
	}
	return call.liveAddressOf(broker)
}
