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
func (n *Service) handleQuorumRequest(ctx context.Context, request kmsg.Request) (kmsg.Response, error) {
	switch request := request.(type) {
	case *kmsg.DescribeQuorumRequest:
		return n.describeQuorum(request)
	case *kmsg.AddRaftVoterRequest:
		return kmsg.NewPtrAddRaftVoterResponse(), n.addVoter(ctx, request)
	case *kmsg.RemoveRaftVoterRequest:
		return kmsg.NewPtrRemoveRaftVoterResponse(), n.removeVoter(ctx, request)
	}
	return nil, nil
}

func (n *Service) addVoter(ctx context.Context, request *kmsg.AddRaftVoterRequest) error {
	if err := n.checkVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID); err != nil {
		return err
	}
	// The node has told the quorum its address itself, so this only has to be there.
	name := n.controllerListenerName()
	if !slices.ContainsFunc(request.Listeners, func(l kmsg.AddRaftVoterRequestListener) bool { return strings.EqualFold(l.Name, name) }) {
		return errcode.New(errcode.InvalidRequest, "the new voter has no listener named %s", name)
	}
	if err := n.checkVotersMayChange(); err != nil {
		return err
	}
	return n.quorum.AddVoter(ctx, request.VoterID, request.VoterDirectoryID)
}

func (n *Service) removeVoter(ctx context.Context, request *kmsg.RemoveRaftVoterRequest) error {
	if err := n.checkVoter(request.ClusterID, request.VoterID, request.VoterDirectoryID); err != nil {
		return err
	}
	if err := n.checkVotersMayChange(); err != nil {
		return err
	}
	return n.quorum.RemoveVoter(ctx, request.VoterID, request.VoterDirectoryID)
}

func (n *Service) checkVoter(clusterID *string, id int32, directoryID [16]byte) error {
	if own := n.Image().ClusterID(); clusterID != nil && *clusterID != own {
		return errcode.New(errcode.InconsistentClusterID, "the request is for cluster %q, and this is %q", *clusterID, own)
	}
	if id < 0 || directoryID == [16]byte{} {
		return errcode.New(errcode.InvalidRequest, "a voter is named by its node id and its directory id")
	}
	return nil
}

func (n *Service) checkVotersMayChange() error {
	if n.Image().FeatureLevel(metadata.QuorumFeature) == 0 {
		return errcode.New(errcode.UnsupportedVersion,
			"the voters are those of controller.quorum.voters until the feature %s is upgraded to 1", metadata.QuorumFeature)
	}
	return nil
}

func (n *Service) controllerListenerName() string {
	if names := config.ControllerListenerNames.Get(n.options.Settings); len(names) > 0 {
		return strings.ToUpper(names[0])
	}
	return "CONTROLLER"
}

func (n *Service) describeQuorum(request *kmsg.DescribeQuorumRequest) (*kmsg.DescribeQuorumResponse, error) {
	response := kmsg.NewPtrDescribeQuorumResponse()
	response.ErrorMessage = new("")
	if asked := request.Topics; len(asked) != 1 || asked[0].Topic != metadata.LogTopic || len(asked[0].Partitions) != 1 || asked[0].Partitions[0].Partition != 0 {
		for _, topic := range asked {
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

	committed, members, err := n.quorum.Describe()
	if err != nil {
		return nil, err
	}
	status, _ := n.quorum.Watch()
	log := kmsg.DescribeQuorumResponseTopicPartition{
		ErrorMessage: new(""), LeaderID: n.options.Settings.NodeID(), LeaderEpoch: int32(status.Term), HighWatermark: int64(committed),
	}
	for _, member := range members {
		state := describeMember(member, committed)
		if !member.Voter {
			log.Observers = append(log.Observers, state)
			continue
		}
		if n.Image().FeatureLevel(metadata.QuorumFeature) == 0 {
			state.ReplicaDirectoryID = [16]byte{}
		}
		log.CurrentVoters = append(log.CurrentVoters, state)
		response.Nodes = append(response.Nodes, n.describeVoter(member.Member))
	}
	response.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: metadata.LogTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{log}}}
	return response, nil
}

// describeMember counts entries from 1, so an index is also an end offset.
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

func (n *Service) describeVoter(member quorum.Member) kmsg.DescribeQuorumResponseNode {
	node := kmsg.DescribeQuorumResponseNode{NodeID: member.NodeID}
	host, portText, _ := net.SplitHostPort(member.Address)
	// A lone node may have no listener.
	if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
		node.Listeners = []kmsg.DescribeQuorumResponseNodeListener{{Name: n.controllerListenerName(), Host: host, Port: uint16(port)}}
	}
	return node
}
