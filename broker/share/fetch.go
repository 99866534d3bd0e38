package share

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The acquire modes of ShareFetch (KIP-1206).
const (
	wholeBatches = 0
	exactCount   = 1
)

// leadershipCheckInterval is how often a waiting fetch checks whether this broker is certain of
// its leadership again.
const leadershipCheckInterval = 100 * time.Millisecond

// fetch is one ShareFetch request.
type fetch struct {
	*Service
	request *kmsg.ShareFetchRequest
	permit  Permit
	memory  Memory
	policy  policy
	session *session
	acks    requestAcks
	parts   []*part
	// denied has the partitions of the session that the client may not read.
	denied []*part
	// records and bytes are the room left in the response.
	records int64
	bytes   int32
	// heldBytes is the size of the data read for the response. missingBytes is the memory that
	// a read needed and could not reserve.
	heldBytes    int
	missingBytes int64
	// delivering is set once the response has a record.
	delivering bool
}

// part is one partition of a fetch.
type part struct {
	id           protocol.TopicIDPartition
	subscription *subscription
	partition    *partition

	err error
	// open is set if the group is allowed to acquire more records from the partition.
	open       bool
	batches    []byte
	deliveries []window.Delivery
}

// Fetch answers a ShareFetch that came on a connection.
func (s *Service) Fetch(ctx context.Context, connection uint64, permit Permit, memory Memory, request *kmsg.ShareFetchRequest) *kmsg.ShareFetchResponse {
	f := &fetch{Service: s, request: request, permit: permit, memory: memory, acks: make(requestAcks)}
	deadline := time.NewTimer(time.Duration(request.MaxWaitMillis) * time.Millisecond)
	defer deadline.Stop()
	if err := f.begin(connection); err != nil {
		if errcode.Of(err) == errcode.ShareSessionLimitReached {
			// Clients retry this error immediately, so wait before returning it.
			select {
			case <-deadline.C:
			case <-ctx.Done():
			}
		}
		return &kmsg.ShareFetchResponse{ErrorCode: errcode.Of(err), ErrorMessage: errcode.MessageOf(err)}
	}
	if len(f.parts) > 0 {
		f.load(ctx)
		f.deliver(ctx, deadline.C)
	}
	f.acks.await(ctx)
	return f.response()
}

// begin opens or continues the request's share session, applies its acknowledgements, and lists
// the partitions to fetch from.
func (f *fetch) begin(connection uint64) (err error) {
	request := f.request
	added, forgotten := f.parse()
	if err := f.check(); err != nil {
		return err
	}
	f.policy = f.policyOf(*request.GroupID)
	f.records, f.bytes = int64(request.MaxRecords), min(request.MaxBytes, config.FetchMaxBytes.Get(f.Settings()))

	f.mu.Lock()
	defer f.mu.Unlock()
	if request.ShareSessionEpoch == openingEpoch {
		f.session, err = f.openSession(*request.GroupID, *request.MemberID, connection)
	} else {
		f.session, err = f.continueSession(*request.GroupID, *request.MemberID, request.ShareSessionEpoch)
	}
	if err == nil {
		err = f.session.subscribe(added, forgotten)
	}
	if err != nil {
		return err
	}
	f.acks.apply(f.session, request.IsRenewAck, f.policy.limits, f.permit)
	if request.ShareSessionEpoch == closingEpoch {
		f.session.end()
	} else if f.records > 0 && f.bytes > 0 {
		for _, id := range f.session.rotation() {
			if next := (&part{id: id, subscription: f.session.wanted[id], err: f.permit(id.TopicID)}); next.err == nil {
				f.parts = append(f.parts, next)
			} else {
				f.denied = append(f.denied, next)
			}
		}
	}
	return nil
}

func (f *fetch) parse() (added, forgotten []protocol.TopicIDPartition) {
	for _, topic := range f.request.Topics {
		for _, p := range topic.Partitions {
			id := protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: p.Partition}
			added = append(added, id)
			for _, b := range p.AcknowledgementBatches {
				f.acks.add(id, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
			}
		}
	}
	for _, topic := range f.request.ForgottenTopicsData {
		for _, index := range topic.Partitions {
			forgotten = append(forgotten, protocol.TopicIDPartition{TopicID: topic.TopicID, Partition: index})
		}
	}
	return added, forgotten
}

func (f *fetch) check() error {
	r := f.request
	switch err := checkIDs(r.GroupID, r.MemberID); {
	case err != nil:
		return err
	case r.IsRenewAck && (r.MaxBytes != 0 || r.MinBytes != 0 || r.MaxRecords != 0 || r.MaxWaitMillis != 0):
		return errcode.New(errcode.InvalidRequest, "a fetch that renews locks must ask for no records and no wait")
	case r.ShareSessionEpoch == openingEpoch && len(f.acks) > 0:
		return errcode.New(errcode.InvalidRequest, "the fetch that opens a share session cannot acknowledge records")
	case r.ShareAcquireMode != wholeBatches && r.ShareAcquireMode != exactCount:
		return errcode.New(errcode.UnknownServerError, "there is no acquire mode %d", r.ShareAcquireMode)
	}
	return nil
}

// deliver acquires records. If there are none, it waits for some until the deadline.
func (f *fetch) deliver(ctx context.Context, deadline <-chan time.Time) {
	changed := make(chan struct{}, 1)
	defer f.watch(changed)()
	for late := false; ctx.Err() == nil; {
		var recheck <-chan time.Time
		if slices.ContainsFunc(f.parts, (*part).mayHaveLostLeadership) {
			recheck = time.After(leadershipCheckInterval)
		}
		if late || f.hasMinBytes() {
			f.acquireAll(ctx)
		}
		if late {
			f.failUncertainParts()
		}
		if late || f.delivering || slices.ContainsFunc(f.parts, func(p *part) bool { return p.err != nil }) {
			return
		}
		select {
		case <-changed:
		case <-recheck:
		case <-deadline:
			late = true
		case <-ctx.Done():
		}
	}
}

// mayHaveLostLeadership reports whether another broker may already be the partition's leader.
func (p *part) mayHaveLostLeadership() bool {
	return p.partition != nil && p.partition.source.MayHaveLostLeadership()
}

// failUncertainParts returns NOT_LEADER_OR_FOLLOWER for the partitions whose leadership this
// broker may have lost. It runs only when the fetch's wait ends, because the client retries
// immediately and may find no other leader.
func (f *fetch) failUncertainParts() {
	for _, part := range f.parts {
		if part.err == nil && len(part.deliveries) == 0 && part.mayHaveLostLeadership() {
			part.err = errNotLeader
		}
	}
}

// watch signals changed whenever a partition gets new records or a lock is released, until stop
// is called.
func (f *fetch) watch(changed chan<- struct{}) (stop func()) {
	var watched []*partition
	f.mu.Lock()
	for _, part := range f.parts {
		if p := part.partition; p != nil {
			p.watchers[changed], watched = struct{}{}, append(watched, p)
			p.source.Watch(replica.Watcher{Changed: changed})
		}
	}
	f.mu.Unlock()
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, p := range watched {
			delete(p.watchers, changed)
			p.source.Unwatch(replica.Watcher{Changed: changed})
		}
	}
}

// response lists the partitions that have something to report, or that had acknowledgements.
func (f *fetch) response() *kmsg.ShareFetchResponse {
	results := make(map[protocol.TopicIDPartition]*kmsg.ShareFetchResponseTopicPartition)
	resultFor := func(id protocol.TopicIDPartition) *kmsg.ShareFetchResponseTopicPartition {
		if results[id] == nil {
			results[id] = &kmsg.ShareFetchResponseTopicPartition{Partition: id.Partition, Records: []byte{}}
		}
		return results[id]
	}
	for _, part := range f.partsToReport() {
		result := resultFor(part.id)
		result.ErrorCode, result.ErrorMessage = errcode.Of(part.err), errcode.MessageOf(part.err)
		for _, d := range part.deliveries {
			result.Records = part.batches
			result.AcquiredRecords = append(result.AcquiredRecords,
				kmsg.ShareFetchResponseTopicPartitionAcquiredRecord{FirstOffset: d.First, LastOffset: d.Last, DeliveryCount: d.Count})
		}
	}
	for id, acks := range f.acks {
		result := resultFor(id)
		result.AcknowledgeErrorCode, result.AcknowledgeErrorMessage = errcode.Of(acks.err), errcode.MessageOf(acks.err)
	}

	response := &kmsg.ShareFetchResponse{AcquisitionLockTimeoutMillis: int32(f.policy.LockDuration.Milliseconds())}
	for _, id := range slices.SortedFunc(maps.Keys(results), protocol.TopicIDPartition.Compare) {
		if n := len(response.Topics); n == 0 || response.Topics[n-1].TopicID != id.TopicID {
			response.Topics = append(response.Topics, kmsg.ShareFetchResponseTopic{TopicID: id.TopicID})
		}
		topic := &response.Topics[len(response.Topics)-1]
		topic.Partitions = append(topic.Partitions, *results[id])
	}
	return response
}

// partsToReport returns the partitions that have records or an error, and those that have not
// been reported without an error yet. As in an incremental fetch session, the others are left
// out.
func (f *fetch) partsToReport() (parts []*part) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, part := range slices.Concat(f.parts, f.denied) {
		if part.err != nil || len(part.deliveries) > 0 || part.open && !part.subscription.reported {
			part.subscription.reported = part.err == nil
			parts = append(parts, part)
		}
	}
	return parts
}
