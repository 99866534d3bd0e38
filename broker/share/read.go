package share

import (
	"context"
	"fmt"
	"time"

	"github.com/minnow/minnow/broker/share/window"
	"github.com/minnow/minnow/log"
	"github.com/minnow/minnow/protocol/batch"
	"github.com/minnow/minnow/protocol/errcode"
)

const (
	// firstReadBytes is the size of a fetch's first read. The size doubles until there are
	// enough records, because members typically ask for hundreds of records but allow tens of
	// megabytes.
	firstReadBytes = 32 << 10
	// recordCopies is how many times the records can be in memory at once: twice while the read
	// buffer grows, and once in the encoded response.
	recordCopies = 3
	// maxEmptyReads bounds how many reads of only aborted or compacted offsets one attempt
	// makes in a partition.
	maxEmptyReads = 64
)

// Memory reserves memory for a fetch's records. Unlike a normal fetch, a share fetch reads
// records into memory and does not send them straight from their files.
type Memory interface {
	// Reserve waits until the response may use this many bytes.
	Reserve(ctx context.Context, bytes int64) error
	// TryReserve is Reserve without the wait.
	TryReserve(bytes int64) bool
	Release()
}

func (f *fetch) isolation() log.Isolation {
	if f.policy.ReadCommitted {
		return log.ToLastStable
	}
	return log.ToHighWatermark
}

// hasMinBytes reports whether the partitions have at least the request's MinBytes available.
func (f *fetch) hasMinBytes() bool {
	missing := min(f.request.MinBytes, f.bytes)
	if missing <= 1 {
		return true
	}
	for _, part := range f.parts {
		wanted, ok := f.wanted(part)
		if !ok {
			continue
		}
		fetched, err := part.partition.source.Log().Read(wanted.First, f.isolation(), missing, true)
		missing -= int32(fetched.Records.Len())
		fetched.Records.Release()
		if missing <= 0 || err != nil || fetched.Next < fetched.Upto(f.isolation()) {
			return true
		}
	}
	return false
}

// acquireAll acquires records, and waits for memory if there is not enough for the first
// batch. It never waits while holding a partition's read lock, because a fetch that is
// waiting for that lock may hold the memory.
func (f *fetch) acquireAll(ctx context.Context) {
	for {
		f.missingBytes = 0
		f.acquireFromEach()
		if f.delivering {
			return
		}
		f.memory.Release()
		if f.missingBytes == 0 || f.memory.Reserve(ctx, f.missingBytes) != nil {
			return
		}
	}
}

// acquireFromEach takes records from one partition after another, while there is room.
func (f *fetch) acquireFromEach() {
	for _, part := range f.parts {
		if p := part.partition; p != nil && part.err == nil && f.records > 0 && f.bytes > 0 {
			p.reading.Lock()
			for reads := 1; f.acquire(part) && reads < maxEmptyReads; {
				reads++
			}
			p.reading.Unlock()
		}
	}
}

// wanted returns the offsets to read from a partition's log. ok is false if there are none.
func (f *fetch) wanted(part *part) (wanted window.OffsetRange, ok bool) {
	p := part.partition
	if p == nil {
		return wanted, false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if p.group.current(p.id) != p {
		part.err = p.closedErr
		return wanted, false
	}
	offsets := p.source.Log().Offsets()
	if p.window.SkipTo(offsets.Start) {
		p.changed()
	}
	wanted, part.open = p.window.Wanted(f.records, f.policy.limits)
	return wanted, part.open && wanted.First < offsets.Upto(f.isolation())
}

// acquire reads a partition's log once, and acquires the available records. It returns true if
// it found only aborted or compacted offsets, so that another read may find records.
func (f *fetch) acquire(part *part) (again bool) {
	wanted, ok := f.wanted(part)
	if !ok {
		return false
	}
	p := part.partition
	found, err := f.read(p, wanted)
	if errcode.Of(err) == errcode.OffsetOutOfRange {
		return true // Retention has just moved the log start.
	}
	part.err = p.source.OfflineOnStorageError(err)
	if part.err != nil {
		return false
	}

	f.mu.Lock()
	if p.closedErr != nil || f.session.ended || p.source.MayHaveLostLeadership() {
		f.mu.Unlock()
		return false
	}
	demand := window.Request{
		Member: f.session.member, Records: f.records, Exact: f.request.ShareAcquireMode == exactCount, BatchSize: int64(f.request.BatchSize),
	}
	deliveries, skipped := p.window.Acquire(demand, found.ReadResult, time.Now(), f.policy.limits)
	p.scheduleExpiry()
	if skipped {
		p.changed()
	}
	f.mu.Unlock()

	part.deliveries, part.batches = deliveries, found.batchesOf(deliveries)
	for _, d := range deliveries {
		f.records, f.delivering = f.records-(d.Last-d.First+1), true
	}
	f.bytes -= int32(len(part.batches))
	if len(deliveries) > 0 {
		f.heldBytes += len(found.data)
	}
	return skipped && len(deliveries) == 0
}

// logRead is the batches read from a log. Its ReadResult lists those that can be delivered.
type logRead struct {
	window.ReadResult
	data []byte
}

// read reads until it has the wanted offsets, reaches the end of the log, or fills the
// response.
func (f *fetch) read(p *partition, wanted window.OffsetRange) (logRead, error) {
	r := logRead{ReadResult: window.ReadResult{OffsetRange: window.OffsetRange{First: wanted.First, Last: wanted.First - 1}}}
	for r.Last < wanted.Last && len(r.data) < int(f.bytes) {
		room, before := f.bytes-int32(len(r.data)), len(r.data)
		size := min(room, max(firstReadBytes, int32(before)))
		fetched, err := p.source.Log().Read(r.Last+1, f.isolation(), size, true)
		// Only a response's first batch may be larger than the member allows.
		if err != nil || fetched.Next <= r.Last+1 || fetched.Records.Len() > int(room) && (before > 0 || f.delivering) {
			fetched.Records.Release()
			if before > 0 {
				err = nil // Deliver the batches before the damage. The next fetch gets the error.
			}
			return r, err
		}
		if neededBytes := recordCopies * int64(f.heldBytes+before+fetched.Records.Len()); !f.memory.TryReserve(neededBytes) {
			fetched.Records.Release()
			f.missingBytes = max(f.missingBytes, neededBytes)
			return r, nil
		}
		r.data, err = fetched.Records.AppendTo(r.data)
		fetched.Records.Release()
		if err == nil {
			err = r.addBatches(r.data[before:], fetched.Aborted)
		}
		if err != nil {
			return r, err
		}
		r.Last = fetched.Next - 1
	}
	return r, nil
}

// addBatches lists the batches in data, except empty and aborted ones. Share consumers do not
// get a list of aborted transactions, so the broker must filter them.
func (r *logRead) addBatches(data []byte, aborted []log.AbortedTransaction) error {
	for b, err := range log.ReadCommitted(data, aborted) {
		if err != nil {
			return fmt.Errorf("the batches after offset %d: %w", r.Last, err)
		}
		if b.Count() > 0 && !b.IsAborted {
			r.Batches = append(r.Batches, window.OffsetRange{First: b.BaseOffset(), Last: b.LastOffset()})
		}
	}
	return nil
}

// batchesOf returns the batches that contain a delivered record. It reuses the memory of
// r.data.
func (r *logRead) batchesOf(deliveries []window.Delivery) []byte {
	kept := r.data[:0]
	for b, rest, err := batch.Next(r.data); err == nil; b, rest, err = batch.Next(rest) {
		for len(deliveries) > 0 && deliveries[0].Last < b.BaseOffset() {
			deliveries = deliveries[1:]
		}
		if len(deliveries) > 0 && deliveries[0].First <= b.LastOffset() {
			kept = append(kept, b...)
		}
	}
	return kept
}
