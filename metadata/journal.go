package metadata

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/minnow/minnow/internal/coord"
	"github.com/minnow/minnow/metadata/internal/record"
	"github.com/minnow/minnow/metadata/quorum"
	"github.com/minnow/minnow/protocol/errcode"
)

var errNotController = errcode.New(errcode.NotController, "this node is not the active controller")

// journal joins the controller to the quorum. To the first it is a
// coord.Journal, and to the second the quorum.Application that builds the
// committed image. Its offsets count records, and are not Raft indexes.
type journal struct {
	propose func(data []byte) error
	// image is written by the quorum's goroutine alone.
	image    atomic.Pointer[Image]
	onCommit atomic.Pointer[func(*Image, Change)]

	mu sync.Mutex
	// end is the offset after the last record proposed, and announced that
	// after the last one which onCommit has finished with.
	end, announced int64
	waiters        []commitWaiter
	stopped        bool
}

type commitWaiter struct {
	end  int64
	done func(error)
}

func newJournal() *journal {
	j := &journal{}
	j.image.Store(emptyImage())
	return j
}

// Replay waits until all that was proposed is committed, and has no record to
// pass: a controller starts from the committed image, and shares its memory.
func (j *journal) Replay(func(coord.Record) error) (int64, error) {
	j.mu.Lock()
	end := j.end
	j.mu.Unlock()
	settled := make(chan error, 1)
	j.Await(end, func(err error) { settled <- err })
	return end, <-settled
}

// Append proposes records as one entry.
func (j *journal) Append(records []coord.Record, _ time.Time) (int64, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	batch := &record.Batch{Offset: j.end}
	for position := range records {
		records[position].Offset = j.end + int64(position)
		batch.Records = append(batch.Records, records[position].Value)
	}
	data, err := encode(batch)
	if err == nil {
		err = j.propose(data)
	}
	switch {
	case errors.Is(err, quorum.ErrStopped):
		return 0, errNotController
	case errors.Is(err, quorum.ErrBusy):
		return 0, errcode.New(errcode.RequestTimedOut, "%v", err)
	case err != nil:
		return 0, err
	}
	j.end += int64(len(records))
	return j.end, nil
}

// Await calls done once the records before end are committed and announced.
func (j *journal) Await(end int64, done func(error)) {
	j.mu.Lock()
	j.waiters = append(j.waiters, commitWaiter{end: end, done: done})
	j.mu.Unlock()
	j.release()
}

// stop fails every wait for what is not committed, now and later.
func (j *journal) stop() {
	j.mu.Lock()
	j.stopped = true
	j.mu.Unlock()
	j.release()
}

// release answers the waiters whose outcome is known.
func (j *journal) release() {
	var due []commitWaiter
	j.mu.Lock()
	announced := j.announced
	j.waiters = slices.DeleteFunc(j.waiters, func(waiter commitWaiter) bool {
		if waiter.end > announced && !j.stopped {
			return false
		}
		due = append(due, waiter)
		return true
	})
	j.mu.Unlock()
	for _, waiter := range due {
		if waiter.end <= announced {
			waiter.done(nil)
		} else {
			waiter.done(errNotController)
		}
	}
}

// Restore starts from a snapshot.
func (j *journal) Restore(snapshot []byte) error {
	image, err := decodeSnapshot(snapshot)
	if err != nil {
		return err
	}
	j.publish(image, Change{})
	return nil
}

// Apply makes one new image of committed batches.
func (j *journal) Apply(batches [][]byte) (extraBytes int, err error) {
	d := newDraft(j.image.Load())
	for _, encoded := range batches {
		var batch record.Batch
		if err := proto.Unmarshal(encoded, &batch); err != nil {
			return 0, unusable("an entry of the metadata log", err)
		}
		for position, encodedRecord := range batch.GetRecords() {
			if err := d.applyEncoded(batch.GetOffset()+int64(position), encodedRecord); err != nil {
				return 0, err
			}
		}
	}
	j.publish(d.finish())
	return d.replayBytes, nil
}

// Snapshot encodes the committed image.
func (j *journal) Snapshot() ([]byte, error) { return encodeSnapshot(j.image.Load()) }

func (j *journal) publish(image *Image, change Change) {
	if onCommit := j.onCommit.Load(); onCommit != nil {
		(*onCommit)(image, change)
	}
	j.image.Store(image)
	j.mu.Lock()
	j.announced, j.end = image.offset, max(j.end, image.offset)
	j.mu.Unlock()
	j.release()
}
