package api

// A client that gets no answer closes its connection, opens another and asks again.
// Its kernel may still deliver the first request minutes later, when the client has
// long moved on. Most requests carry an epoch or a sequence number that makes such a
// copy harmless. For those that do not, the broker remembers the newest connection on
// which a client has spoken of each subject, and does not carry out what then arrives
// on an older one. It closes that connection instead: a client that was still
// listening reconnects and asks again.

import (
	"context"
	"errors"
	"hash/maphash"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata"
)

const (
	// maxSubjects is how many of the latest subjects are remembered at least, and twice that at most.
	maxSubjects = 1 << 15
	// closeWait is how long the end of an abandoned connection may take to follow its last request.
	// Both were waiting in the client's kernel, so they mostly arrive together.
	closeWait = 5 * time.Millisecond
	// retryTime is how soon a client that was still using a connection asks again on a new one.
	retryTime = 5 * time.Second
)

var errLateRequest = errors.New("its request may be one that the client gave up, since the client has gone on over another connection")

// subject is what a client's requests must reach the broker in order for.
type subject struct {
	// api stands for all the requests that a client sends over one connection.
	api           kmsg.Key
	name          string
	producerID    int64
	producerEpoch int16
}

// speaker is where a subject was last heard of.
type speaker struct {
	connection uint64
	// coordinatorEpoch tells whether the client may have gone on with another broker since.
	coordinatorEpoch int32
	// refusedAt is when a request on an older connection was last refused.
	refusedAt time.Time
	// usesPool says that such a request was repeated at once. The client spreads its
	// requests over several live connections, and none is closed for that again.
	usesPool bool
}

// speakers holds a speaker for the hash of each recent subject.
type speakers struct {
	mu            sync.Mutex
	seed          maphash.Seed
	recent, older map[uint64]speaker
}

// advance reports whether the call's connection is the subject's speaker or a newer one,
// which is the speaker from now on.
func (s *speakers) advance(call *Call, about subject, coordinatorEpoch int32) (isCurrent bool) {
	type clientSubject struct {
		principal, clientID string
		subject
	}
	key := maphash.Comparable(s.seed, clientSubject{call.Principal, call.ClientID, about})
	s.mu.Lock()
	defer s.mu.Unlock()
	last, known := s.recent[key]
	if !known {
		last, known = s.older[key]
	}
	switch {
	case !known || call.Connection > last.connection:
		last.usesPool = last.usesPool || time.Since(last.refusedAt) < retryTime
		last.connection, last.coordinatorEpoch, isCurrent = call.Connection, coordinatorEpoch, true
	case call.Connection == last.connection:
		isCurrent = coordinatorEpoch == last.coordinatorEpoch
	default:
		last.refusedAt = time.Now()
	}
	if s.recent == nil || len(s.recent) >= maxSubjects {
		s.older, s.recent = s.recent, make(map[uint64]speaker)
	}
	s.recent[key] = last
	return isCurrent || last.usesPool
}

// isLate reports whether a request must not be carried out, because it may have been given up.
func (s *Server) isLate(ctx context.Context, call *Call, request kmsg.Request) bool {
	const groups, transactions = metadata.OffsetsTopic, metadata.TransactionsTopic
	switch r := request.(type) {
	case *kmsg.InitProducerIDRequest:
		return r.TransactionalID != nil && s.isLateAtCoordinator(call, transactions, *r.TransactionalID, subject{api: kmsg.InitProducerID, name: *r.TransactionalID})
	case *kmsg.AddPartitionsToTxnRequest:
		return r.Version < 4 && s.isLateAtCoordinator(call, transactions, r.TransactionalID, subject{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.AddOffsetsToTxnRequest:
		return s.isLateAtCoordinator(call, transactions, r.TransactionalID, subject{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.EndTxnRequest:
		return r.Version < 5 && s.isLateAtCoordinator(call, transactions, r.TransactionalID, subject{kmsg.EndTxn, "", r.ProducerID, r.ProducerEpoch})
	case *kmsg.TxnOffsetCommitRequest:
		return r.Version < 5 && s.isLateAtCoordinator(call, groups, r.Group, subject{kmsg.TxnOffsetCommit, r.Group, r.ProducerID, r.ProducerEpoch})
	case *kmsg.OffsetCommitRequest:
		// Consumers that are not members cannot be told apart.
		return r.MemberID != "" && s.isLateAtCoordinator(call, groups, r.Group, subject{api: kmsg.OffsetCommit, name: r.Group + "/" + r.MemberID})
	default:
		return s.isLateAdminRequest(ctx, call, request)
	}
}

// isLateAtCoordinator is for a request to the coordinator of key, whose state is in the given topic.
func (s *Server) isLateAtCoordinator(call *Call, stateTopic, key string, about subject) bool {
	topic := s.Metadata.Image().Topic(stateTopic)
	if topic == nil {
		return false
	}
	state := &topic.Partitions[coord.PartitionFor(key, len(topic.Partitions))]
	return state.Leader == s.nodeID && !s.speakers.advance(call, about, state.LeaderEpoch)
}

// isLateWrite is for a Produce of the classic transaction protocol, whose producer
// epoch does not say which transaction it belongs to.
func (s *Server) isLateWrite(call *Call, write transactionalWrite) bool {
	return !write.addsPartitions && !s.speakers.advance(call, subject{kmsg.Produce, "", write.producerID, write.producerEpoch}, 0)
}

// isLateAdminRequest is more lenient, because admin clients use several connections, share
// client ids, and may never ask again. It takes the request for late only if its connection
// ends with it, and waits for that only once on each connection.
func (s *Server) isLateAdminRequest(ctx context.Context, call *Call, request kmsg.Request) bool {
	isCurrent := true
	for _, name := range namesAtRisk(request) {
		isCurrent = s.speakers.advance(call, subject{api: kmsg.Key(request.Key()), name: name}, 0) && isCurrent
	}
	if isCurrent {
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

// namesAtRisk returns the topics, groups or brokers of which an admin request can destroy something.
func namesAtRisk(request kmsg.Request) (names []string) {
	switch r := request.(type) {
	case *kmsg.DeleteTopicsRequest:
		for _, topic := range metadata.TopicsToDelete(r) {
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
