package api

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
)

// What a client may do, as sets of kmsg.ACLOperation: everything, since there
// are no ACLs.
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

// address is where one client can reach a broker.
type address struct {
	nodeID int32
	host   string
	port   int32
	rack   *string
}

// addressOf returns a broker's address on the client's listener, if it has one.
// The broker may be nil.
func (c *Client) addressOf(broker *metadata.Broker) (address, bool) {
	if broker == nil {
		return address{}, false
	}
	for _, endpoint := range broker.Endpoints {
		if endpoint.Listener != c.Listener {
			continue
		}
		found := address{nodeID: broker.ID, host: endpoint.Host, port: endpoint.Port}
		if c.DialledHost != "" && broker.ID == c.DialledNode {
			found.host = c.DialledHost
		}
		if broker.Rack != "" {
			found.rack = &broker.Rack
		}
		return found, true
	}
	return address{}, false
}

// liveAddressOf is addressOf for a broker that must be serving.
func (c *Client) liveAddressOf(broker *metadata.Broker) (address, bool) {
	if broker == nil || broker.Fenced {
		return address{}, false
	}
	return c.addressOf(broker)
}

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
				NodeID: at.nodeID, Host: at.host, Port: at.port, Rack: at.rack, IsFenced: broker.Fenced,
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
