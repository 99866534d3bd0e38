package api

// This file protects against requests that arrive late. A client that gets no response closes its
// connection, opens another and retries. Its kernel may still deliver the first request minutes
// later, when the client has moved on. Most requests carry an epoch or a sequence number that makes
// such a copy harmless. For the others, the broker remembers the newest connection on which the
// client has sent that kind of request. A request on an older connection may be late, and the isLate
// column of its API applies one of two rules:
//
//   - A transactional request is dropped and its connection closed, because it could commit or abort
//     the wrong transaction. This is safe, since a producer uses one connection for each kind of
//     request, and retries when it loses that connection.
//   - An offset commit or an admin request is dropped only if its connection closes right after it.
//     Clients do spread these over several connections, and might not retry.

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/backoff"
)

const (
	// maxOrderKeys is the size of each of the two generations of keys in connectionOrder.
	maxOrderKeys = 1 << 15
	// closeWait is how long the broker waits to see whether a connection closes after a request. On an
	// abandoned connection the request and the close were both queued in the client's kernel, so they
	// usually arrive together.
	closeWait = 5 * time.Millisecond
)

var errLateRequest = errors.New("its request may be one that the client gave up: the client has since used a newer connection, or its coordinator has changed")

// orderKey identifies a series of one client's requests that must take effect in the order in which
// they were sent.
type orderKey struct {
	// api is EndTxn for all the requests that change a transaction at its coordinator.
	api kmsg.Key
	// name is a topic name, a group id, a member id or a transactional id.
	name          string
	producerID    int64
	producerEpoch int16
}

// newestConnection is the newest connection that has carried a request with some orderKey.
type newestConnection struct {
	id uint64
	// coordinatorEpoch is the coordinator's leader epoch at the first such request on the connection.
	// If the epoch has changed since, the client may have used another broker in between.
	coordinatorEpoch int32
}

// connectionOrder remembers the newest connection for each recent key. Its maps are indexed by a hash
// of the key, the principal and the client id. When recent is full it replaces older.
type connectionOrder struct {
	mu            sync.Mutex
	seed          maphash.Seed
	recent, older map[uint64]newestConnection
}

// record remembers a request, and reports whether it is in order. It is in order if the client has
// sent no request with the same key on a newer connection, and the coordinator has not moved.
func (o *connectionOrder) record(call *Call, key orderKey, coordinatorEpoch int32) (isInOrder bool) {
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

// isLateAtCoordinator is the check for a transactional request to the coordinator of key, whose state
// is in stateTopic.
func (s *Server) isLateAtCoordinator(call *Call, stateTopic, key string, order orderKey) bool {
	topic := s.Metadata.Image().Topic(stateTopic)
	if topic == nil {
		return false
	}
	state := &topic.Partitions[coord.PartitionFor(key, len(topic.Partitions))]
	return state.Leader == s.nodeID && !s.connectionOrder.record(call, order, state.LeaderEpoch)
}

// isLateWrite is the check for a transactional Produce before transaction version 2 (KIP-890). Until
// then the producer epoch does not say which transaction a write belongs to.
func (s *Server) isLateWrite(call *Call, write transactionalWrite) bool {
	return !write.addsPartitions && !s.connectionOrder.record(call, orderKey{kmsg.Produce, "", write.producerID, write.producerEpoch}, 0)
}

// isAbandoned is the check for an offset commit or an admin request. names are the members, topics,
// groups or brokers whose state the request can overwrite or delete. The request is late if it is out
// of order for one of them, and its connection closes right after it. The broker waits for that close
// only once on each connection.
func (s *Server) isAbandoned(ctx context.Context, call *Call, api kmsg.Key, names ...string) bool {
	isInOrder := true
	for _, name := range names {
		if !s.connectionOrder.record(call, orderKey{api: api, name: name}, 0) {
			isInOrder = false
		}
	}
	if isInOrder {
		return false
	}
	if call.hasWaitedForClose {
		return ctx.Err() != nil
	}
	call.hasWaitedForClose = true
	return backoff.Sleep(ctx, closeWait) != nil
}

// neverLate is the check for an API whose late requests do no harm, or are not worth tracking.
func neverLate[Request kmsg.Request](context.Context, *Server, *Call, Request) bool { return false }

// namesOf returns the name of each item.
func namesOf[Item any](items []Item, name func(Item) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
