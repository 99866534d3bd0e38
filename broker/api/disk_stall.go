package api

// A broker whose disk has stopped answering must send its clients to other brokers, and cannot wait
// for the disk to do so. What happens to a request depends on the destination column of its API:
//
//   - Discovery APIs are still answered, and Metadata leaves this broker out.
//   - Coordinator APIs get NOT_COORDINATOR. Closing the connection would not be enough, because
//     franz-go keeps using a coordinator for as long as it accepts connections.
//   - Any other request closes its connection, in FrameLimit.

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/errcode"
	"github.com/minnow/minnow/protocol/reject"
)

var errDiskStalled = errors.New("the disk has stopped answering, so clients must use another broker")

// notCoordinator returns a stalled broker's response to a coordinator API.
func notCoordinator(request kmsg.Request, place reject.Place) kmsg.Response {
	code := errcode.NotCoordinator
	if start, isInit := request.(*kmsg.InitProducerIDRequest); isInit && start.TransactionalID == nil {
		code = errcode.CoordinatorLoadInProgress // Any broker can answer, so the producer only has to retry.
	}
	return reject.All(request, place, code)
}

// servingAddressOf is liveAddressOf, except that a broker with a stalled disk leaves itself out.
func (s *Server) servingAddressOf(call *Call, broker *metadata.Broker) (at kmsg.MetadataResponseBroker, found bool) {
	if broker != nil && broker.ID == s.nodeID && s.Metadata.IsDiskStalled() {
		return at, false
	}
	return call.liveAddressOf(broker)
}
