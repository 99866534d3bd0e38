package replica

import (
	"errors"

	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	logjournal "github.com/minnow/minnow/log/journal"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// Write describes an append.
type Write struct {
	log.AppendOptions
	// NeedsISR refuses the append if the ISR is smaller than min.insync.replicas, as acks=all requires.
	NeedsISR bool
	// DelaysSync lets the append share one fsync with those that follow it. The caller must call
	// Set.StartSyncs after the last of them.
	DelaysSync bool
}

// Written is the result of an append. The records may not be committed yet.
type Written struct {
	log.Appended
	LeaderEpoch int32
	// Replicated says that the commit depends on other brokers.
	Replicated bool
	// IsCommitted is set if the high watermark has already passed the records.
	IsCommitted bool
	// IsWatched says that fetches were waiting on the partition.
	IsWatched bool
	LogStart  int64
}

// Append appends a validated batch as the leader, like Kafka's Partition.appendRecordsToLeader. It
// fails unless write.LeaderEpoch is current or AnyEpoch. It does not wait for the fsync or the
// followers: use Await for that. Every error is an *errcode.Error.
func (p *Partition) Append(records batch.Batch, write Write) (written Written, err error) {
	err = p.withSpace(len(records), write.Origin, false, func() (err error) {
		offsets := p.update(func() {
			written.Appended, err = p.appendLocked(records, write)
			written.LeaderEpoch, written.Replicated, written.IsWatched = p.state.LeaderEpoch, p.replication != nil, len(p.watchers) > 0
		})
		written.IsCommitted, written.LogStart = err == nil && offsets.HighWatermark >= written.End, offsets.Start
		return err
	})
	return written, p.OfflineOnStorageError(err)
}

func (p *Partition) appendLocked(records batch.Batch, write Write) (log.Appended, error) {
	if err := p.checkLeader(write.LeaderEpoch); err != nil {
		return log.Appended{}, err
	}
	if !p.state.AcceptsWrites() {
		return log.Appended{}, errcode.New(errcode.NotEnoughReplicas,
			"the partition is read-only until another replica confirms that its leader, which has crashed, lost no records")
	}
	if write.NeedsISR && len(p.state.ISR) < p.minISR() {
		return log.Appended{}, errcode.New(errcode.NotEnoughReplicas,
			"%d replicas are in sync, and min.insync.replicas asks for %d", len(p.state.ISR), p.minISR())
	}
	write.LeaderEpoch = p.state.LeaderEpoch
	appended, err := p.log.Append(records, write.AppendOptions)
	if err == nil && !appended.Duplicate {
		// A batch that bypasses the journal gains nothing from a delay.
		p.planSync(appended.End, write.DelaysSync && len(records) <= logjournal.MaxEntryBytes)
		// Followers fetch at once, so that their disks work while the leader's does.
		p.wake(wakeFollowers)
	}
	return appended, err
}

func (p *Partition) minISR() int {
	return min(int(p.Config().MinInSyncReplicas), len(p.state.Replicas))
}

// DiskSpace decides whether the disk has room for an append. Package eviction implements it.
type DiskSpace interface {
	// Admit reserves room for a producer's records. If it returns true, Release must follow the write.
	Admit(bytes int64, isFollower bool) bool
	Release(bytes int64)
	// UseReserve frees emergency space for a coordinator's records, and reports whether there was any.
	UseReserve(bytes int64) bool
	// HasRoom reports whether that many bytes can be spared, without dropping any records.
	HasRoom(bytes int64) bool
}

// maxAdmissions is how often an append is tried if the disk fills up between its admission and its
// write.
const maxAdmissions = 3

// withSpace calls write, which appends about the given number of bytes, if the disk has room.
// Coordinators' writes skip the limit for producers, and may use the reserve.
func (p *Partition) withSpace(bytes int, origin log.Origin, isFollower bool, write func() error) error {
	set, size := p.topic.set, int64(bytes)
	if cache, isCache := set.FS.(*vfs.Cache); isCache {
		cache.LimitDirtyFiles() // Otherwise the write might have to sync another file under the partition's lock.
	}
	if origin == log.FromCoordinator || metadata.IsInternal(p.topic.name) {
		for {
			if err := write(); !errors.Is(err, log.ErrNoSpace) || !set.Space.UseReserve(size) {
				return err
			}
		}
	}
	for range maxAdmissions {
		if !set.Space.Admit(size, isFollower) {
			break
		}
		err := write()
		set.Space.Release(size)
		if !errors.Is(err, log.ErrNoSpace) {
			return err
		}
	}
	return log.ErrNoSpace
}
