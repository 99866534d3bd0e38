package api

// A Fetch follows the same steps as in Kafka's handleFetchRequest and ReplicaManager:
//
//  1. validate the request, and find its partitions through its session (package fetchsession);
//  2. authorize each partition, and find its replica;
//  3. read the logs (fetch_read.go), and wait for more records if there are too few;
//  4. reply (fetch_response.go).
//
// Consumers and followers send the same request. Records go from their files to the socket
// without being copied into the response. What Minnow adds to Kafka's Fetch is in fetch_extensions.go.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/api/fetchsession"
	"github.com/minnow/minnow/broker/monitor/observer"
	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
)

// The isolation levels of Fetch and ListOffsets.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// contendedWait is the longest that a fetch waits for records while other requests wait for its memory.
const contendedWait = 50 * time.Millisecond

func isIsolationLevel(level int8) bool { return level == readUncommitted || level == readCommitted }

// fetch is the Exchange of one Fetch request.
type fetch struct {
	server   *Server
	call     Call
	request  kmsg.FetchRequest
	settings *config.Settings
	// memory covers the partitions that the request names, and sessionMemory those of its session.
	memory, sessionMemory budget.Lease
	// checksumMemory is held while the logs are read.
	checksumMemory budget.Lease
	// replicaID is negative for a consumer.
	replicaID int32
	// followerDenial is set if the client claimed to be a follower without the right to.
	followerDenial error
	quota          quota.Limit
	// hasRead is set after the first read of the logs.
	hasRead bool
	// parts has one entry for each partition. Its first readableCount entries exist and are authorized.
	parts         []fetchPart
	readableCount int

	// These are fields only so that the next fetch can reuse their memory.
	response  kmsg.FetchResponse
	positions []fetchsession.Position
	included  []*fetchPart
	records   []protocol.Records
	results   []kmsg.FetchResponseTopicPartition
	reads     []observer.Read
}

// recycle releases the exchange's memory, and returns it to the pool unless its slices have grown
// large.
func (f *fetch) recycle() {
	const maxKept = 128
	f.memory.Release()
	f.sessionMemory.Release()
	if max(cap(f.positions), cap(f.request.Topics)) > maxKept {
		return
	}
	server := f.server
	*f = fetch{
		request: kmsg.FetchRequest{Topics: emptied(f.request.Topics)}, response: kmsg.FetchResponse{Topics: emptied(f.response.Topics)},
		positions: emptied(f.positions), parts: emptied(f.parts), included: emptied(f.included),
		records: emptied(f.records), results: emptied(f.results), reads: emptied(f.reads),
	}
	server.fetches.Put(f)
}

// emptied returns an empty slice with the memory of values, and drops the references in it.
func emptied[T any](values []T) []T {
	clear(values)
	return values[:0]
}

// fetchPart is one partition of a fetch.
type fetchPart struct {
	fetchsession.Position
	topic   *metadata.Topic
	replica *replica.Partition
	// forwarded is how far the uplink has sent this partition to another cluster. Only followers get it.
	forwarded string

	// The latest read has one of four results: err; a diverging epoch, with its end offset; a
	// preferred read replica; or the records in fetched.
	err              error
	diverged         bool
	epoch            int32
	epochEnd         int64
	redirected       bool
	preferredReplica int32
	fetched          log.Fetched
	// hasMore says that the read stopped at a size limit or at the end of a segment, with records
	// left over.
	hasMore bool
}

// decodeFetch decodes a Fetch request into a pooled exchange.
func (s *Server) decodeFetch(ctx context.Context, row *row, call Call, version int16, rest []byte) (decodedRequest, error) {
	f, isPooled := s.fetches.Get().(*fetch)
	if !isPooled {
		f = new(fetch)
	}
	f.server, f.call, f.settings = s, call, s.Settings()
	if err := f.decode(ctx, row, version, rest); err != nil {
		return nil, err
	}
	f.response.Version, f.replicaID = version, f.request.ReplicaID
	if version >= 15 {
		f.replicaID = f.request.ReplicaState.ID // KIP-903 moved the field.
	}
	return f, nil
}

// decode fills in the request, and takes memory for the partitions that it names and those of its session.
func (f *fetch) decode(ctx context.Context, row *row, version int16, rest []byte) error {
	if _, _, err := f.server.decode(ctx, row, f.call.Client, &f.memory, &f.request, version, rest); err != nil {
		return err
	}
	sessionBytes := row.cost.entryBytes * int64(f.server.sessions.Size(f.request.SessionID))
	if sessionBytes == 0 || f.call.Memory.TryTake(&f.sessionMemory, budget.Request, sessionBytes) {
		return nil
	}
	// Waiting for more memory while holding some could deadlock. So drop the request, take all the
	// memory at once, and decode the request again.
	f.request = kmsg.FetchRequest{}
	if err := f.call.Memory.Take(ctx, &f.memory, budget.Request, f.memory.Bytes()+sessionBytes); err != nil {
		return err
	}
	return protocol.Decode(&f.request, version, bytes.Clone(rest)) // It has been decoded once, so it does not fail.
}

func (f *fetch) start(context.Context) (Exchange, error) { return f, nil }

func (*fetch) Overlaps() bool { return false }

func (f *fetch) Finish(ctx context.Context, w *protocol.Writer) error {
	return f.handle(ctx, w, (*fetch).readAndWait)
}

// handle runs the steps of a fetch. The step that reads and waits is a parameter, so that faults.go can wrap it.
func (f *fetch) handle(ctx context.Context, w *protocol.Writer, readAndWait func(*fetch, context.Context) error) error {
	defer f.recycle()
	if err := w.Flush(); err != nil {
		return err
	}
	if !isIsolationLevel(f.request.IsolationLevel) {
		return f.replyInvalid(w)
	}
	f.authorizeFollower()
	if isAnswered, err := f.answerExtension(ctx, w); isAnswered {
		return err
	}
	session, err := f.server.sessions.Begin(&f.request, f.isFollower(), time.Now(), f.positions)
	if err != nil {
		return f.replyWithError(w, err)
	}
	f.positions = session.Positions
	f.findReplicas()
	f.applyQuota()

	defer f.releaseRecords()
	if err := readAndWait(f, ctx); err != nil {
		return err
	}
	return f.reply(w, session)
}

// authorizeFollower checks that a client which claims to be a follower is a broker. If it is not,
// it is treated as a consumer that is denied every partition, so it gets no follower's session.
func (f *fetch) authorizeFollower() {
	f.call.access = f.server.accessOf(f.call.Client)
	if !f.isFollower() {
		return
	}
	f.followerDenial = f.call.access.Replicate()
	if f.followerDenial != nil {
		f.replicaID = consumerReplicaID
	}
}

// authorize returns why the client may not read a partition, or nil. It runs for every fetch, so
// that a change of the ACLs also applies to existing sessions.
func (f *fetch) authorize(part *fetchPart) error {
	switch {
	case f.followerDenial != nil || f.isFollower():
		return f.followerDenial
	case part.topic != nil:
		return f.call.access.Consume(part.topic.Name)
	case errors.Is(part.err, errUnknownTopicID):
		return nil // An unknown id has no name to authorize.
	}
	return f.call.access.Consume(cmp.Or(part.LastTopicName, part.Topic))
}

// findReplicas authorizes each partition and finds its replica. It orders the partitions as Kafka's
// response does: those that exist, those with an unknown topic id, and then the missing or denied.
func (f *fetch) findReplicas() {
	image := f.server.Metadata.Image()
	f.parts = slices.Grow(f.parts, len(f.positions))
	var unknownIDs, missing []fetchPart
	for _, position := range f.positions {
		part := fetchPart{Position: position, topic: findTopic(image, position.Topic, position.TopicID, f.usesTopicIDs())}
		switch {
		case part.topic != nil:
			part.replica, part.err = f.server.replicaOf(part.topic, part.Partition)
		case !f.usesTopicIDs() || part.LastTopicName == "":
			part.err = unknownTopic(f.usesTopicIDs())
		case image.Topic(part.LastTopicName) != nil:
			part.err = errRecreated // The topic was deleted during the session, and created again.
		default:
			part.err = errUnknownPartition
		}
		switch denial := f.authorize(&part); {
		case denial != nil:
			missing = append(missing, fetchPart{Position: position, err: denial})
		case errors.Is(part.err, errUnknownTopicID):
			unknownIDs = append(unknownIDs, part)
		case errors.Is(part.err, errUnknownPartition):
			missing = append(missing, part)
		default:
			f.parts = append(f.parts, part)
		}
	}
	f.readableCount = len(f.parts)
	f.parts = append(append(f.parts, unknownIDs...), missing...)
}

func (f *fetch) usesTopicIDs() bool { return f.request.Version >= 13 }

// applyQuota lowers the size of a consumer's fetch to fit its quota.
func (f *fetch) applyQuota() {
	if !f.isFollower() {
		f.quota = f.server.quotaOf(&f.call, quota.Fetch)
		f.request.MaxBytes = withinQuota(f.quota, f.request.MaxBytes)
	}
}

// readAndWait reads the logs until there is enough for a response, or the client's maximum wait has
// passed. It returns an error only if the broker is shutting down.
func (f *fetch) readAndWait(ctx context.Context) error {
	// A follower may learn of a topic before its leader does. It is answered at once, so that it retries.
	hasUnknownForFollower := f.isFollower() && f.readableCount < len(f.parts)
	isEnough := f.read()
	if !isEnough && f.request.MaxWaitMillis > 0 && f.readableCount > 0 && !hasUnknownForFollower {
		f.await(ctx)
	}
	if errors.Is(context.Cause(ctx), ErrShutdown) {
		return ErrShutdown
	}
	return nil
}

// await reads the logs again whenever one of the partitions changes, until there is enough for a
// response or the wait is over. It does the job of Kafka's DelayedFetch.
func (f *fetch) await(ctx context.Context) {
	changed := make(chan struct{}, 1)
	watcher := replica.Watcher{Changed: changed, IsFollower: f.isFollower()}
	for i := range f.readableCount {
		f.parts[i].replica.Watch(watcher)
	}
	defer func() {
		for i := range f.readableCount {
			f.parts[i].replica.Unwatch(watcher)
		}
	}()
	wait := time.Duration(f.request.MaxWaitMillis) * time.Millisecond
	if f.memory.IsWanted() || f.sessionMemory.IsWanted() {
		wait = min(wait, contendedWait)
	}
	deadline := time.NewTimer(wait)
	defer deadline.Stop()
	for !f.read() {
		select {
		case <-changed:
		case <-deadline.C:
			return
		case <-ctx.Done():
			return
		}
	}
}
