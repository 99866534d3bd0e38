package api

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

// The authorized operations (KIP-430) of a client when there is no authorizer, as sets of bits. With
// an authorizer, the access rule replaces them.
const (
	clusterOperations int32 = 1<<kmsg.ACLOperationCreate | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationClusterAction | 1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs |
		1<<kmsg.ACLOperationIdempotentWrite
	topicOperations int32 = 1<<kmsg.ACLOperationRead | 1<<kmsg.ACLOperationWrite | 1<<kmsg.ACLOperationCreate |
		1<<kmsg.ACLOperationDelete | 1<<kmsg.ACLOperationAlter | 1<<kmsg.ACLOperationDescribe |
		1<<kmsg.ACLOperationDescribeConfigs | 1<<kmsg.ACLOperationAlterConfigs
)

// The kinds of endpoint that DescribeCluster can ask for.
const (
	brokerEndpoints     = 1
	controllerEndpoints = 2
)

func (s *Server) describeCluster(ctx context.Context, call *Call, request *kmsg.DescribeClusterRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpointType(request); err != nil {
		response.ErrorCode, response.ErrorMessage = errcode.Of(err), errcode.MessageOf(err)
		return response
	}
	image := s.Metadata.Image()
	response.ClusterID, response.ControllerID = image.ClusterID(), s.nodeID
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations
	}
	for _, broker := range image.Brokers() {
		if at, ok := call.addressOf(broker); ok && (!broker.Fenced || request.IncludeFencedBrokers) {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{
				NodeID: at.NodeID, Host: at.Host, Port: at.Port, Rack: at.Rack, IsFenced: broker.Fenced,
			})
		}
	}
	s.Reports.Serve(ctx, request, response)
	return response
}

func checkEndpointType(request *kmsg.DescribeClusterRequest) error {
	switch {
	case request.Version == 0 || request.EndpointType == brokerEndpoints:
		return nil
	case request.EndpointType == controllerEndpoints:
		return errcode.New(errcode.MismatchedEndpointType, "this listener is a broker's, but the request is for controllers")
	default:
		return errcode.New(errcode.UnsupportedEndpointType, "there is no endpoint type %d", request.EndpointType)
	}
}

// defaultTimeoutMillis is how long a request without a timeout of its own waits for the controller.
// Clients give up on a request after 30 seconds.
const defaultTimeoutMillis = 15_000

// callController forwards a request to the controller, and waits for at most timeoutMillis. It returns
// after this broker has applied the change, so the client's next request already sees it.
func (s *Server) callController(ctx context.Context, request kmsg.Request, timeoutMillis int32) (kmsg.Response, error) {
	if timesOutAtOnce(timeoutMillis) {
		return nil, &errcode.Error{Code: errcode.RequestTimedOut}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(timeoutMillis)*time.Millisecond)
	defer cancel()
	return s.Metadata.Do(ctx, request)
}

// forward returns the controller's response. If there is none, it puts the error in the place that
// the API's row names.
func (s *Server) forward(ctx context.Context, request kmsg.Request, timeoutMillis int32) kmsg.Response {
	response, err := s.callController(ctx, request, timeoutMillis)
	if err != nil {
		return reject.WithMessage(request, s.rows[request.Key()].errorPlace, err)
	}
	return response
}

// viaController is the handler of an API that the controller answers, and that has no timeout.
func viaController[Request kmsg.Request](s *Server, ctx context.Context, _ *Call, request Request) kmsg.Response { //nolint:revive // The Server comes first, as in a method expression.
	return s.forward(ctx, request, defaultTimeoutMillis)
}

func (s *Server) addRaftVoter(ctx context.Context, _ *Call, request *kmsg.AddRaftVoterRequest) kmsg.Response {
	_, err := s.callController(ctx, request, max(request.TimeoutMillis, minAddVoterTimeoutMillis))
	return &kmsg.AddRaftVoterResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}

func (s *Server) removeRaftVoter(ctx context.Context, _ *Call, request *kmsg.RemoveRaftVoterRequest) kmsg.Response {
	_, err := s.callController(ctx, request, defaultTimeoutMillis)
	return &kmsg.RemoveRaftVoterResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
}

func (s *Server) electLeaders(ctx context.Context, _ *Call, request *kmsg.ElectLeadersRequest) kmsg.Response {
	response, err := s.callController(ctx, request, request.TimeoutMillis)
	if err != nil {
		return new(reject.Echo[kmsg.ElectLeadersResponse](request, errcode.Of(err), errcode.MessageOf(err)))
	}
	return response
}

func (s *Server) alterPartitionReassignments(ctx context.Context, _ *Call, request *kmsg.AlterPartitionAssignmentsRequest) kmsg.Response {
	response, err := s.callController(ctx, request, request.TimeoutMillis)
	if err != nil {
		return new(reject.Echo[kmsg.AlterPartitionAssignmentsResponse](request, errcode.Of(err), errcode.MessageOf(err)))
	}
	return response
}
