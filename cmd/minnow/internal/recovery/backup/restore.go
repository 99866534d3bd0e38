package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/minnow/minnow/cmd/minnow/internal/recovery/rebuild"
	"github.com/minnow/minnow/internal/config"
	"github.com/minnow/minnow/internal/platform/dataclock"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/log/datadir"
	"github.com/minnow/minnow/metadata"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/txn"
)

const (
	// maxAbortBatchBytes keeps a batch of aborts far below any limit on batches.
	maxAbortBatchBytes = 16 << 10
	// producerIDsPerSecond is more ids than a broker can assign in a second.
	producerIDsPerSecond = 1 << 16
)

// Restored is the result of a restore.
type Restored struct {
	Archive *Archive `json:"archive"`
	// NodeID is the node that the directory belongs to.
	NodeID int32 `json:"nodeId"`
	// TransactionsAborted counts the transactions that were open when the archive was taken.
	TransactionsAborted int `json:"transactionsAborted"`
}

// restorer is the state of one restore.
type restorer struct {
	Restored
	files    vfs.FS
	settings *config.Settings
	keys     quorum.Keys
	// writeStore is quorum.WriteBolt. Tests replace it, because it needs a real file system.
	writeStore func(string, quorum.Keys, quorum.State) error
	now        time.Time

	dir   *datadir.Stopped
	image *metadata.Image
}

// Restore creates the settings' data directory from an archive. The directory must be
// missing or empty. Restore reads the archive twice, and writes nothing until it has
// verified it. A broker refuses to open the result of an interrupted restore, and Restore
// can be run on it again.
func Restore(ctx context.Context, archive io.ReadSeeker, settings *config.Settings, keys quorum.Keys) (*Restored, error) {
	r := &restorer{files: vfs.OS(), settings: settings, keys: keys, writeStore: quorum.WriteBolt, now: time.Now()}
	if err := r.restore(ctx, archive); err != nil {
		return nil, err
	}
	return &r.Restored, nil
}

func (r *restorer) restore(ctx context.Context, archive io.ReadSeeker) (err error) {
	if err := datadir.CheckRestorable(r.files, r.settings.DataDir()); err != nil {
		return err
	}
	if r.Archive, err = Verify(ctx, archive); err != nil {
		return err
	}
	if r.image, err = r.Archive.Image(r.keys); err != nil {
		return err
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return fmt.Errorf("the archive must be a file, since it is read twice: %w", err)
	}
	r.NodeID = r.Archive.NodeID
	if len(r.Archive.Controllers) > 0 && !slices.Contains(r.Archive.Controllers, r.NodeID) {
		r.NodeID = r.Archive.Controllers[0]
	}
	if r.dir, err = datadir.BeginRestore(r.files, r.settings.DataDir(), r.NodeID); err != nil {
		return err
	}
	if err = r.extract(ctx, archive); err != nil {
		err = fmt.Errorf("%w: the restore into %s did not finish, and can be run again", err, r.dir.Path())
	}
	return errors.Join(err, r.dir.Close())
}

func (r *restorer) extract(ctx context.Context, archive io.Reader) error {
	again, err := read(ctx, archive, func(path string, contents io.Reader) error {
		return log.Import(r.files, r.dir.PartitionsPath(), path, contents)
	})
	if err != nil {
		return err
	}
	if again.SHA256 != r.Archive.SHA256 {
		return errors.New("the archive changed while it was read")
	}
	stored, err := log.ListStored(r.files, r.dir.PartitionsPath())
	if err != nil {
		return err
	}
	survey, listed := rebuild.NewSurvey(r.dir.Owner), make(memoryManifest)
	newestMillis := int64(-1)
	for _, key := range r.dir.Keys(stored) {
		found, err := r.preparePartition(ctx, key, listed)
		if err != nil {
			return err
		}
		survey.Add(key, found)
		newestMillis = max(newestMillis, found.MaxTimestamp)
	}
	if err := cmp.Or(r.dir.SetListed(listed), r.pauseClock(time.UnixMilli(newestMillis)), r.restoreLosses()); err != nil {
		return err
	}
	// An earlier restore of this archive may have assigned producer ids that no disk records.
	// Skip them, or a new producer could share an id with a running one and have its records
	// dropped as duplicates.
	age := max(r.now.Sub(r.Archive.Created), 0)
	survey.MaxProducerID = max(survey.MaxProducerID, r.image.NextProducerID()-1) + int64(age/time.Second)*producerIDsPerSecond
	// Skip its leader epochs too, or a consumer would not detect that the log has changed (KIP-320).
	survey.UnseenEpochs = int32(min(age/time.Second, math.MaxInt32))
	image, _, err := rebuild.Reconcile(r.image, []*rebuild.Survey{survey})
	if err != nil {
		return err
	}
	state, err := rebuild.NewQuorumState(r.dir.Owner, 1, image)
	if err != nil {
		return err
	}
	if err := r.writeStore(r.dir.MetadataPath(), r.keys, state); err != nil {
		return err
	}
	return r.dir.FinishRestore()
}

func (r *restorer) restoreLosses() error {
	losses, err := r.dir.Losses()
	if err != nil {
		return err
	}
	return losses.Merge(r.Archive.losses)
}

// preparePartition verifies an extracted partition, builds its indexes, and adds it to the manifest.
func (r *restorer) preparePartition(ctx context.Context, key protocol.TopicIDPartition, listed memoryManifest) (*log.Inspection, error) {
	topic := r.image.TopicByID(key.TopicID)
	if topic == nil {
		return nil, damaged("it has a partition of topic %x, which its metadata lacks", key.TopicID)
	}
	var scanner txn.LogScanner
	var unreadable error
	found, err := log.Inspect(ctx, log.InspectOptions{
		FS: r.files, Root: r.dir.PartitionsPath(), Topic: topic.Name, Key: key,
		Visit: func(name string, b batch.Batch) {
			if name == metadata.TransactionsTopic && unreadable == nil {
				unreadable = rebuild.Replay(&scanner, b)
			}
		},
	})
	if err = errors.Join(err, unreadable); err != nil {
		return nil, err
	}
	if len(found.Lost) > 0 || found.Foreign {
		return nil, damaged("%s: %s", found.Faults[0].Path, found.Faults[0].Detail)
	}
	topicConfig := r.settings.Topic(topic.Configs)
	if err := found.Repair(ctx, topicConfig); err != nil {
		return nil, err
	}
	listed[key] = datadir.Bounds{LogStart: found.Start, Synced: found.End}
	return found, r.abort(&scanner, log.Options{
		FS: r.files, Root: r.dir.PartitionsPath(), Topic: topic.Name, Key: key, Manifest: listed, Config: topicConfig, TopicSize: found.TopicSize,
	})
}

// abort appends an abort record for each open transaction in a partition of __transaction_state.
func (r *restorer) abort(scanner *txn.LogScanner, options log.Options) (err error) {
	records := scanner.AbortRecords(r.now)
	r.TransactionsAborted += len(records)
	if len(records) == 0 {
		return nil
	}
	l, err := log.Open(options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	var builder batch.Builder
	for len(records) > 0 {
		builder.Reset(batch.Plain())
		for ; len(records) > 0 && builder.Size() < maxAbortBatchBytes; records = records[1:] {
			builder.Add(batch.Record{Timestamp: r.now.UnixMilli(), Key: records[0].Key, Value: records[0].Value})
		}
		if _, err := l.Append(builder.Finish(), log.AppendOptions{LeaderEpoch: max(l.LastEpoch(), 0), Now: r.now, Origin: log.FromCoordinator}); err != nil {
			return err
		}
	}
	return nil
}

// memoryManifest is a log.Manifest that is written once, when the restore is complete.
type memoryManifest map[protocol.TopicIDPartition]datadir.Bounds

func (m memoryManifest) Get(key protocol.TopicIDPartition) (datadir.Bounds, bool) {
	bounds, listed := m[key]
	return bounds, listed
}

func (m memoryManifest) Put(key protocol.TopicIDPartition, bounds datadir.Bounds) { m[key] = bounds }
func (m memoryManifest) Delete(key protocol.TopicIDPartition)                     { delete(m, key) }
func (m memoryManifest) Flush() error                                             { return nil }

// pauseClock gives the restored directory a data clock that stays at the time of the backup
// until a broker starts. So the time that the archive spent in storage does not count
// towards the age of its records, offsets, producers and transactional ids. newest is the
// latest record timestamp.
func (r *restorer) pauseClock(newest time.Time) error {
	if r.Archive.Kind != Full {
		return nil
	}
	history := r.Archive.clock
	if dataclock.Check(history) != nil {
		history = dataclock.EstimateHistory(newest, r.Archive.Created)
	}
	return dataclock.SavePaused(r.files, r.dir.ClockPath(), history)
}
