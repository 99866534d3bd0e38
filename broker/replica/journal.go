package replica

import (
	"errors"
	"fmt"
	"time"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/internal/platform/vfs"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

// replayChunkBytes is how much of a log a replay reads at a time.
const replayChunkBytes = 1 << 20

// maxKeptBatchBytes is the largest batch whose buffer a journal keeps for the next. A broker may have over a hundred journals.
const maxKeptBatchBytes = 16 << 10

// journal implements coord.Journal on a partition of an internal topic, for one leader epoch.
type journal struct {
	partition *Partition
	epoch     int32
	// builder needs no lock, since a runtime appends one step at a time.
	builder batch.Builder
}

func (j *journal) Replay(apply func(coord.Record) error) (int64, error) {
	if _, err := j.partition.LeaderEpoch(j.epoch); err != nil {
		return 0, err
	}
	offsets := j.partition.log.Offsets()
	var chunk []byte
	for next := offsets.Start; next < offsets.End; {
		fetched, err := j.partition.log.Read(next, log.ToLogEnd, replayChunkBytes, true)
		if err == nil {
			chunk, err = fetched.Records.AppendTo(chunk[:0])
			fetched.Records.Release()
		}
		if err != nil {
			return 0, j.partition.OfflineOnStorageError(err)
		}
		if len(chunk) == 0 {
			break // Compaction has left nothing before the end.
		}
		for rest := chunk; len(rest) > 0; {
			var records batch.Batch
			if records, rest, err = batch.Next(rest); err == nil {
				err = records.Verify()
			}
			if err != nil {
				return 0, j.partition.OfflineOnStorageError(fmt.Errorf("%w: the batch at offset %d: %s", vfs.ErrCorrupt, next, err.Error()))
			}
			if err := replayBatch(records, apply); err != nil {
				return 0, fmt.Errorf("replaying the batch at offset %d: %w", records.BaseOffset(), err)
			}
			next = records.LastOffset() + 1
		}
	}
	return offsets.End, nil
}

func replayBatch(records batch.Batch, apply func(coord.Record) error) error {
	if records.Count() == 0 {
		return nil
	}
	var transaction *coord.Transaction
	if records.IsTransactional() {
		transaction = &coord.Transaction{ProducerID: records.ProducerID(), ProducerEpoch: records.ProducerEpoch()}
	}
	if records.IsControl() {
		marker, err := records.Marker()
		if err != nil || transaction == nil {
			return err
		}
		transaction.Marker = &coord.Marker{Commit: marker.Commit, CoordinatorEpoch: marker.CoordinatorEpoch}
		return apply(coord.Record{Offset: records.BaseOffset(), Transaction: transaction})
	}
	var applyErr error
	scanErr := batch.Scan(records, func(record *batch.Record) bool {
		applyErr = apply(coord.Record{Key: record.Key, Value: record.Value, Offset: record.Offset, Transaction: transaction})
		return applyErr == nil
	})
	return errors.Join(applyErr, scanErr)
}

func (j *journal) Append(records []coord.Record, now time.Time) (int64, error) {
	write := Write{NeedsISR: true}
	write.LeaderEpoch, write.Now, write.Origin = j.epoch, now, log.FromCoordinator
	if transaction := records[0].Transaction; transaction != nil && transaction.Marker != nil {
		write.TransactionVersion, write.MarkerAttempt = transaction.Marker.Version, transaction.Marker.Attempt
	}
	encoded := j.encode(records, now.UnixMilli())
	if len(encoded) > maxKeptBatchBytes {
		j.builder = batch.Builder{}
	}
	if limit := j.partition.Config().Batch.MaxBytes; len(encoded) > int(limit) {
		return 0, errcode.New(errcode.MessageTooLarge, "%d bytes of state are over the max.message.bytes of %s, which is %d",
			len(encoded), j.partition.topic.name, limit)
	}
	written, err := j.partition.Append(encoded, write)
	if errors.Is(err, log.ErrNoSpace) {
		return 0, errcode.New(errcode.NotEnoughReplicas, "the broker's disk is full")
	}
	switch errcode.Of(err) {
	case errcode.None:
	case errcode.KafkaStorageError, errcode.NotLeaderForPartition, errcode.FencedLeaderEpoch:
		// The records are not at fault: the coordinator has lost the partition. A plain error makes it
		// unload.
		return 0, fmt.Errorf("the log is no longer this coordinator's: %s", err.Error())
	default:
		return 0, err
	}
	for i := range records {
		records[i].Offset = written.BaseOffset + int64(i)
	}
	return written.End, nil
}

func (j *journal) encode(records []coord.Record, timestamp int64) batch.Batch {
	header := batch.Plain()
	if transaction := records[0].Transaction; transaction != nil {
		if marker := transaction.Marker; marker != nil {
			return batch.NewMarker(transaction.ProducerID, transaction.ProducerEpoch,
				batch.Marker{Commit: marker.Commit, CoordinatorEpoch: marker.CoordinatorEpoch}, timestamp)
		}
		header = batch.Header{ProducerID: transaction.ProducerID, ProducerEpoch: transaction.ProducerEpoch, Transactional: true}
	}
	j.builder.Reset(header)
	for _, record := range records {
		j.builder.Add(batch.Record{Timestamp: timestamp, Key: record.Key, Value: record.Value})
	}
	return j.builder.Finish()
}

// IsCutOff implements coord.CutOffJournal.
func (j *journal) IsCutOff() bool { return j.partition.IsCutOff() }

func (j *journal) Await(end int64, done func(error)) {
	j.partition.Await(Committed, j.epoch, end, done)
}
