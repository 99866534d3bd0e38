package uplink

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/link"
	"github.com/minnow/minnow/internal/platform/backoff"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// A request to a busy coordinator is retried after a delay that doubles between these.
const (
	minBusyDelay = 10 * time.Millisecond
	maxBusyDelay = 500 * time.Millisecond
)

// producer is a producer id and epoch that the upstream has assigned.
type producer struct {
	id    int64
	epoch int16
}

func (s *session) transactionalID(nodeID int32) string {
	return fmt.Sprintf("%s%s-%d", s.settings.TransactionalIDPrefix, s.clusterID, nodeID)
}

// bumpEpoch sends InitProducerId for a broker's transactional id. When it returns, that
// broker's last transaction has ended in all its partitions, and its earlier requests are
// fenced.
func (s *session) bumpEpoch(ctx context.Context, nodeID int32, timeout time.Duration) (producer, error) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = new(s.transactionalID(nodeID)), int32(timeout.Milliseconds())
	response, err := callCoordinator(ctx, s, nodeID, request, func(r *kmsg.InitProducerIDResponse) int16 { return r.ErrorCode })
	if err != nil {
		return producer{}, err
	}
	return producer{id: response.ProducerID, epoch: response.ProducerEpoch}, nil
}

// addPartitions makes partitions part of the transaction. If the upstream refuses any partition, it
// adds none. The result then has the error code of each refused partition.
func (s *session) addPartitions(ctx context.Context, targets []protocol.TopicPartition) (refused map[protocol.TopicPartition]int16, err error) {
	request := kmsg.NewPtrAddPartitionsToTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.transactionalID(s.nodeID), s.producer.id, s.producer.epoch
	places := make(map[string]int)
	for _, to := range targets {
		if _, found := places[to.Topic]; !found {
			places[to.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: to.Topic})
		}
		topic := &request.Topics[places[to.Topic]]
		topic.Partitions = append(topic.Partitions, to.Partition)
	}
	s.isInTransaction = true
	_, err = callCoordinator(ctx, s, s.nodeID, request, func(response *kmsg.AddPartitionsToTxnResponse) (code int16) {
		refused = make(map[protocol.TopicPartition]int16)
		for _, topic := range response.Topics {
			for _, partition := range topic.Partitions {
				switch partition.ErrorCode {
				case errcode.None:
				case errcode.TopicAuthorizationFailed, errcode.UnknownTopicOrPartition:
					refused[protocol.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}] = partition.ErrorCode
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

// commitTransaction sends EndTxn. If it fails, the transaction may or may not have committed.
func (s *session) commitTransaction(ctx context.Context) error {
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID, request.ProducerEpoch = s.transactionalID(s.nodeID), s.producer.id, s.producer.epoch
	request.Commit = true
	_, err := callCoordinator(ctx, s, s.nodeID, request, func(r *kmsg.EndTxnResponse) int16 { return r.ErrorCode })
	s.isInTransaction = err != nil
	return err
}

// callCoordinator sends a request to the coordinator of a broker's transactional id. It
// retries only after an error response, so no earlier copy of the request can still be in
// flight.
func callCoordinator[Response kmsg.Response](ctx context.Context, s *session, nodeID int32, request kmsg.Request, codeOf func(Response) int16) (Response, error) {
	giveUpAt := time.Now().Add(transactionTimeout)
	delays := backoff.Backoff{Min: minBusyDelay, Max: maxBusyDelay}
	for {
		var response Response
		coordinator, err := s.findCoordinator(ctx, nodeID)
		if err == nil {
			if response, err = link.Request[Response](ctx, s.timeout, s.client.Broker(int(coordinator)), request); err == nil {
				err = upstreamErrorOf(codeOf(response), nil)
			}
		}
		switch errcode.Of(err) {
		case errcode.NotCoordinator, errcode.CoordinatorNotAvailable:
			delete(s.coordinators, nodeID)
		case errcode.ConcurrentTransactions, errcode.CoordinatorLoadInProgress:
		default:
			return response, err
		}
		if time.Now().After(giveUpAt) || delays.Wait(ctx) != nil {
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
	response, err := link.Request[*kmsg.FindCoordinatorResponse](ctx, s.timeout, s.client.Broker(int(s.positionsLeader())), request)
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
	return found.NodeID, upstreamErrorOf(found.ErrorCode, found.ErrorMessage)
}

// isFencing reports whether a code says that the producer epoch has ended, because
// another producer bumped it or because the transaction has timed out.
func isFencing(code int16) bool {
	return code == errcode.ProducerFenced || code == errcode.InvalidProducerEpoch || code == errcode.InvalidTxnState
}

// hintForTransactions returns advice for a failure to start transactions, or "".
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
