package api

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/security/quota"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

// The isolation levels of Fetch and ListOffsets.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// contendedWait is the longest that a fetch waits for records if others are waiting for its memory.
const contendedWait = 50 * time.Millisecond

func isIsolationLevel(level int8) bool { return level == readUncommitted || level == readCommitted }

// serveFetch returns the row of Fetch, whose records go from their files to the
// socket without passing through its response.
func serveFetch(minVersion, maxVersion int16, cost cost) *api {
	row := newAPI(kmsg.Fetch.Int16(), minVersion, maxVersion, cost)
	row.begin = func(s *Server, ctx context.Context, call Call, version int16, rest []byte) (Exchange, error) {
		f, _ := s.fetches.Get().(*fetch)
		if f == nil {
			f = new(fetch)
		}
		f.server, f.call, f.settings = s, call, s.Settings()
		if err := f.decode(ctx, row, version, rest); err != nil {
			return nil, err
		}
		if f.replicaID = f.request.ReplicaID; version >= 15 {
			f.replicaID = f.request.ReplicaState.ID
		}
		return f, nil
	}
	return row
}

// decode fills in the request, and takes memory for the partitions that it names and those of its session.
func (f *fetch) decode(ctx context.Context, row *api, version int16, rest []byte) error {
	if _, _, err := f.server.decode(ctx, row, f.call.Client, &f.memory, &f.request, version, rest); err != nil {
		return err
	}
	sessionBytes := row.cost.entryBytes * int64(f.server.sessions.size(f.request.SessionID))
	if sessionBytes == 0 || f.call.Memory.TryTake(&f.sessionMemory, budget.Request, sessionBytes) {
		return nil
	}
	// A request may hold nothing while it waits for more of the same, so this one starts again.
	f.request = kmsg.FetchRequest{}
	if err := f.call.Memory.Take(ctx, &f.memory, budget.Request, f.memory.Bytes()+sessionBytes); err != nil {
		return err
	}
	return protocol.Decode(&f.request, version, bytes.Clone(rest)) // It has been decoded once, so it does not fail.
}

// fetch is the Exchange of one Fetch request.
type fetch struct {
	server   *Server
	call     Call
	request  kmsg.FetchRequest
	settings *config.Settings
	// memory is for the partitions that the request names, and sessionMemory for those of its session.
	memory, sessionMemory budget.Lease
	// checksumMemory is held while the logs are read.
	checksumMemory budget.Lease
	// replicaID is negative for a consumer.
	replicaID int32
	// denial refuses every partition to one that may not fetch as a follower.
	denial  error
	hasRead bool
	// parts has the partitions that exist, then those that do not.
	parts []fetchPart
	known int

	// These are here so that their memory serves the next fetch.
	response  kmsg.FetchResponse
	positions []fetchPosition
	reported  []*fetchPart
	records   []protocol.Records
	results   []kmsg.FetchResponseTopicPartition
}

// recycle keeps an answered fetch's lists for another, unless they are unusually long.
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
		positions: emptied(f.positions), parts: emptied(f.parts), reported: emptied(f.reported), records: emptied(f.records), results: emptied(f.results),
	}
	server.fetches.Put(f)
}

func emptied[T any](values []T) []T {
	clear(values)
	return values[:0]
}

// fetchPart is one partition of a fetch.
type fetchPart struct {
	fetchPosition
	topic   *metadata.Topic
	replica *replica.Partition
	// forwarded is what a follower is told of the uplink's progress.
	forwarded string

	// The outcome of the latest read is err, a divergence, a redirection to the
	// nearest replica, or fetched.
	err        error
	diverged   bool
	epoch      int32
	epochEnd   int64
	redirected bool
	nearest    int32
	fetched    log.Fetched
	// cutShort says that a size limit or the end of a segment left records behind.
	cutShort bool
}

func (*fetch) Overlaps() bool { return false }

func (f *fetch) Finish(ctx context.Context, w *protocol.Writer) error {
	defer f.recycle()
	if err := w.Flush(); err != nil {
		return err
	}
	response := &f.response
	response.Version = f.request.Version
	if !isIsolationLevel(f.request.IsolationLevel) {
		return f.refuse(w, response, errNonsense)
	}
	if f.call.access = f.server.callerOf(f.call.Client); f.isFollower() {
		if f.denial = f.call.access.Replicate(); f.denial != nil {
			f.replicaID = -1 // It gets no follower's session either.
		}
	}
	if f.isFollower() && replica.IsMendRequest(&f.request) {
		if err := w.Reserve(ctx, replica.MendResponseBytes); err != nil {
			return err
		}
		return w.Write(f.call.correlationID, f.server.Replicas.ServeMend(&f.request))
	}
	round, err := f.server.sessions.begin(&f.request, f.isFollower(), time.Now(), f.positions)
	if err != nil {
		response.ErrorCode = errcode.Of(err)
		f.count(response.ErrorCode)
		return w.WriteFetch(f.call.correlationID, response, nil)
	}
	var limit quota.Limit
	if !f.isFollower() {
		limit = f.server.quotaOf(&f.call, quota.Fetch)
		f.request.MaxBytes = withinQuota(limit, f.request.MaxBytes)
	}
	f.positions = round.positions
	f.resolve()
	defer f.release()
	if f.server.Faults == nil {
		f.await(ctx)
	} else if err := f.awaitUnderFaults(ctx); err != nil {
		return err
	}
	if errors.Is(context.Cause(ctx), ErrShutdown) {
		return ErrShutdown
	}
	response.SessionID, f.reported = f.server.sessions.finish(round, f.parts, time.Now(), f.reported)
	recordBytes := 0
	for _, part := range f.reported {
		recordBytes += part.fetched.Records.Len()
	}
	f.count(errcode.None)
	response.ThrottleMillis = f.server.charge(&f.call, limit, recordBytes)
	return w.WriteFetch(f.call.correlationID, response, f.report(response, f.reported))
}

// resolve finds the partitions' replicas.
func (f *fetch) resolve() {
	image := f.server.Metadata.Image()
	f.parts = slices.Grow(f.parts, len(f.positions))
	var unknownIDs, missing []fetchPart
	for _, position := range f.positions {
		part := fetchPart{fetchPosition: position}
		if part.topic, part.err = position.key.topic.find(image, f.request.Version >= 13); part.err == nil {
			part.replica, part.err = f.server.replicaOf(part.topic, position.key.index)
		}
		if errors.Is(part.err, errUnknownTopicID) && position.topicName != "" {
			// The topic was deleted during the session, and may have been created again.
			if part.err = errUnknownPartition; image.Topic(position.topicName) != nil {
				part.err = errRecreated
			}
		}
		switch denial := f.deny(&part); {
		case denial != nil:
			missing = append(missing, fetchPart{fetchPosition: position, err: denial})
		case errors.Is(part.err, errUnknownTopicID):
			unknownIDs = append(unknownIDs, part)
		case errors.Is(part.err, errUnknownPartition):
			missing = append(missing, part)
		default:
			f.parts = append(f.parts, part)
		}
	}
	f.known = len(f.parts)
	f.parts = append(append(f.parts, unknownIDs...), missing...)
}

// deny returns why the reader may not have a partition, or nil. It is asked with
// each fetch, so that a session does not outlive its ACLs.
func (f *fetch) deny(part *fetchPart) error {
	switch {
	case f.denial != nil || f.isFollower():
		return f.denial
	case part.topic != nil:
		return f.call.access.Consume(part.topic.Name)
	case errors.Is(part.err, errUnknownTopicID):
		return nil
	}
	return f.call.access.Consume(cmp.Or(part.topicName, part.key.topic.name))
}

// await reads until there is enough to answer with, or the client's wait is over.
func (f *fetch) await(ctx context.Context) {
	// A follower may hear of a topic before its leader, and asks again at once.
	if f.read() || f.request.MaxWaitMillis <= 0 || f.known == 0 || (f.isFollower() && f.known < len(f.parts)) {
		return
	}
	changed := make(chan struct{}, 1)
	watcher := replica.Watcher{Changed: changed, IsFollower: f.isFollower()}
	for i := range f.known {
		f.parts[i].replica.Watch(watcher)
	}
	defer func() {
		for i := range f.known {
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
