package controller

import (
	"context"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

// handleQuorumRequest answers the requests that the Raft layer handles without the controller's
// state machine (KIP-853). For any other request it returns nil, nil.
func (s *Service) handleQuorumRequest(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	switch request := request.(type) {
	case *kmsg.DescribeQuorumRequest:
		return s.describeQuorum(request)
	case *kmsg.AddRaftVoterRequest:
		return kmsg.NewPtrAddRaftVoterResponse(), s.addVoter(ctx, request)
	case *kmsg.RemoveRaftVoterRequest:
		return kmsg.NewPtrRemoveRaftVoterResponse(), s.removeVoter(ctx, request)
	}
	return nil, nil
}

func (s *Service) addVoter(ctx context.Context, request *kmsg.AddRaftVoterRequest) error {
	if err := s.checkVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID); err != nil {
		return err
	}
	// The new voter sent its address when it joined, so the listener only has to be present.
	name := s.controllerListenerName()
	if !slices.ContainsFunc(request.Listeners, func(l kmsg.AddRaftVoterRequestListener) bool { return strings.EqualFold(l.Name, name) }) {
		return errcode.New(errcode.InvalidRequest, "the new voter has no listener named %s", name)
	}
	if err := s.checkVotersMayChange(); err != nil {
		return err
	}
	return s.quorum.AddVoter(ctx, request.VoterID, request.VoterDirectoryID)
}

func (s *Service) removeVoter(ctx context.Context, request *kmsg.RemoveRaftVoterRequest) error {
	if err := s.checkVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID); err != nil {
		return err
	}
	if err := s.checkVotersMayChange(); err != nil {
		return err
	}
	return s.quorum.RemoveVoter(ctx, request.VoterID, request.VoterDirectoryID)
}

func (s *Service) checkVoter(clusterID *string, id int32, directoryID [16]byte) error {
	if own := s.Image().ClusterID(); clusterID != nil && *clusterID != own {
		return errcode.New(errcode.InconsistentClusterID, "the request is for cluster %q, and this is %q", *clusterID, own)
	}
	if id < 0 || directoryID == [16]byte{} {
		return errcode.New(errcode.InvalidRequest, "a voter is named by its node id and its directory id")
	}
	return nil
}

func (s *Service) checkVotersMayChange() error {
	if s.Image().FeatureLevel(metadata.QuorumFeature) == 0 {
		return errcode.New(errcode.UnsupportedVersion,
			"the voters are those of controller.quorum.voters until the feature %s is upgraded to 1", metadata.QuorumFeature)
	}
	return nil
}

func (s *Service) controllerListenerName() string {
	if names := config.ControllerListenerNames.Get(s.options.Settings); len(names) > 0 {
		return strings.ToUpper(names[0])
	}
	return "CONTROLLER"
}

func (s *Service) describeQuorum(request *kmsg.DescribeQuorumRequest) (*kmsg.DescribeQuorumResponse, error) {
	response := kmsg.NewPtrDescribeQuorumResponse()
	response.ErrorMessage = new("")
	if requested := request.Topics; len(requested) != 1 || requested[0].Topic != metadata.LogTopic || len(requested[0].Partitions) != 1 || requested[0].Partitions[0].Partition != 0 {
		for _, topic := range requested {
			refused := kmsg.DescribeQuorumResponseTopic{Topic: topic.Topic}
			for _, partition := range topic.Partitions {
				refused.Partitions = append(refused.Partitions, kmsg.DescribeQuorumResponseTopicPartition{
					Partition: partition.Partition, ErrorCode: errcode.UnknownTopicOrPartition,
					ErrorMessage: new("ask for partition 0 of " + metadata.LogTopic + ", and nothing else"),
				})
			}
			response.Topics = append(response.Topics, refused)
		}
		return response, nil
	}

	committed, members, err := s.quorum.Describe()
	if err != nil {
		return nil, err
	}
	status, _ := s.quorum.Watch()
	log := kmsg.DescribeQuorumResponseTopicPartition{
		ErrorMessage: new(""), LeaderID: s.options.Settings.NodeID(), LeaderEpoch: int32(status.Term), HighWatermark: int64(committed),
	}
	for _, member := range members {
		state := describeMember(member, committed)
		if !member.Voter {
			log.Observers = append(log.Observers, state)
			continue
		}
		if s.Image().FeatureLevel(metadata.QuorumFeature) == 0 {
			state.ReplicaDirectoryID = [16]byte{}
		}
		log.CurrentVoters = append(log.CurrentVoters, state)
		response.Nodes = append(response.Nodes, s.describeVoter(member.Member))
	}
	response.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadata.LogTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{log}}}
	return response, nil
}

// describeMember reports a member's Raft index as its log end offset. Raft indexes start at 1,
// so the two are equal.
func describeMember(member quorum.Progress, committed uint64) kmsg.DescribeQuorumResponseTopicPartitionReplicaState {
	state := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
	state.ReplicaID, state.ReplicaDirectoryID, state.LogEndOffset = member.NodeID, member.DirectoryID, -1
	if member.Matched > 0 {
		state.LogEndOffset, state.LastFetchTimestamp = int64(member.Matched), member.LastHeard.UnixMilli()
	}
	if member.Matched >= committed {
		state.LastCaughtUpTimestamp = state.LastFetchTimestamp
	}
	return state
}

func (s *Service) describeVoter(member quorum.Member) kmsg.DescribeQuorumResponseNode {
	node := kmsg.DescribeQuorumResponseNode{NodeID: member.NodeID}
	host, portText, _ := net.SplitHostPort(member.Address)
	// A lone node may have no listener.
	if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
		node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: s.controllerListenerName(), Host: host, Port: uint16(port)}}
	}
	return node
}
