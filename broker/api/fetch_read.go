package api

import (
	"context"
	"time"

	"github.com/minnow/minnow/broker/replica"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/budget"
	"github.com/minnow/minnow/protocol/errcode"
)

// checksumBytes is the size of the buffer in which a log verifies the CRCs of the batches that it
// returns.
const checksumBytes = 64 << 10

var errOutOfRange = &errcode.Error{Code: errcode.OffsetOutOfRange}

// read reads every partition from its fetch offset, and reports whether the response should be sent
// now. The first partition with records may exceed the size limits by one batch, so that a consumer
// always makes progress (KIP-74).
func (f *fetch) read() (enough bool) {
	f.releaseRecords()
	defer f.checksumMemory.Release()
	remaining := min(f.request.MaxBytes, config.FetchMaxBytes.Get(f.settings))
	wanted := int64(min(f.request.MinBytes, remaining))
	isFirst := true
	for i := range f.readableCount {
		part := &f.parts[i]
		if part.replica != nil {
			part.err = f.readPart(part, max(0, min(remaining, part.MaxBytes)), isFirst)
		}
		enough = enough || part.err != nil || part.diverged || part.redirected || f.hasUpdateForFollower(part)
		size := int32(part.fetched.Records.Len())
		remaining = max(0, remaining-size)
		isFirst = isFirst && size == 0
		if part.hasMore {
			// More records would not fit in this partition's part of the response, so count it as
			// full.
			size = max(size, part.MaxBytes)
		}
		wanted -= int64(size)
	}
	f.hasRead = true
	return enough || wanted <= 0
}

// readPart reads one partition. For a follower, the fetch offset also tells the leader how far that
// replica has come, which is what advances the high watermark.
func (f *fetch) readPart(part *fetchPart, maxBytes int32, atLeastOne bool) error {
	isLeader, err := f.checkRole(part)
	if err != nil {
		return err
	}
	partitionLog := part.replica.Log()
	part.fetched.Offsets = partitionLog.Offsets()
	err = checkDivergence(part, partitionLog)
	if (part.diverged || part.Offset > part.fetched.End) && part.replica.IsReadOnly() {
		// A read-only leader may have lost records in a crash, so the client's offset may be valid. Do not
		// make the client truncate or reset its position.
		part.diverged, err = false, &errcode.Error{Code: errcode.NotLeaderForPartition}
	}
	if err != nil || part.diverged {
		return err
	}
	switch {
	case f.isFollower():
		if !f.hasRead && part.Offset >= part.fetched.Start && part.Offset <= part.fetched.End {
			part.replica.UpdateFollower(replica.FollowerFetch{
				ReplicaID: f.replicaID, BrokerEpoch: f.request.ReplicaState.Epoch, LeaderEpoch: part.LeaderEpoch,
				Start: part.LogStart, End: part.Offset,
			}, time.Now())
		}
		f.readExtensions(part)
		if part.replica.IsThrottled(f.replicaID) {
			return nil
		}
	case isLeader && f.mayReadFollower():
		part.preferredReplica, part.redirected = part.replica.PreferredReadReplica(f.request.Rack, part.Offset)
		if part.redirected {
			return nil
		}
	}
	if part.MaxBytes < 0 && part.Offset >= part.fetched.Start && part.Offset < part.fetched.Upto(f.limit()) {
		return errUndefinedValue
	}
	if part.Offset < part.fetched.Upto(f.limit()) && f.checksumMemory.Bytes() == 0 {
		// Other fetches hold checksum memory only while they read from the disk, so this wait needs no cancellation.
		_ = f.call.Memory.Take(context.Background(), &f.checksumMemory, budget.Checksum, checksumBytes)
	}
	part.fetched, err = partitionLog.Read(part.Offset, f.limit(), maxBytes, atLeastOne)
	part.hasMore = err == nil && part.fetched.Next < part.fetched.Upto(f.limit())
	if errcode.Of(err) == errcode.OffsetOutOfRange && (!isLeader || !f.isFollower() && part.replica.IsCutOff()) {
		// OFFSET_OUT_OF_RANGE makes a consumer reset its position, so only a broker that is sure to be
		// the leader may send it.
		return &errcode.Error{Code: errcode.NotLeaderForPartition}
	}
	return part.replica.OfflineOnStorageError(err)
}

// checkRole returns nil if this broker may serve the partition to this client. Usually only the leader
// may, but consumers can also fetch from a follower (KIP-392).
func (f *fetch) checkRole(part *fetchPart) (isLeader bool, err error) {
	switch {
	case f.isFollower():
		return true, part.replica.CheckFollower(f.replicaID, part.LeaderEpoch)
	case f.mayReadFollower():
		return part.replica.CheckReplica(part.LeaderEpoch)
	default:
		_, err := part.replica.LeaderEpoch(part.LeaderEpoch)
		return true, err
	}
}

// checkDivergence uses the epoch of the client's last fetched batch to find out whether the client has
// records that this log lacks. If so, the response tells it where to truncate (KIP-595).
func checkDivergence(part *fetchPart, partitionLog *log.Log) error {
	if part.LastFetchedEpoch < 0 {
		return nil
	}
	part.epoch, part.epochEnd = partitionLog.EndOfEpoch(part.LastFetchedEpoch)
	if part.epochEnd < 0 || part.Offset < part.fetched.Start {
		return errOutOfRange
	}
	part.diverged = part.epoch < part.LastFetchedEpoch || part.epochEnd < part.Offset
	return nil
}

func (f *fetch) isFollower() bool { return f.replicaID >= 0 }

func (f *fetch) mayReadFollower() bool {
	return f.request.Version >= 11 && f.settings.FetchesFromNearestReplica()
}

// limit returns how far into a log the client may read.
func (f *fetch) limit() log.Isolation {
	switch {
	case f.isFollower():
		return log.ToLogEnd
	case f.request.IsolationLevel == readCommitted:
		return log.ToLastStable
	default:
		return log.ToHighWatermark
	}
}

// hasUpdateForFollower reports whether a follower's fetch should return even without records. That is
// so if the log start offset has moved, because DeleteRecords waits for the followers, or if the high
// watermark has moved and consumers may be fetching from the follower.
func (f *fetch) hasUpdateForFollower(part *fetchPart) bool {
	if !f.isFollower() || !part.Sent.IsKnown {
		return false
	}
	return part.fetched.Start != part.Sent.LogStart ||
		(part.fetched.HighWatermark != part.Sent.HighWatermark && f.settings.FetchesFromNearestReplica())
}

func (f *fetch) releaseRecords() {
	for i := range f.readableCount {
		f.parts[i].fetched.Records.Release()
		f.parts[i].fetched = log.Fetched{}
	}
}
