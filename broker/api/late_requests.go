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
	"github.com/minnow/minnow/internal/platform/backoff"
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

// isLateAtCoordinator is for a request to the coordinator of key, whose state is in the given topic.
func (s *Server) isLateAtCoordinator(call *Call, stateTopic, key string, order orderKey) bool {
	topic := s.Metadata.Image().Topic(stateTopic)
	if topic == nil {
		return false
	}
	state := &topic.Partitions[coord.PartitionFor(key, len(topic.Partitions))]
	return state.Leader == s.nodeID && !s.connectionOrder.record(call, order, state.LeaderEpoch)
}

// isLateWrite is for a Produce of the classic transaction protocol, whose producer
// epoch does not say which transaction it belongs to.
func (s *Server) isLateWrite(call *Call, write transactionalWrite) bool {
	return !write.addsPartitions && !s.connectionOrder.record(call, orderKey{kmsg.Produce, "", write.producerID, write.producerEpoch}, 0)
}

// isAbandoned is the check for an offset commit or an admin request. names are the members, topics,
// groups or brokers of which the request can overwrite or delete something. The request is late if
// it is out of order for one of them, and its connection closes right after it. The broker waits for
// that close only once on each connection.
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
	if call.hasAwaitedClose {
		return ctx.Err() != nil
	}
	call.hasAwaitedClose = true
	return backoff.Sleep(ctx, closeWait) != nil
}

// neverLate is the check for an API whose late requests do no harm, or are not worth tracking.
func neverLate[Request kmsg.Request](*Server, context.Context, *Call, Request) bool { return false }

// namesOf returns the name of each item.
func namesOf[Item any](items []Item, name func(Item) string) []string {
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = name(item)
	}
	return names
}
