package api

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/replica"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/errcode"
)

// The isolation levels of Fetch and ListOffsets.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// serveFetch returns the row of Fetch, whose records go from their files to the
// socket without passing through its response.
func serveFetch(minVersion, maxVersion int16, maxFrameBytes int) *api {
	return &api{
		key: kmsg.Fetch.Int16(), minVersion: minVersion, maxVersion: maxVersion, maxFrameBytes: maxFrameBytes,
		begin: func(s *Server, _ context.Context, call Call, version int16, rest []byte) (Exchange, error) {
			f := &fetch{server: s, call: call}
			if err := decode(&f.request, version, bytes.Clone(rest)); err != nil {
				return nil, err
			}
			if level := f.request.IsolationLevel; level != readUncommitted && level != readCommitted {
				return nil, protocol.Malformed("there is no isolation level %d", level)
			}
			return f, nil
		},
	}
}

// fetch is the Exchange of one Fetch request.
type fetch struct {
	server  *Server
	call    Call
	request kmsg.FetchRequest
	// parts has the partitions that exist, then those that do not.
	parts []fetchPart
	known int
}

// fetchPart is one partition of a fetch.
type fetchPart struct {
	fetchPosition
	topic   *metadata.Topic
	replica *replica.Partition

	// The outcome of the latest read is err, a divergence, or fetched.
	err      error
	diverged bool
	epoch    int32
	epochEnd int64
	fetched  log.Fetched
}

func (*fetch) Overlaps() bool { return false }

func (f *fetch) Finish(ctx context.Context, w *protocol.Writer) error {
	if err := w.Flush(); err != nil {
		return err
	}
	response := &kmsg.FetchResponse{Version: f.request.Version}
	round, err := f.server.sessions.begin(&f.request, time.Now())
	if err != nil {
		response.ErrorCode = errcode.Of(err)
		return w.WriteFetch(f.call.correlationID, response, nil)
	}
	f.resolve(round.positions)
	defer f.release()
	f.await(ctx)
	if errors.Is(context.Cause(ctx), ErrShutdown) {
		return ErrShutdown
	}
	var reported []*fetchPart
	response.SessionID, reported = f.server.sessions.finish(round, f.parts, time.Now())
	return w.WriteFetch(f.call.correlationID, response, f.report(response, reported))
}

// resolve finds the partitions' replicas.
func (f *fetch) resolve(positions []fetchPosition) {
	image := f.server.Metadata.Image()
	f.parts = make([]fetchPart, 0, len(positions))
	var missing []fetchPart
	for _, position := range positions {
		part := fetchPart{fetchPosition: position}
		if part.topic, part.err = position.key.topic.find(image, f.request.Version >= 13); part.err == nil {
			part.replica, part.err = f.server.replicaOf(part.topic, position.key.index)
		}
		if errors.Is(part.err, errUnknownPartition) || errors.Is(part.err, errUnknownTopicID) {
			missing = append(missing, part)
		} else {
			f.parts = append(f.parts, part)
		}
	}
	f.known = len(f.parts)
	f.parts = append(f.parts, missing...)
}

// await reads until there is enough to answer with, or the client's wait is over.
func (f *fetch) await(ctx context.Context) {
	if f.read() || f.request.MaxWaitMillis <= 0 || f.known == 0 {
		return
	}
	changed := make(chan struct{}, 1)
	for i := range f.known {
		f.parts[i].replica.Watch(changed)
	}
	defer func() {
		for i := range f.known {
			f.parts[i].replica.Unwatch(changed)
		}
	}()
	deadline := time.NewTimer(time.Duration(f.request.MaxWaitMillis) * time.Millisecond)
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

// read reads every partition afresh, and reports whether that is worth sending.
// Only the first partition with records may go over the size limits, by one
// batch, so that a consumer always gets on.
func (f *fetch) read() (enough bool) {
	f.release()
	budget := min(f.request.MaxBytes, config.FetchMaxBytes.Get(f.server.Settings()))
	wanted := int64(min(f.request.MinBytes, budget))
	isFirst := true
	for i := range f.known {
		part := &f.parts[i]
		if part.replica != nil {
			part.err = f.readPart(part, max(0, min(budget, part.maxBytes)), isFirst)
		}
		enough = enough || part.err != nil || part.diverged
		size := int32(part.fetched.Records.Len())
		budget = max(0, budget-size)
		isFirst = isFirst && size == 0
		if part.fetched.Next < part.fetched.Upto(f.limit()) {
			// Waiting would not bring this partition's share any nearer.
			size = max(size, part.maxBytes)
		}
		wanted -= int64(size)
	}
	return enough || wanted <= 0
}

func (f *fetch) readPart(part *fetchPart, maxBytes int32, atLeastOne bool) error {
	if _, err := part.replica.LeaderEpoch(part.leaderEpoch); err != nil {
		return err
	}
	if f.isFromFollower() {
		if part.leaderEpoch != replica.AnyEpoch {
			return &errcode.Error{Code: errcode.UnknownLeaderEpoch}
		}
		return &errcode.Error{Code: errcode.NotLeaderForPartition}
	}
	records := part.replica.Log()
	if part.lastFetchedEpoch >= 0 {
		part.fetched.Offsets = records.Offsets()
		part.epoch, part.epochEnd = records.EndOfEpoch(part.lastFetchedEpoch)
		if part.epochEnd < 0 || part.offset < part.fetched.Start {
			return &errcode.Error{Code: errcode.OffsetOutOfRange}
		}
		if part.diverged = part.epoch < part.lastFetchedEpoch || part.epochEnd < part.offset; part.diverged {
			return nil
		}
	}
	var err error
	part.fetched, err = records.Read(part.offset, f.limit(), maxBytes, atLeastOne)
	return part.replica.Vet(err)
}

// limit returns how far into a log the client may see.
func (f *fetch) limit() log.Limit {
	if f.request.IsolationLevel == readCommitted {
		return log.ToLastStable
	}
	return log.ToHighWatermark
}

// isFromFollower reports whether the request claims to come from another
// replica, which no partition has.
func (f *fetch) isFromFollower() bool {
	if f.request.Version >= 15 {
		return f.request.ReplicaState.ID >= 0
	}
	return f.request.ReplicaID >= 0
}

func (f *fetch) release() {
	for i := range f.known {
		f.parts[i].fetched.Records.Release()
		f.parts[i].fetched = log.Fetched{}
	}
}
