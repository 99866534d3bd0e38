package api

// A client that gets no answer closes its connection, opens another and asks again.
// Its kernel may still deliver the first request minutes later, when the client has
// long moved on. Most requests carry an epoch or a sequence number that makes such a
// copy harmless. For those that do not, the broker remembers the newest connection on
// which the client has sent that kind of request. One that then arrives on an older
// connection may be late, and there are two rules for it:
//
//   - A transactional request is not carried out, since it could decide the wrong
//     transaction. The broker closes the connection. Producers keep to one connection
//     for each kind of request, and retry when they lose it.
//   - An offset commit or an admin request is dropped only if its connection ends right
//     after it. Clients do spread these over several connections, and may not retry.

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/controller"
)

const (
	// maxOrderKeys is how many of the latest keys are remembered at least, and twice that at most.
	maxOrderKeys = 1 << 15
	// closeWait is how long the end of an abandoned connection may take to follow its last request.
	// Both were waiting in the client's kernel, so they mostly arrive together.
	closeWait = 5 * time.Millisecond
)

var errLateRequest = errors.New("its request may be one that the client gave up: the client has since used a newer connection, or its coordinator has changed")

// orderKey names the requests of one client that must take effect in the order in which it sent them.
type orderKey struct {
	// api is EndTxn for all the requests that change a transaction at its coordinator.
	api kmsg.Key
	// name is that of a topic, a group, a member or a transactional id.
	name          string
	producerID    int64
	producerEpoch int16
}

// newestConnection is the newest one that has carried a request with some orderKey.
type newestConnection struct {
	id uint64
	// coordinatorEpoch is as of the connection's first such request. If it has changed,
	// the client may have gone on with another broker meanwhile.
	coordinatorEpoch int32
}

// connectionOrder has the newest connection for each recent key, by a hash of the key and of who the client is.
type connectionOrder struct {
	mu            sync.Mutex
	seed          maphash.Seed
	recent, older map[uint64]newestConnection
}

// note takes in a request, and reports whether it is in order: the client has sent none
// with the same key on a newer connection, and cannot have sent one to another coordinator.
func (o *connectionOrder) note(call *Call, key orderKey, coordinatorEpoch int32) (isInOrder bool) {
	type clientKey struct {
		principal, clientID string
		orderKey
	}
	hash := maphash.Comparable(o.seed, clientKey{call.Principal, call.ClientID, key})
	o.mu.Lock()
	defer o.mu.Unlock()
	newest, known := o.recent[hash]
	if !known {
		newest, known = o.older[hash]
	}
	current := newestConnection{call.Connection, coordinatorEpoch}
	if !known || current.id > newest.id {
		newest = current
	}
	if o.recent == nil || len(o.recent) >= maxOrderKeys {
		o.older, o.recent = o.recent, make(map[uint64]newestConnection)
	}
	o.recent[hash] = newest
	return current == newest
}

// isLate reports whether a request must not be carried out, because it may have been given up.
func (s *Server) isLate(ctx context.Context, call *Call, request kmsg.Request) bool {
	const groups, transactions = metadata.OffsetsTopic, metadata.TransactionsTopic
	switch r := request.(type) {
	case *kmsg.InitProducerIDRequest:
		return r.TransactionalID != nil && s.isLateAtCoordinator(call, transactions, *r.TransactionalID, orderKey{api: kmsg.InitProducerID, name: *r.TransactionalID})
	case *kmsg.AddPartitionsToTxnRequest:
		return r.Version < 4 && s.isLateAtCoordinator(call, transactions, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.AddOffsetsToTxnRequest:
		return s.isLateAtCoordinator(call, transactions, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.EndTxnRequest:
		return r.Version < 5 && s.isLateAtCoordinator(call, transactions, r.TransactionalID, orderKey{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.TxnOffsetCommitRequest:
		return r.Version < 5 && s.isLateAtCoordinator(call, groups, r.Group, orderKey{kmsg.TxnOffsetCommit, r.Group, r.ProducerID, r.ProducerEpoch})
	default:
		return s.isAbandoned(ctx, call, request)
	}
}

// isLateAtCoordinator is for a request to the coordinator of key, whose state is in the given topic.
func (s *Server) isLateAtCoordinator(call *Call, stateTopic, key string, order orderKey) bool {
	topic := s.Metadata.Image().Topic(stateTopic)
	if topic == nil {
		return false
	}
	state := &topic.Partitions[coord.PartitionFor(key, len(topic.Partitions))]
	return state.Leader == s.nodeID && !s.connectionOrder.note(call, order, state.LeaderEpoch)
}

// isLateWrite is for a Produce of the classic transaction protocol, whose producer
// epoch does not say which transaction it belongs to.
func (s *Server) isLateWrite(call *Call, write transactionalWrite) bool {
	return !write.addsPartitions && !s.connectionOrder.note(call, orderKey{kmsg.Produce, "", write.producerID, write.producerEpoch}, 0)
}

// isAbandoned reports whether an offset commit or an admin request is out of order, and its
// connection ends with it. It waits for that end only once on each connection.
func (s *Server) isAbandoned(ctx context.Context, call *Call, request kmsg.Request) bool {
	mayBeLate := false
	for _, name := range namesAtRisk(request) {
		if !s.connectionOrder.note(call, orderKey{api: kmsg.Key(request.Key()), name: name}, 0) {
			mayBeLate = true
		}
	}
	if !mayBeLate {
		return false
	}
	if call.hasAwaitedClose {
		return ctx.Err() != nil
	}
	call.hasAwaitedClose = true
	select {
	case <-ctx.Done():
		return true
	case <-time.After(closeWait):
		return false
	}
}

// namesAtRisk returns the members, topics, groups or brokers of which a request can overwrite or delete something.
func namesAtRisk(request kmsg.Request) (names []string) {
	switch r := request.(type) {
	case *kmsg.OffsetCommitRequest:
		if r.MemberID != "" { // Consumers that are not members cannot be told apart.
			return []string{r.Group + "/" + r.MemberID}
		}
	case *kmsg.DeleteTopicsRequest:
		for _, topic := range controller.TopicsToDelete(r) {
			if topic.Topic != nil {
				names = append(names, *topic.Topic)
			}
		}
	case *kmsg.DeleteRecordsRequest:
		for _, topic := range r.Topics {
			names = append(names, topic.Topic)
		}
	case *kmsg.AlterConfigsRequest:
		for _, resource := range r.Resources {
			names = append(names, resource.ResourceName)
		}
	case *kmsg.IncrementalAlterConfigsRequest:
		for _, resource := range r.Resources {
			names = append(names, resource.ResourceName)
		}
	case *kmsg.DeleteGroupsRequest:
		return r.Groups
	case *kmsg.OffsetDeleteRequest:
		return []string{r.Group}
	case *kmsg.AlterShareGroupOffsetsRequest:
		return []string{r.GroupID}
	case *kmsg.DeleteShareGroupOffsetsRequest:
		return []string{r.GroupID}
	}
	return names
}
