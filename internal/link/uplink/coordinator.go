package uplink

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol/errcode"
)

// A coordinator that is busy is asked again after a delay that doubles between these.
const (
	minBusyDelay = 10 * time.Millisecond
	maxBusyDelay = 500 * time.Millisecond
)

// producer is an identity that the upstream has given out.
type producer struct {
	id    int64
	epoch int16
}

func (s *session) transactionalID(nodeID int32) string {
	return fmt.Sprintf("%s%s-%d", s.settings.TransactionalIDPrefix, s.clusterID, nodeID)
}

// raiseEpoch returns when the last transaction of a broker's uplink has ended in
// all its partitions, and no request from before can take effect any more.
func (s *session) raiseEpoch(ctx context.Context, nodeID int32, timeout time.Duration) (producer, error) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = new(s.transactionalID(nodeID)), int32(timeout.Milliseconds())
	response, err := coordinate(ctx, s, nodeID, request, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if err != nil {
		return producer{}, err
	}
	return producer{id: response.ProducerID, epoch: response.ProducerEpoch}, nil
}

// addPartitions makes partitions part of the transaction. If the upstream refuses
// some, it adds none, and those are returned with their codes.
func (s *session) addPartitions(ctx context.Context, targets []target) (refused map[target]int16, err error) {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.transactionalID(s.nodeID), s.producer.id, s.producer.epoch
	places := make(map[string]int)
	for _, to := range targets {
		if _, found := places[to.topic]; !found {
			places[to.topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: to.topic})
		}
		topic := &request.Topics[places[to.topic]]
		topic.Partitions = append(topic.Partitions, to.partition)
	}
	s.isInTransaction = true
	_, err = coordinate(ctx, s, s.nodeID, request, func(response *kmsg.AddPartitionsToTxnResponse) (code int16) {
		refused = make(map[target]int16)
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				switch partition.ErrorCode {
				case errcode.None:
				case errcode.TopicAuthorizationFailed, errcode.UnknownTopicOrPartition:
					refused[target{topic.Topic, partition.Partition}] = partition.ErrorCode
				default:
					code = partition.ErrorCode
				}
			}
		}
		if len(refused) > 0 {
			return errcode.None
		}
		return code
	})
	return refused, err
}

// commitTransaction leaves the outcome unknown if it fails.
func (s *session) commitTransaction(ctx context.Context) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.transactionalID(s.nodeID), s.producer.id, s.producer.epoch
	request.Commit = true
	_, err := coordinate(ctx, s, s.nodeID, request, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	s.isInTransaction = err != nil
	return err
}

// coordinate gives a request to the coordinator of a broker's transactional id. It
// asks again only after an answer, so no copy of the request is left on its way.
func coordinate[Response kmsg.Response](ctx context.Context, s *session, nodeID int32, request kmsg.Request, codeOf func(Response) int16) (Response, error) {
	giveUpAt := time.Now().Add(transactionTimeout)
	for delay := minBusyDelay; ; delay = min(2*delay, maxBusyDelay) {
		var response Response
		coordinator, err := s.findCoordinator(ctx, nodeID)
		if err == nil {
			if response, err = ask[Response](ctx, s, s.client.Broker(int(coordinator)), request); err == nil {
				err = refusal(codeOf(response), nil)
			}
		}
		switch errcode.Of(err) {
		case errcode.NotCoordinator, errcode.CoordinatorNotAvailable:
			delete(s.coordinators, nodeID)
		case errcode.ConcurrentTransactions, errcode.CoordinatorLoadInProgress:
		default:
			return response, err
		}
		if time.Now().After(giveUpAt) || !pause(ctx, delay) {
			return response, err
		}
	}
}

func (s *session) findCoordinator(ctx context.Context, nodeID int32) (int32, error) {
	if coordinator, found := s.coordinators[nodeID]; found {
		return coordinator, nil
	}
	const transactionCoordinator = 1
	request := kmsg.NewPtrFindCoordinatorRequest()
	request.CoordinatorType, request.CoordinatorKey = transactionCoordinator, s.transactionalID(nodeID)
	request.CoordinatorKeys = []string{request.CoordinatorKey}
	response, err := ask[*kmsg.FindCoordinatorResponse](ctx, s, s.client.Broker(int(s.positionsLeader())), request)
	if err != nil {
		return 0, err
	}
	found := kmsg.FindCoordinatorResponseCoordinator{NodeID: response.NodeID, ErrorCode: response.ErrorCode, ErrorMessage: response.ErrorMessage}
	if len(response.Coordinators) > 0 {
		found = response.Coordinators[0]
	}
	if found.ErrorCode == errcode.None {
		s.coordinators[nodeID] = found.NodeID
	}
	return found.NodeID, refusal(found.ErrorCode, found.ErrorMessage)
}

// isFencing reports whether a code says that the producer epoch is over: because
// somebody has raised it, or because the transaction has timed out.
func isFencing(code int16) bool {
	return code == errcode.ProducerFenced || code == errcode.InvalidProducerEpoch || code == errcode.InvalidTxnState
}

// hintForTransactions returns the way out of a failure to start transactions, if there is one.
func hintForTransactions(err error) string {
	switch code := errcode.Of(err); {
	case code == errcode.TransactionalIDAuthorizationFailed:
		return " (allow WRITE on that transactional id)"
	case code == errcode.UnsupportedVersion, code == errcode.UnsupportedForMessageFormat, code == errcode.CoordinatorNotAvailable,
		causeOf(err) == CauseOther: // That is how the client reports an API that the upstream lacks.
		return fmt.Sprintf(" (if the upstream has no transactions, set %s=%s)", config.UplinkDelivery, config.AtLeastOnce)
	}
	return ""
}
